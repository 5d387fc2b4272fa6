"""Posterior predictive checks that say what to change.

Each check is a statistic of a table, or *discrepancy*. It is computed for the real table and for tables simulated from
a network's posterior, and flagged if the real one stands out.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_integer, check_number, listing
from bnens._basics.hooks import track
from bnens._basics.kernel import kernel
from bnens._basics.limits import MAX_CHECK_STEPS
from bnens._core.counts.counts import lacking_states, weighting_of, with_weighting
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, latent_names
from bnens._core.data.weights import evidence
from bnens._core.families.registry import FAMILIES, family_of, family_over
from bnens._core.graphs.elimination import with_ancestors
from bnens._core.graphs.structure import Structure
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, without_rule
from bnens._estimators.training import read_labeled
from bnens.bayes._draws import count_parameters, draw, generator, shared, size_of, split_draws
from bnens.bayes._observations import as_ensemble
from bnens.bayes._predictive import observed_values, simulate
from bnens.exceptions import FittingWarning, ParameterError

_MAX_ROWS = 10_000
_MAX_DRAWS = 100_000
# Triples are left out if there are more of them than this, and so is a set whose table has more entries.
_MAX_TRIPLES = 600
_MAX_ENTRIES = 100_000
_QUARTERS = 4
# The third feature of a set that is a pair.
_NO_FEATURE = -1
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
    fitted, random = as_ensemble(without_rule(model)), generator(random_state)
    if len(fitted.networks) == 1 and (latent := latent_names(fitted.networks[0].schema)):
        raise ParameterError(
            f"The latent variable {latent[0]!r} has no rows to be checked against. Judge the model by bayes.compare."
        )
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
    reports, extremes = [], np.full(draws + 1, -np.inf)
    for position, network in track(networks.items(), "Checking", len(networks)):
        batch = Batch(network.schema.encode(table), labels, weights)
        report, own_extremes = _check_network(network, batch, draws, random)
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
    n_checks = sum(_count_checks(network.structure) for network in networks.values())
    n_parameters = count_parameters(list(networks.values()))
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
    keeps_labels = not network.structure.class_parents
    if not keeps_labels:  # the labels are simulated too, so class weights must bear on neither side
        batch = replace(batch, weights=evidence(weighting_of(network.counts), batch.labels, batch.weights))
        network = network.recounted(with_weighting(network.counts, None))
    statistics, posteriors = _Discrepancies(network, batch.weights), network.posteriors()
    parts = [statistics({name: values[None] for name, values in observed_values(network, batch).items()})]
    runs = split_draws(draws, max(len(batch) * len(posteriors), size_of(posteriors)))
    for run in track(runs, "Simulating", len(runs)):
        parameters = draw(posteriors, run.stop - run.start, random)
        parts.append(statistics(simulate(network, parameters, batch, random, keep_labels=keeps_labels)))
    values = np.concatenate(parts)
    report = pd.DataFrame(statistics.checks, columns=["check", "features"])
    scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)
    # Only too much dependence is a fault, but a shape can be off in either direction.
    scores = np.where(report["check"].isin(_DEPENDENCES), scores, np.abs(scores))
    report = report.assign(observed=values[0], expected=values[1:].mean(axis=0), score=scores[0])
    return report, scores.max(axis=1, initial=-np.inf)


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
    kinds = [*_DEPENDENCES, *(kind for family in FAMILIES.values() for kind in family.checked_moments)]
    order = np.lexsort((report["expected"] - report["observed"], report["check"].map(kinds.index), ~report["flagged"]))
    return report.iloc[order].reset_index(drop=True)


def _advise(network: FittedNetwork, features: tuple[str, ...]) -> str:
    if features[0] == network.target:
        is_above = _is_above_class(network.structure, features[1])
        return "add an arc from this feature to the class" if is_above else "add an arc from the class to this feature"
    has_arc = bool({features, features[::-1]} & set(network.structure.arcs))
    return family_over(network.schema, features).advice(network.schema, features, has_arc)


def _is_above_class(structure: Structure, feature: str) -> bool:
    return feature in with_ancestors(structure.parents, structure.class_parents)


# The statistics


def _count_checks(structure: Structure) -> int:
    """The most checks of dependence that a network gets."""
    n_features = len(structure.features)
    n_triples = math.comb(n_features, 3)
    return len(structure.classless) + math.comb(n_features, 2) + (n_triples if n_triples <= _MAX_TRIPLES else 0)


class _Discrepancies:
    """The statistics of tables that have these `weights`, and the variables of one network.

    Continuous features are cut into quarters, so that one measure of dependence serves all.

    Attributes
    ----------
    checks : the kind and the features of each statistic, such as ("pair", ("a", "b"))
    """

    def __init__(self, network: FittedNetwork, weights: np.ndarray) -> None:
        schema, structure = network.schema, network.structure
        self._features = [name for name in schema.features if name in network.structure.parents]
        # For each continuous feature, the order of each of its moments that is checked.
        self._moments = {
            name: family_of(schema, name).checked_moments for name in lacking_states(schema, self._features)
        }
        self._target, self._weights, self._n_classes = network.target, weights, len(schema.classes)
        self._sizes = np.array([schema[name].n_states or _QUARTERS for name in self._features], dtype=np.int64)
        positions = range(len(self._features))
        sets: list[tuple[int, ...]] = list(combinations(positions, 2))
        if math.comb(len(positions), 3) <= _MAX_TRIPLES:
            sets += combinations(positions, 3)
        sets = [part for part in sets if self._n_classes * math.prod(int(self._sizes[i]) for i in part) <= _MAX_ENTRIES]
        self._sets = np.array([(*part, _NO_FEATURE)[:3] for part in sets], dtype=np.int64).reshape(-1, 3)
        self.checks = [
            ("pair" if len(part) == 2 else "triple", tuple(self._features[i] for i in part)) for part in sets
        ]
        # A feature with no arc to or from the class is independent of it given the parents of the later of the two.
        self._separators = {
            name: structure.class_parents if _is_above_class(structure, name) else structure.parents[name]
            for name in self._features
            if name in structure.classless and name not in structure.class_parents
        }
        self.checks += [("class", (self._target, name)) for name in self._separators]
        self.checks += [(kind, (name,)) for name, moments in self._moments.items() for kind in moments]

    def __call__(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """(n_tables, n_checks), from each variable's values (n_tables, n_rows)."""
        labels = values[self._target].astype(np.int32)
        if self._moments and (labels != labels[0]).any():  # each table has its own rows in each class
            tables = ({name: own[[position]] for name, own in values.items()} for position in range(len(labels)))
            return np.concatenate([self(table) for table in tables])
        with_class = [self._class_dependence(values, name, given) for name, given in self._separators.items()]
        shapes, values = [], dict(values)
        for name, moments in self._moments.items():
            values[name], standard, shares = self._within_classes(values[name], labels[0])
            shapes += [standard**power @ shares for power in moments.values()]
        codes = np.empty((len(labels), len(self._features), labels.shape[1]), dtype=np.int32)
        for position, name in enumerate(self._features):
            codes[:, position] = values[name]
        nats = [
            _dependences(table, own, self._weights, self._n_classes, self._sizes, self._sets)
            for table, own in zip(codes, labels, strict=True)
        ]
        return np.column_stack([np.column_stack([np.array(nats), *with_class]) / math.log(2), *shapes])

    def _class_dependence(self, values: dict[str, np.ndarray], name: str, given: tuple[str, ...]) -> np.ndarray:
        """I(feature; class | given) of each table, in nats. Where that takes too large a table, fewer are given."""
        size = dict(zip(self._features, self._sizes.tolist(), strict=True))
        codes = {own: _quarters(values[own]) if own in self._moments else values[own] for own in (name, *given)}
        contexts, n_contexts = np.zeros(codes[name].shape, dtype=np.int32), 1
        for parent in given:  # a missing value is one more state, and the simulated tables have the same ones
            if n_contexts * (size[parent] + 1) * size[name] * self._n_classes <= _MAX_ENTRIES:
                contexts += n_contexts * codes[parent].astype(np.int32)
                n_contexts *= size[parent] + 1
        pairs = np.stack([codes[name], values[self._target]], axis=1).astype(np.int32)
        sizes, sets = np.array([size[name], self._n_classes]), np.array([[0, 1, _NO_FEATURE]])
        # The kernel conditions on whatever it is given as the class.
        tables = zip(pairs, contexts, strict=True)
        return np.concatenate([_dependences(pair, own, self._weights, n_contexts, sizes, sets) for pair, own in tables])

    def _within_classes(self, values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For one feature's `values` (n_tables, n_rows): each one's quarter within its class, or 4 if it is missing.

        Then, for the rows that have it, the values standardized within their class, and each row's share of the weight.
        """
        quarters = np.full(values.shape, _QUARTERS)
        standard, weights = [values[:, :0]], [self._weights[:0]]
        for label in range(self._n_classes):
            rows = np.flatnonzero((labels == label) & ~np.isnan(values[0]))
            if not rows.size:
                continue
            part, own_weights = values[:, rows], self._weights[rows]
            quarters[:, rows] = _quarters(part)
            centered = part - np.average(part, axis=1, weights=own_weights, keepdims=True)
            deviation = np.sqrt(np.average(centered**2, axis=1, weights=own_weights, keepdims=True))
            standard.append(centered / np.maximum(deviation, 1e-300))
            weights.append(own_weights)
        present_weights = np.concatenate(weights)
        return quarters, np.concatenate(standard, axis=1), present_weights / present_weights.sum()


def _quarters(values: np.ndarray) -> np.ndarray:
    """The quarter of its table in which each of `values` (n_tables, n_rows) lies, or 4 if it is missing."""
    ranks = stats.rankdata(values, method="min", axis=1, nan_policy="omit") - 1
    return np.nan_to_num(ranks * _QUARTERS // max(1, np.isfinite(values[0]).sum()), nan=_QUARTERS).astype(np.int32)


@kernel
def _dependences(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, sizes: np.ndarray, sets: np.ndarray
) -> np.ndarray:
    """Each set's interaction information given the class, in nats, over the rows that have all of its features.

    `codes` is (n_features, n_rows), each feature contiguous. A pair is counted with a third feature of one state.
    """
    results = np.zeros(len(sets))
    constant = np.zeros(len(labels), dtype=codes.dtype)
    for index in range(len(sets)):
        first, second, third = sets[index]
        is_pair = third == _NO_FEATURE
        table = np.zeros((n_classes, sizes[first], sizes[second], 1 if is_pair else sizes[third]))
        _count_rows(table, labels, weights, codes[first], codes[second], constant if is_pair else codes[third])
        results[index] = _interaction_given_class(table, is_pair)
    return results


@kernel
def _count_rows(
    table: np.ndarray, labels: np.ndarray, weights: np.ndarray, first: np.ndarray, second: np.ndarray, third: np.ndarray
) -> None:
    """Add each row's weight to table[class, first, second, third]. A code past the end of its axis is missing."""
    _, n_first, n_second, n_third = table.shape
    for row in range(len(labels)):
        if first[row] < n_first and second[row] < n_second and third[row] < n_third:
            table[labels[row], first[row], second[row], third[row]] += weights[row]


@kernel
def _interaction_given_class(table: np.ndarray, is_pair: bool) -> float:
    """The sum of n log n over every margin that keeps the class, with the sign turned for each feature summed out.

    For a pair that is I(a; b | class) = H(a, class) + H(b, class) - H(a, b, class) - H(class).
    """
    total_weight = table.sum()
    if total_weight == 0:
        return 0.0
    result = 0.0
    for drop_first in (False, True):
        for drop_second in (False, True):
            for drop_third in (False, True):
                if is_pair and drop_third:
                    continue
                sign = -1 if (drop_first + drop_second + drop_third) % 2 else 1
                for count in _margin(table, drop_first, drop_second, drop_third).flat:
                    if count > 0:
                        result += sign * count * math.log(count)
    return result / total_weight


@kernel
def _margin(table: np.ndarray, drop_first: bool, drop_second: bool, drop_third: bool) -> np.ndarray:
    """The table with each dropped feature summed into its first state."""
    margin = np.zeros_like(table)
    for label, first, second, third in np.ndindex(table.shape):
        entry = (label, 0 if drop_first else first, 0 if drop_second else second, 0 if drop_third else third)
        margin[entry] += table[label, first, second, third]
    return margin
