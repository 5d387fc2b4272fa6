"""The flags that say how models are scored: --metric, --group, --time, --ordered and --test."""

from argparse import ArgumentParser, Namespace
from typing import Any

from bnens.exceptions import ParameterError

_WAYS = ("group", "time", "ordered", "test")


def add_splits(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("testing", "By default the rows are split at random.")
    group.add_argument(
        "--metric",
        metavar="NAME",
        help="what chooses the best model: error, balanced_accuracy, log_loss, brier, roc_auc, average_precision "
        "or cost (default: log_loss)",
    )
    way = group.add_mutually_exclusive_group()
    way.add_argument("--group", metavar="COL", help="keep the rows of one patient, site or the like on one side")
    way.add_argument("--time", metavar="COL", help="train on earlier rows and test on later ones, by dates or numbers")
    way.add_argument("--ordered", action="store_true", help="as --time, for rows that are in order, the earliest first")
    way.add_argument(
        "--test", metavar="DATA", action="append", help="train on all rows, test on these; may be repeated"
    )


def scoring_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords `metric` and `positive`."""
    from bnens._basics.arguments import suggestion
    from bnens.evaluation._metrics import DEFAULT_METRIC, METRICS

    metric = DEFAULT_METRIC if arguments.metric is None else arguments.metric
    if metric not in METRICS:
        raise ParameterError(f"--metric {metric} is not known. {suggestion(metric, METRICS)}")
    return {"metric": metric, "positive": arguments.positive}


def chosen_way(arguments: Namespace) -> str | None:
    """The flag that says how to split the rows, if one was given."""
    given = [name for name in _WAYS if getattr(arguments, name) not in (None, False)]
    return f"--{given[0]}" if given else None


def refuse_flags(arguments: Namespace, names: tuple[str, ...], reason: str) -> None:
    """Refuse by name those of these flags that were given. `reason` is a sentence."""
    flags = []
    for name in names:
        value = getattr(arguments, name, None)
        if value is not None and value is not False and value != []:
            flags.append("--" + name.replace("_", "-"))
    if flags:
        raise ParameterError(f"{reason} Leave out {' and '.join(flags)}.")


def check_saved_model_flags(arguments: Namespace) -> None:
    """Refuse what makes no sense when a saved model is scored on new rows."""
    fitting = ("model", "set", "ignore", "categorical", "numeric", "not_missing", "weight_kind")
    refuse_flags(arguments, fitting, "A saved model has been fitted already, and knows its columns.")
    splitting = ("time", "ordered", "test", "repeats", "folds")
    refuse_flags(arguments, splitting, "A saved model is scored on all the rows that follow it.")
