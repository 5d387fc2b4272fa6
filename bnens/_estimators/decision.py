"""A wrapper that answers by costs or a threshold, abstains, and gives prediction sets, for the class priors in use."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import Classifier, ColumnLike, Seed, TableLike
from bnens._basics.labels import Label, as_column
from bnens._core.counts.counts import Counts
from bnens._core.data.dataset import Dataset, check_weights
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.data.table import as_frame
from bnens._core.decisions import DecisionRule, make_rule, warn_of_doubts
from bnens._core.learners.scorecard.points import card_frame
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.wrappers import Shift, Shifted
from bnens._core.rule_arguments import class_position
from bnens._core.sets import HeldOutScores, as_probabilities, check_enough, find_cutoffs, scores_of
from bnens._estimators import access
from bnens._estimators.base import TableClassifier, fit_table
from bnens._estimators.docstrings import shared, shared_by_fitting, shared_by_predicting
from bnens._estimators.forest import BayesForestClassifier
from bnens._estimators.held_out_scores import class_sizes, draws_of, held_out_scores
from bnens._estimators.inner_models import new_classifier, toward_positive, weight_kind_of, with_settled_directions
from bnens._estimators.member_fitting import MemberFitter, MemberPlan
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.overrides import overridden_methods, refuse_override
from bnens._estimators.scorecard import predict_score
from bnens._estimators.training import class_proportions_of, learned_priors, random_generator, seeded
from bnens.exceptions import BnensError, DataError, ParameterError

RULE_ARGUMENTS = ("costs", "threshold", "positive", "class_prior", "abstain", "coverage", "by_class")
# Fitted attributes of the estimator that no rule changes, and that the tools look for.
_PASSED_ON = ("arc_probabilities_", "decisions_", "feature_importances_", "member_weights_")

# The classes' proportions in the training rows, and the priors that the estimator assumes. Each may be unknown.
_Priors = tuple[np.ndarray | None, np.ndarray | None]


@shared
class DecisionClassifier(NetworkModel):
    """A classifier that answers by costs or by a threshold, abstains where it is unsure, or gives prediction sets.

    The most probable class is not the best answer when one mistake costs more than another. This model wraps any
    classifier in a decision rule. With `costs`, it gives the answer a of the smallest expected cost::

        expected cost of a = sum over the classes y of P(y | x) * cost(y, a)

    Use `class_prior` when the classes are more or less common in use than in training, as after case-control sampling.
    Each probability is multiplied by its class's new share over its old one, and they are normalized again.

    With `abstain`, `predict` gives None for the rows that are cheaper to leave unanswered. With `coverage`,
    `predict_set` gives the classes that each row may have, by conformal prediction. That takes five more fits, or ten
    on a small table, for held-out probabilities. The estimator itself still learns from all the rows.

    Parameters
    ----------
    estimator : classifier, str or path, default=None
        The model that gives the probabilities, or its card's name or path. None is `BayesForestClassifier`. Another
        library's classifier needs `predict_proba`, and the result cannot be saved.
    $costs
    $threshold
    $positive
    $class_prior
    $abstain
    $coverage
    $by_class
    $random_state
        It seeds an estimator that has no seed of its own, and the folds of `coverage`, which are otherwise fixed.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator, which knows nothing of the rule or of `class_prior`.
    costs_ : DataFrame of shape (n_classes, n_classes) or None
        The costs, with a row for each true class and a column for each answer.
    threshold_ : float or None
        The threshold as given, or as the costs of two classes imply. A model that abstains has none.
    positive_ : label or None
        The class of interest, if there is one.
    class_prior_ : Series of shape (n_classes,) or None
        The share of each class, if `class_prior` was given.
    set_thresholds_ : Series of shape (n_classes,) or None
        The probability from which each class is in a prediction set, if `coverage` was given.
    feature_importances_ : ndarray of shape (n_features,)
        The estimator's, if it is one of bnens's and has them.
    arc_probabilities_ : DataFrame
        The estimator's, if it is a `BayesianTANClassifier`.
    decisions_ : DataFrame
        The estimator's choices between forks and colliders, if it is an ADE model.
    member_weights_ : Series
        The estimator's, if it weighs its members.
    $networks_
        They are set only if the estimator has them.
    card_ : DataFrame or None
        That of a scorecard of two classes, with the base of `class_prior`. None for any other estimator.
    counts_ : Counts
        The estimator's. It holds no tables if the estimator has no counts of its own.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    References
    ----------
    Elkan (2001). The foundations of cost-sensitive learning. International Joint Conference on Artificial Intelligence.

    Examples
    --------
    Missing a malignant tumor costs nine times as much as a false alarm, so a probability of 0.1 is enough to act on.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> costs = {("malignant", "benign"): 9, ("benign", "malignant"): 1}
    >>> model = bnens.DecisionClassifier("tan", costs=costs).fit(X, y)
    >>> model.positive_, model.threshold_
    ('malignant', 0.1)
    >>> int((model.estimator_.predict(X) == "malignant").sum()), int((model.predict(X) == "malignant").sum())
    (209, 228)

    If a second opinion costs a twentieth of a mistake, the model answers only where it is at least 95% sure.

    >>> answers = bnens.DecisionClassifier("tan", abstain=0.05).fit(X, y).predict(X)
    >>> answers[[0, 40, 20]].tolist()
    ['malignant', None, 'benign']
    """

    _saved = ("estimator_", "_proportions", "_assumed_priors", "_held_out")
    _has_rule = True
    estimator_: Any
    _rule: DecisionRule
    # The arrays of `HeldOutScores`, if it was fitted with `coverage`.
    _held_out: Sequence[np.ndarray] | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        costs: Any = None,
        threshold: float | None = None,
        positive: Any = None,
        class_prior: Any = None,
        abstain: float | None = None,
        coverage: float | None = None,
        by_class: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.threshold = threshold
        self.positive = positive
        self.class_prior = class_prior
        self.abstain = abstain
        self.coverage = coverage
        self.by_class = by_class
        self.random_state = random_state

    @classmethod
    @shared
    def from_fitted(
        cls,
        model: Classifier,
        *,
        costs: Any = None,
        threshold: float | None = None,
        positive: Any = None,
        class_prior: Any = None,
        abstain: float | None = None,
        coverage: float | None = None,
        by_class: bool = False,
    ) -> Self:
        """Put a rule on a model that is fitted already, without fitting it again.

        Parameters
        ----------
        model : classifier
            A fitted classifier of bnens, which stays as it is. If it is a `DecisionClassifier`, the new rule takes the
            place of its whole rule.
        $costs
        $threshold
        $positive
        $class_prior
        $abstain
        $coverage
            The model must have been fitted with a `coverage`, of any level.
        $by_class

        Returns
        -------
        DecisionClassifier
            A fitted model, ready to predict.

        Examples
        --------
        >>> import bnens
        >>> fitted = bnens.NaiveBayesClassifier().fit({"test": list("+++---")}, ["ill", "ill"] + ["well"] * 4)
        >>> fitted.predict({"test": ["+", "-"]}).tolist()
        ['ill', 'well']
        >>> cautious = bnens.DecisionClassifier.from_fitted(fitted, threshold=0.1, positive="ill")
        >>> cautious.predict({"test": ["+", "-"]}).tolist()
        ['ill', 'ill']
        """
        if not isinstance(model, TableClassifier):
            raise ParameterError(
                f"from_fitted takes one of bnens's classifiers, not a {type(model).__name__}. "
                "Give another library's to DecisionClassifier itself, and fit that."
            )
        check_is_fitted(model)
        if isinstance(model, DecisionClassifier) and overridden_methods(model):
            refuse_override(model, "a new rule")
        inner = copy.copy(access.without_rule(model))  # the user may fit theirs again
        estimator = with_settled_directions(clone(inner), model.classes_)
        result = cls(estimator, costs=costs, threshold=threshold, positive=positive, class_prior=class_prior)
        result.set_params(abstain=abstain, coverage=coverage, by_class=by_class)
        access.set_row_sketch(result, access.row_sketch(model))
        result._histograms = model._histograms
        if not isinstance(model, DecisionClassifier):
            return result._install(result._hold(inner, access.fitted_model(inner)))
        priors = model._proportions, model._assumed_priors
        return result._install(result._hold(inner, model._fitted.as_trained, priors, model._held_out))

    @shared_by_predicting
    def predict(self, X: TableLike) -> np.ndarray:
        """Give each row's answer under the costs or the threshold. With neither, it is the most probable class.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_rows,)
            One of ``classes_`` for each row. With `abstain` the array always holds objects, whatever the type of the
            labels, and a row with no answer has None.
        """
        return super().predict(X)

    @shared_by_predicting
    def predict_set(self, X: TableLike) -> pd.DataFrame:
        """Give each row's prediction set: some classes, among which is the true one with the probability `coverage`.

        That holds on average over new rows that are like the training rows, even if the estimator's probabilities are
        off. It is no promise for one row. A set with several classes marks an unsure row, and so does an empty one,
        which a model gives if it is right more often than `coverage` asks.

        Parameters
        ----------
        $X

        Returns
        -------
        DataFrame of shape (n_rows, n_classes)
            Booleans, with a column for each class, and with the index of X if it has one.

        Raises
        ------
        ParameterError
            If the model has no `coverage`.

        Examples
        --------
        >>> import bnens
        >>> X = bnens.datasets.load_sample("iris")
        >>> y = X.pop("class")
        >>> model = bnens.DecisionClassifier("gaussian_nb", coverage=0.98).fit(X, y)
        >>> model.predict_set(X.iloc[[0, 70]])
            setosa  versicolor  virginica
        0     True       False      False
        70   False        True       True
        """
        check_is_fitted(self)
        if self._rule.coverage is None:
            raise ParameterError("This model has no `coverage`. Fit it with one, such as `coverage=0.9`.")
        X = as_frame(X)
        sets = prediction_sets(self, X, self.predict_proba(X))
        return pd.DataFrame(sets, X.index if isinstance(X, pd.DataFrame) else None, pd.Index(self.classes_))

    @shared_by_fitting
    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> float:
        """Give the accuracy: the share of the rows that get the right answer. A row with no answer is not among them.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        float
            From 0 to 1. To judge a rule by what its answers cost, use `bnens.evaluation.score_fitted`.
        """
        check_is_fitted(self)
        if self._rule.abstain is None:
            return super().score(X, y, sample_weight)
        answers, truth = self.predict(X), np.asarray(as_column(y, "y"), dtype=object)
        if len(truth) != len(answers) or pd.isna(truth).any():
            raise DataError(f"y must have a label for each of the {len(answers):,} rows of X.")
        return float(np.average(answers == truth, weights=check_weights(sample_weight, len(truth))))

    @shared_by_predicting
    def predict_expected_costs(self, X: TableLike) -> np.ndarray:
        """Give what each answer is expected to cost, for each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The expected costs, with a column for each answer in the order of ``classes_``.

        Raises
        ------
        ParameterError
            If the model has no `costs`.
        """
        check_is_fitted(self)
        if self._rule.costs is None:
            raise ParameterError("This model has no `costs`. Give them, or add them with from_fitted.")
        return self.predict_proba(X) @ self._rule.costs

    @available_if(lambda self: self._estimator_has("predict_score"))
    @shared_by_predicting
    def predict_score(self, X: TableLike) -> np.ndarray:
        """Give each row's score, if the estimator is a scorecard with a `scale`. A `class_prior` moves the base.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_rows,)
            Whole numbers, each the sum of the row's lines in ``card_``.
        """
        return predict_score(self, X)

    @available_if(lambda self: self._estimator_has("staged_predict_proba"))
    @shared_by_predicting
    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """Give the class probabilities of the first member, of the first two, and so on.

        The method is there only if the estimator is one of bnens's that has it.

        Parameters
        ----------
        $X

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes)
            One array for each number of members. The last is that of `predict_proba`.
        """
        check_is_fitted(self)
        return self._fitted.staged_proba(self._fitted.encode(X))

    @available_if(lambda self: self._estimator_has("partial_fit"))
    @shared_by_fitting
    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike,
        classes: ColumnLike = None,
        sample_weight: ColumnLike = None,
        schema: Schema | None = None,
    ) -> Self:
        """Add a chunk of rows to the estimator, and make the rule again.

        The method is there only if the estimator is one of bnens's that has it.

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
        if self.coverage is not None:
            raise ParameterError("`coverage` needs all the rows at once, to hold some out. Use fit, or leave it out.")
        estimator = copy.copy(self.estimator_) if hasattr(self, "estimator_") else self._new_estimator()
        estimator._histograms = self._histograms
        estimator.partial_fit(X, y, classes, sample_weight, schema)
        self._histograms = estimator._histograms
        access.set_row_sketch(self, access.row_sketch(estimator))
        return self._install(self._hold(estimator, access.fitted_model(estimator)))

    # The estimator. What a fit needs to know of it, `nested_models` finds through `_parts`.

    def _parts(self) -> list[Classifier]:
        if isinstance(self.estimator, FrozenEstimator):
            raise ParameterError("To put a rule on a model that is fitted already, use DecisionClassifier.from_fitted.")
        estimator = BayesForestClassifier() if self.estimator is None else new_classifier(self.estimator, "estimator")
        if not hasattr(estimator, "predict_proba"):
            raise ParameterError(
                f"estimator must be a card, or a classifier that has predict_proba, not {estimator!r}."
            )
        return [estimator]

    def _new_estimator(self, classes: Sequence[Label] | None = None) -> Any:
        """With the `classes`, it also checks the rule before the work of fitting."""
        estimator = toward_positive(self._parts()[0], self.positive)
        if classes is not None:  # no refusal depends on which class turns out to be the rarer
            make_rule(classes, np.full(len(classes), 1 / len(classes)), **self._rule_arguments())
        if self.random_state is None:
            return estimator
        return seeded(estimator, random_generator(self.random_state).randint(2**31))

    def _estimator_has(self, method: str) -> bool:
        try:
            estimator = access.without_rule(self)
        except BnensError:  # asking for an attribute must not raise; fit will
            return False
        return isinstance(estimator, TableClassifier) and hasattr(estimator, method)

    def _can_stream(self) -> bool:
        return self.coverage is None and access.can_stream(self._parts()[0])

    def _schema_options(self) -> SchemaOptions:
        return access.schema_options(cast(NetworkModel, self._parts()[0]))

    def _holds_rows_out(self) -> bool:
        return self.coverage is not None

    def _scores_every_row(self) -> bool:
        return self.coverage is not None or super()._scores_every_row()

    def _threads(self) -> int | None:
        estimator = access.without_rule(self)
        return access.threads_of(estimator) if isinstance(estimator, TableClassifier) else None

    # Fitting

    def _fit(self, labeled: Dataset) -> Self:
        estimator = self._new_estimator(labeled.classes)
        if self.coverage is not None:
            self._check_sets(labeled)
        if isinstance(estimator, TableClassifier):
            fit_table(estimator, labeled)
            fitted = access.fitted_model(estimator)
        else:
            leaf = MemberFitter(labeled).fit(MemberPlan(estimator))
            fitted = FittedModel(leaf, Counts(leaf.schema))
        priors = held_out = None
        if fitted.class_proportions() is None:
            priors = class_proportions_of(labeled, np.ones(len(labeled))), learned_priors(estimator, labeled)
        if self.coverage is not None:
            random = random_generator(0 if self.random_state is None else self.random_state)
            held_out = held_out_scores(self._new_estimator(), fitted, labeled, self.coverage, random)
        return self._install(self._hold(estimator, fitted, priors, held_out))

    def _check_sets(self, labeled: Dataset) -> None:
        """Refuse before the work of fitting."""
        if overridden_methods(self):
            refuse_override(self, "the held-out models of `coverage`")
        shares = class_proportions_of(labeled, labeled.weights)
        rule = make_rule(labeled.classes, shares, **self._rule_arguments())
        sizes = class_sizes(labeled, weight_kind_of(self))
        in_use = shares if rule.priors is None else rule.priors
        check_enough(labeled.classes, sizes, in_use, cast(float, rule.coverage), rule.by_class)

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        estimator = self._new_estimator(schema.classes)
        access.fit_rows(estimator, schema, rows)
        return self._hold(estimator, access.fitted_model(estimator))

    def _hold(
        self,
        estimator: Classifier,
        fitted: FittedModel,
        priors: _Priors | None = None,
        held_out: Sequence[np.ndarray] | None = None,
    ) -> FittedModel:
        """Keep a fitted estimator, whose tree this is, and return the tree. `priors` stand in for the tree's own."""
        proportions, assumed = priors or (fitted.class_proportions(with_class_weights=False), fitted.assumed_priors())
        rule = make_rule(fitted.schema.classes, proportions, **self._rule_arguments())
        if rule.priors is not None and assumed is None:
            raise ParameterError(
                f"This {type(estimator).__name__} does not keep the shares of its training rows, so `class_prior` "
                "cannot be added to it afterwards. Give `class_prior` when you fit it."
            )
        warn_of_doubts(rule, proportions, **self._rule_arguments())
        self.estimator_, self._proportions, self._assumed_priors = estimator, proportions, assumed
        self._held_out = held_out
        return fitted

    def _rule_arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in RULE_ARGUMENTS}

    def _install(self, fitted: FittedModel) -> Self:
        """Make the rule, and under `class_prior` put a shift around the estimator's tree."""
        self._rule = rule = make_rule(fitted.schema.classes, self._proportions, **self._rule_arguments())
        shift = None if rule.priors is None else Shift(cast(np.ndarray, self._assumed_priors), rule.priors)
        if shift is not None:
            shifted = Shifted(fitted.as_trained.child, shift)
            shifted.check_fields()
            fitted = replace(fitted, child=shifted)
        self._cutoffs = self._find_cutoffs(shift)
        super()._install(fitted)
        labels = pd.Index(self.classes_)
        self.set_thresholds_ = None
        if self._cutoffs is not None:
            self.set_thresholds_ = pd.Series(as_probabilities(self._cutoffs), labels, name="threshold")
        self.costs_ = None
        if rule.costs is not None:
            self.costs_ = pd.DataFrame(rule.costs, labels.rename("true"), labels.rename("predicted"), copy=True)
        self.threshold_ = rule.threshold
        self.positive_ = None if rule.positive is None else rule.classes[rule.positive]
        self.class_prior_ = None if rule.priors is None else pd.Series(rule.priors, labels, name="share", copy=True)
        for name in _PASSED_ON:
            self.__dict__.pop(name, None)
            if isinstance(self.estimator_, TableClassifier) and hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        has_card = getattr(self.estimator_, "card_", None) is not None and fitted.log_tables() is not None
        self.card_ = card_frame(fitted) if has_card else None
        return self

    def _find_cutoffs(self, shift: Shift | None) -> np.ndarray | None:
        rule = self._rule
        if rule.coverage is None:
            return None
        if self._held_out is None:
            raise ParameterError(
                "Prediction sets need held-out scores, which a model has only if it was fitted with `coverage`. "
                "Fit it again with that, or leave it out."
            )
        rows = HeldOutScores(*self._held_out)
        rows.check(len(rule.classes))
        return find_cutoffs(rows, rule.classes, rule.coverage, rule.by_class, shift)

    def _saved_arguments(self) -> dict[str, Any]:
        """The rule in one plain form, and in the place of a card the estimator that it described."""
        return {"estimator": with_settled_directions(self.estimator_, self.classes_), **self._rule.as_arguments()}


def gives_sets(model: Classifier) -> bool:
    """Whether a fitted classifier has prediction sets."""
    return isinstance(model, DecisionClassifier) and model._rule.coverage is not None


def prediction_sets(model: Classifier, X: TableLike, probabilities: np.ndarray) -> np.ndarray:
    """(n_rows, n_classes) booleans, from a model that `gives_sets` and its own probabilities for X."""
    if not len(probabilities):
        return np.zeros(probabilities.shape, dtype=bool)
    return scores_of(probabilities, draws_of(model.schema_, X)) >= model._cutoffs


def under_rule(
    model: Classifier, arguments: Mapping[str, Any], *, is_fitted: bool, for_positive_alone: bool = False
) -> Classifier:
    """The model, or a copy of it with those of the arguments of `DecisionClassifier` that are not None.

    A positive class decides nothing, so only with `for_positive_alone` is it reason enough to wrap a plain model.
    The monotone constraints of a model that is yet to be fitted are about that class all the same.
    """
    given = {name: value for name, value in arguments.items() if value is not None}
    if "costs" in given or "threshold" in given:  # each replaces the other
        given = {"costs": None, "threshold": None, **given}
    if given.get("threshold") is not None:
        given = {"abstain": None, **given}
    has_rule = isinstance(model, DecisionClassifier)
    if not is_fitted and not has_rule:
        model = toward_positive(model, given.get("positive"))
    if not given or (given.keys() == {"positive"} and not has_rule and not for_positive_alone):
        return model
    if is_fitted:
        return _fitted_under_rule(model, given)
    return clone(model).set_params(**given) if has_rule else DecisionClassifier(model, **given)


def _fitted_under_rule(model: Classifier, given: dict[str, Any]) -> Classifier:
    rule = access.decision_rule(model)
    if rule is None:
        return DecisionClassifier.from_fitted(model, **given)
    saved = rule.as_arguments()
    keeps_threshold = saved.get("threshold") is not None and "threshold" not in given
    is_named = "positive" in given
    if keeps_threshold and is_named and class_position("positive", given["positive"], rule.classes) != rule.positive:
        raise ParameterError(
            f"The model's threshold is for {saved['positive']!r}. With another `positive`, give `threshold` too."
        )
    return DecisionClassifier.from_fitted(model, **saved | given)
