"""The fitted state of each kind of classifier, to and from a manifest."""

from typing import Any

import numpy as np

from bnens._core.model.nested import narrow_schema
from bnens._estimators.base import NetworkModel
from bnens._estimators.feeds import NetworkFeed, TableFeed
from bnens._estimators.numeric_view import NumericView
from bnens._estimators.perceptrons.classifier import NegativeCorrelationClassifier
from bnens._estimators.pruning import PrunedEnsembleClassifier
from bnens._estimators.resampling import ResamplingEnsemble
from bnens._storage.archive import Arrays, require
from bnens._storage.combiners import read_combiner, write_combiner
from bnens._storage.ensembles import read_ensemble, write_ensemble
from bnens._storage.statistics import read_features, read_schema, write_schema
from bnens.cards._specs import build, describe, fits_format_1


def write_model(model: Any, arrays: Arrays) -> dict[str, Any]:
    """The constructor call and the fitted state. Members are models too."""
    spec = describe(model)
    if not fits_format_1(spec):
        arrays.format = 2
    if isinstance(model, NetworkModel):
        fitted = write_ensemble(model._ensemble, arrays)
        fitted["attributes"] = {name: describe(getattr(model, name)) for name in model._recorded}
    elif isinstance(model, NegativeCorrelationClassifier):
        parts = (model._view.center, model._view.scale, model.hidden_weights_, model.output_weights_)
        fitted = {
            "schema": write_schema(model.schema_),
            "shape": model.hidden_weights_.shape[:2],
            "weights": arrays.put(parts),
        }
        fitted |= {"seed": model._seed, "n_iter": model.n_iter_}
    elif isinstance(model, PrunedEnsembleClassifier):
        fitted = {"ensemble": write_model(model.ensemble_, arrays), "kept": model.kept_.tolist()}
        fitted["combiner"] = write_combiner(model.combiner_, arrays)
    else:
        fitted = {
            "schema": write_schema(model.schema_),
            "members": [write_model(member, arrays) for member in model.estimators_],
            "features": [features.tolist() for features in model.estimators_features_],
            "combiner": write_combiner(model.combiner_, arrays),
        }
    return {"model": spec, "fitted": fitted}


def read_model(data: dict[str, Any], arrays: Arrays) -> Any:
    model, fitted = build(data["model"]), data["fitted"]
    if isinstance(model, NetworkModel):
        for name in model._recorded:
            value = fitted["attributes"][name]
            setattr(model, name, np.array(value, dtype=np.float64) if isinstance(value, list) else value)
        return model._adopt(read_ensemble(fitted, arrays))
    if isinstance(model, NegativeCorrelationClassifier):
        return _read_perceptrons(model, fitted, arrays)
    if isinstance(model, PrunedEnsembleClassifier):
        return _read_pruned(model, fitted, arrays)
    require(isinstance(model, ResamplingEnsemble), "it describes no model")
    return _read_resampling(model, fitted, arrays)


def _read_perceptrons(model: NegativeCorrelationClassifier, fitted: dict[str, Any], arrays: Arrays) -> Any:
    schema, (size, n_hidden) = read_schema(fitted["schema"]), fitted["shape"]
    n_numbers = sum(column.kind == "gaussian" for column in schema.columns)
    n_inputs = n_numbers + sum(column.n_states for column in schema.columns)
    shapes = [(n_numbers,), (n_numbers,), (size, n_hidden, n_inputs + 1), (size, len(schema.classes), n_hidden + 1)]
    center, scale, hidden, output = arrays.get(fitted["weights"], shapes)
    require(size > 0 and n_hidden > 0 and (scale > 0).all(), "its weights are malformed")
    return model._assemble(
        NumericView(schema, center, scale), hidden, output, int(fitted["seed"]), int(fitted["n_iter"])
    )


def _read_pruned(model: PrunedEnsembleClassifier, fitted: dict[str, Any], arrays: Arrays) -> Any:
    ensemble, kept = read_model(fitted["ensemble"], arrays), fitted["kept"]
    require(kept and all(type(i) is int and 0 <= i < ensemble._n_members for i in kept), "it keeps an absent member")
    return model._assemble(
        None, ensemble, np.array(kept), read_combiner(fitted["combiner"], len(kept), len(ensemble.classes_), arrays)
    )


def _read_resampling(model: ResamplingEnsemble, fitted: dict[str, Any], arrays: Arrays) -> Any:
    schema, members = read_schema(fitted["schema"]), [read_model(member, arrays) for member in fitted["members"]]
    of_networks = all(isinstance(member, NetworkModel) for member in members)
    for member, features in zip(members, fitted["features"], strict=True):
        in_order = len(read_features(features, schema)) and features == sorted(set(features))
        require(
            in_order and (not of_networks or member.schema_ == narrow_schema(schema, features)),
            "a member has other columns",
        )
    require(members, "it has no members")
    combiner = read_combiner(fitted["combiner"], len(members), len(schema.classes), arrays)
    feed = NetworkFeed(schema) if of_networks else TableFeed(schema)
    return model._assemble(feed, members, list(map(np.array, fitted["features"])), combiner)
