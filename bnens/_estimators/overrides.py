"""A user's subclass that overrides `predict_proba` or `predict_log_proba`, whose answers its networks do not give."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from scipy.special import softmax

from bnens._basics.arguments import Classifier, TableLike
from bnens._basics.caching import cached_property
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import table_schema
from bnens._core.families.draws import safe_log
from bnens._core.networks.scores import Scores
from bnens._core.nodes.node import Node, Wrapper
from bnens._core.nodes.scoring import Scoring
from bnens._core.nodes.wrappers import Recoded
from bnens._estimators.base import TableClassifier
from bnens.exceptions import ParameterError

_METHODS = ("predict_proba", "predict_log_proba")


def overridden_methods(model: object) -> tuple[str, ...]:
    """The methods that give probabilities, of those which a subclass of one of our classifiers has replaced."""
    if not isinstance(model, TableClassifier):
        return ()
    return tuple(name for name in _METHODS if getattr(type(model), name) is not getattr(TableClassifier, name))


def own_proba(model: Classifier, X: TableLike) -> np.ndarray:
    """`predict_proba` of any classifier. For a subclass that overrides only the logarithms, it follows those."""
    if overridden_methods(model) == ("predict_log_proba",):
        return softmax(own_log_proba(model, X), axis=1)
    return np.array(model.predict_proba(X), dtype=np.float64)


def own_log_proba(model: Classifier, X: TableLike) -> np.ndarray:
    """`predict_log_proba` of any classifier. If it has none, or overrides only `predict_proba`, it follows that."""
    if overridden_methods(model) == ("predict_proba",) or not hasattr(model, "predict_log_proba"):
        return safe_log(own_proba(model, X))
    return np.array(model.predict_log_proba(X), dtype=np.float64)


def refuse_override(model: object, purpose: str) -> NoReturn:
    raise ParameterError(
        f"{type(model).__name__} overrides {' and '.join(overridden_methods(model))}, which {purpose} could not "
        "call. Use the class that it extends."
    )


@dataclass(frozen=True, eq=False)
class Overridden(Wrapper):
    """The tree of a `model`, answering through the model's own public methods.

    Its members and networks are the child's. Whatever would compute the model's answers from those is refused.
    """

    model: TableClassifier
    reads_raw_cells = True

    def scores(self, scoring: Scoring) -> Scores:
        table = self._table(scoring.encoded)
        return Scores(lambda: own_proba(self.model, table), lambda: own_log_proba(self.model, table))

    @cached_property
    def members(self) -> tuple[Node, ...]:
        return tuple(Recoded(member, self.schema, self.schema.features) for member in self.child.members)

    @property
    def stored_draws(self) -> None:
        return None

    def without_each(self, encoded: Encoded) -> NoReturn:
        refuse_override(self.model, "an explanation")

    def staged_scores(self, encoded: Encoded) -> NoReturn:
        refuse_override(self.model, "a part of its members")

    def joint(self) -> NoReturn:
        refuse_override(self.model, "a query of its network")

    def log_tables(self) -> NoReturn:
        refuse_override(self.model, "an export")

    def check_posterior(self) -> NoReturn:
        refuse_override(self.model, "a posterior")

    def _table(self, encoded: Encoded) -> TableLike:
        """The rows in the form in which the model was fitted. A table has no way to say that a value is unobserved."""
        if encoded.raw is None or encoded.raw.hidden:
            refuse_override(self.model, "a tool that hides or varies features")
        frame = encoded.raw.table.select(table_schema(self.schema).features).to_pandas()
        return frame.to_numpy() if self.schema.naming == "positions" else frame
