"""Zanda's averaged dependence estimators, alone and as random-subspace ensembles."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import Seed, check_choice, check_integer, listing
from bnens._core.counts.counts import lacking_states
from bnens._core.data.dataset import Dataset
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.families.parameters import ESTIMATES
from bnens._core.families.priors import Prior, checked_prior, prior_columns
from bnens._core.learners.averaged import SELECTIONS, AveragedLearner, Selection, draw_subspaces
from bnens._core.learners.fitting import ModelLearner
from bnens._core.learners.greedy.learner import GreedyLearner
from bnens._core.nodes.combining import HeldOutOutputs, Rule, check_rule
from bnens._core.nodes.model import FittedModel
from bnens._estimators.augmented import resolve_triple
from bnens._estimators.base import StagedClassifier, TableClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.forest import fine_bin_options
from bnens._estimators.network_model import CountModel
from bnens._estimators.training import random_generator
from bnens.exceptions import ParameterError


class AveragedModel(CountModel):
    """A model whose members are each the mean of three forks or of three colliders, as `selection` decides."""

    selection: Selection

    def _install(self, fitted: FittedModel) -> Self:
        self.decisions_ = pd.DataFrame(list(fitted.decisions)).rename_axis("member")
        return super()._install(fitted)

    def _selection(self) -> Selection:
        return self.selection if callable(self.selection) else check_choice("selection", self.selection, SELECTIONS)

    @abstractmethod
    def _ranks_features(self) -> bool:
        """Whether a member's three features are the most informative of more."""

    def _labels_chose_structure(self) -> bool:
        """The interaction information is of the features alone, so the labels have no say in its sign."""
        return self._ranks_features() or self.selection not in ("interaction", "fork", "collider")


@shared
class ADEClassifier(AveragedModel):
    """An averaged dependence estimator (ADE): the mean of three small networks over the same three features.

    Each of the features a, b and c is the hub in turn, so that no hub has to be chosen. The three networks are all
    forks or all colliders, and their class posteriors are averaged::

        fork at a:      P_a(y, x) = P(y) P(a | y) P(b | a, y) P(c | a, y)
        collider at a:  P_a(y, x) = P(y) P(b | y) P(c | y) P(a | b, c, y)

        P(y | x) = (P_a(y | x) + P_b(y | x) + P_c(y | x)) / 3

    It ignores every other column. Choose it to study how three features interact, or one member of irsADE alone.
    Where Gaussian and discrete features are mixed, it averages only the networks that they allow.

    Parameters
    ----------
    features : list of str or int, default=None
        The three features, by name or index. None takes the three most informative.
    $selection
    $prior
    $estimate
    $categorical_features
    $numeric
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $decisions_
        This model is a single member.
    $member_weights_
    $networks_
        They are the forks, or the colliders.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    SubspaceADEClassifier : An ensemble of these, on random sets of features.
    ANBClassifier : One fork or one collider.

    References
    ----------
    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Section 6.1.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.ADEClassifier(["alcohol", "flavanoids", "hue"]).fit(X, y)
    >>> model.decisions_["shape"].tolist()
    ['collider']
    >>> model.decisions_["interaction_information"].round(2).tolist()
    [0.12]
    >>> model.networks_[0].structure.arcs
    (('flavanoids', 'alcohol'), ('hue', 'alcohol'))
    """

    def __init__(
        self,
        features: Any = None,
        *,
        selection: Selection = "interaction",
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
        self.features = features
        self.selection = selection

    def _model_learner(self, schema: Schema) -> ModelLearner:
        candidates = schema.features if self.features is None else resolve_triple(schema, self.features)
        return AveragedLearner([candidates], self._selection(), keep_rest=False)

    def _ranks_features(self) -> bool:
        return self.features is None and len(self.schema_.features) > 3


@shared
class SubspaceADEClassifier(AveragedModel, StagedClassifier):
    """An ensemble of averaged dependence estimators on random sets of features: irsADE and rsADE.

    Each member is an `ADEClassifier` on three random features: the mean of their three forks, or of their three
    colliders. So the members differ in structure as well as in features. irsADE, the default, chooses each member's
    shape by the sign of its features' interaction information. rsADE, which is ``selection="accuracy"``, chooses by
    accuracy on the training rows.

    Choose it to study structural diversity. The mean of such small members tends to the majority class on skewed data,
    which ``combiner="stacked"`` mends.

    To classify, give ``subspaces="greedy"``. The triples are then chosen in turn, by their interaction information with
    what the ensemble still gets wrong. Each member has bins of its own, and the members are stacked.

    Parameters
    ----------
    n_estimators : int, default=50
        The number of members. Their sets of features differ for as long as there are new ones. A greedy ensemble
        stops short of it when no more members help.
    subspaces : {"random", "greedy"}, default="random"
        How the members get their features. A greedy member has fewer than three where another would only thin out its
        table. A greedy ensemble takes no Gaussian features, and has no `partial_fit`.
    $selection
    subspace_size : int, default=3
        The number of features in a member, at least 3. Above that, the three most informative have the arcs and come
        first in ``decisions_``, and the rest are plain children of the class. Greedy subspaces take only 3.
    combiner : str or callable, default="auto"
        The rule that turns the members' probabilities into the ensemble's: one of `combiners.COMBINERS`, or a function
        from an array of shape (n_rows, n_members, n_classes) to one of shape (n_rows, n_classes). "auto" is "mean" for
        random subspaces, and "stacked" for greedy ones. A greedy stack's weights may be negative, which takes back
        evidence that other members count twice.

        A trained rule learns from the members' leave-one-out outputs. It needs the rows, so the model then has no
        `partial_fit`.
    $random_state
    prior : "auto", float, Dirichlet, BDeu, BackOff or Prior, default="auto"
        The smoothing of the tables, as in `ADEClassifier`. "auto" is Laplace smoothing for random subspaces, and for
        greedy ones a `BackOff` that is stronger for a feature of more states.
    $estimate
    $categorical_features
    $numeric

        Greedy members choose their cuts among these. For them "auto" makes about 128 fine bins.
    missing : {"auto", "marginalize", "available", "category"}, default="auto"
        What a missing cell means, as in `ADEClassifier`. "auto" is "marginalize" for random subspaces, and "category"
        for greedy ones.
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $decisions_
    $combiner_
    $member_weights_
    $networks_
        They come member by member, three for each unless it mixes Gaussian and discrete features.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    ADEClassifier : One member, with its equations.
    PrunedEnsembleClassifier : Keeps only the most useful members.
    BayesForestClassifier : An ensemble of larger networks, which is usually more accurate.

    References
    ----------
    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Section 6.2.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(n_estimators=20, random_state=0).fit(X[::2], y[::2])
    >>> model.decisions_["shape"].head(4).tolist()
    ['collider', 'collider', 'fork', 'fork']
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
    """

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        subspaces: str = "random",
        selection: Selection = "interaction",
        subspace_size: int = 3,
        combiner: Rule = "auto",
        random_state: Seed = None,
        prior: Any = "auto",
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "auto",
        missing: str = "auto",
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
        self.n_estimators = n_estimators
        self.subspaces = subspaces
        self.selection = selection
        self.subspace_size = subspace_size
        self.combiner = combiner
        self.random_state = random_state

    def _is_greedy(self) -> bool:
        return _is_named(self.subspaces, "greedy")

    def _combining_rule(self) -> Any:
        if _is_named(self.combiner, "auto"):
            return "stacked" if self._is_greedy() else "mean"
        return self.combiner

    def _scores_every_row(self) -> bool:
        return self._is_greedy() or super()._scores_every_row()

    def _schema_options(self) -> SchemaOptions:
        is_greedy = check_choice("subspaces", self.subspaces, ("random", "greedy")) == "greedy"
        missing = self.missing
        if _is_named(missing, "auto"):
            missing = "category" if is_greedy else "marginalize"
        options = SchemaOptions.of(self.categorical_features, self.numeric, missing, self.weight_kind)
        if is_greedy and options.strategy == "auto":
            fine = fine_bin_options(self.categorical_features, self.weight_kind)
            options = replace(fine, missing_level=options.missing_level, by_column=options.by_column)
        return replace(options, given=prior_columns(self.prior))

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        prior = 1.0 if _is_named(self.prior, "auto") else self.prior
        return checked_prior(prior, schema), check_choice("estimate", self.estimate, ESTIMATES)

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        if not self._is_greedy():
            return super()._learn(schema, rows)
        if check_integer("subspace_size", self.subspace_size, 3) != 3:
            raise ParameterError('subspaces="greedy" chooses triples. Leave subspace_size at 3, or use "random".')
        if gaussians := lacking_states(schema, schema.features):
            raise ParameterError(
                f'subspaces="greedy" gives each member bins of its own, so {listing(gaussians)} cannot be Gaussian. '
                'Leave `numeric` out, or use subspaces="random".'
            )
        prior, estimate = self._smoothing(schema)
        learner = GreedyLearner(
            check_integer("n_estimators", self.n_estimators, 1),
            self._selection(),
            check_rule(self._combining_rule()),
            None if _is_named(self.prior, "auto") else prior,
            estimate,
            int(random_generator(self.random_state).randint(2**31)),
        )
        return learner.learn(schema, rows)

    def _can_add_chunks(self) -> bool:
        return not self._is_greedy() and super()._can_add_chunks()

    def _holds_rows_out(self) -> bool:
        return self._is_greedy() or super()._holds_rows_out()

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        """Leave-one-out scores chose the greedy members, so only other rows can judge them."""
        return (TableClassifier if self._is_greedy() else CountModel)._fit_holding_out(self, labeled, random)

    def _model_learner(self, schema: Schema) -> ModelLearner:
        size = check_integer("subspace_size", self.subspace_size, 3)
        count = check_integer("n_estimators", self.n_estimators, 1)
        subspaces = draw_subspaces(schema.features, size, count, random_generator(self.random_state))
        return AveragedLearner(subspaces, self._selection(), check_rule(self._combining_rule()))

    def _ranks_features(self) -> bool:
        return self.subspace_size > 3 or self._is_greedy()

    def _resumed_learner(self) -> ModelLearner:
        subspaces = [decision["features"] for decision in self._fitted.decisions]
        return AveragedLearner(subspaces, self._selection(), check_rule(self._combining_rule()))

    def _install(self, fitted: FittedModel) -> Self:
        self.combiner_ = fitted.combiner
        return super()._install(fitted)


def _is_named(argument: Any, name: str) -> bool:
    return isinstance(argument, str) and argument == name
