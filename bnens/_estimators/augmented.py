"""Naive Bayes, and naive Bayes with arcs that the user gives."""

from collections.abc import Iterable, Sequence
from typing import Any

from bnens._basics.arguments import check_choice, listing
from bnens._core.data.schema import Schema, resolve_feature
from bnens._core.learners.fitting import ModelLearner
from bnens._core.learners.shapes import SHAPES, BestTriple, GivenStructure, shaped
from bnens._core.learners.single import (
    Learner,
    SingleNetwork,
    is_learner,
    is_structure,
    resolve_structure,
    with_features,
)
from bnens._core.parameters.graph_forms import is_model_string
from bnens._core.parameters.posteriors import ESTIMATES
from bnens._core.parameters.prior_checks import checked_prior
from bnens._core.parameters.priors import Prior
from bnens._core.parameters.structure import Structure
from bnens._estimators.network_model import StructureModel
from bnens.exceptions import ParameterError, StructureError


class NaiveBayesClassifier(StructureModel):
    """Naive Bayes: P(y) * product of P(x | y). The other network models share its arguments.

    Parameters
    ----------
    prior : float or Prior, default=1.0
        A pseudo-count for every cell, the class table included, or a `Prior`.
    estimate : "mean", "map" or "predictive", default="mean"
        The posterior mean, its mode, or the posterior predictive. The mode under `prior=1` is maximum likelihood. The
        predictive is the mean for a table, and Student's t for a Gaussian feature, which is safer on few rows.
    categorical_features : "auto", "all" or a list of names or indices, default="auto"
        Strings, booleans and categoricals are always categorical; this adds columns of numbers.
    numeric : "mdl", "quantile", "uniform", "gaussian", a Discretizer or a dict, default="mdl"
        How numbers are binned, or "gaussian" to model them as they are. A dict gives some columns, by name or index,
        one of these or a list of cuts, as in `{"age": [25, 35, 50], "income": "gaussian"}`. The others keep "mdl".
    missing : "marginalize" or "category", default="marginalize"
        Sum a missing cell out, or make it a level of each column that has one in training.
    n_jobs : int, default=None
        Threads; -1 uses every core. The result does not depend on it.
    weight_kind : "auto", "frequency" or "importance", default="auto"
        Whether a `sample_weight` says how many times a row was seen, or how much it matters, as class weights and
        survey weights do. "auto" takes whole numbers for frequencies unless they follow the class, and warns if they
        are large.

    Attributes
    ----------
    classes_ : the labels that occur, sorted
    schema_ : Schema
    counts_ : Counts
    networks_ : a tuple of every Network in the model
    network_ : Network, in models that have only one
    """

    def _learner(self, schema: Schema) -> Learner:
        return GivenStructure(Structure.naive(schema.features))

    def _selects_structure(self) -> bool:
        return False


class ANBClassifier(StructureModel):
    """Augmented naive Bayes: one network whose arcs between features you choose.

        fork at a:      P(y) P(a | y) P(b | a, y) P(c | a, y)
        collider at a:  P(y) P(b | y) P(c | y) P(a | b, c, y)
        chain over a:   P(y) P(b | y) P(a | b, y) P(c | a, y)

    Parameters
    ----------
    structure : "fork", "collider", "chain", your own structure or a learner, default="fork"
        Your own is a `Structure`, {child: [parents]}, a networkx or pgmpy graph, (parent, child) pairs, or a model
        string such as "[y][a|y][b|a:y]". The network has only the features that are named. A learner is a function that
        takes `Statistics` and returns any of those. A saved model keeps that structure, and not the function.
    features : list of names or indices, default=None
        For a named shape, its three features with the hub first; None takes the three most informative.
        For your own structure or learner, more features to add as plain children of the class, or "all".

    The other arguments and the attributes are those of `NaiveBayesClassifier`.
    """

    def __init__(
        self,
        structure: Any = "fork",
        *,
        features: Any = None,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.structure = structure
        self.features = features

    def _learner(self, schema: Schema) -> Learner:
        if is_learner(self.structure):
            return self.structure
        if not self._has_named_shape():
            if not is_structure(self.structure):
                raise ParameterError(
                    f"structure={self.structure!r} is no structure. Give one of {listing(SHAPES)}, a graph, "
                    "(parent, child) pairs, {child: [parents]}, a model string or a learner."
                )
            own = with_features(resolve_structure(self.structure, schema, "structure"), self._extra_features(schema))
            if not own.features:
                raise StructureError('The structure names no feature. Name some, or pass features="all".')
            return GivenStructure(own)
        shape = check_choice("structure", self.structure, SHAPES)
        if self.features is None:
            return BestTriple(shape)
        return GivenStructure(shaped(shape, resolve_triple(schema, self.features)))

    def _has_named_shape(self) -> bool:
        return isinstance(self.structure, str) and not is_model_string(self.structure)

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        learner = self._learner(schema)
        structure = learner.structure if isinstance(learner, GivenStructure) else None
        return checked_prior(self.prior, schema, structure), check_choice("estimate", self.estimate, ESTIMATES)

    def _model_learner(self, schema: Schema) -> ModelLearner:
        extra = self._extra_features(schema) if is_learner(self.structure) else ()
        return SingleNetwork(self._learner(schema), extra)

    def _extra_features(self, schema: Schema) -> Sequence[str]:
        if self.features is None:
            return ()
        if isinstance(self.features, str) and self.features == "all":
            return schema.features
        return _resolve_list(schema, self.features)

    def _selects_structure(self) -> bool:
        return is_learner(self.structure) or (self._has_named_shape() and self.features is None)

    def _saved_arguments(self) -> dict[str, Any]:
        if self._has_named_shape() or isinstance(self.structure, Structure | dict):
            return {}
        return {"structure": self.network_.structure}


def _resolve_list(schema: Schema, features: Any) -> list[str]:
    if isinstance(features, str) or not isinstance(features, Iterable):
        raise StructureError(f"features must be a list of names or indices, not {features!r}.")
    return [resolve_feature(schema, feature, "features") for feature in features]


def resolve_triple(schema: Schema, features: Any) -> list[str]:
    names = _resolve_list(schema, features)
    if len(set(names)) != len(names) or len(names) != min(3, len(schema.features)):
        raise StructureError(f"features must name three different features, not {names}.")
    return names
