"""What the other packages need of an estimator. They call these functions, and none of its private members."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, TypeGuard, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import Classifier, ColumnLike, TableLike
from bnens._basics.labels import find_class, rarer_class
from bnens._core.data.encoding import Batch, Encoded, apply_blocks
from bnens._core.data.histograms import Histogram, Histograms
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema, check_raw_units
from bnens._core.decisions import DecisionRule
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.public import Network, fitted_network
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import require
from bnens._estimators.base import (
    TableClassifier,
    has_own_fit,
)
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.overrides import Overridden, overridden_methods, refuse_override
from bnens._estimators.row_sketch import RowSketch
from bnens._estimators.training import read_labeled
from bnens.exceptions import ParameterError, StructureError

# What the tools take: a fitted classifier, or one of its networks.
Model: TypeAlias = Classifier | Network
Estimator = TypeVar("Estimator", bound=TableClassifier)


# Fitted models


def fitted_model(model: Model) -> FittedModel:
    """The tree of any of our classifiers, whether it is made of networks or not."""
    if isinstance(model, Network):
        return FittedModel.single(fitted_network(model))
    if not isinstance(model, TableClassifier):
        raise ParameterError(f"This needs a model made of Bayesian networks, and this {type(model).__name__} is none.")
    check_is_fitted(model)
    fitted = model._fitted
    return replace(fitted, child=Overridden(fitted.child, model)) if overridden_methods(model) else fitted


def fitted_network_model(model: Model) -> FittedModel:
    """As `fitted_model`, for a tool that needs networks."""
    fitted = fitted_model(model)
    if not fitted.networks:
        raise ParameterError(f"This needs a model made of Bayesian networks, and this {kind_of(model)} is none.")
    return fitted


def networks_of(model: Model) -> tuple[FittedNetwork, ...]:
    return fitted_network_model(model).networks


def only_network(model: Model) -> FittedNetwork:
    networks = networks_of(model)
    if len(networks) > 1:
        raise StructureError(
            f"This {kind_of(model)} has {len(networks):,} networks. Pass one of them, such as model.networks_[0]."
        )
    return networks[0]


def exported_network(model: Model) -> FittedNetwork:
    """As `only_network`, for a tool that gives the network out in the model's place."""
    if overridden_methods(own := without_rule(model)) or overridden_methods(own := model):
        refuse_override(own, "an export")
    network = only_network(model)
    check_raw_units(network.schema, "be exported")
    return network


def has_override(model: Model) -> bool:
    """Whether it, or a model inside it, answers through a subclass's own method, and so cannot be explained."""
    return any(isinstance(node, Overridden) for node in fitted_model(model).walk())


def count_members(model: Model) -> int:
    return len(fitted_model(model).members)


def class_proportions(model: Model) -> np.ndarray | None:
    """The base rates (n_classes,) that its probabilities assume. None if it does not keep them, as perceptrons."""
    return fitted_model(model).class_proportions()


def positive_class(model: Model, label: Any = None, argument: str = "positive") -> int | None:
    """The position of the class of interest: the one named, or else the rarer of two. None if neither settles it."""
    fitted = fitted_model(model)
    if label is not None:
        return find_class(argument, label, fitted.schema.classes)
    rule = decision_rule(model)
    if rule is not None:
        return rule.positive
    shares = fitted.class_proportions(with_class_weights=False)
    return rarer_class(shares) if shares is not None and len(shares) == 2 else None


def decision_rule(model: Model) -> DecisionRule | None:
    """The costs, the threshold and the class priors of a fitted model that has any."""
    return model._rule if isinstance(model, TableClassifier) else None


def without_rule(model: Model) -> Any:
    """The estimator inside a `DecisionClassifier`, and any other model itself. It describes the training rows."""
    if not (isinstance(model, TableClassifier) and model._has_rule):
        return model
    return model.estimator_ if hasattr(model, "estimator_") else model._parts()[0]


def kind_of(model: Model) -> str:
    """The name of its class, for a message. Under a decision rule it is the estimator's."""
    return type(without_rule(model)).__name__


def apply_to_rows(
    model: Model, function: Callable[[Encoded], np.ndarray], X: TableLike, shape: tuple[int, ...]
) -> np.ndarray:
    """The function's results, `shape` for each row, from blocks that the model's tree can read."""
    if isinstance(model, TableClassifier) and not overridden_methods(model):
        return model._apply(function, X, shape)
    return apply_blocks(function, fitted_model(model).encoder(X), shape)


def encode_rows(
    schema: Schema, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None, *, unlabeled: bool = False
) -> Batch:
    """A user's table and labels as a fitted model reads them."""
    labeled = read_labeled(X, y, sample_weight, classes=schema.classes, unlabeled=unlabeled)
    return Batch(schema.encode(labeled.table), labeled.labels, labeled.weights)


def row_sketch(model: Model) -> RowSketch | None:
    """What it keeps to recognize its training rows, if anything."""
    return getattr(model, "_row_sketch", None)


def set_row_sketch(model: TableClassifier, sketch: RowSketch | None) -> None:
    model._row_sketch = sketch


def histograms_of(model: TableClassifier) -> Histograms | None:
    """Those of its training columns, if it keeps any."""
    return model._histograms


def set_histograms(model: TableClassifier, histograms: Histograms | None) -> None:
    model._histograms = histograms


def score_histograms(model: TableClassifier) -> list[Histogram]:
    """Those of its score in training, before any shift of the class priors. Most models keep none."""
    saved = getattr(without_rule(model), "_scores", ())
    return [Histogram(counts, edges=edges[0] if edges else None) for counts, *edges in saved]


def selects_structure(model: Classifier) -> bool:
    """Whether the training rows decide which arcs there are."""
    own = without_rule(model)
    return not isinstance(own, TableClassifier) or own._selects_structure()


def labels_chose_structure(model: Classifier) -> bool:
    own = without_rule(model)
    return not isinstance(own, TableClassifier) or own._labels_chose_structure()


# Fitting


def takes_unlabeled(model: Classifier) -> bool:
    return isinstance(model, TableClassifier) and model._takes_unlabeled


def can_stream(model: Classifier) -> TypeGuard[NetworkModel]:
    """Whether `fit_rows` can fit it from sums over parts of its rows."""
    return isinstance(model, NetworkModel) and not has_own_fit(model) and model._can_stream()


def schema_options(model: NetworkModel) -> SchemaOptions:
    return model._schema_options()


def threads_of(model: TableClassifier) -> int | None:
    return model._threads()


def fit_rows(model: NetworkModel, schema: Schema, rows: Rows) -> None:
    """Fit under a schema that was learned already."""
    model._install(model._learn(schema, rows))


def warn_if_blind(model: TableClassifier) -> None:
    model._warn_if_blind()


def install(model: Estimator, fitted: FittedModel) -> Estimator:
    """Make the model a fitted one, with a tree that came from elsewhere."""
    return model._install(fitted)


# Saving


def saved_arguments(model: TableClassifier) -> dict[str, Any]:
    return model._saved_arguments()


def saved_attributes(model: TableClassifier) -> dict[str, Any]:
    return {name: getattr(model, name) for name in _saved_names(model) if name in vars(model)}


def _saved_names(model: TableClassifier) -> list[str]:
    """Each of its classes lists its own."""
    return list(dict.fromkeys(name for kind in type(model).__mro__ for name in vars(kind).get("_saved", ())))


def restore(model: Estimator, fitted: FittedModel, attributes: dict[str, Any]) -> Estimator:
    """As `install`, with the `saved_attributes` too."""
    require(attributes.keys() <= set(_saved_names(model)), "it has an attribute that its classifier lacks")
    for name, value in attributes.items():
        setattr(model, name, value)
    return model._install(fitted)
