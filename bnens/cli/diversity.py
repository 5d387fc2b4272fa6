"""`bnens diversity`: how an ensemble's members differ."""

import warnings
from argparse import Namespace
from typing import Any

from bnens import BoostedForestClassifier
from bnens._basics.labels import plain
from bnens._core.nodes.leaves import Potentials
from bnens._core.nodes.pools import LogSum
from bnens._estimators.access import fitted_model, kind_of, without_rule
from bnens._storage.archive import is_archive
from bnens.cli._arguments import reading_options
from bnens.cli._models import saved_model, seed_of
from bnens.cli._output import note, say, show_json, show_table
from bnens.cli._tables import saved_model_groups, weighted_data
from bnens.diversity import decompose, pairwise_matrix, summary
from bnens.diversity._structural import structural_summary
from bnens.evaluation._arguments import read_test_rows
from bnens.evaluation._fitted import warn_of_training_rows
from bnens.exceptions import BnensError, DataError, ParameterError
from bnens.io._columns.rules import AsLevels
from bnens.io._options import Options, notify
from bnens.io._reader import open_reader
from bnens.io._training import plan_training, read_training
from bnens.members import member_predictions

_REPEATS = 10
_TERMS = {
    "bias": "the loss of a member's mean over the fits, with the labels' noise",
    "variance": "how far a member moves from fit to fit",
    "diversity": "how far the members of one fit are from their mean",
    "log_loss": "bias + variance - diversity: the loss of the members' geometric mean",
    "model_log_loss": "the loss of the same fits, combined as the model combines them",
}


def run(arguments: Namespace) -> None:
    if arguments.repeats is not None and (arguments.data is None or arguments.repeats < 0 or arguments.repeats == 1):
        raise ParameterError("--repeats takes 0, or 2 or more, and needs a saved ensemble and DATA.")
    if arguments.data is None and not is_archive(arguments.file):
        result = _measure_answers(*_from_table(arguments))
    else:
        result = _measure_model(arguments)
    if arguments.json:
        show_json(result)
    else:
        _show(result)


def _measure_model(arguments: Namespace) -> dict[str, Any]:
    if arguments.target is not None or arguments.ignore:
        raise ParameterError("--target and --ignore are for a table of predictions. A saved model knows its columns.")
    model = saved_model(arguments)
    fitted = fitted_model(model)
    if len(fitted.members) < 2:
        raise ParameterError(f"This {kind_of(model)} is one member. Fit an ensemble, such as forest or irsade.")
    if arguments.data is None and not fitted.networks:
        raise DataError(
            f"The members of this {kind_of(model)} are not Bayesian networks, so there are no graphs to "
            "compare. Give it labeled rows too: bnens diversity FILE DATA."
        )
    if isinstance(without_rule(model), BoostedForestClassifier) and isinstance(fitted.members[-1], LogSum | Potentials):
        note("note: The last member is the boosted tables. It corrects the others, and is not meant to answer alone.")
    result: dict[str, Any] = {"members": len(fitted.members)}
    if arguments.data is not None:
        X, y, weights = weighted_data(arguments.data, model.schema_, arguments, None, takes_weights=False)
        if weights is not None:
            notify(["The file gives its rows weights, but this command counts each row once."])
        warn_of_training_rows({arguments.file: model}, read_test_rows(X, y, classes=model.schema_.classes))
        result = _measure_answers(y, member_predictions(model, X))
        result["decomposition"] = _decomposition(model, X, y, arguments)
    if fitted.networks:
        result["structure"] = structural_summary(model)
    return result


def _decomposition(model: Any, X: Any, y: Any, arguments: Namespace) -> dict[str, float] | None:
    """None if it is not wanted, or if the model cannot be fitted to these rows. The other measures hold even so."""
    n_repeats, schema = _REPEATS if arguments.repeats is None else arguments.repeats, model.schema_
    if n_repeats == 0:
        return None
    try:
        groups = saved_model_groups(Namespace(weight=None, **vars(arguments)), X, None, schema, lambda: True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they would be about fits that the user never sees
            features = X[[name for name in schema.features if name in X]]
            terms = decompose(model, features, y, n_repeats=n_repeats, random_state=seed_of(arguments), groups=groups)
    except BnensError as refusal:
        note(f"note: The log loss is not split, as the model cannot be fitted to resamples of these rows. {refusal}")
        return None
    return {"repeats": n_repeats, **terms, **terms.attrs}


def _measure_answers(y: Any, predictions: Any) -> dict[str, Any]:
    measures = summary(y, predictions).reset_index()
    # A member's double fault with itself is its error.
    errors = pairwise_matrix(y, predictions, "double_fault").diagonal()
    return {"rows": len(y), "members": len(errors), "member_errors": errors, "measures": measures}


def _show(result: dict[str, Any]) -> None:
    if "measures" in result:
        errors = result["member_errors"]
        spread = f"{errors.min():.1%} to {errors.max():.1%}, and {errors.mean():.1%} on average"
        say(f"{len(errors):,} members on {result['rows']:,} rows. Their errors run from {spread}.\n")
        rows = [(name, f"{value:.4f}", *about) for name, value, *about in result["measures"].itertuples(index=False)]
        show_table("Diversity", ["measure", "value", "more diverse", "meaning"], rows)
    else:
        say(f"{result['members']:,} members. To compare their answers as well, give labeled rows too.\n")
    if terms := result.get("decomposition"):
        rows = [(name, f"{terms[name]:.4f}", meaning) for name, meaning in _TERMS.items()]
        title = f"Log loss of {terms['repeats']} new fits, each to three eighths of these rows"
        show_table(title, ["term", "nats", "meaning"], rows)
    if "structure" in result:
        structure = result["structure"]
        cells = structure.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.2f}")
        show_table("Distance between two members' graphs", list(cells), cells.itertuples(index=False))


def _from_table(arguments: Namespace) -> tuple[Any, Any]:
    """The true labels and the members' answers, with each answer matched to a class as it is spelled there."""
    with open_reader(arguments.file, reading_options(arguments)) as reader:
        predictions, y, weights = read_training(reader, plan_training(reader, arguments.target, arguments.ignore))
    if weights is not None:
        raise DataError(f"The rows of {arguments.file} have weights, which these measures cannot use. Take them out.")
    as_classes = AsLevels(tuple(map(plain, y.unique())))
    options = Options(case=arguments.case)
    return y, predictions.apply(lambda column: as_classes.match(column, column.name, options))
