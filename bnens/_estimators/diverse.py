"""The ensemble of networks whose structural diversity is chosen."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import Seed, check_choice, check_integer, check_number
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.priors import BDeu
from bnens._core.families.priors import Prior
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.diverse.graphs import BASES
from bnens._core.learners.diverse.learner import DiverseLearner
from bnens._core.learners.diverse.path import PathPoint
from bnens._core.learners.diverse.walk import diversity_of
from bnens._core.nodes.combining import EVIDENCE, Rule, check_rule
from bnens._core.nodes.model import FittedModel
from bnens._estimators.base import StagedClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.search import FinelyCutModel
from bnens._estimators.training import random_generator
from bnens.exceptions import ParameterError

_PRIOR_ROWS = 10.0


@shared
class DiverseNetworksClassifier(FinelyCutModel, StagedClassifier):
    """An ensemble of networks whose graphs differ by as much as you ask, or as much as held-out rows favor.

    Every member has all the features and learns from all the rows, so they differ only in their arcs. Their
    *structural diversity* is the mean, over the pairs of members, of the Jaccard distance between their skeletons::

        (links between features that only one of the two has) / (links that either has)

    All members start as the best graph. They then take turns to give a feature another parent, each time where that
    loses the least information for the diversity that it adds. Arcs are sought among the 50 most relevant features.

    Choose it to construct a structure-diverse ensemble, and to see what the diversity buys.

    Parameters
    ----------
    n_estimators : int, default=20
        The number of members.
    base : {"tan", "kdb", "network"}, default="tan"
        The kind of graph. "tan" is a spanning tree. In "kdb" each feature has `max_parents` parents among the more
        relevant ones. "network" is any acyclic graph with as many arcs as the rows pay for, and at least a tree's.
    diversity : "auto" or float, default="auto"
        From 0, for equal skeletons, to 1, for skeletons that share no link. The model comes within 0.05 of it, or
        refuses and names the most that the features give. "auto" tries up to six amounts, and keeps the one whose
        log loss under `combiner` is least on held-out rows.
    combiner : str or callable, default="stacked"
        The rule that turns the members' probabilities into the ensemble's: one of `combiners.COMBINERS`, or a function
        from an array of shape (n_rows, n_members, n_classes) to one of shape (n_rows, n_classes). A trained rule learns
        from the members' leave-one-out outputs. For "evidence", the amounts of diversity are scored under "mean".
    max_parents : int, default=2
        The most features that a feature may have as parents under "kdb" and "network". In a tree it has one.
    $required
        Every member has them, so they lower the most diversity that there can be.
    $forbidden
    $random_state
    prior : "auto", float, Dirichlet, BDeu, BackOff or Prior, default="auto"
        How the probability tables are smoothed. "auto" is `BackOff` smoothing, with a strength for each feature that is
        chosen by leave-one-out, or ``BDeu(10)`` for the combiner "evidence". A number is a pseudo-count that is added
        to every cell.
    $estimate
    $categorical_features
    numeric : {"auto", "mdl", "quantile", "uniform"}, Discretizer or dict, default="auto"
        How numeric columns are discretized, as in `HillClimbingClassifier`: "auto" takes the MDL cuts together with
        those of eight bins of equal frequency. This model has no Gaussian form.
    missing : {"category", "marginalize"}, default="category"
        What a missing cell means. "category" makes it a level of each column that has one in training. "marginalize"
        treats its value as unknown, and sums it out.
    $n_jobs
    $weight_kind

    Attributes
    ----------
    diversity_ : float
        The structural diversity that the members have.
    path_ : DataFrame
        A row for each `structural_diversity` that "auto" tried; none if `diversity` is a number. `combined_loss` is
        the held-out log loss under `combiner`, by which it chose. `log_loss` is that of the members' geometric mean
        with their tables counted on each half of the rows in turn, and equals `bias` + `variance` - `diversity`.
    $combiner_
    $member_weights_
    $networks_
        Each is a member.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    bnens.plots.plot_diversity_path : Draws ``path_``.
    BayesForestClassifier : Its members also differ in their rows, features and bins, and it is usually more accurate.

    References
    ----------
    Wood, Mu, Webb, Reeve, Lujan and Brown (2023). A unified theory of diversity in ensemble learning. Journal of
    Machine Learning Research, 24.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.DiverseNetworksClassifier(diversity=0.5, random_state=0).fit(X[::2], y[::2])
    >>> round(model.diversity_, 2)
    0.5
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _takes_gaussians = False
    _saved = ("_path",)

    def __init__(
        self,
        n_estimators: int = 20,
        *,
        base: str = "tan",
        diversity: float | str = "auto",
        combiner: Rule = "stacked",
        max_parents: int = 2,
        required: Any = (),
        forbidden: Any = (),
        random_state: Seed = None,
        prior: Any = "auto",
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "auto",
        missing: str = "category",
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
        self.base = base
        self.diversity = diversity
        self.combiner = combiner
        self.max_parents = max_parents
        self.required = required
        self.forbidden = forbidden
        self.random_state = random_state

    def _model_learner(self, schema: Schema) -> DiverseLearner:
        base = check_choice("base", self.base, BASES)
        max_parents = check_integer("max_parents", self.max_parents, 1)
        max_parents = 1 if base == "tan" else max_parents
        if isinstance(self.diversity, str) and not self._chooses_diversity():
            raise ParameterError(f'diversity must be "auto" or a number from 0 to 1, not {self.diversity!r}.')
        return DiverseLearner(
            n_members=check_integer("n_estimators", self.n_estimators, 1),
            base=base,
            max_parents=max_parents,
            diversity=None
            if self._chooses_diversity()
            else check_number("diversity", self.diversity, 0, 1, closed=True),
            rule=check_rule(self.combiner),
            constraints=Constraints.of(self.required, self.forbidden, schema, max_parents),
            chooses_strengths=self._has_automatic_prior() and self.combiner != EVIDENCE,
            seed=random_generator(self.random_state).randint(2**31),
            record=self._record,
        )

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        prior, estimate = super()._smoothing(schema)
        if self._has_automatic_prior() and self.combiner == EVIDENCE:  # a prior taken from the rows has no evidence
            prior = Prior(BDeu(_PRIOR_ROWS))
        return prior, estimate

    def _chooses_diversity(self) -> bool:
        return isinstance(self.diversity, str) and self.diversity == "auto"

    def _holds_rows_out(self) -> bool:
        return self._chooses_diversity() or self._has_automatic_prior() or super()._holds_rows_out()

    def _can_add_chunks(self) -> bool:
        return False

    def _record(self, path: list[PathPoint]) -> None:
        self._path = np.array(path).reshape(len(path), len(PathPoint._fields))

    def _install(self, fitted: FittedModel) -> Self:
        self.combiner_ = fitted.combiner
        self.diversity_ = diversity_of([network.structure for network in fitted.networks])
        self.path_ = pd.DataFrame(self._path, columns=list(PathPoint._fields))
        return super()._install(fitted)
