"""A model's rule for deciding, in words."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from bnens._basics.arguments import Classifier
from bnens._basics.labels import Label, format_number
from bnens._estimators.access import decision_rule
from bnens.report._html import join, parts, table
from bnens.report._words import percent, quoted, threshold_text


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
