"""What every estimator shares, and the base class that owns the pipeline of the network models."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bnens._basics.arguments import check_choice, listing
from bnens._basics.labels import Label, label_array, most_probable
from bnens._core.counts.counts import Counts
from bnens._core.data.columns import as_categories
from bnens._core.data.encoding import Encoded, Encoder
from bnens._core.data.number_codes import LONG
from bnens._core.data.prediction import apply_blocks
from bnens._core.data.rows import MemoryRows, Rows
from bnens._core.data.schema import Reading, Schema, checked_weighting, declared_classes, learn_schema, make_encoder
from bnens._core.data.table import Naming
from bnens._core.data.targets import LabeledTable
from bnens._core.data.threads import map_threads
from bnens._core.data.weights import class_factors, evidence
from bnens._core.learners.fitting import Fitting, Learner, add_chunk, can_relearn, start_chunks
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.network import Network
from bnens._core.parameters.dirichlet import ESTIMATES
from bnens._core.parameters.priors import Prior, as_prior
from bnens.combiners import TRAINED
from bnens.exceptions import DataError, FittingWarning, ParameterError


class TableEstimator(BaseEstimator):
    """An estimator that takes raw tables: strings, categoricals and missing cells."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    def _set_features(self, names: tuple[str, ...], naming: Naming) -> None:
        self.n_features_in_ = len(names)
        if naming == "headers":
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_


class TableClassifier(ClassifierMixin, TableEstimator, metaclass=ABCMeta):
    classes_: np.ndarray

    @property
    def _takes_unlabeled(self) -> bool:
        return False

    def _selects_structure(self) -> bool:
        """Whether the training rows decided which arcs there are."""
        return True

    @abstractmethod
    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, (n_rows, n_classes), in the order of `classes_`."""

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row, (n_rows,). A tie goes to the first of `classes_`."""
        probabilities = self.predict_proba(X)
        return self.classes_[most_probable(probabilities)]


def random_generator(random_state: Any) -> np.random.RandomState:
    try:
        return check_random_state(random_state)
    except (TypeError, ValueError):
        raise ParameterError(
            f"random_state must be None, a RandomState or a whole number from 0 to 2**32 - 1, not {random_state!r}."
        ) from None


def seeded(model: Any, seed: int, *, override: bool = False) -> Any:
    """The model, with `seed` for each `random_state` in it that is None; with `override`, for all."""
    keys = [
        key for key, value in model.get_params().items() if key.endswith("random_state") and (override or value is None)
    ]
    return model.set_params(**dict.fromkeys(keys, seed))


def read_labeled(
    X: Any, y: Any, sample_weight: Any = None, *, classes: tuple[Label, ...] | None = None, unlabeled: bool = False
) -> LabeledTable:
    """A checked training table. As in scikit-learn, a single column for y is taken with a warning."""
    if getattr(y, "shape", ())[1:] == (1,):
        flat = column_or_1d(np.asarray(y, dtype=object), warn=True)
        y = y[y.columns[0]] if hasattr(y, "columns") else flat
    return LabeledTable.of(X, y, sample_weight, classes=classes, unlabeled=unlabeled)


def read_training(model: TableClassifier, X: Any, y: Any, sample_weight: Any) -> LabeledTable:
    """The table that `model` is to be fitted on."""
    labeled = read_labeled(X, y, sample_weight, unlabeled=model._takes_unlabeled)
    minus_one = {-1, "-1"} & set(labeled.classes)
    if model._takes_unlabeled and minus_one and len(labeled.classes) > 2 and (labeled.labels >= 0).all():
        warnings.warn(
            "The label -1 is a class of its own here. To mark a row as unlabeled, give it None or NaN, for example "
            "with numpy.where(y == -1, numpy.nan, y).",
            FittingWarning,
            stacklevel=3,
        )
    return labeled


def warn_if_blind(ensemble: Ensemble) -> None:
    """Say so if no network has a feature that could bear on the class."""
    for network in ensemble.networks:
        linked = (name for name in network.structure.features if name not in network.structure.classless)
        if any(network.schema[name].n_states != 1 for name in linked):
            return
    warnings.warn(
        "The model uses no feature, so it gives every row the same probabilities. No column that it considered says "
        "enough about the class in these rows. Check the target, or give more rows or other columns.",
        FittingWarning,
        stacklevel=4,
    )


class NetworkModel(TableClassifier):
    """A model made of Bayesian networks: table, schema, counts, structures, networks, probabilities."""

    # Fitted attributes that do not follow from the networks, and are saved beside them.
    _recorded: ClassVar[tuple[str, ...]] = ()

    n_jobs: int | None
    schema_: Schema
    counts_: Counts
    networks_: tuple[Network, ...]

    @abstractmethod
    def _reading(self) -> Reading: ...

    @abstractmethod
    def _fit_rows(self, schema: Schema, rows: Rows) -> Self: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table X (n_rows, n_features) and its labels y (n_rows,).

        `sample_weight` holds frequencies, class weights or survey weights; see the argument `weight_kind`.
        """
        return self._fit(read_training(self, X, y, sample_weight))

    def _fit(self, labeled: LabeledTable) -> Self:
        if labeled.table.n_rows >= LONG:
            columns = tuple(map_threads(as_categories, labeled.table.columns, self._threads()))
            labeled = replace(labeled, table=replace(labeled.table, columns=columns))
        schema = learn_schema(labeled, self._reading(), self._threads())
        weighting = checked_weighting(labeled, schema.columns, self._reading().weight_kind)
        with self._encoder(schema, labeled.table) as encoder:
            self._fit_rows(schema, MemoryRows.weighted(encoder, labeled, weighting, self._threads()))
        warn_if_blind(self._ensemble)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, (n_rows, n_classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self._apply(self._ensemble.proba, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The natural logarithms of the class probabilities, (n_rows, n_classes)."""
        check_is_fitted(self)
        return self._apply(self._ensemble.log_proba, X)

    def _apply(self, function: Callable[[Encoded], np.ndarray], X: Any) -> np.ndarray:
        return apply_blocks(function, self._encoder(self.schema_, X), self.classes_.shape, self._threads())

    @property
    def _n_members(self) -> int:
        return len(self._ensemble.members)

    def _member_probabilities(self, X: Any, members: Sequence[int] | None) -> np.ndarray:
        shape = (self._n_members if members is None else len(members), len(self.classes_))
        outputs = partial(self._ensemble.outputs, members=members)
        return apply_blocks(outputs, self._encoder(self.schema_, X), shape, self._threads())

    def _threads(self) -> int | None:
        return self.n_jobs

    def _encoder(self, schema: Schema, X: Any) -> Encoder:
        return make_encoder(schema, X, type(self).__name__)

    def _adopt(self, ensemble: Ensemble) -> Self:
        """Set the fitted attributes."""
        self._ensemble = ensemble
        self.counts_ = ensemble.counts
        self.schema_ = ensemble.counts.schema
        self.networks_ = ensemble.networks
        self.classes_ = label_array(self.schema_.classes)
        self._set_features(self.schema_.features, self.schema_.naming)
        return self


class NetworkEnsemble(NetworkModel):
    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """The probabilities (n_rows, n_classes) of the first member, of the first two, and so on.

        A trained rule is not trained again for each.
        """
        check_is_fitted(self)
        with self._encoder(self.schema_, X) as encoder:
            return self._ensemble.staged_proba(encoder.encode())


class CountModel(NetworkModel):
    """A model that its counts decide. A subclass gives an `__init__` and a learner."""

    _takes_gaussians: ClassVar[bool] = True

    def __init__(
        self,
        *,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        self.prior = prior
        self.estimate = estimate
        self.categorical_features = categorical_features
        self.numeric = numeric
        self.missing = missing
        self.n_jobs = n_jobs
        self.weight_kind = weight_kind

    @abstractmethod
    def _learner(self, schema: Schema) -> Learner:
        """Check the model's own arguments, and return its learner."""

    def _resumed_learner(self) -> Learner:
        """The learner with which `partial_fit` goes on."""
        return self._learner(self.schema_)

    @available_if(lambda self: getattr(self, "combiner", None) not in TRAINED)  # a trained rule needs the rows
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, schema: Schema | None = None
    ) -> Self:
        """Add a chunk of rows. The result equals one `fit` on all the chunks under the same schema.

        The first call freezes the schema: the one given, or else one learned from this chunk, with `classes`
        naming the labels that it lacks. Levels that first occur later are hidden, so prefer `Schema.learn`.
        """
        earlier = getattr(self, "counts_", None)
        if schema is not None and not isinstance(schema, Schema):
            raise ParameterError(f"schema must come from Schema.learn, not {schema!r}.")
        if earlier is not None:
            if schema not in (None, earlier.schema):
                raise ParameterError("The schema cannot change after the first chunk. Start from an unfitted model.")
            schema = earlier.schema
        declared = declared_classes(classes)
        if schema is not None and declared not in (None, schema.classes):
            raise DataError(
                f"classes is {listing(declared or ())}, but the schema has {listing(schema.classes)}. They must match."
            )
        labeled = read_labeled(X, y, sample_weight, classes=declared if schema is None else schema.classes)
        if schema is None:
            schema = learn_schema(labeled, self._reading(), self._threads())
        smoothing = self._smoothing(schema)
        learner = self._learner(schema) if earlier is None else self._resumed_learner()
        with self._encoder(schema, labeled.table) as encoder:
            rows = MemoryRows.weighted(encoder, labeled, labeled.weighting(self.weight_kind), self.n_jobs)
            counts = start_chunks(learner, schema, rows) if earlier is None else add_chunk(earlier, rows)
        if counts._weighting is not None:
            counts._weighting.warn_if_ambiguous(schema.columns)
        if earlier is not None and not can_relearn(learner, counts):
            warnings.warn(
                "The structure stays as fit chose it, and only its tables change. To choose the structure from "
                "all the rows, give every chunk through partial_fit.",
                stacklevel=2,
            )
            return self._adopt(self._ensemble.recounted(counts))
        return self._adopt(learner.learn(Fitting(counts, rows, *smoothing)))

    def _reading(self) -> Reading:
        return Reading.of(self.categorical_features, self.numeric, self.missing, self.weight_kind)

    def _fit_rows(self, schema: Schema, rows: Rows) -> Self:
        fitting = Fitting(Counts(schema, _weighting=rows.weighting), rows, *self._smoothing(schema))
        return self._adopt(self._learner(schema).learn(fitting))

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        if not self._takes_gaussians and any(column.kind == "gaussian" for column in schema.columns):
            raise ParameterError(
                f'{type(self).__name__} has no Gaussian form. Use numeric="mdl", or naive Bayes, ANB or an ADE model.'
            )
        return as_prior(self.prior), check_choice("estimate", self.estimate, ESTIMATES)


class SingleNetworkModel(CountModel):
    def _adopt(self, ensemble: Ensemble) -> Self:
        (self.network_,) = ensemble.networks
        return super()._adopt(ensemble)


def rule_weights(model: Any, labeled: LabeledTable) -> np.ndarray:
    """The weights from which a combining rule learns: on the scale of rows, and with the class weights in them."""
    kinds = [value for key, value in model.get_params().items() if key.endswith("weight_kind")]
    weighting = labeled.weighting(kinds[0] if kinds else "auto")
    weights = evidence(weighting, labeled.labels, labeled.weights)
    known = labeled.labels >= 0
    class_counts = np.bincount(labeled.labels[known], weights[known], len(labeled.classes))
    return weights * class_factors(weighting, class_counts)[labeled.labels]
