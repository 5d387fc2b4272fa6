"""The flags that say how probabilities become answers: --positive, --costs, --threshold and --class-prior."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from bnens.exceptions import ParameterError


def add_decision(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("deciding", "By default the answer is the most probable class.")
    group.add_argument("--positive", metavar="LABEL", help="the class of interest (default: the rarer of two)")
    group.add_argument(
        "--costs",
        metavar="COSTS",
        action="append",
        help="answer at the least expected cost: TRUE:PREDICTED=COST items, a CSV file of the matrix, "
        "or gain=100,cost=10; may be repeated",
    )
    group.add_argument("--threshold", metavar="P", type=float, help="answer the positive class from this probability")
    group.add_argument(
        "--class-prior",
        metavar="LABEL=SHARE",
        action="append",
        help="the classes' shares where the model is used, such as yes=0.02,no=0.98; may be repeated",
    )


def cost_files(arguments: Namespace) -> list[str]:
    """The values of --costs that are paths."""
    return [value for value in getattr(arguments, "costs", None) or () if "=" not in value or value.endswith(".csv")]


def with_rule(model: Any, arguments: Namespace, *, for_positive_alone: bool = False) -> Any:
    """An unfitted model under the flags' rule. What a card says of the rule stays, unless a flag replaces it."""
    from bnens._estimators.ruling import under_rule

    return under_rule(model, _given_rule(arguments), is_fitted=False, for_positive_alone=for_positive_alone)


def with_rule_fitted(model: Any, arguments: Namespace) -> Any:
    """A saved model under the flags' rule, without fitting it again. What no flag replaces stays as it was saved."""
    from bnens._estimators.ruling import under_rule

    return under_rule(model, _given_rule(arguments), is_fitted=True, for_positive_alone=True)


def _given_rule(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `DecisionClassifier` that the flags set, with None for the others."""
    given = {name: getattr(arguments, name, None) for name in ("threshold", "positive")}
    if getattr(arguments, "costs", None):
        given["costs"] = _given_costs(arguments)
    if getattr(arguments, "class_prior", None):
        given["class_prior"] = ",".join(arguments.class_prior)
    return given


def _given_costs(arguments: Namespace) -> Any:
    """A file's matrix, or else text, which is read once the classes are known."""
    files = cost_files(arguments)
    if not files:
        return ",".join(arguments.costs)
    if not Path(files[0]).is_file():
        raise ParameterError(
            f"--costs takes TRUE:PREDICTED=COST items, gain=100,cost=10 or a CSV file, and there is no file {files[0]}."
        )
    if len(arguments.costs) > 1:
        raise ParameterError("A file in --costs holds the whole matrix. Give no other --costs with it.")
    return _read_matrix(files[0])


def _read_matrix(path: str) -> Any:
    """The first row names the predicted classes, and the first column the true ones."""
    import pandas as pd

    form = "It must be CSV in UTF-8, with the predicted classes in its first row and the true ones in its first column."
    try:
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False, encoding="utf-8-sig")
        matrix = cells.iloc[1:, 1:].astype(float)
    except ValueError as error:
        raise ParameterError(f"The costs in {path} cannot be read: {str(error).strip()}. {form}") from None
    if matrix.empty or matrix.shape[0] != matrix.shape[1]:
        raise ParameterError(f"The costs in {path} are not a square matrix. {form}")
    return matrix.set_axis(cells.iloc[1:, 0].tolist(), axis=0).set_axis(cells.iloc[0, 1:].tolist(), axis=1)


# Showing a rule


def rule_record(model: Any) -> dict[str, Any]:
    """The key `decision_rule` for a model that has one, and nothing for any other."""
    from bnens._estimators.access import decision_rule

    rule = decision_rule(model)
    if rule is None:
        return {}
    positive = None if rule.positive is None else rule.classes[rule.positive]
    record = {"positive": positive, "threshold": rule.threshold, "costs": rule.costs, "class_prior": rule.shares}
    return {"decision_rule": record}


def show_rule(model: Any) -> None:
    from bnens._basics.labels import format_number
    from bnens._estimators.access import decision_rule
    from bnens.cli._output import say, show_table

    rule = decision_rule(model)
    if rule is None:
        return
    if rule.costs is not None:
        rows = [[label, *map(format_number, costs)] for label, costs in zip(rule.classes, rule.costs, strict=True)]
        show_table("Cost of each answer (a gain is negative)", ["true \\ predicted", *rule.classes], rows)
    if rule.shares is not None:
        percentages = zip(rule.classes, 100 * rule.shares, strict=True)
        shares = [f"{label!r} {format_number(percentage)}%" for label, percentage in percentages]
        say(f"Its probabilities are for these shares of the classes: {', '.join(shares)}.")
    positive = None if rule.positive is None else rule.classes[rule.positive]
    if rule.threshold is not None:
        say(f"It answers {positive!r} when the probability of that is at least {format_number(rule.threshold)}.\n")
        return
    if positive is not None:
        say(f"The positive class is {positive!r}.")
    answer = "the most probable class" if rule.costs is None else "the class of the least expected cost"
    say(f"It answers {answer}.\n")
