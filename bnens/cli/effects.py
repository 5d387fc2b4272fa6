"""`bnens effects`: what each value of a feature does to the probability of a class."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_number
from bnens._basics.labels import format_number
from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens._core.rule_arguments import class_position
from bnens._estimators.access import fitted_network_model
from bnens.bayes._intervals import WITHOUT_ROWS, needs_rows, why_no_intervals
from bnens.cli._arguments import reading_options
from bnens.cli._models import saved_model, seed_of
from bnens.cli._output import note, say, show_json, show_table
from bnens.cli._tables import check_output, read_for_model, training_rows
from bnens.exceptions import ParameterError
from bnens.explanation._effects import find_effects, joined, why_shortened
from bnens.explanation._evidence import factor_texts
from bnens.io._reader import open_reader

_DEFAULT_INTERVAL = 0.9
# Without --feature, a picture has this many of the strongest. It never has more than the limit.
_STRONGEST_DRAWN = 6
_MOST_DRAWN = 24


def run(arguments: Namespace) -> None:
    check_output(arguments.plot, arguments.file, *arguments.data, arguments.train)
    _check_plot(arguments)
    model = saved_model(arguments)
    label = None
    if arguments.positive is not None:
        label = model.classes_[class_position("positive", arguments.positive, model.schema_.classes)]
    fitted_network_model(model)  # refuses any other model before a row is read
    lacks_rows = arguments.train is None and not arguments.fixed_structure and needs_rows(model)
    lacking = why_no_intervals(model) if lacks_rows else None
    prob = _checked_interval(arguments, lacking)
    X, weights = _read_rows(model.schema_, arguments)
    train, features = training_rows(arguments, model.schema_), arguments.feature or None
    options = arguments.max_values, seed_of(arguments)
    found = find_effects(
        model, X, features, label, weights, prob, train, *options, fixed_structure=arguments.fixed_structure
    )
    table = joined(found)
    for remark in filter(None, (why_shortened(found), lacks_rows and (lacking or WITHOUT_ROWS))):
        note(f"note: {arguments.flags.reword(remark)}")
    if arguments.plot is not None:
        from bnens.plots._explanation import effects_figure
        from bnens.plots._style import save_figure

        save_figure(effects_figure(found if arguments.feature else found[:_STRONGEST_DRAWN], prob), arguments.plot)
    if arguments.json:
        show_json({"interval": None if lacking else prob, "effects": table})
    else:
        _show(table, model.schema_.target, None if lacking else prob)


def _check_plot(arguments: Namespace) -> None:
    if arguments.plot is None:
        return
    from bnens.plots._style import image_format

    image_format(arguments.plot)
    if len(arguments.feature) > _MOST_DRAWN:
        raise ParameterError(f"One picture holds at most {_MOST_DRAWN} features. Name fewer, or leave --plot out.")


def _checked_interval(arguments: Namespace, lacking: str | None) -> float:
    if arguments.interval is None:
        return _DEFAULT_INTERVAL
    if lacking:
        raise ParameterError(f"--interval cannot be used here. {lacking}")
    return check_number("--interval", arguments.interval, 0, 1)


def _read_rows(schema: Schema, arguments: Namespace) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The rows, which need no labels, and their weights or None."""
    with open_reader(arguments.data, reading_options(arguments), schema, weight=arguments.weight) as reader:
        frame, weight = read_for_model(reader, schema), reader.weight
    weights = None if weight is None else frame.pop(weight).to_numpy()
    return frame, weights


def _show(table: pd.DataFrame, target: str, prob: float | None) -> None:
    """A table for each feature and class. Features that change nothing are only named."""
    header = ["value", "rows", "their probability", "change, points", "odds x"]
    if prob is not None:
        header.append(f"{format_number(100 * prob)}% interval")
    unused = []
    for feature, of_feature in table.groupby("feature", sort=False):
        if not of_feature["strength"].any():
            unused.append(str(feature))
            continue
        for label, rows in of_feature.groupby("class", sort=False):
            title = f"What {feature} does to the odds that {target} is {label}"
            show_table(title, header, [_cells(row)[: len(header)] for row in rows.itertuples()])
    if unused:
        say(f"No effect in this model: {', '.join(unused)}.")
    say("An effect is the feature's mean Shapley value in the rows that have the value. It is not a causal effect.")
    say("The change averages probabilities, and the factor log odds, so they can disagree where features interact.")


def _cells(row: Any) -> list[str]:
    cells = [row.value, format_number(row.rows, 3), f"{row.probability:.2%}", f"{100 * row.change:+z.2f}"]
    factor, lower, upper = factor_texts(np.nan_to_num([row.evidence, *safe_log(np.array([row.lower, row.upper]))]))
    return [*cells, factor, f"{lower} to {upper}"]
