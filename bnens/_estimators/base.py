"""What every estimator shares: one way to fit, to install its tree of nodes, and to predict from that tree."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import Classifier, ColumnLike, TableLike
from bnens._basics.labels import label_array, most_probable
from bnens._basics.limits import MANY_CLASSES, MAX_FITTED_SCORES
from bnens._core.data.count_matrix import gather, holds_counts, is_gathered, matrix_name, named_in_matrix
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Encoded, apply_blocks, warn_of_unseen
from bnens._core.data.free_text import NO_TEXT, TextChoice
from bnens._core.data.histograms import Histograms, Sample
from bnens._core.data.identifiers import prepare
from bnens._core.data.keys import find_hidden_groups
from bnens._core.data.learning import declared_categorical, declared_text, resolve_column
from bnens._core.data.schema import Schema, input_names, table_schema
from bnens._core.data.table import Naming, Table
from bnens._core.decisions import DecisionRule
from bnens._core.families.priors import prior_columns
from bnens._core.networks.public import Network, public_network
from bnens._core.nodes.combining import HeldOutOutputs, is_trained
from bnens._core.nodes.model import FittedModel
from bnens._estimators.docstrings import shared_by_fitting, shared_by_predicting
from bnens._estimators.inner_models import nested_models, weight_kind_of
from bnens._estimators.row_sketch import RowSketch
from bnens._estimators.training import call_fit, held_quarter, read_labeled, rule_weights
from bnens.exceptions import BnensError, DataError, FittingWarning, GroupWarning, StructureError, UnseenCategoryWarning


class TableEstimator(BaseEstimator):
    """An estimator that takes raw tables: strings, categoricals and missing cells."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    def _set_features(self, names: Sequence[str], naming: Naming) -> None:
        self.n_features_in_ = len(names)
        if naming == "headers":
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_


class TableClassifier(ClassifierMixin, TableEstimator, metaclass=ABCMeta):
    """A subclass gives `_fit`, which learns a `FittedModel` and ends in `_install`."""

    # The fitted attributes that do not follow from the tree, and are saved beside it.
    _saved: ClassVar[tuple[str, ...]] = ()
    # Whether it puts a decision rule around its one part. Another model that held it would lose the rule.
    _has_rule: ClassVar[bool] = False

    classes_: np.ndarray
    schema_: Schema
    networks_: tuple[Network, ...]
    member_weights_: pd.Series
    _fitted: FittedModel
    _row_sketch: RowSketch | None = None
    _histograms: Histograms | None = None
    # The costs, the threshold and the class priors, in a model that has any.
    _rule: DecisionRule | None = None

    @shared_by_fitting
    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None, groups: ColumnLike = None) -> Self:
        """Learn from a table and its class labels.

        Parameters
        ----------
        $X
        $y
            None or NaN marks an unlabeled row, which only a semi-supervised model takes.
        $sample_weight
        $groups

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        DataError
            If the table, the labels or the weights cannot be used.
        ParameterError
            If one of the model's arguments is not valid. They are checked here, and not by the constructor.
        """
        labeled = read_labeled(X, y, sample_weight, unlabeled=self._takes_unlabeled, groups=groups)
        _check_size(self, labeled)
        prepared = prepared_for(self, labeled)
        if holds_rows_out(self):
            warn_of_hidden_groups(prepared)
        self._fit(prepared)
        self._row_sketch = RowSketch.of(self.schema_, labeled)
        self._histograms = Histograms.of(self.schema_, Sample.of(prepared, prepared.weighting(weight_kind_of(self))))
        self._warn_if_blind()
        return self

    @shared_by_predicting
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Give the probability of each class for each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, with the columns in the order of ``classes_``. Each row sums to one.

        Warns
        -----
        UnseenCategoryWarning
            If a cell has a level that training never met. Its value is treated as unknown.
        """
        self._check_fitted()
        return self._apply(self._fitted.proba, X, self.classes_.shape)

    @shared_by_predicting
    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """Give the natural logarithm of the probability of each class for each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The log probabilities, with the columns in the order of ``classes_``.
        """
        self._check_fitted()
        return self._apply(self._fitted.log_proba, X, self.classes_.shape)

    @shared_by_predicting
    def predict(self, X: TableLike) -> np.ndarray:
        """Give the most probable class of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_rows,)
            One of ``classes_`` for each row. A tie goes to the first of them.

        See Also
        --------
        bnens.DecisionClassifier : Answers by costs or by a threshold instead.
        """
        if getattr(self.predict_proba, "__func__", None) is not TableClassifier.predict_proba:
            positions = answer_or_abstain(self, self.predict_proba(X))
        else:  # a block at a time, as the probabilities of thousands of classes would fill the memory
            self._check_fitted()
            positions = self._apply(self._answer, X, ())
        can_abstain = self._rule is not None and self._rule.abstain is not None
        answers = np.array([*self.schema_.classes, None], dtype=object) if can_abstain else self.classes_
        return answers[positions.astype(np.intp)]

    # What a subclass gives

    @abstractmethod
    def _fit(self, labeled: Dataset) -> Self: ...

    def _parts(self) -> list[Classifier]:
        """New, unfitted copies of the classifiers that it fits inside itself, with any cards and defaults built."""
        return []

    @property
    def _takes_unlabeled(self) -> bool:
        parts = self._parts()
        return bool(parts) and all(isinstance(part, TableClassifier) and part._takes_unlabeled for part in parts)

    def _selects_structure(self) -> bool:
        """Whether the training rows decided which arcs there are."""
        return True

    def _labels_chose_structure(self) -> bool:
        """Whether the labels had a say in that, so that leaving one row out of the tables would flatter the model."""
        return self._selects_structure()

    def _holds_rows_out(self) -> bool:
        """Whether it, its parts aside, tunes itself on held-out rows, so that it matters which belong together."""
        return is_trained(getattr(self, "combiner", None))

    def _scores_every_row(self) -> bool:
        """Whether its own fit needs the class probabilities of all the rows, and not just counts."""
        return self._takes_unlabeled or is_trained(getattr(self, "combiner", None))

    def _saved_arguments(self) -> dict[str, Any]:
        """The constructor arguments that a saved model has in the place of this one's."""
        return {}

    def _threads(self) -> int | None:
        return getattr(self, "n_jobs", None)

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        """Fit, and give the members' honest outputs. A model with no better way learns from three rows in four."""
        held = held_quarter(labeled, random)
        fit_table(self, labeled.take(np.flatnonzero(~held)))
        rest = labeled.take(np.flatnonzero(held))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnseenCategoryWarning)
            outputs = self._fitted.outputs(self._fitted.encode(rest.table))
        return HeldOutOutputs(outputs, rest.labels, rule_weights(self, labeled)[held])

    # What it gets

    def _install(self, fitted: FittedModel) -> Self:
        """Set the fitted attributes. A subclass that has more of them extends this."""
        self._fitted = fitted
        self.schema_ = table_schema(fitted.schema)
        self.classes_ = label_array(fitted.schema.classes)
        self._set_features(input_names(self.schema_), fitted.schema.naming)
        if fitted.networks:
            self.networks_ = tuple(map(public_network, fitted.networks))
        elif hasattr(self, "networks_"):
            del self.networks_
        self.__dict__.pop("member_weights_", None)
        if (weights := fitted.member_weights) is not None and weights.values is not None:
            members = pd.Index(weights.names or range(len(weights.values)), name="member")
            self.member_weights_ = pd.Series(weights.values, members, name="weight", copy=True)
        return self

    def _apply(self, function: Callable[[Encoded], np.ndarray], X: TableLike, shape: tuple[int, ...]) -> np.ndarray:
        fitted = self._fitted
        if (found := fitted.encode_row(X)) is None:
            return apply_blocks(function, fitted.encoder(X, type(self).__name__), shape, self._threads())
        row, unseen = found
        results = np.empty((1, *shape))
        results[:] = function(row)
        if unseen:
            warn_of_unseen(unseen, stacklevel=3)
        return results

    def _check_fitted(self) -> None:
        if "_fitted" not in vars(self):  # scikit-learn's check takes as long as scoring a row
            check_is_fitted(self)

    def _answer(self, block: Encoded) -> np.ndarray:
        if self._rule is None:
            return self._fitted.most_probable(block)
        return answer_or_abstain(self, self._fitted.proba(block))

    def _warn_if_blind(self) -> None:
        networks = self._fitted.networks
        if networks and not self._fitted.used_texts and not any(network.uses_a_feature() for network in networks):
            warnings.warn(
                "The model uses no feature, so it gives every row the same probabilities. No column that it considered "
                "says enough about the class in these rows. Check the target, or give more rows or other columns.",
                FittingWarning,
                stacklevel=3,
            )


class StagedClassifier(TableClassifier):
    """A classifier whose members come in an order."""

    @shared_by_predicting
    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """Give the class probabilities of the first member, of the first two, and so on.

        Use it to see how many members the ensemble needs. A trained rule is not trained again for each number.

        Parameters
        ----------
        $X

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes)
            One array for each number of members. The last is that of `predict_proba`.
        """
        check_is_fitted(self)
        with self._fitted.encoder(X, type(self).__name__) as encoder:
            return self._fitted.staged_proba(encoder.encode())


def decide(model: Classifier, probabilities: np.ndarray) -> np.ndarray:
    """The position of the class that a fitted classifier answers if it must, for each row of its own probabilities."""
    rule = model._rule if isinstance(model, TableClassifier) else None
    return most_probable(probabilities) if rule is None else rule.decide(probabilities)


def answer_or_abstain(model: Classifier, probabilities: np.ndarray) -> np.ndarray:
    """As `decide`, with the number of classes for a row that gets no answer. As an index, that is no class's."""
    rule = model._rule if isinstance(model, TableClassifier) else None
    answers = decide(model, probabilities)
    if rule is not None and rule.abstain is not None:
        answers[rule.abstains(probabilities)] = len(rule.classes)
    return answers


# Preparing the table, as the arguments of a model and of those inside it ask


def _check_size(model: TableClassifier, labeled: Dataset) -> None:
    n_rows, n_classes = labeled.table.n_rows, len(labeled.classes)
    if n_classes <= MANY_CLASSES or n_rows * n_classes <= MAX_FITTED_SCORES:
        return
    for own in nested_models(model):
        if isinstance(own, TableClassifier) and own._scores_every_row():
            raise DataError(
                f"{n_rows:,} rows times {n_classes:,} classes is past the limit of {MAX_FITTED_SCORES:,} for this "
                f"{type(own).__name__}. Use fewer rows, merge rare classes, or choose a model of counts, such as TAN."
            )


def holds_rows_out(model: TableClassifier) -> bool:
    return any(isinstance(own, TableClassifier) and own._holds_rows_out() for own in nested_models(model))


def prepared_for(model: TableClassifier, labeled: Dataset) -> Dataset:
    """The table without identifiers and copies, unless the model holds code that is not ours.

    A user's pipeline may make features of text, and may take no weights. Our own members then prepare their tables.
    """
    kind = weight_kind_of(model)
    innermost = (own for own in nested_models(model) if not (isinstance(own, TableClassifier) and own._parts()))
    if all(map(reads_counts, innermost)) and holds_counts(labeled.table):
        return _as_matrix(model, labeled)
    for inner in list(nested_models(model))[1:]:
        if not isinstance(inner, TableEstimator) or (isinstance(inner, TableClassifier) and has_own_fit(inner)):
            return labeled.screened(kind)
    return prepare(labeled, named_columns(model, labeled.table), kind, text_choice(model, labeled.table))


def _as_matrix(model: TableClassifier, labeled: Dataset) -> Dataset:
    """No column of counts is an identifier, and short messages repeat. So copies are only kept in one fold."""
    if named := sorted(named_columns(model, labeled.table) | text_choice(model, labeled.table).named):
        raise named_in_matrix(named)
    labeled = replace(labeled, table=gather(labeled.table, matrix_name(labeled.target)), is_prepared=True)
    return replace(labeled, is_screened=True) if reads_counts(model) else labeled.screened(weight_kind_of(model))


def reads_counts(model: Classifier) -> bool:
    numeric = getattr(model, "numeric", None)
    return isinstance(numeric, str) and numeric == "counts"


def named_columns(model: Classifier, table: Table) -> set[str]:
    """The columns that an argument names, which are therefore meant as features however many values they have."""
    names: set[str] = set()
    for own in nested_models(model):
        names.update(column.name for column in prior_columns(getattr(own, "prior", None)))
        by_column = [getattr(own, argument, None) for argument in ("numeric", "monotone", "special_values")]
        references = [key for argument in by_column if isinstance(argument, Mapping) for key in argument]
        # A wrong name is refused by the model that has it, in its own words.
        with suppress(BnensError):
            names.update(declared_categorical(getattr(own, "categorical_features", "auto"), table))
            names.update(resolve_column(reference, table.names, table.naming, "") for reference in references)
    return names


def text_choice(model: Classifier | list[Classifier], table: Table, *, checks_names: bool = False) -> TextChoice:
    """The columns whose words the model, or one inside it, reads."""
    choice = NO_TEXT
    for own in nested_models(model):
        if isinstance(own, TableClassifier):
            with nullcontext() if checks_names else suppress(StructureError):  # as in `named_columns`
                choice |= declared_text(getattr(own, "text_features", ()), table)
    return choice


def warn_of_hidden_groups(labeled: Dataset) -> None:
    if (
        labeled.groups is None
        and not is_gathered(labeled.table)
        and (groups := find_hidden_groups(labeled)) is not None
    ):
        warnings.warn(
            f"The rows seem to form about {groups.max() + 1:,} groups, such as people with several visits: the rows of "
            "each agree in some columns and in the class. The model holds rows out to tune itself, so it will learn to "
            "recognize the groups. If it is meant for new ones, give each row's group as `groups`.",
            GroupWarning,
            stacklevel=4,
        )


# Fitting one model inside another


def has_own_fit(model: TableClassifier) -> bool:
    """Whether a user's subclass overrides `fit`. Wrappers must then call it, and take no shortcut past it."""
    return type(model).fit is not TableClassifier.fit


def fit_table(model: TableClassifier, labeled: Dataset) -> None:
    """Fit one of our classifiers, or a user's subclass of one, inside another."""
    if has_own_fit(model):
        call_fit(model, labeled.table.to_pandas(keep_names=True), labeled)
    else:
        model._fit(labeled if labeled.is_prepared else prepared_for(model, labeled))


def fit_holding_out(model: TableClassifier, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
    if has_own_fit(model):
        return TableClassifier._fit_holding_out(model, labeled, random)
    return model._fit_holding_out(labeled, random)
