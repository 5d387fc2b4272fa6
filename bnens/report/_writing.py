"""Putting a report together. The sections are imported late, since they need matplotlib."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens._basics.arguments import Classifier, ColumnLike, TableLike, counted, listing
from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.hooks import track
from bnens._basics.labels import Label, as_column, shown_classes
from bnens._core.data.count_matrix import holds_counts
from bnens._core.data.dataset import Dataset, without_minus_one
from bnens._core.data.schema import align
from bnens._core.data.splitting import Splitting
from bnens._core.data.table import Naming, Table
from bnens._estimators.access import without_rule
from bnens._estimators.base import TableClassifier, reads_counts
from bnens._estimators.decision import under_rule
from bnens._estimators.inner_models import nested_models
from bnens._estimators.training import random_generator, read_labeled
from bnens.cards._naming import named_models
from bnens.evaluation import BASELINE
from bnens.evaluation._arguments import Settings, any_takes_unlabeled, check_test
from bnens.evaluation._metrics import DEFAULT_METRIC
from bnens.evaluation._result import training_rows_sentence
from bnens.exceptions import DataError, FittingWarning, GroupWarning, ParameterError, UnseenCategoryWarning
from bnens.report._analysis import Analysis, analyze_candidates, analyze_fitted
from bnens.report._drift_section import drift_of, drift_section
from bnens.report._html import Section, join, page, parts
from bnens.report._new_rows import predictions, unscored_verdict
from bnens.report._warnings import warnings_of

DEFAULT_MODELS = ("boosted_forest", "forest", "scorecard", "aode", "tan", "nb", "irsade")


def _without_backticks(text: str) -> str:
    return text.replace("`", "")


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, how they were read, and the command that would do it again.

    `reword` turns an argument that a text names in backticks into what the reader would type.
    `times` has each row's time as it was written, unless only the rows' order was given. `to_keep` has the arguments
    that keep a column from being dropped.
    """

    source: str = ""
    dropped: Mapping[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()
    command: str = ""
    reword: Callable[[str], str] = _without_backticks
    times: Any = None
    to_keep: str = "a model's categorical_features or numeric"


def write_report(
    X: TableLike,
    y: ColumnLike,
    path: PathLike,
    *,
    models: Any = DEFAULT_MODELS,
    random_state: int = 0,
    sample_weight: ColumnLike = None,
    metric: str = DEFAULT_METRIC,
    positive: Any = None,
    costs: Any = None,
    threshold: float | None = None,
    class_prior: Any = None,
    abstain: float | None = None,
    coverage: float | None = None,
    by_class: bool | None = None,
    cv: Any = None,
    groups: ColumnLike = None,
    times: ColumnLike = None,
    test: tuple[Any, ...] | None = None,
) -> None:
    """Write one HTML page that works offline: a verdict on the best model, what to do with it, and why it answers so.

    The page also compares the models, shows their mistakes and calibration, and says how each column was read. It holds
    column names, levels, ranges and values from three rows, so mind that before you send it.

    Parameters
    ----------
    X : table of shape (n_rows, n_features)
        The features.
    y : array-like of shape (n_rows,), or None
        The labels. With a fitted model, some or all may be missing: the page then shows the rows' drift, the
        predictions and their reasons, and scores only the rows that have a label.
    path : str or path-like
        The file to write. One that exists is replaced once the page is complete.
    models : list or dict of bnens's classifiers or cards, or one fitted model, optional
        Several are compared by cross-validation, and a fitted one is scored on these rows. None of them is changed.
        The default is the cards "boosted_forest", "forest", "scorecard", "aode", "tan", "nb" and "irsade".
    random_state : int, default=0
        Seeds the folds, and any model that has no seed of its own.
    sample_weight : array-like of shape (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out.
    metric : str, default="log_loss"
        The metric by which the best model is chosen, as in `bnens.evaluation.compare_models`.
    positive : label, default=None
        The class of interest. Of two classes it is the rarer unless it is named.
    costs : dict, DataFrame, square array or str, default=None
        What each outcome costs or gains, as in `bnens.DecisionClassifier`, such as ``{"gain": 100, "cost": 10}``. This
        and the next five each take the place of the same part of a model's own rule.
    threshold : float, default=None
        The probability of the positive class from which a row is acted on.
    class_prior : dict, sequence, float or str, default=None
        The shares of the classes where the model will be used, as in `bnens.DecisionClassifier`.
    abstain : float, default=None
        The cost of giving no answer. With no `costs` a mistake costs 1, so 0.2 answers from a probability of 0.8.
    coverage : float, default=None
        The probability that a prediction set holds the true class. The page then says how large such sets are.
    by_class : bool, default=None
        Whether `coverage` is to hold in each class.
    cv : int, scikit-learn splitter, or iterable of (train, test) positions, default=None
        The folds. This and the next three say how to hold rows out, as in `bnens.evaluation.compare_models`, and every
        part of the page follows them.
    groups : array-like of shape (n_rows,), default=None
        Each row's patient, site or the like. No group is on both sides of a split.
    times : array-like of shape (n_rows,), default=None
        Numbers or dates. Each period is tested by a model of those before it.
    test : tuple (X, y) or (X, y, sample_weight), default=None
        A table to score the models on, in place of cross-validation.

    Raises
    ------
    ParameterError
        If a model is not one of bnens's own.

    See Also
    --------
    bnens.evaluation.compare_models : The scores alone, of any classifiers.

    Examples
    --------
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> from bnens.report import write_report
    >>> X = pd.DataFrame({"fever": ["yes", "yes", "no", "no", "no"] * 8})
    >>> y = pd.Series(["flu", "flu", "cold", "cold", "cold"] * 7 + ["cold"] * 5, name="illness")
    >>> write_report(X, y, "report.html", models=["nb"], cv=2)
    >>> "Predicting illness" in Path("report.html").read_text(encoding="utf-8")
    True
    """
    random_generator(random_state)  # refuses a bad seed before any work is done
    is_fitted = hasattr(models, "schema_")
    named = {type(without_rule(models)).__name__: models} if is_fitted else named_models(models, reserved=[BASELINE])
    foreign = [name for name, model in named.items() if not isinstance(model, TableClassifier)]
    if foreign:
        raise ParameterError(f"A report opens its models up, so they must be bnens's own, unlike {listing(foreign)}.")
    table = Table.of(X)
    _refuse_counts(named.values(), table)
    classes, features, naming = None, table.names, table.naming
    if is_fitted:
        classes, features, naming = models.schema_.classes, models.schema_.features, models.schema_.naming
    if is_fitted and y is None:
        y = np.full(table.n_rows, None)
    rows = _read(table, y, sample_weight, classes, features, naming, groups, times, unlabeled=is_fitted)
    tested = None if test is None else _read(*check_test(test), rows.classes, table.names, table.naming)
    rule = {"costs": costs, "threshold": threshold, "positive": positive, "class_prior": class_prior}
    rule |= {"abstain": abstain, "coverage": coverage, "by_class": by_class}
    named = {name: under_rule(model, rule, is_fitted=is_fitted) for name, model in named.items()}

    arguments = ["X, y, path", f"models={'model' if is_fitted else _one_line(models)}", f"random_state={random_state}"]
    arguments += [
        f"{name}={_one_line(value)}" for name, value in {"metric": metric, **rule}.items() if value is not None
    ]
    data = {"sample_weight": sample_weight, "cv": cv, "groups": groups, "times": times, "test": test}
    arguments += [
        f"{name}={value if isinstance(value, int) else name}" for name, value in data.items() if value is not None
    ]
    origin = Origin(
        command=f"bnens.report.write_report({', '.join(arguments)})",
        times=None if times is None else as_column(times, "times"),
    )
    write(path, rows, named, is_fitted, Splitting.of(rows, random_state, cv=cv, test=tested), origin, metric, positive)


def _refuse_counts(models: Iterable[Any], table: Table) -> None:
    if any(reads_counts(own) for model in models for own in nested_models(model)) and holds_counts(table):
        raise ParameterError(
            "A report shows a table column by column, and to this model a matrix of counts is one feature. "
            "Give it the text itself, or evaluate and explain the model without a report."
        )


def _one_line(value: Any) -> str:
    return " ".join(repr(value).split())


def _read(
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike,
    classes: tuple[Label, ...] | None,
    features: tuple[str, ...],
    naming: Naming,
    groups: ColumnLike = None,
    times: ColumnLike = None,
    unlabeled: bool = False,
) -> Dataset:
    """Any table with its `features` as a pandas frame, and its labels checked against `classes` if those are known."""
    table = Table.of(X)
    rows = read_labeled(table, y, sample_weight, classes=classes, groups=groups, unlabeled=unlabeled)
    table = align(table, features, naming, "the model")
    rows = rows.with_source(pd.DataFrame(dict(zip(table.names, table.columns, strict=True))), sample_weight, times)
    return rows.with_features(rows.X)


def write(
    path: PathLike,
    rows: Dataset,
    models: Mapping[str, Any],
    fitted: bool,
    splitting: Splitting,
    origin: Origin,
    metric: str,
    positive: Any,
) -> None:
    """Write the report on rows whose X is a frame. If `fitted`, `models` holds one fitted model."""
    from matplotlib import pyplot

    _refuse_counts(models.values(), rows.table)
    Settings.of(models.values(), metric)  # refuses a bad metric before any work is done
    if not fitted and any_takes_unlabeled(models.values()) and without_minus_one(rows.y).hasnans:
        raise DataError("A report takes no unlabeled rows, which -1 marks here. Drop them, or evaluate the model.")
    with pyplot.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has column names")
        warnings.filterwarnings("ignore", "Set aside .* as free text")  # the page says which models do not read it
        warnings.simplefilter("ignore", GroupWarning)  # the page has the scores for new keys
        if fitted:
            ((name, model),) = models.items()
            analysis = analyze_fitted(rows, name, model, splitting, metric, positive)
        else:
            analysis = analyze_candidates(rows, models, splitting, metric, positive)
        warnings.simplefilter("ignore", UnseenCategoryWarning)  # any rare level is new to half of the rows
        warnings.simplefilter("ignore", FittingWarning)  # what is fitted from here on is not the user's model
        _save(path, _full_page(analysis, origin))


def _full_page(analysis: Analysis, origin: Origin) -> str:
    from bnens.report._action_section import describe_rule, what_to_do
    from bnens.report._feature_sections import columns, effects, explained_rows, interactions
    from bnens.report._model_sections import (
        families,
        member_diversity,
        scorecard,
        sign_decisions,
        structure,
        uncertainty,
    )
    from bnens.report._score_sections import comparison, mistakes, verdict

    origin = replace(origin, dropped={**origin.dropped, **analysis.dropped})
    analysis = replace(analysis, reword=origin.reword, times=origin.times)
    drift = drift_of(analysis)
    writers: list[Callable[[Analysis], Section | None]] = [partial(drift_section, found=drift)]
    if analysis.is_scored:
        writers = [what_to_do, predictions, effects, explained_rows, comparison, mistakes, *writers, uncertainty]
        writers += [interactions, scorecard, families, structure, sign_decisions, member_diversity]
    else:
        rule = Section("What to do", f"with {analysis.best}", describe_rule(analysis.model))
        writers += [predictions, lambda _: rule, effects, explained_rows, scorecard, families, structure]
    sections = [writer(analysis) for writer in track(writers, "Writing", len(writers))]
    read_as = columns(analysis.model, analysis.rows, origin.dropped, origin.notices)
    sections += [Section("Columns", _columns_subject(analysis, origin), read_as, is_folded=True), _reproduce(origin)]

    schema = analysis.schema
    n_rows = counted(len(analysis.all_rows), "row")
    subtitle = f"{n_rows}, {counted(len(schema.features), 'feature')} and {len(schema.classes):,} classes"
    if origin.source:
        subtitle = f"{origin.source}: {subtitle}"
    opening = [parts.note(subtitle)]
    if analysis.training_share:
        text = "So the saved model is not scored on them. This page cross-validates its settings instead."
        opening.append(parts.warning(training_rows_sentence(analysis.training_share), text))
    opening.append(verdict(analysis) if analysis.is_scored or drift is None else unscored_verdict(analysis, drift))
    opening.append(warnings_of(analysis, drift, origin.dropped, origin.to_keep))
    opening += map(parts.note, analysis.remarks)
    return page(f"Predicting {schema.target}", join(*opening), sections)


def _columns_subject(analysis: Analysis, origin: Origin) -> str:
    """The section is folded, so its heading says if there is something to see."""
    inside = []
    if origin.dropped:
        inside.append(f"{len(origin.dropped):,} dropped")
    if origin.notices:
        inside.append(counted(len(origin.notices), "notice"))
    subject = f"as {analysis.best} reads them"
    return f"{subject} ({', '.join(inside)})" if inside else subject


def write_model_only(path: PathLike, name: str, model: Classifier, origin: Origin) -> None:
    """Write what can be said of a fitted model with no rows."""
    from bnens.report._action_section import describe_rule
    from bnens.report._feature_sections import columns
    from bnens.report._model_sections import drawn_decisions, drawn_structure, printed_card, weighed_families

    schema = model.schema_
    sections = [
        Section("What to do", f"with {name}", describe_rule(model)),
        Section("Scorecard", f"of {name}", printed_card(model)),
        Section("Families", f"of {name}", weighed_families(name, model)),
        Section("Structure", f"of {name}", drawn_structure(name, model)),
        Section("Sign decisions", f"of {name}", drawn_decisions(name, model), is_folded=True),
        Section("Columns", f"as {name} reads them", columns(model, None, {}, ()), is_folded=True),
        _reproduce(origin),
    ]
    kind = type(without_rule(model)).__name__
    classes = shown_classes(schema.classes, schema.class_order)
    about = parts.paragraph(f"{name} is a {kind} that tells {listing(classes)} apart.")
    caveat = parts.paragraph("No rows were given, so this page cannot say how well.")
    _save(path, page(f"Predicting {schema.target}", parts.finding([about, caveat]), sections))


def _reproduce(origin: Origin) -> Section:
    content = join(parts.code(origin.command), parts.note(f"Made by bnens {bnens.__version__}."))
    return Section("Reproduce", "this page", content, is_folded=True)


def _save(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
