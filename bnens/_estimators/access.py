"""The networks behind an argument that may be a fitted model or a Network."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from bnens._core.network import Network
from bnens._estimators.base import NetworkModel
from bnens.exceptions import ParameterError, StructureError


def networks_of(model: Any) -> tuple[Network, ...]:
    if isinstance(model, Network):
        return (model,)
    if not isinstance(model, NetworkModel):
        raise ParameterError(f"Expected a fitted network model or a Network, not {type(model).__name__}.")
    check_is_fitted(model)
    return model.networks_


def only_network(model: Any) -> Network:
    networks = networks_of(model)
    if len(networks) > 1:
        raise StructureError(
            f"This {type(model).__name__} has {len(networks):,} networks. Pass one of them, such as model.networks_[0]."
        )
    return networks[0]
