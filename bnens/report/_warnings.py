"""What should worry the reader. Each kind of trouble is one warning, however many columns have it."""

from collections.abc import Callable

from markupsafe import Markup

from bnens._basics.arguments import counted
from bnens._basics.types import Classifier
from bnens._estimators.access import members_of
from bnens.interop._graphs import unused_features, used_arcs
from bnens.report._analysis import Analysis
from bnens.report._copies import count_copies
from bnens.report._drift import Change
from bnens.report._html import join, parts, table
from bnens.report._identifiers import suspected_identifiers
from bnens.report._leaks import leaking_features
from bnens.report._words import percent, quoted, with_and

_MOST_SHOWN = 4
_LEAST_ROWS_IN_CLASS = 4


def warnings_of(analysis: Analysis, reword: Callable[[str], str]) -> Markup:
    """The gravest come first, and those past the first few are folded away."""
    candidates = [
        _leaks(analysis),
        _class_drift(analysis, reword),
        _column_drift(analysis),
        _identifiers(analysis),
        _copies(analysis),
        _overlap(analysis),
        _small_classes(analysis),
        _unused(analysis),
        _majority_only(analysis),
    ]
    found = [warning for warning in candidates if warning is not None]
    if len(found) <= _MOST_SHOWN + 1:
        return join(*found)
    others = found[_MOST_SHOWN:]
    return join(*found[:_MOST_SHOWN], parts.folded(f"{len(others)} more warnings", join(*others)))


def _leaks(analysis: Analysis) -> Markup | None:
    leaks = leaking_features(*analysis.split, analysis.weight_kind)
    if not leaks:
        return None
    names = with_and([quoted(name) for name in leaks])
    accuracy = percent(1 - max(leaks.values()))
    if len(leaks) == 1:
        headline, alone = f"{names} gives the label away.", f"Alone it is right on {accuracy}"
    else:
        headline, alone = f"{names} give the label away.", f"Each alone is right on at least {accuracy}"
    advice = "If a column is known only after the outcome, these results are too good: leave it out."
    return parts.warning(headline, f"{alone} of new rows. {advice}")


def _new_rows(analysis: Analysis) -> str:
    return analysis.test_rows_phrase if analysis.is_scored_as_fitted else "the latest rows"


def _class_drift(analysis: Analysis, reword: Callable[[str], str]) -> Markup | None:
    if analysis.drift is None or not analysis.drift.classes:
        return None
    changes = analysis.drift.classes
    if analysis.positive is not None:
        changes = [change for change in changes if change.name == str(analysis.positive_label)] or changes
    first = changes[0]
    before = "the model assumes" if analysis.is_scored_as_fitted else "the rows before them had"
    text = (
        f"{quoted(first.name)} is {first.after} of {_new_rows(analysis)}, where {before} {first.before}. "
        "That shifts the probabilities, and with them any threshold. Fit on recent rows"
    )
    if analysis.drift.columns:
        text += f". The columns have drifted too, so {reword('`class_prior`')} alone could overshoot."
    else:
        text += f", or give the shares that you expect with {reword('`class_prior`')}."
    details = _changes_table("Class", changes) if len(changes) > 1 else ""
    return parts.warning("The classes have drifted.", text, details)


def _column_drift(analysis: Analysis) -> Markup | None:
    drift = analysis.drift
    if drift is None or not drift.columns:
        return None
    verb = "has" if len(drift.columns) == 1 else "have"
    names = with_and([quoted(change.name) for change in drift.columns])
    text = (
        f"{_new_rows(analysis).capitalize()} differ from the training rows in {names}. "
        "The model knows less about such rows, so expect it to age, and fit it again as new rows come."
    )
    headline = f"{counted(len(drift.columns), 'column')} {verb} drifted."
    return parts.warning(headline, text, _changes_table("Column", drift.columns))


def _changes_table(subject: str, changes: list[Change]) -> Markup:
    cells = [(change.name, change.what, change.before, change.after) for change in changes]
    return parts.folded("What changed", table([subject, "Largest change", "In training", "In the new rows"], cells))


def _identifiers(analysis: Analysis) -> Markup | None:
    suspects = suspected_identifiers(analysis.schema, analysis.rows.X)
    if not suspects:
        return None
    first = suspects[0]
    names = with_and([quoted(suspect.name) for suspect in suspects])
    headline = f"Is {names} an identifier?" if len(suspects) == 1 else f"Are {names} identifiers?"
    subject = "It" if len(suspects) == 1 else quoted(first.name)
    text = (
        f"{subject} has {first.n_distinct:,} different whole numbers in {first.n_rows:,} rows, and {first.sign}. "
        "If a column only names the row, leave it out: what a model learns from it will not hold for new rows, and it "
        "is no reason for an answer. If it measures something, all is well."
    )
    return parts.warning(headline, text)


def _copies(analysis: Analysis) -> Markup | None:
    rows = analysis.rows
    n_copies = 0 if analysis.is_scored_as_fitted else count_copies(rows.X, rows.y, analysis.seed)
    if not n_copies:
        return None
    text = (
        f"{n_copies:,} of the {len(rows):,} rows repeat another in every column. If they are the same cases entered "
        "again, a model is tested on rows that it has seen, and these results are too good: remove the copies. If "
        "different cases really are alike, all is well."
    )
    return parts.warning("Are some rows copies?", text)


def _overlap(analysis: Analysis) -> Markup | None:
    if not analysis.is_saved:
        return None
    text = "A model looks far better on the rows that it learned from, and bnens cannot always tell."
    if analysis.drift is not None and analysis.drift.unchecked:
        names = with_and([quoted(name) for name in analysis.drift.unchecked])
        text += f" This one keeps no counts of {names}, so drift there was not looked for."
    return parts.warning("This holds only if the model was fitted on other rows.", text)


def _small_classes(analysis: Analysis) -> Markup | None:
    if analysis.scores.rows.y.nunique() == 1:
        text = "They cannot show how well the model tells classes apart."
        return parts.warning("The rows that were scored all have one class.", text)
    sizes = analysis.rows.y.value_counts()
    rare = [quoted(label) for label, size in sizes.items() if 0 < size < _LEAST_ROWS_IN_CLASS]
    if not rare or analysis.is_saved:
        return None
    text = "That is too few to learn and to test, and it inflates log loss."
    return parts.warning(f"There are under four rows of {with_and(rare)}.", text)


def features_not_used(model: Classifier) -> list[str]:
    """Those left with a single bin or level, and those that are in none of the model's networks."""
    ensemble = members_of(model)
    if not ensemble.networks:
        return [] if ensemble.reads_raw_cells else unused_features(ensemble.schema)
    used = {name for network in ensemble.networks for arc in used_arcs(network) for name in arc}
    return [name for name in ensemble.schema.features if name not in used]


def _unused(analysis: Analysis) -> Markup | None:
    unused = features_not_used(analysis.model)
    if not unused:
        return None
    n_features = counted(len(analysis.schema.features), "feature")
    text = (
        f"Its answers do not depend on {with_and([quoted(name) for name in unused])}. "
        "If you expected otherwise, see under “Columns” how the table was read, or give more rows."
    )
    return parts.warning(f"{analysis.best} does not use {len(unused):,} of the {n_features}.", text)


def _majority_only(analysis: Analysis) -> Markup | None:
    """Whether the model answers the other classes under a twentieth as often as those occur."""
    scores = analysis.scores
    minority_share = scores.rows.mean(scores.labels != scores.majority_class)
    answered_share = scores.rows.mean(scores.answers != scores.majority_class)
    if answered_share >= minority_share / 20:
        return None
    majority = quoted(analysis.schema.classes[scores.majority_class])
    text = f"Its answer is {majority} for all or nearly all rows, so its error means little. Act on its probabilities."
    return parts.warning(f"As it stands, {analysis.best} only predicts the majority class.", text)
