"""Putting a user's rule on a model, which may have one already. What the user does not replace stays."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from bnens._basics.types import Classifier
from bnens._core.decisions.arguments import class_position
from bnens._estimators.access import decision_rule
from bnens._estimators.decision import DecisionClassifier
from bnens._estimators.positive import toward_positive
from bnens.exceptions import ParameterError


def under_rule(
    model: Classifier, arguments: Mapping[str, Any], *, is_fitted: bool, for_positive_alone: bool = False
) -> Classifier:
    """The model, or a copy of it with those of the arguments of `DecisionClassifier` that are not None.

    A positive class decides nothing, so only with `for_positive_alone` is it reason enough to wrap a plain model.
    The monotone constraints of a model that is yet to be fitted are about that class all the same.
    """
    given = {name: value for name, value in arguments.items() if value is not None}
    if "costs" in given or "threshold" in given:  # each replaces the other
        given = {"costs": None, "threshold": None, **given}
    has_rule = isinstance(model, DecisionClassifier)
    if not is_fitted and not has_rule:
        model = toward_positive(model, given.get("positive"))
    if not given or (given.keys() == {"positive"} and not has_rule and not for_positive_alone):
        return model
    if is_fitted:
        return _fitted_under_rule(model, given)
    return clone(model).set_params(**given) if has_rule else DecisionClassifier(model, **given)


def _fitted_under_rule(model: Classifier, given: dict[str, Any]) -> Classifier:
    rule = decision_rule(model)
    if rule is None:
        return DecisionClassifier.from_fitted(model, **given)
    saved = rule.as_arguments()
    keeps_threshold = saved.get("threshold") is not None and "threshold" not in given
    is_named = "positive" in given
    if keeps_threshold and is_named and class_position("positive", given["positive"], rule.classes) != rule.positive:
        raise ParameterError(
            f"The model's threshold is for {saved['positive']!r}. With another `positive`, give `threshold` too."
        )
    return DecisionClassifier.from_fitted(model, **saved | given)
