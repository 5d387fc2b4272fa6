"""A classifier that answers by costs or a threshold, for the class shares where it will be used."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bnens._basics.labels import Label
from bnens._basics.types import Classifier, ColumnLike, Seed, TableLike
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.data.targets import LabeledTable
from bnens._core.decisions.rule import DecisionRule, make_rule, warn_of_doubts
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.shifted import Shift, ShiftedEnsemble
from bnens._core.model.state import State, require
from bnens._estimators import access
from bnens._estimators.base import ModelStore, TableClassifier
from bnens._estimators.decision_estimator import Trained, build_estimator, fit_estimator
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator, seeded
from bnens.exceptions import BnensError, ParameterError

RULE_ARGUMENTS = ("costs", "threshold", "positive", "class_prior")
# Fitted attributes of the estimator that no rule changes, and that the tools look for.
_PASSED_ON = ("arc_probabilities_", "decisions_", "feature_importances_")


class DecisionClassifier(NetworkModel):
    """A classifier that answers by costs or by a threshold, for the shares that the classes have where it is used.

    Parameters
    ----------
    estimator : classifier, or a card's name or path, default=None
        None is the forest. Another library's classifier needs `predict_proba`, and the result cannot be saved.
    costs : dict, DataFrame, square array or str, default=None
        The answer is then the class of the smallest expected cost. Give {(true, predicted): cost} or
        {true: {predicted: cost}}, or a matrix with a row for each true class. A right answer that is not named costs
        0, and such a mistake costs 1. A gain is a negative cost. For two classes, {"gain": 100, "cost": 10} says that
        acting on a row costs 10, and gains 100 if the row is positive. Text is read as the command line's --costs.
    threshold : float, default=None
        The answer is the positive class if its probability is at least this, and else the most probable of the others.
    positive : label, default=None
        The class of interest. Of two classes it is the rarer unless it is named.
    class_prior : dict, sequence, float or str, default=None
        The shares of the classes where the model will be used, as {label: share} or in the order of `classes_`. For
        two classes one share is enough, and a bare number is the positive one's. Probabilities follow by Bayes's rule.
    random_state : int, RandomState or None, default=None
        It seeds an estimator that has no seed of its own.

    Attributes
    ----------
    estimator_ : the fitted estimator, which knows nothing of the rule or of `class_prior`
    costs_ : DataFrame, true by predicted, or None
    threshold_ : float or None
        As given, or as the costs of two classes imply.
    positive_ : label or None
    class_prior_ : Series or None
    classes_, schema_, and `networks_` if the estimator has them

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class").str.contains("virginica")
    >>> model = bnens.DecisionClassifier("tan", costs={(True, False): 9, (False, True): 1}).fit(X, y)
    >>> model.positive_, model.threshold_
    (True, 0.1)
    """

    estimator_: Any
    _rule: DecisionRule
    _trained: Trained

    def __init__(
        self,
        estimator: Any = None,
        *,
        costs: Any = None,
        threshold: float | None = None,
        positive: Any = None,
        class_prior: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.threshold = threshold
        self.positive = positive
        self.class_prior = class_prior
        self.random_state = random_state

    @classmethod
    def from_fitted(
        cls,
        model: Classifier,
        *,
        costs: Any = None,
        threshold: float | None = None,
        positive: Any = None,
        class_prior: Any = None,
    ) -> Self:
        """Put a rule on a model that is fitted already, without fitting it again.

        Parameters
        ----------
        model : fitted classifier of bnens
            It stays as it is. If it is a `DecisionClassifier`, the new rule takes the place of its whole rule.
        costs, threshold, positive, class_prior
            As for the class.

        Returns
        -------
        DecisionClassifier
            Fitted.
        """
        if not isinstance(model, TableClassifier):
            raise ParameterError(
                f"from_fitted takes one of bnens's classifiers, not a {type(model).__name__}. "
                "Give another library's to DecisionClassifier itself, and fit that."
            )
        check_is_fitted(model)
        trained = model._trained if isinstance(model, DecisionClassifier) else Trained.of(access.members_of(model))
        fitted = access.without_rule(model)
        result = cls(clone(fitted), costs=costs, threshold=threshold, positive=positive, class_prior=class_prior)
        return result._install(result._adopt(copy.copy(fitted), trained))  # the user may fit theirs again

    def predict(self, X: TableLike) -> np.ndarray:
        """Each row's answer under the costs or the threshold. With neither, it is the most probable class.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return super().predict(X)

    def predict_expected_costs(self, X: TableLike) -> np.ndarray:
        """What each answer is expected to cost, for each row. It needs `costs`.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        check_is_fitted(self)
        if self._rule.costs is None:
            raise ParameterError("This model has no `costs`. Give them, or add them with from_fitted.")
        return self.predict_proba(X) @ self._rule.costs

    @available_if(lambda self: self._estimator_has("staged_predict_proba"))
    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """The probabilities of the first member, of the first two, and so on.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes)
        """
        check_is_fitted(self)
        return self._ensemble.staged_proba(self._ensemble.encode(X))

    @available_if(lambda self: self._estimator_has("partial_fit"))
    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike,
        classes: ColumnLike = None,
        sample_weight: ColumnLike = None,
        schema: Schema | None = None,
    ) -> Self:
        """Add a chunk of rows, if the estimator is one of bnens's that can.

        Parameters
        ----------
        X, y, classes, sample_weight, schema
            As for the estimator's `partial_fit`.

        Returns
        -------
        self
        """
        estimator = copy.copy(self.estimator_) if hasattr(self, "estimator_") else self._new_estimator()
        estimator.partial_fit(X, y, classes, sample_weight, schema)
        return self._install(self._adopt(estimator, Trained.of(access.members_of(estimator))))

    # The estimator

    def _new_estimator(self) -> Any:
        estimator = build_estimator(self.estimator)
        if self.random_state is None:
            return estimator
        return seeded(estimator, random_generator(self.random_state).randint(2**31))

    def _current_estimator(self) -> Any:
        return self.estimator_ if hasattr(self, "estimator_") else build_estimator(self.estimator)

    def _estimator_has(self, method: str) -> bool:
        try:
            estimator = self._current_estimator()
        except BnensError:  # asking for an attribute must not raise; fit will
            return False
        return isinstance(estimator, TableClassifier) and hasattr(estimator, method)

    @property
    def _takes_unlabeled(self) -> bool:
        return access.takes_unlabeled(build_estimator(self.estimator))

    def _can_stream(self) -> bool:
        return access.can_stream(build_estimator(self.estimator))

    def _schema_options(self) -> SchemaOptions:
        return access.schema_options(cast(NetworkModel, build_estimator(self.estimator)))

    def _threads(self) -> int | None:
        estimator = self._current_estimator()
        return access.threads_of(estimator) if isinstance(estimator, TableClassifier) else None

    def _selects_structure(self) -> bool:
        return access.selects_structure(self._current_estimator())

    def _labels_chose_structure(self) -> bool:
        return access.labels_chose_structure(self._current_estimator())

    def _without_rule(self) -> Classifier:
        return self._current_estimator()

    def _check_as_member(self) -> None:
        raise ParameterError(
            "A DecisionClassifier cannot be inside another model, which would not keep its rule. "
            "Put its estimator there, and one DecisionClassifier around the whole."
        )

    # Fitting

    def _fit(self, labeled: LabeledTable) -> Self:
        estimator = self._new_estimator()
        self._check_rule(labeled.classes)
        return self._install(self._adopt(estimator, fit_estimator(estimator, labeled)))

    def _learn(self, schema: Schema, rows: Rows) -> Ensemble:
        estimator = self._new_estimator()
        self._check_rule(schema.classes)
        access.fit_rows(estimator, schema, rows)
        return self._adopt(estimator, Trained.of(access.members_of(estimator)))

    def _rule_arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in RULE_ARGUMENTS}

    def _check_rule(self, classes: Sequence[Label]) -> None:
        """Before the work of fitting. No refusal depends on which class turns out to be the rarer."""
        make_rule(classes, np.full(len(classes), 1 / len(classes)), **self._rule_arguments())

    def _adopt(self, estimator: Classifier, trained: Trained, *, warn: bool = True) -> Ensemble:
        """Take a fitted estimator, make the rule, and give the ensemble to install."""
        rule = make_rule(trained.ensemble.schema.classes, trained.seen, **self._rule_arguments())
        ensemble = trained.ensemble
        if rule.shares is not None:
            if trained.assumed is None:
                raise ParameterError(
                    f"This {type(estimator).__name__} does not keep the shares of its training rows, so `class_prior` "
                    "cannot be added to it afterwards. Give `class_prior` when you fit it."
                )
            ensemble = ShiftedEnsemble.of(ensemble, Shift(trained.assumed, rule.shares))
        if warn:
            warn_of_doubts(rule, trained.seen, **self._rule_arguments())
        self.estimator_, self._trained, self._rule = estimator, trained, rule
        return ensemble

    def _install(self, ensemble: Ensemble) -> Self:
        super()._install(ensemble)
        rule, labels = self._rule, pd.Index(self.classes_)
        self.costs_ = None
        if rule.costs is not None:
            self.costs_ = pd.DataFrame(rule.costs, labels.rename("true"), labels.rename("predicted"), copy=True)
        self.threshold_ = rule.threshold
        self.positive_ = None if rule.positive is None else rule.classes[rule.positive]
        self.class_prior_ = None if rule.shares is None else pd.Series(rule.shares, labels, name="share", copy=True)
        for name in _PASSED_ON:
            self.__dict__.pop(name, None)
            if isinstance(self.estimator_, TableClassifier) and hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _decision_rule(self) -> DecisionRule:
        check_is_fitted(self)
        return self._rule

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self._rule.decide(probabilities)

    # Saving

    def _saved_arguments(self) -> dict[str, Any]:
        """The rule in one plain form, and in the place of a card the estimator that it described."""
        return {"estimator": self.estimator_, **self._rule.as_arguments()}

    def _state(self, store: ModelStore) -> State:
        shares = {"seen": self._trained.seen, "assumed": self._trained.assumed}
        stored = {name: None if values is None else store.put([values]) for name, values in shares.items()}
        return {"estimator": store.write_model(self.estimator_), **stored}

    def _restore(self, state: State, store: ModelStore) -> Self:
        estimator = store.read_model(state["estimator"])
        access.check_as_member(estimator)
        seen, assumed = (_read_shares(state[name], len(estimator.classes_), store) for name in ("seen", "assumed"))
        return self._install(self._adopt(estimator, Trained(access.members_of(estimator), seen, assumed), warn=False))


def _read_shares(name: str | None, n_classes: int, store: ModelStore) -> np.ndarray | None:
    if name is None:
        return None
    (shares,) = store.get(name, [(n_classes,)])
    require((shares >= 0).all() and np.isclose(shares.sum(), 1), "its class shares are malformed")
    return shares
