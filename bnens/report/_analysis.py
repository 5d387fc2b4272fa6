"""The fitting and scoring behind a report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from bnens._basics.arguments import listing
from bnens._basics.labels import class_positions, label_array, most_probable, plain, sorted_labels
from bnens._basics.progress import track
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, slot_of
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.randomness import seeded
from bnens.evaluation import BASELINE, _scores, compare_models
from bnens.exceptions import DataError, StructureError

MOST_ROWS = 20_000


@dataclass(frozen=True)
class Scores:
    """Held-out results, the baseline's among them.

    Attributes
    ----------
    summary : by model, the metrics with `error_low` and `error_high`, the lowest error first
    probabilities : by model, (n_rows, n_classes)
    p_values : of equal error, by pair of names
    method : how they were got, for the reader
    """

    summary: pd.DataFrame
    probabilities: Mapping[str, np.ndarray]
    p_values: Mapping[frozenset[str], float]
    method: str

    @property
    def ranking(self) -> list[str]:
        return [name for name in self.summary.index if name != BASELINE]


@dataclass(frozen=True)
class Analysis:
    """`models` are fitted to X and y, unless `is_saved` says that they came fitted, one hopes to other rows."""

    X: pd.DataFrame
    y: pd.Series
    models: dict[str, Any]
    scores: Scores
    is_saved: bool
    seed: int
    remarks: list[str] = field(default_factory=list)
    _on_half: dict[str, Any] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return self.scores.ranking[0]

    @property
    def schema(self) -> Schema:
        return self.models[self.best].schema_

    @property
    def test_rows(self) -> str:
        """What may truly be said of the rows that are scored."""
        return "these rows" if self.is_saved else "rows that it had not seen"

    def best_with(self, wanted: Any) -> str | None:
        """The name of the best model for which `wanted` holds."""
        return next((name for name in self.scores.ranking if wanted(self.models[name])), None)

    @cached_property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Positions of two halves with the classes in like shares. The first has every class."""
        shuffled = np.random.default_rng(self.seed).permutation(len(self.y))
        codes = pd.Series(pd.factorize(self.y)[0][shuffled])
        first = (codes.groupby(codes).cumcount() % 2 == 0).to_numpy()
        return np.sort(shuffled[first]), np.sort(shuffled[~first])

    def held_out(self, name: str) -> tuple[Any, np.ndarray]:
        """A model, and the positions of rows that it has not seen."""
        if self.is_saved:
            return self.models[name], np.arange(len(self.y))
        train, test = self.halves
        if name not in self._on_half:
            self._on_half[name] = clone(self.models[name]).fit(self.X.iloc[train], self.y.iloc[train])
        return self._on_half[name], test

    def giveaways(self) -> dict[str, float]:
        """The columns that alone make under a twentieth of the baseline's held-out mistakes, with their errors."""
        train, test = self.halves
        if len(test) < 10 or self.y.nunique() < 2:
            return {}
        model = NaiveBayesClassifier(missing="category").fit(self.X.iloc[train], self.y.iloc[train])
        labels, codes = (
            class_positions(self.y.iloc[test], model.classes_),
            model.schema_.encode(self.X.iloc[test]).codes,
        )
        baseline = np.mean(labels != model.counts_.table().argmax())
        answers = (_answers(model.counts_.table(name)) for name in model.schema_.features)
        errors = (float(np.mean(answer[own] != labels)) for answer, own in zip(answers, codes, strict=True))
        return {
            name: error for name, error in zip(model.schema_.features, errors, strict=True) if error < baseline / 20
        }


def _answers(table: np.ndarray) -> np.ndarray:
    """The class for each state. A new state gets the class that has the most states that occur once."""
    totals = table.sum(axis=0)
    for_new = (table[:, totals == 1].sum(axis=1) + table.sum(axis=1) / totals.sum()).argmax()
    return np.where(totals > 0, table.argmax(axis=0), for_new)


def _wilson(error: float, n_rows: int) -> tuple[float, float]:
    low, high = stats.binomtest(round(error * n_rows), n_rows).proportion_ci(method="wilson")
    return low, high


def compare(X: pd.DataFrame, y: pd.Series, models: Mapping[str, Any], seed: int) -> Analysis:
    """A model whose tables would be too large is left out, unless that leaves none."""
    X, y, remarks = _bounded(X, y, seed)
    fitted, refused = {}, {}
    for name, model in track(models.items(), "Fitting", len(models)):
        try:
            fitted[name] = seeded(clone(model), seed).fit(X, y)
        except StructureError as error:
            refused[name] = error
    if not fitted:
        raise next(iter(refused.values()))
    remarks += [f"{name} is left out. {error}" for name, error in refused.items()]
    return Analysis(X, y, fitted, _cross_validate(X, y, fitted, seed), False, seed, remarks)


def assess(X: pd.DataFrame, y: pd.Series, name: str, model: Any, seed: int) -> Analysis:
    """A fitted model on these rows. If they are its training rows, its settings are cross-validated instead."""
    if new := set(map(plain, y.unique())) - set(model.schema_.classes):
        raise DataError(
            f"The rows have the class {listing(sorted_labels(new))}, which the model does not know. "
            "Leave those rows out, or fit the model again with them."
        )
    labels = class_positions(y, model.classes_)
    counts = np.bincount(labels, minlength=len(model.classes_))
    X = X[list(model.schema_.features)]
    if hasattr(model, "counts_") and np.allclose(counts, model.counts_.table()) and _has_counts(model, X, labels):
        sample, sampled, remarks = _bounded(X, y, seed)
        remarks.append("These are the rows that the model was fitted on, so its settings were cross-validated.")
        scores = _cross_validate(sample, sampled, {name: model}, seed)
        return Analysis(sample, sampled, {name: seeded(model, seed)}, scores, False, seed, remarks)
    X, y, remarks = _bounded(X, y, seed)
    shares = model.counts_.table() if hasattr(model, "counts_") else counts
    return Analysis(X, y, {name: model}, _score_once(X, y, name, model, shares / shares.sum()), True, seed, remarks)


def _has_counts(model: Any, X: pd.DataFrame, labels: np.ndarray) -> bool:
    """Whether the rows reproduce the model's table of each discrete feature, or mean of each Gaussian one."""
    schema, encoded = model.schema_, model.schema_.encode(X)
    for name in {name for network in model.networks_ for name in network.structure.features}:
        slot = slot_of(schema, name)
        if schema[name].kind == "gaussian":
            means = pd.Series(encoded.values[slot]).groupby(labels).mean().fillna(0)
            same = np.allclose(means, model.counts_.moments(name).mean[means.index, 0])
        else:
            table = model.counts_.table(name)
            cells = np.bincount(labels * table.shape[1] + encoded.codes[slot], minlength=table.size)
            same = np.allclose(cells, table.ravel())
        if not same:
            return False
    return True


def _bounded(X: pd.DataFrame, y: pd.Series, seed: int) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """The frames keep the rows' positions as their index."""
    rows = uniform_sample(len(X), MOST_ROWS, seed)
    X, y = (
        X.reset_index(drop=True),
        pd.Series(label_array(list(y)), name=y.name) if y.dtype == object else y.reset_index(drop=True),
    )
    remarks = [f"This report uses a random {MOST_ROWS:,} of the {len(X):,} rows."] * (len(X) > MOST_ROWS)
    return X.iloc[rows], y.iloc[rows], remarks


def _cross_validate(X: pd.DataFrame, y: pd.Series, models: Mapping[str, Any], seed: int) -> Scores:
    result, first = compare_models(models, X, y, random_state=seed), next(iter(models.values()))
    tests = result.comparisons.query("metric == 'error'")
    p_values = {frozenset((test.model, test.other)): float(test.p_value) for test in tests.itertuples()}
    # A sample may lack a class that a saved model has.
    spread = np.eye(len(first.classes_))[class_positions(result.classes, first.classes_)]
    method = (
        "The rows were split in half five times. Each model learned from one half and was scored on the other, both "
        "ways. A model fitted on all the rows usually does a little better. Intervals and tests allow for the overlap, "
        "and no interval is narrower than the number of rows permits."
    )
    probabilities = {name: values[0] @ spread for name, values in result.probabilities.items()}
    summary = result.summary.sort_values(["error", "brier"], kind="stable")
    low, high = np.transpose([_wilson(error, len(y)) for error in summary["error"]])
    summary = summary.assign(
        error_low=summary["error_low"].clip(upper=low), error_high=summary["error_high"].clip(high)
    )
    return Scores(summary, probabilities, p_values, method)


def _score_once(X: pd.DataFrame, y: pd.Series, name: str, model: Any, shares: np.ndarray) -> Scores:
    labels = class_positions(y, model.classes_)
    probabilities = {name: model.predict_proba(X), BASELINE: np.tile(shares, (len(labels), 1))}
    wrong = {key: most_probable(values) != labels for key, values in probabilities.items()}
    rows = {key: _scores(values, labels, np.ones(len(labels)), 1e-15) for key, values in probabilities.items()}
    for row in rows.values():
        row["error_low"], row["error_high"] = _wilson(row["error"], len(labels))
    differing = wrong[name][wrong[name] != wrong[BASELINE]]
    p_value = stats.binomtest(int(differing.sum()), len(differing)).pvalue if len(differing) else 1.0
    method = "The saved model was scored on these rows as it is. Intervals are Wilson's, and the test is McNemar's."
    summary = pd.DataFrame.from_dict(rows, orient="index").sort_values("error", kind="stable")
    return Scores(summary, probabilities, {frozenset(probabilities): float(p_value)}, method)
