"""How new rows differ from the training rows: the warnings of drift, and the table behind them.

The columns' figures are those of `bnens.evaluation.drift`. Drift is a warning only if it is both large and beyond
chance: few rows differ widely by chance, and many rows make the smallest difference significant.
"""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy import stats

from bnens._basics.arguments import counted
from bnens._basics.labels import plain
from bnens._core.counts.counts import stored_keys
from bnens._core.data.dataset import Dataset
from bnens._core.data.histograms import effective_rows, evens_classes_out
from bnens._estimators.access import class_proportions, fitted_model, histograms_of
from bnens._estimators.inner_models import weight_kind_of
from bnens.evaluation import drift
from bnens.evaluation._drift import LARGE, MODERATE, SHIFTS
from bnens.exceptions import FittingWarning, ParameterError
from bnens.report._analysis import Analysis
from bnens.report._html import Section, join, parts, percent, quoted, table, with_and

# The chance of a false alarm, for all the classes together.
_SIGNIFICANCE_LEVEL = 0.001
_LEAST_MOVED_SHARE = 0.1
_LEAST_CLASS_RATIO = 1.5
_LEAST_CLASS_DIFFERENCE = 0.005
_HEADER = ("Column", "PSI", "Chance", "Verdict", "Moved most")


class ClassChange(NamedTuple):
    """A class whose share of the rows has moved."""

    name: str
    before: float
    after: float


@dataclass(frozen=True)
class Drift:
    """How some rows differ from a model's training rows.

    Attributes
    ----------
    classes : those that have drifted, the largest change first
    columns, score : the rows of `evaluation.drift`. There may be none
    caveats : what could not be measured, and why
    """

    classes: list[ClassChange]
    columns: pd.DataFrame
    score: pd.Series | None
    caveats: list[str]

    @property
    def drifted(self) -> list[str]:
        return [name for name, row in self.columns.iterrows() if row["verdict"] in SHIFTS]

    @property
    def has_score_drifted(self) -> bool:
        return self.score is not None and self.score["verdict"] in SHIFTS


def drift_of(analysis: Analysis) -> Drift | None:
    """How the new rows differ from the training rows; None if both were drawn from the one table alike."""
    if analysis.is_saved:
        return find_drift(analysis.model, analysis.all_rows, class_proportions(analysis.model))
    if analysis.splitting.kind not in ("times", "test"):
        return None
    (train, test), model = analysis.split, analysis.held_out(analysis.best)[0]
    assumed = analysis.rule.priors if analysis.rule is not None and analysis.is_scored_as_fitted else None
    if assumed is None:
        assumed = np.array([train.mean(train.y.to_numpy() == label) for label in model.schema_.classes])
    return find_drift(model, test, assumed)


def find_drift(model: Any, rows: Dataset, assumed: np.ndarray | None) -> Drift:
    """`assumed` has the class priors that are expected, if they are known."""
    labeled = rows.take(np.flatnonzero(rows.is_labeled)) if not rows.is_labeled.all() else rows
    classes = _class_changes(model, assumed, labeled) if assumed is not None and len(labeled) else []
    weights = None if evens_classes_out(rows.weighting(weight_kind_of(model))) else rows.sample_weight
    try:
        with warnings.catch_warnings(record=True, action="always", category=FittingWarning) as caught:
            frame = drift(model, rows.X, weights)
    except ParameterError as refusal:
        return Drift(classes, pd.DataFrame(), None, [str(refusal)])
    caveats = [str(warning.message) for warning in caught if warning.category is FittingWarning]
    is_column = frame.index.isin(model.schema_.features)
    return Drift(classes, frame[is_column], None if is_column.all() else frame.iloc[0], caveats)


def _class_changes(model: Any, assumed: np.ndarray, rows: Dataset) -> list[ClassChange]:
    """The classes whose proportion has moved, by Fisher's exact test. A rare class matters by its ratio."""
    counts, histograms, known = fitted_model(model).counts, histograms_of(model), model.schema_.classes
    new_classes = [plain(label) for label in rows.y.unique() if plain(label) not in known]
    classes, assumed = [*known, *new_classes], np.pad(assumed, (0, len(new_classes)))
    n_before = n_after = round(effective_rows(rows.weights, are_frequencies=False))
    if histograms is not None or stored_keys(counts):
        n_before = round(counts.table().sum() if histograms is None else histograms.n_rows)
    changes = []
    for label, before in zip(classes, assumed, strict=True):
        after = rows.mean(rows.y.to_numpy() == label)
        has_large_ratio = max(before, after) >= _LEAST_CLASS_RATIO * min(before, after)
        if abs(after - before) < (_LEAST_CLASS_DIFFERENCE if has_large_ratio else _LEAST_MOVED_SHARE):
            continue
        in_class = np.round([before * n_before, after * n_after]).astype(int)
        if stats.fisher_exact([in_class, [n_before, n_after] - in_class]).pvalue < _SIGNIFICANCE_LEVEL / len(classes):
            changes.append(ClassChange(str(label), before, after))
    return sorted(changes, key=lambda change: -abs(change.after - change.before))


# In words


def _new_rows(analysis: Analysis) -> str:
    return analysis.splitting.tested_phrase if analysis.is_scored_as_fitted else "the latest rows"


def class_warning(analysis: Analysis, found: Drift | None) -> Markup | None:
    if found is None or not found.classes:
        return None
    changes = found.classes
    if analysis.positive is not None:
        changes = [change for change in changes if change.name == str(analysis.positive_label)] or changes
    first = changes[0]
    before = "the model assumes" if analysis.is_scored_as_fitted else "the rows before them had"
    which = _new_rows(analysis) if analysis.all_rows.is_labeled.all() else "the labeled rows"
    text = (
        f"{quoted(first.name)} is {percent(first.after)} of {which}, where {before} {percent(first.before)}. "
        "That shifts the probabilities, and with them any threshold. Fit on recent rows"
    )
    if found.drifted:
        text += f". The columns have drifted too, so {analysis.reword('`class_prior`')} alone could overshoot."
    else:
        text += f", or give the shares that you expect with {analysis.reword('`class_prior`')}."
    cells = [(change.name, percent(change.before), percent(change.after)) for change in changes]
    details = parts.folded("What changed", table(["Class", "In training", "In the new rows"], cells))
    return parts.warning("The classes have drifted.", text, details if len(changes) > 1 else "")


def column_warning(analysis: Analysis, found: Drift | None) -> Markup | None:
    if found is None or not (found.drifted or found.has_score_drifted):
        return None
    names = [quoted(name) for name in found.drifted]
    headline = f"{counted(len(names), 'column')} {'has' if len(names) == 1 else 'have'} drifted."
    if found.has_score_drifted:
        headline = f"The score and {counted(len(names), 'column')} have drifted." if names else "The score has drifted."
    text = (
        f"{_new_rows(analysis).capitalize()} differ from the training rows in {with_and(names or ['their scores'])}. "
        "The model knows less about such rows, so expect it to age, and fit it again as new rows come. "
        "The figures are under “Drift”."
    )
    return parts.warning(headline, text)


def drift_section(analysis: Analysis, found: Drift | None) -> Section | None:
    """Each column's PSI, and that of the score."""
    if found is None:
        return None
    content = list(map(parts.note, found.caveats))
    if len(found.columns):
        about = (
            f"The population stability index (PSI) says how far {_new_rows(analysis)} are from the training rows, on "
            f"about ten bins of those. Under {MODERATE} is stable, and from {LARGE} the shift is large. “Chance” is "
            "the PSI that an unchanged column could reach with so many rows, and a shift within it is unclear."
        )
        if (found.columns["verdict"] == "later").any():
            about += " Dates that are only “later” than those of training do not count as drift."
        cells = [] if found.score is None else [_cells("The model's score", found.score)]
        is_stable = found.columns["verdict"] == "stable"
        cells += [_cells(name, row) for name, row in found.columns[~is_stable].iterrows()]
        stable = [_cells(name, row)[:3] for name, row in found.columns[is_stable].iterrows()]
        tables = [table(_HEADER, cells)] if cells else []
        if stable:
            tables += [parts.heading("Stable columns"), table(_HEADER[:3], stable, is_compact=True)]
        content = [parts.paragraph(about), *tables, *content]
    return Section("Drift", f"of {_new_rows(analysis)}", join(*content), is_folded=analysis.is_scored)


def _cells(name: str, row: pd.Series) -> tuple[str, ...]:
    if np.isnan(row["psi"]):
        return name, "", "", row["verdict"], ""
    before, after = percent(row["before"]), percent(row["after"])
    moved = "" if before == after else f"{row['value']}: {before} then, {after} now"
    return name, f"{row['psi']:.3f}", f"{row['chance']:.3f}", row["verdict"], moved
