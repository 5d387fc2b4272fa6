"""The boosted forest as the reference from which any model gets its intervals.

Refitting a model shows its variance, but never its bias, which all the refits share. Only a more flexible model can
show that. The true probability is the same whichever model is asked, so the reference's interval holds it for all of
them. It is then stretched to hold the model's own answer, and so is wide wherever the model is too simple.
"""

import warnings
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import TableLike
from bnens._basics.labels import plain
from bnens._core.counts.counts import prior_factors, weighting_of
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch, Encoded, apply_blocks
from bnens._core.data.folds import table_folds
from bnens._core.data.schema import align_to, table_schema
from bnens._core.data.weights import evidence
from bnens._core.families.draws import safe_log
from bnens._core.learners.boosting.errors import Errors, angles, reach
from bnens._core.networks.public import Network
from bnens._core.nodes.scoring import HeldOutScoring
from bnens._estimators.access import Model, apply_to_rows, fitted_model, selects_structure
from bnens._estimators.any_classifier import log_odds_of_logs
from bnens._estimators.base import TableClassifier, fit_table
from bnens._estimators.forest import BoostedForestClassifier, errors_of
from bnens._estimators.inner_models import weight_kind_of
from bnens._estimators.training import read_labeled
from bnens.bayes._drawing import unpacked
from bnens.exceptions import FittingWarning, ParameterError, UnseenCategoryWarning

Train: TypeAlias = tuple[TableLike, ...]

# The rows refute a structure if a boosted forest adds so many nats to its held-out scores. The bar is low, as a false
# alarm only costs width.
_REFUTING_NATS = 1.0
_LEAST_LOG = np.log(1e-6)


@dataclass(frozen=True)
class Reference:
    """A boosted forest's `errors`, as those of some model.

    The model's class weights and class priors move its probabilities by the `log_factors` (n_classes,).
    """

    errors: Errors
    log_factors: np.ndarray

    @classmethod
    def around(cls, model: Model, errors: Errors) -> "Reference":
        factors = prior_factors(errors.fitted.counts)
        if is_ours(model) and (shift := fitted_model(model).shift) is not None:
            factors = factors * shift.factors
        return cls(errors, safe_log(factors))

    @classmethod
    def fit(cls, model: Model, rows: Dataset, seed: int) -> "Reference":
        return cls.around(model, errors_of(_boosted_forest(model, rows, seed)))

    def ends(self, model: Model, X: TableLike, prob: float) -> np.ndarray:
        """(2, n_rows, n_classes)."""
        if isinstance(model, Network):
            answers = apply_to_rows(model, fitted_model(model).proba, X, self.log_factors.shape)
        else:
            answers = model.predict_proba(X)
        deviations = reach(prob) * np.array([[-1.0], [1.0]])

        def of_block(encoded: Encoded) -> np.ndarray:
            p, deviation = self.errors.of_angles(encoded)
            ends = np.sin((angles(p)[:, None] + deviations * deviation[:, None]).clip(0, np.pi / 2)) ** 2
            return self._moved(ends, p)

        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):  # the model has warned of them
            encoder = self.errors.fitted.encoder(_columns_of(model, X))
            ends = apply_blocks(of_block, encoder, (2, answers.shape[1]))
        return holding(ends.swapaxes(0, 1), answers)

    def _moved(self, ends: np.ndarray, p: np.ndarray) -> np.ndarray:
        """The `ends` (n_rows, 2, n_classes), with each class's log odds moved as the factors move those of `p`."""
        if not np.ptp(self.log_factors):
            return ends
        logs = np.maximum(safe_log(p), -700.0)
        move = log_odds_of_logs(log_softmax(logs + self.log_factors, axis=1)) - log_odds_of_logs(logs)
        with np.errstate(divide="ignore"):
            return expit(np.log(ends) - np.log1p(-ends) + move.clip(-700, 700)[:, None])


def holding(ends: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The lower and upper `ends` (2, ...), stretched to hold the values."""
    return np.stack([np.minimum(ends[0], values), np.maximum(ends[1], values)])


def is_ours(model: Any) -> bool:
    return isinstance(model, TableClassifier | Network)


def read_train(model: Model, train: Train) -> Dataset:
    """The labeled ones of the user's rows, with the columns that the model reads."""
    X, y, sample_weight, groups = unpacked(train)
    if is_ours(model):
        classes = fitted_model(model).schema.classes
    elif hasattr(model, "predict_proba"):
        check_is_fitted(model)
        classes = tuple(map(plain, cast(Any, model).classes_))
    else:
        raise ParameterError(f"Intervals are for probabilities, and this {type(model).__name__} has no predict_proba.")
    rows = read_labeled(_columns_of(model, X), y, sample_weight, classes=classes, unlabeled=True, groups=groups)
    return rows if rows.is_labeled.all() else rows.take(np.flatnonzero(rows.is_labeled))


def is_confirmed(model: Model, rows: Dataset, seed: int) -> bool:
    """Whether only the model's parameters were learned, from these rows, and a boosted forest finds nothing to add.

    The model scores each row with its own counts left out, and the boosted forest with half of the rows left out.
    """
    if not isinstance(model, TableClassifier) or selects_structure(model) or rows.groups is not None:
        return False
    fitted = fitted_model(model).as_trained
    if not fitted.networks or any(column.kind == "binned" for own in fitted.networks for column in own.schema.columns):
        return False
    weights = evidence(weighting_of(fitted.counts), rows.labels, rows.weights)
    batch = Batch(fitted.encode(rows.table), rows.labels, weights)
    try:
        fitted.check_posterior()
        if not fitted.counted(batch):
            return False
        own = fitted.scores(HeldOutScoring.leaving_one_out(batch)).log_probabilities()
    except ParameterError:  # a row cannot be left out of what EM fitted
        return False

    pieces, halves, piece_weights = table_folds(rows, 2, np.random.default_rng(seed), weight_kind_of(model))
    own, flexible = np.maximum(own[pieces], _LEAST_LOG), np.empty((len(pieces), own.shape[1]))
    if len(np.unique(halves)) < 2:
        return False
    for half in (0, 1):
        held, seen = halves == half, halves != half
        forest = _boosted_forest(model, rows.take(pieces[seen], piece_weights[seen]), seed)
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            flexible[held] = forest.predict_log_proba(rows.table.take(pieces[held]))
    labels, shares = rows.labels[pieces], piece_weights / rows.weights[pieces]

    def loss(trust: float) -> float:
        logs = log_softmax(own + trust * (flexible - own), axis=1)
        return -float(shares * weights[pieces] @ logs[np.arange(len(labels)), labels])

    return bool(loss(0.0) - minimize_scalar(loss, bounds=(0, 1)).fun < _REFUTING_NATS)


def _columns_of(model: Model, X: TableLike) -> TableLike:
    return align_to(table_schema(fitted_model(model).schema), X) if is_ours(model) else X


def _boosted_forest(model: Model, rows: Dataset, seed: int) -> BoostedForestClassifier:
    """One that reads weights and categories as the model does."""
    forest = BoostedForestClassifier(random_state=seed)
    if is_ours(model):
        columns = table_schema(fitted_model(model).schema).columns
        categories = [bool(column.levels) and not column.is_latent for column in columns]
        forest.set_params(categorical_features=categories, n_jobs=getattr(model, "n_jobs", None))
    if isinstance(model, TableClassifier):
        forest.set_params(weight_kind=weight_kind_of(model))
    with warnings.catch_warnings(action="ignore", category=FittingWarning):  # the model's own fit has told of the table
        fit_table(forest, rows)
    return forest
