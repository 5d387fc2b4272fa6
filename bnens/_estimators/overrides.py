"""A user's subclass that overrides `predict_proba` or `predict_log_proba`, whose answers its networks do not give."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from scipy.special import softmax

from bnens._basics.types import Classifier, TableLike
from bnens._core.data.encoding import Encoded
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.members import Member
from bnens._core.model.network import FittedNetwork
from bnens._core.parameters.draws import safe_log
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
class OverridingMember(Member):
    """The `model` as one member, which answers through its public methods. `inner` is what it fitted."""

    model: TableClassifier
    inner: Ensemble

    @property
    def reads_raw_cells(self) -> bool:
        return True

    @property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return self.inner.networks

    @property
    def network_shares(self) -> tuple[float, ...]:
        return self.inner.network_shares

    def assumed_shares(self) -> np.ndarray | None:
        return self.inner.assumed_shares()

    def proba(self, encoded: Encoded) -> np.ndarray:
        return own_proba(self.model, self._table(encoded))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return own_log_proba(self.model, self._table(encoded))

    def _table(self, encoded: Encoded) -> TableLike:
        """The rows in the form in which the model was fitted. A table has no way to say that a cell is hidden."""
        if encoded.raw is None or encoded.raw.hidden:
            refuse_override(self.model, "a tool that hides features or reads the networks")
        frame = encoded.raw.table.to_pandas()
        return frame.to_numpy() if self.inner.schema.naming == "positions" else frame

    def check_posterior(self) -> None:
        refuse_override(self.model, "a posterior")


def overriding_ensemble(model: TableClassifier, inner: Ensemble) -> Ensemble:
    return Ensemble(inner.counts, (OverridingMember(model, inner),))
