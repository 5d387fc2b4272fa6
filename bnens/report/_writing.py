"""Putting a report together. The sections are imported late, since they need matplotlib."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from markupsafe import Markup

import bnens
from bnens._basics.arguments import counted, listing
from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.labels import label_array
from bnens._basics.progress import track
from bnens._basics.types import Classifier, ColumnLike, TableLike
from bnens._core.data.schema import align
from bnens._core.data.table import Table
from bnens._core.data.targets import check_weights
from bnens._estimators.base import TableClassifier
from bnens._estimators.randomness import random_generator
from bnens._estimators.training import read_labeled
from bnens.cards._naming import named_models
from bnens.evaluation import BASELINE
from bnens.exceptions import ParameterError, UnseenCategoryWarning
from bnens.report._analysis import Analysis, analyze_candidates, analyze_fitted
from bnens.report._finding import opening
from bnens.report._html import join, page, parts
from bnens.report._rows import LabeledRows

DEFAULT_MODELS = ("boosted_forest", "forest", "aode", "tan", "nb", "irsade")


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, how they were read, and the command that would do it again."""

    source: str = ""
    dropped: Mapping[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()
    command: str = ""


def write_report(
    X: TableLike,
    y: ColumnLike,
    path: PathLike,
    *,
    models: Any = DEFAULT_MODELS,
    random_state: int = 0,
    sample_weight: ColumnLike = None,
) -> None:
    """Write one HTML page that works offline: the finding, the models compared, and what is inside them.

    Parameters
    ----------
    X : a table, (n_rows, n_features)
    y : the labels, (n_rows,)
    path : the file to write
    models : bnens's classifiers or cards, in a list or a mapping, or one fitted model
        Several are compared by cross-validation, and a fitted one is scored on these rows. None of them is changed.
    random_state : int, default=0
        Seeds the folds, and any model that has no seed of its own.
    sample_weight : (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out.
    """
    random_generator(random_state)  # refuses a bad seed before any work is done
    is_fitted = hasattr(models, "schema_")
    named = {type(models).__name__: models} if is_fitted else named_models(models, reserved=[BASELINE])
    foreign = [name for name, model in named.items() if not isinstance(model, TableClassifier)]
    if foreign:
        raise ParameterError(f"A report opens its models up, so they must be bnens's own, unlike {listing(foreign)}.")
    frame, labels = _as_frame(X, y, sample_weight, models.schema_ if is_fitted else None)

    models_text = "model" if is_fitted else " ".join(repr(models).split())
    arguments = f"X, y, path, models={models_text}, random_state={random_state}"
    if sample_weight is not None:
        arguments += ", sample_weight=sample_weight"
    origin = Origin(command=f"bnens.report.write_report({arguments})")
    write(path, frame, labels, named, is_fitted, random_state, origin, sample_weight=sample_weight)


def _as_frame(X: TableLike, y: ColumnLike, sample_weight: ColumnLike, schema: Any) -> tuple[pd.DataFrame, pd.Series]:
    """Any table and its labels, checked, and read by a fitted model's schema if there is one.

    Rows of weight zero keep their places, so that the report's row numbers are the user's.
    """
    table = Table.of(X)
    labeled = read_labeled(table, y, sample_weight, classes=None if schema is None else schema.classes)
    if schema is not None:
        table = align(table, schema.features, schema.naming, "the model")
    frame = pd.DataFrame(dict(zip(table.names, table.columns, strict=True)))
    is_counted = check_weights(sample_weight, table.n_rows) > 0
    labels = pd.Series(label_array(labeled.classes)[labeled.labels], frame.index[is_counted], dtype=object)
    return frame, labels.reindex(frame.index).rename(labeled.target)


def write(
    path: PathLike,
    X: pd.DataFrame,
    y: pd.Series,
    models: Mapping[str, Any],
    fitted: bool,
    seed: int,
    origin: Origin,
    *,
    sample_weight: ColumnLike = None,
) -> None:
    """Write the report on checked rows. If `fitted`, `models` holds one fitted model."""
    from matplotlib import pyplot

    rows = LabeledRows.of(X, y, sample_weight)
    with pyplot.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has column names")
        if fitted:
            ((name, model),) = models.items()
            analysis = analyze_fitted(rows, name, model, seed)
        else:
            analysis = analyze_candidates(rows, models, seed)
        warnings.simplefilter("ignore", UnseenCategoryWarning)  # any rare level is new to half of the rows
        _save(path, _full_page(analysis, origin))


def _full_page(analysis: Analysis, origin: Origin) -> str:
    from bnens.report._data_sections import columns, comparison, importance, mistakes
    from bnens.report._model_sections import explained_rows, member_diversity, structures
    from bnens.report._uncertainty_section import uncertainty

    schema = analysis.schema
    best_first = {name: analysis.models[name] for name in analysis.scores.ranking}
    writers: dict[str, Callable[[], Markup]] = {
        "Columns": lambda: columns(schema, analysis.rows, origin.dropped, origin.notices),
        "Models compared": lambda: comparison(analysis),
        "Mistakes and calibration": lambda: mistakes(analysis),
        "What matters": lambda: importance(analysis),
        "Structures": lambda: structures(best_first),
        "Uncertainty": lambda: uncertainty(analysis),
        "Diversity": lambda: member_diversity(analysis),
        "Rows explained": lambda: explained_rows(analysis),
        "Reproduce": lambda: _reproduce(origin),
    }
    sections = {title: writer() for title, writer in track(writers.items(), "Writing", len(writers))}
    n_rows = counted(len(analysis.rows), "row")
    subtitle = f"{n_rows}, {counted(len(schema.features), 'feature')} and {len(schema.classes):,} classes"
    if origin.source:
        subtitle = f"{origin.source}: {subtitle}"
    return page(f"Predicting {schema.target}", join(parts.note(subtitle), opening(analysis)), sections)


def write_model_only(path: PathLike, name: str, model: Classifier, origin: Origin) -> None:
    """Write what can be said of a fitted model with no rows."""
    from bnens.report._data_sections import columns
    from bnens.report._model_sections import structures

    schema = model.schema_
    sections = {
        "Columns": columns(schema, None, {}, ()),
        "Structures": structures({name: model}),
        "Reproduce": _reproduce(origin),
    }
    about = parts.paragraph(f"{name} is a {type(model).__name__} that tells {listing(schema.classes)} apart.")
    caveat = parts.paragraph("No rows were given, so this page cannot say how well.")
    _save(path, page(f"Predicting {schema.target}", parts.finding([about, caveat]), sections))


def _reproduce(origin: Origin) -> Markup:
    return join(parts.code(origin.command), parts.note(f"Made by bnens {bnens.__version__}."))


def _save(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
