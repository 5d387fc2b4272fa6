"""Naive Bayes, and naive Bayes with arcs that the user gives."""

from collections.abc import Iterable, Sequence
from typing import Any

from bnens._basics.arguments import check_choice, listing
from bnens._core.data.schema import Schema, resolve_feature
from bnens._core.families.parameters import ESTIMATES
from bnens._core.families.priors import Prior, checked_prior
from bnens._core.graphs.structure import Structure, is_model_string
from bnens._core.learners.fitting import ModelLearner
from bnens._core.learners.shapes import SHAPES, BestTriple, shaped
from bnens._core.learners.structures import (
    GivenStructure,
    Learner,
    SingleNetwork,
    is_learner,
    is_structure,
    resolve_structure,
    with_features,
)
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import StructureModel
from bnens.exceptions import ParameterError, StructureError


@shared
class NaiveBayesClassifier(StructureModel):
    """Naive Bayes, for tables of categories, numbers, text and missing cells.

    It assumes that the features x_1, ..., x_n are independent given the class y::

        P(y, x) = P(y) P(x_1 | y) ... P(x_n | y)

    It is the simplest and fastest model, and a good one for very few rows or very many features. Correlated features
    are counted as separate evidence, which makes its probabilities too extreme.

    Parameters
    ----------
    $prior
    $estimate
    $categorical_features
    $text_features
    $numeric
        "counts" makes it multinomial naive Bayes: X is a matrix of counts, or of fractions such as TF-IDF, and all its
        columns are one feature, "counts". A sparse matrix stays sparse, equal rows are not merged, and a missing count
        is zero. In a table with text the words are the counts, and the numbers are binned.
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $network_
    $networks_
        Here it holds only ``network_``.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    TANClassifier : Lets each feature depend on one other feature.
    ScorecardClassifier : Has the same shape, but correlated features share their evidence.

    References
    ----------
    Domingos and Pazzani (1997). On the optimality of the simple Bayesian classifier under zero-one loss. Machine
    Learning, 29.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Section 3.3.1.

    Examples
    --------
    >>> import bnens
    >>> X = {"sky": ["sun", "sun", "rain", "rain", "sun"], "wind": ["low", "high", "high", None, "low"]}
    >>> model = bnens.NaiveBayesClassifier().fit(X, ["walk", "walk", "bus", "bus", "walk"])
    >>> model.classes_.tolist()
    ['bus', 'walk']
    >>> model.predict_proba({"sky": ["rain"], "wind": ["low"]}).round(2).tolist()
    [[0.61, 0.39]]
    """

    _takes_counts = True

    def __init__(
        self,
        *,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        text_features: Any = "auto",
        numeric: Any = "auto",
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
        self.text_features = text_features

    def _learner(self, schema: Schema) -> Learner:
        return GivenStructure(Structure.naive(schema.features))

    def _selects_structure(self) -> bool:
        return False


@shared
class ANBClassifier(StructureModel):
    """Augmented naive Bayes (ANB): one network whose arcs between features you choose.

    Each feature depends on the class y and on its parents among the features. Choose it when you know which features
    depend on which, have a graph from another library, or want to try a structure learner of your own. There are also
    three named shapes, each over a hub a and two other features b and c::

        fork:      P(y) P(a | y) P(b | a, y) P(c | a, y)
        collider:  P(y) P(b | y) P(c | y) P(a | b, c, y)
        chain:     P(y) P(b | y) P(a | b, y) P(c | a, y)

    Parameters
    ----------
    structure : {"fork", "collider", "chain"}, structure or callable, default="fork"
        A named shape, your own structure, or a learner. Your own is a `Structure`, a dict ``{child: [parents]}``, a
        networkx or pgmpy graph, a list of (parent, child) pairs, or a model string such as ``"[y][a|y][b|a:y]"``. The
        network has only the features that are named. A learner is a function that takes `Statistics` and returns any
        of those. A saved model keeps the structure that it returned, and not the function.
    features : list of str or int, or "all", default=None
        For a named shape, its three features by name or index, with the hub first; None takes the three most
        informative. For your own structure or learner, more features to add as plain children of the class, or "all".
    $prior
    $estimate
    $categorical_features
    $numeric
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $network_
    $networks_
        Here it holds only ``network_``.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    TANClassifier : Learns a tree of arcs from the rows.
    HillClimbingClassifier : Searches for the arcs, and can keep those that you require.
    ADEClassifier : Averages over the choice of the hub.

    References
    ----------
    Friedman, Geiger and Goldszmidt (1997). Bayesian network classifiers. Machine Learning, 29.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Section 6.1.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.ANBClassifier({"hue": ["color_intensity", "flavanoids"]}, features="all").fit(X[::2], y[::2])
    >>> model.network_.structure.arcs
    (('color_intensity', 'hue'), ('flavanoids', 'hue'))
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
    """

    def __init__(
        self,
        structure: Any = "fork",
        *,
        features: Any = None,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "auto",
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
