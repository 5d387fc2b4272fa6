"""What should worry the reader, such as drift or a leak. Each kind is one warning, however many columns have it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from markupsafe import Markup

from bnens._basics.arguments import Classifier, counted
from bnens._basics.labels import class_positions
from bnens._core.data.dataset import Dataset
from bnens._core.data.identifiers import FREE_TEXT
from bnens._core.data.schema import feature_cells, with_calendar_parts
from bnens._estimators.access import fitted_model
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens.evaluation._fitted import can_recognize_rows
from bnens.interop._graphs import unused_features, used_arcs
from bnens.report._analysis import Analysis, fit_copy, of_seen_classes
from bnens.report._drift_section import Drift, class_warning, column_warning
from bnens.report._html import join, parts, percent, quoted, with_and

_MOST_SHOWN = 4
_LEAST_ROWS_IN_CLASS = 4
_LEAST_TEST_ROWS = 10


def warnings_of(analysis: Analysis, drift: Drift | None, dropped: Mapping[str, str], to_keep: str) -> Markup:
    """The gravest come first, and those past the first few are folded away."""
    candidates = [_dropped(dropped, to_keep), class_warning(analysis, drift), column_warning(analysis, drift)]
    if analysis.is_scored:
        lesser = [_unchecked, _partly_labeled, _small_classes, _unused, _majority_only]
        candidates = [_leaks(analysis), *candidates, *(check(analysis) for check in lesser)]
    found = [warning for warning in candidates if warning is not None]
    if len(found) <= _MOST_SHOWN + 1:  # folding one warning would save no room
        return join(*found)
    others = found[_MOST_SHOWN:]
    return join(*found[:_MOST_SHOWN], parts.folded(f"{len(others)} more warnings", join(*others)))


def _leaks(analysis: Analysis) -> Markup | None:
    leaks = _leaking_features(*analysis.split, analysis.weight_kind)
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


def _leaking_features(train: Dataset, test: Dataset, weight_kind: str) -> dict[str, float]:
    """The columns that alone make under a twentieth of the baseline's mistakes on `test`, with their errors."""
    test = of_seen_classes(test, train)
    if len(test) < _LEAST_TEST_ROWS or min(train.y.nunique(), test.y.nunique()) < 2:
        return {}
    train = replace(train, groups=None)  # with groups, a column that names them would be set aside
    model = fit_copy(NaiveBayesClassifier(missing="category", weight_kind=weight_kind), train, seed=0)
    schema = model.schema_
    train_labels = class_positions(train.y, model.classes_)
    test_labels = class_positions(test.y, model.classes_)
    # The commonest class of the test rows, so that a change of the class priors is not taken for a leak.
    baseline_error = test.mean(test_labels != np.bincount(test_labels, test.weights).argmax())
    encoded, leaks = (schema.encode(train.X), schema.encode(test.X)), {}
    for name in schema.features:
        if schema[name].kind == "words":
            alone = NaiveBayesClassifier(text_features=[name], weight_kind=weight_kind)
            alone = fit_copy(alone, train.with_features(train.X[[name]]), seed=0)
            answers = alone.predict_proba(test.X[[name]]).argmax(axis=1)
        else:
            train_codes, test_codes = (feature_cells(schema, own, name) for own in encoded)
            answers = _one_feature_rule(model.counts_.table(name), train_codes, train_labels)[test_codes]
        error = test.mean(answers != test_labels)
        if error < baseline_error / 20:
            leaks[name] = error
    return leaks


def _one_feature_rule(counts: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The class for each state. A new state gets the class that has the most states that occur in one row only."""
    rows_in_state = np.bincount(codes, minlength=counts.shape[1])
    # A state that training lacks is most like those that it saw only once, as in Good and Turing's estimate.
    singletons = np.bincount(labels[rows_in_state[codes] == 1], minlength=len(counts))
    tie_breaker = counts.sum(axis=1) / counts.sum()
    class_of_new_state = (singletons + tie_breaker).argmax()
    return np.where(rows_in_state > 0, counts.argmax(axis=0), class_of_new_state)


def _dropped(dropped: Mapping[str, str], to_keep: str) -> Markup | None:
    """Those that bnens left out by itself. The user knows of the column of groups or times."""
    reasons = {name: reason for name, reason in dropped.items() if not reason.startswith("the column of")}
    if not reasons:
        return None
    kinds = dict.fromkeys(reasons.values())
    lists = [f"{with_and([quoted(name) for name in reasons if reasons[name] == kind])} ({kind})" for kind in kinds]
    text = f"The models were fitted without {with_and(lists)}."
    if FREE_TEXT in kinds:
        text += " The models boosted_forest and nb can read words."
    if kinds.keys() - {"empty", FREE_TEXT}:
        text += f" If {'it' if len(reasons) == 1 else 'one'} is meant as a feature, name it in {to_keep}."
    return parts.warning(f"{counted(len(reasons), 'column')} {'was' if len(reasons) == 1 else 'were'} dropped.", text)


def _partly_labeled(analysis: Analysis) -> Markup | None:
    is_labeled = analysis.all_rows.is_labeled
    if is_labeled.all():
        return None
    text = (
        "The scores are of those alone, and need not hold for the others, as when only accepted applicants get an "
        "outcome."
    )
    if analysis.is_saved:
        text += " Drift and “Predictions” are of all the rows."
    return parts.warning(f"Only {is_labeled.sum():,} of the {len(is_labeled):,} rows have a label.", text)


def _unchecked(analysis: Analysis) -> Markup | None:
    if not analysis.is_saved or can_recognize_rows(analysis.model):
        return None
    text = "A model looks far better on the rows that it learned from, and this one keeps nothing to know them by."
    return parts.warning("This holds only if the model was fitted on other rows.", text)


def _small_classes(analysis: Analysis) -> Markup | None:
    if analysis.scores.rows.y.nunique() == 1:
        text = "They cannot show how well the model tells classes apart."
        return parts.warning("The rows that were scored all have one class.", text)
    rows = analysis.rows
    are_frequencies = analysis.scores.n_observations > len(rows)
    sizes = pd.Series(rows.weights if are_frequencies else 1, rows.y.index).groupby(rows.y, observed=True).sum()
    rare = [quoted(label) for label, size in sizes.items() if 0 < size < _LEAST_ROWS_IN_CLASS]
    if not rare or analysis.is_saved:
        return None
    text = "That is too few to learn and to test, and it inflates log loss."
    return parts.warning(f"There are under four rows of {with_and(rare)}.", text)


def features_not_used(model: Classifier) -> list[str]:
    """Those left with a single bin or level, and those that are in none of the model's networks."""
    fitted = fitted_model(model)
    if not fitted.networks:
        return [] if fitted.reads_raw_cells else unused_features(fitted.schema)
    used = {name for network in fitted.networks for arc in used_arcs(network) for name in arc}
    used.update(fitted.used_texts)
    return [name for name in fitted.schema.features if name not in used]


def _unused(analysis: Analysis) -> Markup | None:
    schema, left_out = fitted_model(analysis.model).schema, set(features_not_used(analysis.model))
    unused = [
        column.name
        for column in analysis.schema.columns
        if not column.is_set_aside and left_out.issuperset(with_calendar_parts(schema, [column.name]))
    ]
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
    # A row that is left to another check is not taken for the majority.
    answered_share = scores.rows.mean(scores.answers != scores.majority_class)
    if answered_share >= minority_share / 20:
        return None
    majority = quoted(analysis.schema.classes[scores.majority_class])
    text = f"Its answer is {majority} for all or nearly all rows, so its error means little. Act on its probabilities."
    return parts.warning(f"As it stands, {analysis.best} only predicts the majority class.", text)
