"""Show which values of each feature raise the probability of a class, and by how much."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnens.cli._options import add_data, add_list, add_model_file, add_seed, reading_options
from bnens.exceptions import ParameterError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from bnens._core.data.schema import Schema

_DEFAULT_INTERVAL = 0.9
# Without --feature, a picture has this many of the strongest. It never has more than the limit.
_STRONGEST_DRAWN = 6
_MOST_DRAWN = 24


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add_data(parser)
    add_list(parser, "--feature", "COL", "a feature to show (default: all, the strongest first)")
    parser.add_argument("--positive", metavar="LABEL", help="the class (default: the rarer of two, or each of more)")
    parser.add_argument("--plot", metavar="OUT", help="draw each --feature, or the six strongest, as PNG or SVG")
    parser.add_argument("--interval", metavar="P", type=float, help="of the credible intervals (default: 0.9)")
    parser.add_argument("--train", metavar="DATA", help="the training rows, which an ensemble's intervals need")
    parser.add_argument("--weight", metavar="COL", help="a column of row weights, in DATA and in --train")
    parser.add_argument(
        "--max-values", metavar="N", type=int, default=20, help="the most values of one feature (default: 20)"
    )
    add_seed(parser)


def run(arguments: Namespace) -> None:
    from bnens._core.decisions import class_position
    from bnens._effects.table import find_effects, joined, why_no_intervals, why_shortened
    from bnens._estimators.access import fitted_network_model
    from bnens.cli._inputs import check_output, saved_model, seed_of, weighted_data
    from bnens.cli._output import note, show_json

    check_output(arguments.plot, arguments.file, *arguments.data, arguments.train)
    _check_plot(arguments)
    model = saved_model(arguments)
    label = None
    if arguments.positive is not None:
        label = model.classes_[class_position("positive", arguments.positive, model.schema_.classes)]
    lacking = why_no_intervals(fitted_network_model(model)) if arguments.train is None else None
    prob = _checked_interval(arguments, lacking)
    X, weights = _read_rows(model.schema_, arguments)
    train = None
    if arguments.train is not None:
        train = weighted_data(arguments.train, model.schema_, arguments, arguments.weight)
    found = find_effects(
        model,
        X,
        arguments.feature or None,
        label=label,
        sample_weight=weights,
        prob=prob,
        train=train,
        max_values=arguments.max_values,
        random_state=seed_of(arguments),
    )
    table = joined(found)
    for remark in filter(None, (why_shortened(found), lacking)):
        note(f"note: {arguments.flags.reword(remark)}")
    if arguments.plot is not None:
        from bnens.plots._effects import effects_figure
        from bnens.plots._files import save_figure

        save_figure(effects_figure(found if arguments.feature else found[:_STRONGEST_DRAWN], prob), arguments.plot)
    if arguments.json:
        show_json({"interval": None if lacking else prob, "effects": table})
    else:
        _show(table, model.schema_.target, None if lacking else prob)


def _check_plot(arguments: Namespace) -> None:
    if arguments.plot is None:
        return
    from bnens.plots._files import image_format

    image_format(arguments.plot)
    if len(arguments.feature) > _MOST_DRAWN:
        raise ParameterError(f"One picture holds at most {_MOST_DRAWN} features. Name fewer, or leave --plot out.")


def _checked_interval(arguments: Namespace, lacking: str | None) -> float:
    from bnens._basics.arguments import check_number

    if arguments.interval is None:
        return _DEFAULT_INTERVAL
    if lacking:
        raise ParameterError(f"--interval cannot be used here. {lacking}")
    return check_number("--interval", arguments.interval, 0, 1)


def _read_rows(schema: "Schema", arguments: Namespace) -> tuple["pd.DataFrame", "np.ndarray | None"]:
    """The rows, which need no labels, and their weights or None."""
    from bnens.cli._inputs import read_for_model
    from bnens.io._reader import open_reader

    with open_reader(arguments.data, reading_options(arguments), schema, weight=arguments.weight) as reader:
        frame, weight = read_for_model(reader, schema), reader.weight
    weights = None if weight is None else frame.pop(weight).to_numpy()
    return frame, weights


def _show(table: "pd.DataFrame", target: str, prob: float | None) -> None:
    """A table for each feature and class. Features that change nothing are only named."""
    from bnens._basics.labels import format_number
    from bnens.cli._output import say, show_table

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
    say("An effect compares the rows that have a value with the same rows with it hidden. It is not a causal effect.")
    say("The change averages probabilities, and the factor log odds, so they can disagree where features interact.")


def _cells(row: Any) -> list[str]:
    import numpy as np

    from bnens._basics.labels import format_number
    from bnens._core.families.draws import safe_log
    from bnens.explanation._words import factor_texts

    cells = [row.value, format_number(row.rows, 3), f"{row.probability:.2%}", f"{100 * row.change:+z.2f}"]
    if np.isnan(row.evidence):
        return [*cells, "", ""]
    factor, lower, upper = factor_texts(np.nan_to_num([row.evidence, *safe_log(np.array([row.lower, row.upper]))]))
    return [*cells, factor, f"{lower} to {upper}"]
