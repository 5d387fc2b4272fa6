"""Posterior predictive checks that say what to change.

Each check is a statistic of a table, or *discrepancy*. It is computed for the real table and for tables simulated from
a network's posterior, and flagged if the real one stands out.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_integer, check_number, listing
from bnens._basics.hooks import track
from bnens._basics.limits import MAX_CHECK_STEPS
from bnens._core.counts.counts import prior_factors, weighting_of, with_weighting
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, feature_cells, latent_names
from bnens._core.data.weights import evidence
from bnens._core.families.parameters import Conditional, Draws, map_arrays
from bnens._core.families.registry import FAMILIES, family_of, family_over
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, without_rule
from bnens._estimators.training import read_labeled
from bnens.bayes._augmentation import augmentable_network, augmented_draws
from bnens.bayes._discrepancies import Discrepancies, count_checks, is_above_class
from bnens.bayes._draws import count_parameters, draw, generator, shared, size_of, split_draws
from bnens.bayes._from_posterior import from_posterior
from bnens.bayes._importance import Part
from bnens.bayes._observations import as_ensemble, training_batch
from bnens.bayes._predictive import observed_values, simulate, with_gaps
from bnens.bayes._stored import Stored
from bnens.exceptions import FittingWarning, ParameterError

_MAX_ROWS = 10_000
_MAX_DRAWS = 100_000
# The checks of dependence. The others are of one feature's shape, and its family names them.
_DEPENDENCES = ("class", "pair", "triple")
# Drawing a parameter takes about as long as counting this many rows, and a statistic ten times as long.
_STEPS_OF_A_PARAMETER = 50


@shared
def check(
    model: Model,
    X: TableLike,
    y: ColumnLike,
    *,
    posterior: Any = None,
    draws: int = 500,
    level: float = 0.01,
    sample_weight: ColumnLike = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Run posterior predictive checks, which find the dependence that a network misses, and say what to change.

    The table is compared with tables simulated from each network's posterior. Simulated tables keep the real one's
    missing cells, and its labels unless the class has parents. Of more than 10,000 rows a sample is used.

    Parameters
    ----------
    model : fitted model of counted networks, or Network
        An ensemble's networks are checked one by one, each on its own features, and one that repeats only once.
        One from `from_posterior` is checked with its own draws.
    X : table of shape (n_rows, n_features)
        The rows to check against, usually the training rows. A model with a latent variable needs just those.
    y : array-like of shape (n_rows,)
        Their labels.
    posterior : InferenceData, DataTree, xarray.Dataset, or path of a netCDF file, default=None
        The draws to simulate from, as `from_posterior` takes them. With groups, X needs their column, and each row is
        simulated from its group's tables.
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
          finds what no pair shows; it is computed for up to 16 features. "class" is for a feature with no arc to or
          from the class: their mutual information given the feature's parents, or the class's if the feature is its
          ancestor. "skewness" and "kurtosis" are those of a Gaussian feature within its classes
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
    model = without_rule(model) if posterior is None else from_posterior(without_rule(model), posterior)
    stored, random = Stored.of(model), generator(random_state)
    fitted = as_ensemble(model) if stored is None else stored.fitted
    latent = augmentable_network(fitted) if stored is None and latent_names(fitted.networks[0].schema) else None
    if stored is None and latent is None:
        fitted.check_posterior()
    level = check_number("level", level, 0, 1)
    draws = check_integer("draws", draws, math.ceil(1 / level))
    if draws > _MAX_DRAWS:
        raise ParameterError(f"draws={draws:,} is past the limit of {_MAX_DRAWS:,} simulated tables. Lower it.")
    labeled = read_labeled(X, y, sample_weight, classes=fitted.schema.classes)
    weighting = weighting_of(fitted.networks[0].counts)
    weight_kind = "auto" if weighting is None else weighting.kind
    labeled = labeled.merged(weight_kind)  # copies would pass for a dependence that the model misses
    rows, weights = _choose_rows(labeled, weight_kind, random)
    networks = _distinct_networks(fitted)
    if len(fitted.networks) > 1:
        _check_size(networks, len(rows), draws)
    _warn_of_one_bin(fitted.schema)
    table, labels = labeled.table.take(rows), labeled.labels[rows]
    parts = None if stored is None else stored.parts(table)
    if latent is not None:
        drawn = augmented_draws(latent, training_batch(fitted, X, y, sample_weight), draws, 1, random)
        parts = [Part(np.arange(len(rows)), {latent: drawn})]
    reports, extremes = [], np.full(draws + 1, -np.inf)
    for position, network in track(networks.items(), "Checking", len(networks)):
        batch = Batch(network.schema.encode(table), labels, weights)
        report, own_extremes = _check_network(network, batch, parts, draws, random)
        reports.append(report.assign(network=position))
        extremes = np.maximum(extremes, own_extremes)
    report = _flag(fitted, pd.concat(reports, ignore_index=True), extremes, level)
    positions = report.pop("network")
    if len(fitted.networks) > 1:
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
    n_checks = sum(count_checks(network.structure) for network in networks.values())
    n_parameters = count_parameters(list(networks.values()))
    steps = draws * (n_checks * n_rows + _STEPS_OF_A_PARAMETER * (n_parameters + 10 * n_checks))
    if steps > MAX_CHECK_STEPS:
        raise ParameterError(
            f"{n_checks:,} checks of {len(networks):,} networks on {draws:,} simulated tables take {steps:.1e} steps, "
            f"past the limit of {MAX_CHECK_STEPS:.0e}. Simulate fewer tables, give fewer rows, or check one `network` "
            "of the model's networks_."
        )


def _check_network(
    network: FittedNetwork, batch: Batch, parts: list[Part] | None, draws: int, random: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each check, with the real table's standardized `score`; and each table's highest score.

    The real table comes first, and is standardized along with the simulated ones. Those are from the draws of `parts`,
    or without any from the closed form.
    """
    keeps_labels, unweighted = not network.structure.class_parents, network
    if not keeps_labels:  # the labels are simulated too, so class weights must bear on neither side
        batch = replace(batch, weights=evidence(weighting_of(network.counts), batch.labels, batch.weights))
        unweighted = network.recounted(with_weighting(network.counts, None))
    if parts is not None:  # the order of the rows changes no statistic
        batch = batch.take(np.concatenate([part.rows for part in parts]))
    statistics, posteriors = Discrepancies(network, batch.weights), unweighted.posteriors()

    def simulated(run: slice) -> dict[str, np.ndarray]:
        if parts is None:
            parameters = draw(posteriors, run.stop - run.start, random)
            return simulate(network, parameters, batch, random, keep_labels=keeps_labels)
        tables, start = [], 0
        for rows, drawn in parts:
            like, start = batch.take(np.arange(start, start + len(rows))), start + len(rows)
            parameters = _spread_draws(network, drawn[network], run, draws)
            tables.append(simulate(network, parameters, like, random, keep_labels=keeps_labels))
        return {name: np.hstack([table[name] for table in tables]) for name in tables[0]}

    real = statistics({name: values[None] for name, values in observed_values(network, batch).items()})
    runs = split_draws(draws, max(len(batch) * len(posteriors), size_of(posteriors)))
    tables = (with_gaps(network, simulated(run), batch) for run in track(runs, "Simulating", len(runs)))
    values = np.concatenate([real, *map(statistics, tables)])
    checks = list(statistics.checks)
    for name in network.structure.features:
        if (family := family_of(network.schema, name)).own_checks:
            cells = feature_cells(network.schema, batch.encoded, name)
            conditionals = _each_draw(network, name, parts, draws, random)
            values = np.hstack([values, family.discrepancies(cells, batch.labels, conditionals, random)])
            checks += [(kind, (name,)) for kind in family.own_checks]
    report = pd.DataFrame(checks, columns=["check", "features"])
    scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)
    # Only too much dependence is a fault, but a shape can be off in either direction.
    scores = np.where(report["check"].isin(_DEPENDENCES), scores, np.abs(scores))
    report = report.assign(observed=values[0], expected=values[1:].mean(axis=0), score=scores[0])
    return report, scores.max(axis=1, initial=-np.inf)


def _each_draw(
    network: FittedNetwork, name: str, parts: list[Part] | None, draws: int, random: np.random.Generator
) -> Iterator[Conditional]:
    """One feature's conditional for each simulated table in turn, as all of them may not fit in memory."""
    posterior = network.posteriors()[name]
    for position in range(draws):
        if parts is None:
            drawn = posterior.draw(1, random)
        else:
            drawn = _spread_draws(network, parts[0].draws[network], slice(position, position + 1), draws)[name]
        yield map_arrays(lambda array: array[0], drawn)


def _spread_draws(network: FittedNetwork, drawn: Draws, run: slice, n_tables: int) -> Draws:
    """The draws for a `run` of the tables, which are spread evenly over all chains. The class weights are undone."""
    positions = np.arange(run.start, run.stop) * len(drawn[network.target]) // n_tables
    chosen = {name: map_arrays(lambda array: array[positions], part) for name, part in drawn.items()}
    factors = prior_factors(network.counts)
    classes = np.asarray(chosen[network.target]) / np.where(factors > 0, factors, 1.0)
    return chosen | {network.target: classes / classes.sum(axis=-1, keepdims=True)}


def _flag(fitted: FittedModel, report: pd.DataFrame, extremes: np.ndarray, level: float) -> pd.DataFrame:
    """Westfall and Young's adjustment: each score is compared with every table's highest, in `extremes`."""
    scores = report.pop("score").to_numpy()
    n_lower = np.searchsorted(np.sort(extremes), scores)
    report["p_value"] = (len(extremes) - n_lower) / len(extremes)
    report["flagged"] = report["p_value"] <= level
    report["advice"] = [
        _advise(fitted.networks[position], features) if flagged else ""
        for position, features, flagged in report[["network", "features", "flagged"]].to_numpy()
    ]
    kinds = [
        *_DEPENDENCES,
        *(kind for family in FAMILIES.values() for kind in (*family.checked_moments, *family.own_checks)),
    ]
    order = np.lexsort((report["expected"] - report["observed"], report["check"].map(kinds.index), ~report["flagged"]))
    return report.iloc[order].reset_index(drop=True)


def _advise(network: FittedNetwork, features: tuple[str, ...]) -> str:
    if features[0] == network.target:
        is_above = is_above_class(network.structure, features[1])
        return "add an arc from this feature to the class" if is_above else "add an arc from the class to this feature"
    has_arc = bool({features, features[::-1]} & set(network.structure.arcs))
    return family_over(network.schema, features).advice(network.schema, features, has_arc)
