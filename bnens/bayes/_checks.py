"""Posterior predictive checks that say what to change."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from bnens._basics.arguments import check_integer, check_number
from bnens._basics.kernel import kernel
from bnens._basics.progress import track
from bnens._basics.types import ColumnLike, Seed, TableLike
from bnens._core.model.network import FittedNetwork
from bnens._estimators.access import Model, encode_rows, only_network
from bnens.bayes._draws import count_parameters, draw, generator, split_draws
from bnens.bayes._simulation import observed_cells, simulate
from bnens.exceptions import ParameterError

_MAX_ROWS = 10_000
_MAX_DRAWS = 100_000
_MAX_TRIPLES = 600
_MAX_CELLS = 100_000
_QUARTERS = 4


def check(
    model: Model, X: TableLike, y: ColumnLike, *, draws: int = 500, level: float = 0.01, random_state: Seed = None
) -> pd.DataFrame:
    """Compare a table with tables simulated from one network's posterior, and say where they differ.

    Simulated tables keep the real one's labels and missing cells. Of more than 10,000 rows a sample is used.

    Returns
    -------
    A row for each check, the flagged ones first and the worst of each kind on top.

    check : "pair" is I(a; b | class), in bits. "triple" is the interaction information given the class, which finds
        what no pair shows; it is computed for up to 16 features. "skewness" and "kurtosis" are those of a Gaussian
        feature within its classes.
    features : the names involved
    observed, expected : the statistic in the real table, and its mean in the simulated ones
    p_value : the share of simulated tables in which any check stands out as much, so it allows for their number
    flagged : whether `p_value` is at most `level`
    advice : what to change, if flagged. One missing arc can flag several pairs: add the top one, and check again.
    """
    network, random = only_network(model), generator(random_state)
    network.check_posterior()
    level = check_number("level", level, 0, 1)
    draws = check_integer("draws", draws, math.ceil(1 / level))
    if draws > _MAX_DRAWS:
        raise ParameterError(f"draws={draws:,} is past the limit of {_MAX_DRAWS:,} simulated tables. Lower it.")
    batch = encode_rows(network.schema, X, y)
    if len(batch) > _MAX_ROWS:
        batch = batch.take(np.sort(random.choice(len(batch), _MAX_ROWS, replace=False)))
    statistics, posteriors = _Discrepancies(network, batch.labels), network.posteriors()
    values = [statistics({name: cells[None] for name, cells in observed_cells(network, batch).items()})]
    runs = split_draws(draws, max(len(batch) * len(posteriors), count_parameters(posteriors)))
    for run in track(runs, "Simulating", len(runs)):
        parameters = draw(posteriors, run.stop - run.start, random)
        values.append(statistics(simulate(network, parameters, batch, random, keep_labels=True)))
    return _report(network, statistics.checks, np.concatenate(values), level)


class _Discrepancies:
    """Gaussian features are cut into quarters within each class, so that one measure of dependence serves all."""

    def __init__(self, network: FittedNetwork, labels: np.ndarray) -> None:
        schema = network.schema
        self._features = [name for name in schema.features if name in network.structure.parents]
        self._gaussian = [name for name in self._features if not schema[name].is_discrete]
        self._labels, self._n_classes = labels, len(schema.classes)
        self._sizes = np.array([schema[name].n_states or _QUARTERS for name in self._features], dtype=np.int64)
        positions = range(len(self._features))
        sets: list[tuple[int, ...]] = list(combinations(positions, 2))
        if math.comb(len(positions), 3) <= _MAX_TRIPLES:
            sets += combinations(positions, 3)
        sets = [part for part in sets if self._n_classes * math.prod(int(self._sizes[i]) for i in part) <= _MAX_CELLS]
        self._sets = np.array([(*part, -1)[:3] for part in sets], dtype=np.int64).reshape(-1, 3)
        self.checks = [
            ("pair" if len(part) == 2 else "triple", tuple(self._features[i] for i in part)) for part in sets
        ]
        self.checks += [(kind, (name,)) for name in self._gaussian for kind in ("skewness", "kurtosis")]

    def __call__(self, cells: dict[str, np.ndarray]) -> np.ndarray:
        """(n_tables, n_checks), from each feature's cells (n_tables, n_rows)."""
        shapes, cells, n_tables = [], dict(cells), len(next(iter(cells.values())))
        for name in self._gaussian:
            cells[name], standard = self._within_classes(cells[name])
            shapes += [(standard**power).sum(axis=1) / max(standard.shape[1], 1) for power in (3, 4)]
        codes = np.empty((n_tables, len(self._features), len(self._labels)), dtype=np.int32)
        for position, name in enumerate(self._features):
            codes[:, position] = cells[name]
        bits = [_dependences(table, self._labels, self._n_classes, self._sizes, self._sets) for table in codes]
        return np.column_stack([np.array(bits) / math.log(2), *shapes])

    def _within_classes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's quarter in its class, and the present values standardized in their classes."""
        quarters, standard = np.full(values.shape, _QUARTERS), [values[:, :0]]
        for label in range(self._n_classes):
            if (rows := np.flatnonzero((self._labels == label) & ~np.isnan(values[0]))).size:
                part = values[:, rows]
                quarters[:, rows] = (stats.rankdata(part, method="min", axis=1) - 1) * _QUARTERS // len(rows)
                centered = part - part.mean(axis=1, keepdims=True)
                standard.append(centered / np.maximum(centered.std(axis=1, keepdims=True), 1e-300))
        return quarters, np.concatenate(standard, axis=1)


@kernel
def _dependences(
    codes: np.ndarray, labels: np.ndarray, n_classes: int, sizes: np.ndarray, sets: np.ndarray
) -> np.ndarray:
    """Interaction information given the class, in nats, as an alternating sum over the margins of each set.

    `codes` is (n_features, n_rows), each feature contiguous. A set's third feature is -1 if it is a pair.
    """
    results = np.zeros(len(sets))
    table, margin = np.empty(_MAX_CELLS), np.empty(_MAX_CELLS)
    for index in range(len(sets)):
        a, b, c = sets[index, 0], sets[index, 1], sets[index, 2]
        size_a, size_b, size_c = sizes[a], sizes[b], sizes[c] if c >= 0 else 1
        n_cells, n_rows = n_classes * size_a * size_b * size_c, 0
        table[:n_cells] = 0.0
        for row in range(len(labels)):
            i, j, k = codes[a, row], codes[b, row], codes[c, row] if c >= 0 else 0
            if i < size_a and j < size_b and k < size_c:
                table[((labels[row] * size_a + i) * size_b + j) * size_c + k] += 1
                n_rows += 1
        for kept in range(8 if c >= 0 else 4):
            keep_a, keep_b, keep_c = kept & 1, kept >> 1 & 1, kept >> 2
            margin[:n_cells] = 0.0
            cell = 0
            for label in range(n_classes):
                for i in range(size_a):
                    for j in range(size_b):
                        for k in range(size_c):
                            margin[((label * size_a + i * keep_a) * size_b + j * keep_b) * size_c + k * keep_c] += (
                                table[cell]
                            )
                            cell += 1
            sign = 1 - 2 * ((keep_a + keep_b + keep_c + (c >= 0)) % 2)
            for cell in range(n_cells):
                if margin[cell] > 0:
                    results[index] += sign * margin[cell] * math.log(margin[cell]) / n_rows
    return results


def _report(
    network: FittedNetwork, checks: list[tuple[str, tuple[str, ...]]], values: np.ndarray, level: float
) -> pd.DataFrame:
    """Westfall and Young's adjustment. The real table is row 0, and is standardized along with the rest."""
    report = pd.DataFrame(checks, columns=["check", "features"])
    scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)
    scores = np.where(report["check"].isin(["skewness", "kurtosis"]), np.abs(scores), scores)
    report["observed"], report["expected"] = values[0], values[1:].mean(axis=0)
    report["p_value"] = (scores.max(axis=1, initial=-np.inf)[:, None] >= scores[0]).mean(axis=0)
    report["flagged"] = report["p_value"] <= level
    report["advice"] = [
        _advise(network, kind, features) if flag else ""
        for (kind, features), flag in zip(checks, report["flagged"], strict=True)
    ]
    kinds = report["check"].map({"pair": 0, "triple": 1, "skewness": 2, "kurtosis": 3})
    return report.iloc[np.lexsort((report["expected"] - values[0], kinds, ~report["flagged"]))].reset_index(drop=True)


def _advise(network: FittedNetwork, kind: str, features: tuple[str, ...]) -> str:
    gaussian = [not network.schema[name].is_discrete for name in features]
    if len(features) == 1:
        return 'not bell-shaped: transform it, or use numeric="mdl"'
    is_mixed = any(gaussian) and not all(gaussian)
    if kind == "triple" and is_mixed:
        return "make a Gaussian one of these a child of the other two"
    if kind == "triple":
        return "make one of these a child of the other two"
    if not {features, features[::-1]} & set(network.structure.arcs):
        return "add an arc from the discrete one to the Gaussian one" if is_mixed else "add an arc between these"
    if is_mixed:
        return 'not bell-shaped within the levels: use numeric="mdl"'
    return 'the arc is not linear: use numeric="mdl"' if all(gaussian) else "the prior weakens their arc: lower it"
