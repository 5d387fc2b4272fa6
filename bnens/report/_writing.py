"""Putting a report together."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

import bnens
from bnens._basics.arguments import counted, listing
from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.labels import label_array
from bnens._basics.progress import track
from bnens._core.data.schema import align
from bnens._estimators.base import TableClassifier
from bnens._estimators.randomness import random_generator
from bnens._estimators.training import read_labeled
from bnens.cards._naming import named_models
from bnens.evaluation import BASELINE
from bnens.exceptions import ParameterError, UnseenCategoryWarning
from bnens.report._analysis import Analysis, assess, compare
from bnens.report._html import Html, join, page, paragraph, tag

DEFAULT_MODELS = ("forest", "aode", "tan", "nb", "irsade")


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, how they were read, and the command that would do it again."""

    source: str = ""
    dropped: Mapping[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()
    command: str = ""


def write_report(
    X: Any,
    y: Any,
    path: PathLike,
    *,
    models: Any = DEFAULT_MODELS,
    random_state: int = 0,
) -> None:
    """Write one HTML page that works offline: the finding, the models compared, and what is inside them.

    Parameters
    ----------
    models : bnens's classifiers or cards, in a list or a mapping, to be compared by cross-validation; or one fitted
        model, to be scored on these rows
    """
    random_generator(random_state)
    fitted = hasattr(models, "schema_")
    named = {type(models).__name__: models} if fitted else named_models(models, reserved=[BASELINE])
    if strangers := [name for name, model in named.items() if not isinstance(model, TableClassifier)]:
        raise ParameterError(f"A report opens its models up, so they must be bnens's own, unlike {listing(strangers)}.")
    labeled = read_labeled(X, y, classes=models.schema_.classes if fitted else None)
    table = (
        align(labeled.table, models.schema_.features, models.schema_.naming, "the model") if fitted else labeled.table
    )
    frame = pd.DataFrame(dict(zip(table.names, table.columns, strict=True)))
    labels = pd.Series(label_array(labeled.classes)[labeled.labels], name=labeled.target)
    given = "model" if fitted else " ".join(repr(models).split())
    origin = Origin(command=f"bnens.report.write_report(X, y, path, models={given}, random_state={random_state})")
    write(path, frame, labels, named, fitted, random_state, origin)


def write(
    path: PathLike, X: pd.DataFrame, y: pd.Series, models: Mapping[str, Any], fitted: bool, seed: int, origin: Origin
) -> None:
    from matplotlib import pyplot

    with pyplot.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has column names")
        analysis = assess(X, y, *next(iter(models.items())), seed) if fitted else compare(X, y, models, seed)
        warnings.simplefilter("ignore", UnseenCategoryWarning)  # any rare level is new to half of the rows
        _save(path, _full_page(analysis, origin))


def _full_page(analysis: Analysis, origin: Origin) -> str:
    from bnens.report import _data_sections as data
    from bnens.report import _model_sections as inside
    from bnens.report._finding import opening

    makers: dict[str, Callable[[Analysis], Html]] = {
        "Columns": lambda _: data.columns(analysis.schema, analysis.X, origin.dropped, origin.notices),
        "Models compared": data.comparison,
        "Mistakes and calibration": data.mistakes,
        "What matters": data.influence,
        "Structures": lambda _: inside.structures({name: analysis.models[name] for name in analysis.scores.ranking}),
        "Uncertainty": inside.posterior,
        "Diversity": inside.ensemble,
        "Rows explained": inside.explained_rows,
        "Reproduce": lambda _: _reproduce(origin),
    }
    sections = {name: part for name, make in track(makers.items(), "Writing", len(makers)) if (part := make(analysis))}
    schema = analysis.schema
    size = f"{counted(len(analysis.y), 'row')}, {counted(len(schema.features), 'feature')}"
    size += f" and {len(schema.classes):,} classes"
    subtitle = paragraph(f"{origin.source}: {size}" if origin.source else size, quiet=True)
    return page(f"Predicting {schema.target}", join(subtitle, opening(analysis)), sections)


def write_model_only(path: PathLike, name: str, model: Any, origin: Origin) -> None:
    """What can be said with no rows."""
    from bnens.report._data_sections import columns
    from bnens.report._model_sections import structures

    schema = model.schema_
    sections = {
        "Columns": columns(schema, None, {}, ()),
        "Structures": structures({name: model}),
        "Reproduce": _reproduce(origin),
    }
    about = f"{name} is a {type(model).__name__} that tells {listing(schema.classes)} apart."
    finding = tag(
        "div", paragraph(about), paragraph("No rows were given, so this page cannot say how well."), class_="finding"
    )
    _save(path, page(f"Predicting {schema.target}", finding, {key: part for key, part in sections.items() if part}))


def _reproduce(origin: Origin) -> Html:
    return join(tag("pre", origin.command), paragraph(f"Made by bnens {bnens.__version__}.", quiet=True))


def _save(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
