"""A user's subclass that overrides `predict_proba` or `predict_log_proba`, whose answers its networks do not give."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
from scipy.special import softmax

from bnens._basics.types import Classifier, TableLike
from bnens._core.data.cells import read_raw_cells
from bnens._core.data.encoding import Encoded
from bnens._core.families.draws import safe_log
from bnens._core.nodes.model import FittedModel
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
class OverriddenEnsemble(FittedModel):
    """What `model` fitted, which is `source`, answering through the model's public methods.

    Its members and networks are the source's. Whatever would compute the model's answers from those is refused.
    """

    model: TableClassifier = field(kw_only=True)
    source: FittedModel = field(kw_only=True)

    @classmethod
    def of(cls, model: TableClassifier, source: FittedModel) -> "OverriddenEnsemble":
        return cls(source.counts, source.members, source.decisions, source.combiner, model=model, source=source)

    @property
    def reads_raw_cells(self) -> bool:
        return True

    def class_proportions(self, *, with_class_weights: bool = True) -> np.ndarray | None:
        return self.source.class_proportions(with_class_weights=with_class_weights)

    def assumed_priors(self) -> np.ndarray | None:
        return self.source.assumed_priors()

    def outputs(self, encoded: Encoded, members: Sequence[int] | None = None) -> np.ndarray:
        keep_raw = self.source.reads_raw_cells
        own = read_raw_cells(encoded.raw_cells, self.schema.features, self.schema, keep_raw=keep_raw)
        return self.source.outputs(own, members)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return own_proba(self.model, self._table(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return own_log_proba(self.model, self._table(encoded))

    def _table(self, encoded: Encoded) -> TableLike:
        """The rows in the form in which the model was fitted. A table has no way to say that a value is unobserved."""
        if encoded.raw is None or encoded.raw.hidden:
            refuse_override(self.model, "a tool that hides or varies features")
        frame = encoded.raw.table.to_pandas()
        return frame.to_numpy() if self.schema.naming == "positions" else frame

    def proba_without_each(self, encoded: Encoded) -> NoReturn:
        refuse_override(self.model, "an explanation")

    def scores_without_each(self, encoded: Encoded) -> NoReturn:
        refuse_override(self.model, "an explanation")

    def staged_proba(self, encoded: Encoded) -> NoReturn:
        refuse_override(self.model, "a part of its members")

    def joint(self) -> NoReturn:
        refuse_override(self.model, "a query of its network")

    def log_tables(self) -> NoReturn:
        refuse_override(self.model, "an export")

    def check_posterior(self) -> NoReturn:
        refuse_override(self.model, "a posterior")
