"""A model's rule for deciding: putting the user's on it, and saying it in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from sklearn.base import clone

from bnens._basics.labels import Label
from bnens._basics.numbers import format_number
from bnens._basics.types import Classifier
from bnens._estimators.access import decision_rule, positive_class
from bnens._estimators.decision import DecisionClassifier
from bnens.exceptions import ParameterError
from bnens.report._html import join, parts, table
from bnens.report._words import percent, quoted, threshold_text


def under_rule(model: Classifier, arguments: Mapping[str, Any], *, is_fitted: bool) -> Classifier:
    """A copy of the model with those of the arguments of `DecisionClassifier` that are not None."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if "costs" in given or "threshold" in given:  # each replaces the other
        given = {"costs": None, "threshold": None, **given}
    has_rule = isinstance(model, DecisionClassifier)
    if not given or (given.keys() == {"positive"} and not has_rule):
        return model
    if is_fitted:
        return _fitted_under_rule(model, given)
    return clone(model).set_params(**given) if has_rule else DecisionClassifier(model, **given)


def _fitted_under_rule(model: Classifier, given: dict[str, Any]) -> Classifier:
    rule = decision_rule(model)
    saved = {} if rule is None else rule.as_arguments()
    keeps_threshold = saved.get("threshold") is not None and "threshold" not in given
    if keeps_threshold and positive_class(model, given.get("positive")) != positive_class(model):
        raise ParameterError(
            f"The model's threshold is for {saved['positive']!r}. With another `positive`, give `threshold` too."
        )
    return DecisionClassifier.from_fitted(model, **saved | given)


def describe_rule(model: Classifier) -> Markup:
    """The rule alone, for a page that has no rows to try it on."""
    rule = decision_rule(model)
    if rule is None:
        return Markup()
    content = []
    if rule.threshold is not None and rule.positive is not None:
        content.append(instruction(quoted(rule.classes[rule.positive]), rule.threshold))
    if rule.costs is not None:
        content.append(parts.paragraph("It gives each row the answer of the least expected cost."))
        content.append(costs_table(rule.classes, rule.costs))
    if rule.shares is not None:
        shares = shares_text(rule.classes, rule.shares)
        content.append(parts.paragraph(f"The probabilities assume these shares of the classes: {shares}."))
    return join(*content)


def instruction(positive: str, threshold: float, result: str = "") -> Markup:
    lead = f"Act on a row if its probability of {positive} is at least {threshold_text(threshold)}."
    return parts.paragraph(result, lead=lead)


def costs_table(classes: Sequence[Label], costs: np.ndarray) -> Markup:
    """The answers that cost or gain anything."""
    cells = [
        (quoted(classes[true]), quoted(classes[answer]), format_number(cost))
        for (true, answer), cost in np.ndenumerate(costs)
        if cost
    ]
    return table(["True class", "Answer", "Cost (a gain is negative)"], cells)


def shares_text(classes: Sequence[Label], shares: np.ndarray) -> str:
    return ", ".join(f"{quoted(label)} {percent(share)}" for label, share in zip(classes, shares, strict=True))
