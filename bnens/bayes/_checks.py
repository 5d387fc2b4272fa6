"""Posterior predictive checks that say what to change."""

import math
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_integer, check_number, listing
from bnens._basics.hooks import track
from bnens._basics.limits import MAX_CHECK_STEPS
from bnens._core.counts.counts import weighting_of
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model, without_rule
from bnens._estimators.training import read_labeled
from bnens.bayes._discrepancies import Discrepancies, count_sets
from bnens.bayes._docstrings import shared
from bnens.bayes._draws import count_parameters, draw, generator, split_draws
from bnens.bayes._simulation import observed_cells, simulate
from bnens.bayes._sizes import count_all_parameters
from bnens.exceptions import FittingWarning, ParameterError

_MAX_ROWS = 10_000
_MAX_DRAWS = 100_000
_KINDS = {"pair": 0, "triple": 1, "skewness": 2, "kurtosis": 3}
# Drawing a parameter takes about as long as counting this many rows, and a statistic ten times as long.
_STEPS_OF_A_PARAMETER = 50


@shared
def check(
    model: Model,
    X: TableLike,
    y: ColumnLike,
    *,
    draws: int = 500,
    level: float = 0.01,
    sample_weight: ColumnLike = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Run posterior predictive checks, which find the dependence that a network misses, and say what to change.

    The table is compared with tables simulated from each network's posterior. Simulated tables keep the real one's
    labels and missing cells. Of more than 10,000 rows a sample is used.

    Parameters
    ----------
    model : fitted model of counted networks, or Network
        An ensemble's networks are checked one by one, each on its own features, and one that repeats only once.
    X : table of shape (n_rows, n_features)
        The rows to check against, usually the training rows.
    y : array-like of shape (n_rows,)
        Their labels.
    draws : int, default=500
        The number of simulated tables, from 1 / `level` to 100,000.
    level : float, default=0.01
        The `p_value` at which a check is flagged.
    sample_weight : array-like of shape (n_rows,), default=None
        Whole frequencies repeat their rows. Other weights weigh the rows of the real and the simulated tables alike.
    $random_state

    Returns
    -------
    DataFrame
        A row for each check, the flagged ones first and the worst of each kind on top.

        - `member`, `network`: in an ensemble only; the member's number, and the network's position in ``networks_``
        - `check`: "pair" is I(a; b | class), in bits. "triple" is the interaction information given the class, which
          finds what no pair shows; it is computed for up to 16 features. "skewness" and "kurtosis" are those of a
          Gaussian feature within its classes
        - `features`: the names involved
        - `observed`, `expected`: the statistic in the real table, and its mean in the simulated ones
        - `p_value`: the share of simulated tables in which any check stands out as much, so it allows for their number
        - `flagged`: whether `p_value` is at most `level`
        - `advice`: what to change, if flagged. One missing arc can flag several pairs: add the top one, and check again

    See Also
    --------
    sample_posterior : Gives simulated tables for ArviZ's own predictive plots.

    References
    ----------
    Gelman, Meng and Stern (1996). Posterior predictive assessment of model fitness via realized discrepancies.
    Statistica Sinica 6.

    Westfall and Young (1993). Resampling-Based Multiple Testing. Wiley.

    Examples
    --------
    Naive Bayes takes the features to be independent within a class, and the length and width of a sepal are not.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> sepals = X[["sepal length (cm)", "sepal width (cm)"]]
    >>> model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(sepals, y)
    >>> worst = bnens.bayes.check(model, sepals, y, random_state=0).iloc[0]
    >>> worst["features"], worst["advice"]
    (('sepal length (cm)', 'sepal width (cm)'), 'add an arc between these')
    """
    fitted, random = fitted_network_model(without_rule(model)), generator(random_state)
    is_single = len(fitted.networks) == 1
    if is_single:
        fitted.networks[0].check_posterior()
    else:
        fitted.check_posterior()
    level = check_number("level", level, 0, 1)
    draws = check_integer("draws", draws, math.ceil(1 / level))
    if draws > _MAX_DRAWS:
        raise ParameterError(f"draws={draws:,} is past the limit of {_MAX_DRAWS:,} simulated tables. Lower it.")
    schema = fitted.networks[0].schema if is_single else fitted.schema
    labeled = read_labeled(X, y, sample_weight, classes=schema.classes)
    weighting = weighting_of(fitted.networks[0].counts)
    weight_kind = "auto" if weighting is None else weighting.kind
    labeled = labeled.merged(weight_kind)  # copies would pass for a dependence that the model misses
    rows, weights = _choose_rows(labeled, weight_kind, random)
    networks = _distinct_networks(fitted)
    if not is_single:
        _check_size(networks, len(rows), draws)
    _warn_of_one_bin(schema)
    table, labels = labeled.table.take(rows), labeled.labels[rows]
    reports, extremes = [], np.full(draws + 1, -np.inf)
    for position, network in track(networks.items(), "Checking", len(networks)):
        batch = Batch(network.schema.encode(table), labels, weights)
        report, own_extremes = _check_network(network, batch, draws, random)
        reports.append(report.assign(network=position))
        extremes = np.maximum(extremes, own_extremes)
    report = _flag(fitted, pd.concat(reports, ignore_index=True), extremes, level)
    positions = report.pop("network")
    if not is_single:
        member_of = np.repeat(np.arange(len(fitted.members)), [len(member.networks) for member in fitted.members])
        report.insert(0, "member", member_of[positions])
        report.insert(1, "network", positions)
    return report


def _warn_of_one_bin(schema: Schema) -> None:
    """Such a feature passes every check, however much it depends on the others."""
    names = [column.name for column in schema.columns if column.kind == "binned" and not column.cuts]
    if names:
        warnings.warn(
            f"The model has one bin for {listing(names)}, so it does not use those numbers and no check can see them. "
            "To check them, give them cuts with `numeric`, and fit again.",
            FittingWarning,
            stacklevel=3,
        )


def _choose_rows(labeled: Dataset, weight_kind: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to check, of which one that stands for several observations is repeated, and their weights."""
    weighting, weights = labeled.weighting(weight_kind), labeled.weights
    if weighting and weighting.are_frequencies and weighting.summary.whole and weights.sum() < 2**53:
        repeats, weights = weights.astype(np.int64), np.ones(len(weights))
    else:
        repeats = np.ones(len(weights), dtype=np.int64)
    n_observations = int(repeats.sum())
    if n_observations > _MAX_ROWS:
        observations = np.sort(random.choice(n_observations, _MAX_ROWS, replace=False))
    else:
        observations = np.arange(n_observations)
    rows = np.searchsorted(np.cumsum(repeats), observations, side="right")
    return rows, weights[rows] / weights[rows].mean()


def _distinct_networks(fitted: FittedModel) -> dict[int, FittedNetwork]:
    """By the position at which each first appears."""
    first: dict[tuple[object, ...], int] = {}
    for position, network in enumerate(fitted.networks):
        first.setdefault((network.structure, id(network.counts), id(network.prior)), position)
    return {position: fitted.networks[position] for position in first.values()}


def _check_size(networks: Mapping[int, FittedNetwork], n_rows: int, draws: int) -> None:
    n_checks = sum(count_sets(len(network.structure.features)) for network in networks.values())
    n_parameters = count_all_parameters(list(networks.values()))
    steps = draws * (n_checks * n_rows + _STEPS_OF_A_PARAMETER * (n_parameters + 10 * n_checks))
    if steps > MAX_CHECK_STEPS:
        raise ParameterError(
            f"{n_checks:,} checks of {len(networks):,} networks on {draws:,} simulated tables take {steps:.1e} steps, "
            f"past the limit of {MAX_CHECK_STEPS:.0e}. Simulate fewer tables, give fewer rows, or check one `network` "
            "of the model's networks_."
        )


def _check_network(
    network: FittedNetwork, batch: Batch, draws: int, random: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each check, with the real table's standardized `score`; and each table's highest score.

    The real table comes first, and is standardized along with the simulated ones.
    """
    statistics, posteriors = Discrepancies(network, batch.labels, batch.weights), network.posteriors()
    parts = [statistics({name: cells[None] for name, cells in observed_cells(network, batch).items()})]
    runs = split_draws(draws, max(len(batch) * len(posteriors), count_parameters(posteriors)))
    for run in track(runs, "Simulating", len(runs)):
        parameters = draw(posteriors, run.stop - run.start, random)
        parts.append(statistics(simulate(network, parameters, batch, random, keep_labels=True)))
    values = np.concatenate(parts)
    report = pd.DataFrame(statistics.checks, columns=["check", "features"])
    scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)
    scores = np.where(report["check"].isin(["skewness", "kurtosis"]), np.abs(scores), scores)
    report = report.assign(observed=values[0], expected=values[1:].mean(axis=0), score=scores[0])
    return report, scores.max(axis=1, initial=-np.inf)


def _flag(fitted: FittedModel, report: pd.DataFrame, extremes: np.ndarray, level: float) -> pd.DataFrame:
    """Westfall and Young's adjustment: each score is compared with every table's highest, in `extremes`."""
    scores = report.pop("score").to_numpy()
    n_lower = np.searchsorted(np.sort(extremes), scores)
    report["p_value"] = (len(extremes) - n_lower) / len(extremes)
    report["flagged"] = report["p_value"] <= level
    report["advice"] = [
        _advise(fitted.networks[position], kind, features) if flagged else ""
        for position, kind, features, flagged in report[["network", "check", "features", "flagged"]].to_numpy()
    ]
    order = np.lexsort((report["expected"] - report["observed"], report["check"].map(_KINDS), ~report["flagged"]))
    return report.iloc[order].reset_index(drop=True)


def _advise(network: FittedNetwork, kind: str, features: tuple[str, ...]) -> str:
    gaussian = [not network.schema[name].is_discrete for name in features]
    if len(features) == 1:
        return 'not bell-shaped: transform it, or use numeric="auto"'
    is_mixed = any(gaussian) and not all(gaussian)
    if kind == "triple" and is_mixed:
        return "make a Gaussian one of these a child of the other two"
    if kind == "triple":
        return "make one of these a child of the other two"
    if not {features, features[::-1]} & set(network.structure.arcs):
        return "add an arc from the discrete one to the Gaussian one" if is_mixed else "add an arc between these"
    if is_mixed:
        return 'not bell-shaped within the levels: use numeric="auto"'
    return 'the arc is not linear: use numeric="auto"' if all(gaussian) else "the prior weakens their arc: lower it"
