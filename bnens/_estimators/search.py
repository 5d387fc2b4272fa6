"""The classifier that searches for its network."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from bnens._basics.arguments import ColumnLike, TableLike, check_choice, check_integer, listing
from bnens._core.counts.counts import lacking_states
from bnens._core.data.dataset import Dataset
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import PartlyHeldRows
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.priors import USUAL_PER_STATE, BackOff
from bnens._core.families.parameters import ESTIMATES
from bnens._core.families.priors import Prior, prior_columns
from bnens._core.families.registry import family_over
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.search.learner import CRITERIA, MOVES, RecordedStep, SearchLearner
from bnens._core.nodes.combining import HeldOutOutputs
from bnens._core.nodes.model import FittedModel
from bnens._estimators.docstrings import shared, shared_by_fitting
from bnens._estimators.network_model import CountModel, SingleNetworkModel
from bnens._estimators.training import held_quarter
from bnens.exceptions import ParameterError

# The bins of equal weight whose cuts numeric="auto" adds to the MDL cuts.
_QUANTILE_BINS = 8


class FinelyCutModel(CountModel):
    """A model for which numeric="auto" means finer cuts than MDL's, and prior="auto" back-off smoothing."""

    def _schema_options(self) -> SchemaOptions:
        if not (isinstance(self.numeric, str) and self.numeric == "auto"):
            return super()._schema_options()
        options = SchemaOptions.of(self.categorical_features, "mdl", self.missing, self.weight_kind)
        return replace(options, strategy="fine", n_bins=_QUANTILE_BINS, given=prior_columns(self.prior))

    def _has_automatic_prior(self) -> bool:
        return isinstance(self.prior, str) and self.prior == "auto"

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        if self._has_automatic_prior():
            self._check_families(schema)
            return Prior(BackOff(per_state=USUAL_PER_STATE)), check_choice("estimate", self.estimate, ESTIMATES)
        return super()._smoothing(schema)


def _is_decided_by_counts(model: "HillClimbingClassifier") -> bool:
    if model.criterion == "loo":
        raise AttributeError('criterion="loo" scores rows, so it has no partial_fit. Use fit, or criterion="bic".')
    return True


@shared
class HillClimbingClassifier(FinelyCutModel, SingleNetworkModel):
    """One network whose features and arcs are found by hill climbing.

    The search adds and removes features, and adds, removes, reverses and replaces arcs, until no move raises its
    score. It seeks arcs among the 50 most relevant features. The tables are then counted on all the rows. With y for
    the class::

        P(y, x) = P(y) * product over the selected features i of P(x_i | y, parents(i))

    Choose it for one network that you can read, and that leaves out the columns which do not help.

    Parameters
    ----------
    criterion : {"loo", "bic", "bdeu"}, default="loo"
        The score to raise. "loo" is the leave-one-out log likelihood of the class, on up to 30,000 rows, and usually
        predicts best. The others score the fit to the features too. They have `partial_fit`, and "bdeu" also takes
        Gaussian features.
    max_parents : int, default=2
        The most features that a feature may have as parents. 0 gives selective naive Bayes.
    select_features : bool, default=True
        Whether to start from no feature and keep only those that help. Otherwise it starts from naive Bayes.
    moves : {"arcs", "superparent"}, default="arcs"
        The moves to try. "arcs" tries all those above. "superparent" is Keogh and Pazzani's SuperParent search, which
        gives each feature at most one parent.
    $required
    $forbidden
    prior : "auto", float, Dirichlet, BDeu, BackOff or Prior, default="auto"
        How the probability tables are smoothed. "auto" is `BackOff` smoothing, and with "loo" the search chooses each
        feature's strength. A number is a pseudo-count that is added to every cell. The criterion "bdeu" scores with the
        equivalent sample size of a `BDeu` prior, and with 1 under any other.
    $estimate
    $categorical_features
    numeric : {"auto", "mdl", "quantile", "uniform", "gaussian"}, Discretizer or dict, default="auto"
        How numeric columns are discretized. "mdl" is Fayyad and Irani's supervised method, which leaves uncut a number
        that matters only beside another. So "auto" takes its cuts together with those of eight bins of equal frequency.
        "quantile" makes five bins of equal frequency, "uniform" five of equal width, and "gaussian" none. A dict gives
        some columns, by name or index, one of the last four, a `Discretizer` or a list of cuts. The others get "mdl".
    missing : {"category", "marginalize"}, default="category"
        What a missing cell means. "category" makes it a level of each column that has one in training. "marginalize"
        treats its value as unknown, and sums it out.
    $n_jobs
    $weight_kind

    Attributes
    ----------
    steps_ : DataFrame
        A row for each step, in order: the `move`, its `feature` and `parent`, the feature's back-off `strength` after
        it, and the `gain` in score, in nats.
    selected_features_ : tuple of str
        The features that the network uses, in the table's order.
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
    TANClassifier : Finds the best tree over all the features, with no search.
    ANBClassifier : Takes the whole structure from you.

    References
    ----------
    Keogh and Pazzani (1999). Learning augmented Bayesian classifiers. International Workshop on Artificial
    Intelligence and Statistics.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Section 3.3.2.

    Examples
    --------
    The class says whether a and b differ. Neither tells anything alone, but the search finds the pair.

    >>> import bnens
    >>> X = {"a": list("uuvv") * 20, "b": list("uvuv") * 20, "noise": list("ppppqqqq") * 10}
    >>> model = bnens.HillClimbingClassifier().fit(X, [0, 1, 1, 0] * 20)
    >>> model.selected_features_
    ('a', 'b')
    >>> model.predict({"a": ["u", "u"], "b": ["u", "v"], "noise": ["p", "p"]}).tolist()
    [0, 1]
    """

    _saved = ("_steps",)

    def __init__(
        self,
        *,
        criterion: str = "loo",
        max_parents: int = 2,
        select_features: bool = True,
        moves: str = "arcs",
        required: Any = (),
        forbidden: Any = (),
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
        self.criterion = criterion
        self.max_parents = max_parents
        self.select_features = select_features
        self.moves = moves
        self.required = required
        self.forbidden = forbidden

    @available_if(_is_decided_by_counts)
    @shared_by_fitting
    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike,
        classes: ColumnLike = None,
        sample_weight: ColumnLike = None,
        schema: Schema | None = None,
    ) -> Self:
        """Add a chunk of rows, and search again. Only the criteria "bic" and "bdeu" have this method.

        Parameters
        ----------
        $X
        $y
        $classes
        $sample_weight
        $schema

        Returns
        -------
        self
            The model, fitted to all the rows so far.
        """
        return super().partial_fit(X, y, classes, sample_weight, schema)

    def _model_learner(self, schema: Schema) -> SearchLearner:
        criterion = check_choice("criterion", self.criterion, CRITERIA)
        moves = check_choice("moves", self.moves, MOVES)
        max_parents = check_integer("max_parents", self.max_parents, 0)
        if moves == "superparent":
            max_parents = min(max_parents, 1)
        if not isinstance(self.select_features, bool | np.bool_):
            raise ParameterError(f"select_features must be True or False, not {self.select_features!r}.")
        if (lacking := lacking_states(schema, schema.features)) and criterion != "bdeu":
            raise ParameterError(
                f"criterion={criterion!r} cannot score {family_over(schema, lacking).name} features, such as "
                f'{listing(lacking, most=3)}. Use criterion="bdeu", or numeric="mdl".'
            )
        return SearchLearner(
            criterion=criterion,
            moves=moves,
            max_parents=max_parents,
            selects_features=bool(self.select_features),
            chooses_strengths=criterion == "loo" and self._has_automatic_prior(),
            constraints=Constraints.of(self.required, self.forbidden, schema, max_parents),
            record=self._record,
        )

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        """Leave-one-out scores that chose the structure are honest only on rows that had no say in that."""
        if self.criterion != "loo":
            return super()._fit_holding_out(labeled, random)
        schema, _, rows = self._prepare(labeled)
        return self._fit_leaving_one_out(schema, PartlyHeldRows(rows, held_quarter(labeled, random)))

    def _record(self, steps: list[RecordedStep]) -> None:
        self._steps = steps

    def _install(self, fitted: FittedModel) -> Self:
        super()._install(fitted)
        used = self.network_.structure.features if fitted.networks[0].uses_a_feature() else ()
        self.selected_features_ = tuple(name for name in fitted.schema.features if name in used)
        steps = pd.DataFrame(self._steps, columns=list(RecordedStep._fields))
        self.steps_ = steps.astype({"strength": float, "gain": float})
        return self
