"""What functions need of an argument that may be a fitted model or a Network."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.network import Network
from bnens._estimators.base import TableClassifier, read_labeled
from bnens.exceptions import ParameterError, StructureError


def ensemble_of(model: Any) -> Ensemble:
    if isinstance(model, Network):
        return Ensemble.single(model)
    if isinstance(model, TableClassifier):
        check_is_fitted(model)
    if (ensemble := getattr(model, "_ensemble", None)) is None:
        raise ParameterError(f"This needs a model made of Bayesian networks, and this {type(model).__name__} is none.")
    return ensemble


def networks_of(model: Any) -> tuple[Network, ...]:
    return ensemble_of(model).networks


def only_network(model: Any) -> Network:
    networks = networks_of(model)
    if len(networks) > 1:
        raise StructureError(
            f"This {type(model).__name__} has {len(networks):,} networks. Pass one of them, such as model.networks_[0]."
        )
    return networks[0]


def encode_rows(schema: Schema, X: Any, y: Any, sample_weight: Any = None, *, unlabeled: bool = False) -> Batch:
    """A user's table and labels as a fitted model reads them."""
    labeled = read_labeled(X, y, sample_weight, classes=schema.classes, unlabeled=unlabeled)
    return Batch(schema.encode(labeled.table), labeled.labels, labeled.weights)
