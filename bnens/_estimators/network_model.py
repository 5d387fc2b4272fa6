"""The base classes that own the pipeline: table, schema, statistics, structures, networks."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from bnens._basics.arguments import ColumnLike, TableLike, check_choice, listing
from bnens._core.counts.counts import Counts, expected_of, lacking_states, stored_keys, with_expected
from bnens._core.data.columns import Column, as_categories, as_numbers, encode_discrete
from bnens._core.data.dataset import Dataset, declared_classes
from bnens._core.data.encoding import Encoder
from bnens._core.data.histograms import Histograms, Sample
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.number_codes import LONG
from bnens._core.data.rows import MemoryRows, Rows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import (
    Schema,
    align_to,
    check_raw_units,
    is_of_matrix,
    latent_names,
    learn_schema,
    make_encoder,
    without_unread_words,
    word_features,
)
from bnens._core.data.sparse import SparseColumns
from bnens._core.data.threads import map_threads
from bnens._core.families.parameters import ESTIMATES
from bnens._core.families.priors import Prior, checked_prior, prior_columns
from bnens._core.families.registry import family_over
from bnens._core.learners.expectation import EM, converged, with_chunk
from bnens._core.learners.fitting import Fitting, ModelLearner, add_chunk, learn_first_chunk, relearn
from bnens._core.learners.latent import LatentRows, fit_latent, with_latent
from bnens._core.learners.structures import Learner, SingleNetwork
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.combining import HeldOutOutputs, is_trained
from bnens._core.nodes.latent import LatentLeaf
from bnens._core.nodes.model import FittedModel
from bnens._estimators.base import TableClassifier, prepared_for, reads_counts
from bnens._estimators.docstrings import shared_by_fitting
from bnens._estimators.row_sketch import RowSketch
from bnens._estimators.training import random_generator, read_labeled
from bnens.exceptions import DataError, ParameterError

# The later rows of `partial_fit` are judged once there are this many, and at most so many of a chunk are looked at.
_FEWEST_ROWS, _MOST_ROWS = 20, 1000
# A column of more levels than this may well have a long tail of new ones.
_FEW_LEVELS = 50


class NetworkModel(TableClassifier):
    """A model of Bayesian networks that learns its schema first, and then sees rows only through `Rows`."""

    counts_: Counts

    @abstractmethod
    def _schema_options(self) -> SchemaOptions: ...

    @abstractmethod
    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        """Check the model's own arguments, and learn its tree. The rows may be in memory, in files or on Dask."""

    def _can_stream(self) -> bool:
        """Whether `_learn` needs only sums over the rows and samples of them."""
        return not self._takes_unlabeled

    def _holds_rows_out(self) -> bool:
        # Fine bins are for the models that choose among them by held-out rows.
        return super()._holds_rows_out() or self._schema_options().strategy == "fine"

    def _fit(self, labeled: Dataset) -> Self:
        schema, encoder, rows = self._prepare(labeled)
        with encoder:
            return self._install(self._learn(schema, rows))

    def _prepare(self, labeled: Dataset) -> tuple[Schema, Encoder, MemoryRows]:
        if labeled.table.n_rows >= LONG and not isinstance(labeled.table.columns, SparseColumns):
            columns = tuple(map_threads(as_categories, labeled.table.columns, self._threads()))
            labeled = replace(labeled, table=replace(labeled.table, columns=columns))
        options = self._schema_options()
        schema = learn_schema(labeled, options, self._threads())
        weighting = labeled.weighting(options.weight_kind)
        encoder = make_encoder(schema, labeled.table, type(self).__name__)
        return schema, encoder, MemoryRows.weighted(encoder, labeled, weighting, self._threads())

    def _fit_leaving_one_out(self, schema: Schema, rows: Rows) -> HeldOutOutputs:
        """Fit, and give the members' outputs on a sample of the rows, each without its own counts."""
        self._install(self._learn(schema, rows))
        return self._fitted.held_out_outputs(rows)

    def _install(self, fitted: FittedModel) -> Self:
        self.counts_ = fitted.counts
        return super()._install(fitted)


class CountModel(NetworkModel):
    """A model that its counts decide. A subclass gives an `__init__` and a learner."""

    _takes_gaussians: ClassVar[bool] = True
    _takes_counts: ClassVar[bool] = False
    # For `partial_fit`: whether the user chose the schema, and else the later rows that it does not suit.
    _trusts_schema = False
    _strays: np.ndarray | None = None
    _saved: ClassVar[tuple[str, ...]] = ("_trusts_schema", "_strays")

    def __init__(
        self,
        *,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "auto",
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
    def _model_learner(self, schema: Schema) -> ModelLearner:
        """Check the model's own arguments, and return its learner."""

    def _resumed_learner(self) -> ModelLearner:
        """The learner with which `partial_fit` goes on."""
        return self._model_learner(self.schema_)

    def _can_add_chunks(self) -> bool:
        """A trained rule needs the rows themselves, and so does a latent variable."""
        return not is_trained(getattr(self, "combiner", None)) and not self._latent()

    def _completed(self, fitted: FittedModel, rows: Rows, earlier: Counts | None = None) -> FittedModel:
        """What the model makes of the rows' missing values, once they are counted. `earlier` has other chunks."""
        return fitted

    @available_if(lambda self: self._can_add_chunks())
    @shared_by_fitting
    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike,
        classes: ColumnLike = None,
        sample_weight: ColumnLike = None,
        schema: Schema | None = None,
    ) -> Self:
        """Add a chunk of rows, to learn from a table that comes in parts or does not fit in memory.

        The result equals one `fit` on all the chunks under the same schema, but that copies of a row are seen only
        within a chunk. Chunks may also follow a `fit`. If that did not count the tables that choosing the structure
        again would need, the structure stays, with a warning. A model with a trained `combiner` lacks this method.

        Where missing values need EM, the result is only close to that of `fit`: each chunk is completed once, with
        what the rows so far say. A model with `latent` variables lacks this method too.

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

        Examples
        --------
        >>> import bnens
        >>> X = bnens.datasets.load_sample("wine")
        >>> y = X.pop("class")
        >>> schema = bnens.Schema.learn(X, y)
        >>> model = bnens.TANClassifier()
        >>> for start in range(0, len(X), 50):
        ...     model = model.partial_fit(X[start : start + 50], y[start : start + 50], schema=schema)
        >>> model.network_.structure == bnens.TANClassifier().fit(X, y).network_.structure
        True
        """
        is_first = not hasattr(self, "counts_")
        is_schema_given = schema is not None
        schema = self._frozen_schema(schema, classes)
        known_classes = declared_classes(classes) if schema is None else schema.classes
        given = read_labeled(X, y, sample_weight, classes=known_classes)
        if schema is None:
            labeled = prepared_for(self, given)
            schema = learn_schema(labeled, self._schema_options(), self._threads())
        else:
            table = replace(align_to(schema, given.table, type(self).__name__), texts=frozenset(word_features(schema)))
            labeled = replace(given, table=table, is_screened=is_of_matrix(schema)).merged(self.weight_kind)
        if is_first:
            self._trusts_schema = is_schema_given
        elif not (is_schema_given or self._trusts_schema) and stored_keys(self.counts_):  # imported tables have none
            self._strays = check_chunk(schema, self._schema_options(), self.counts_.table(), labeled, self._strays)
        smoothing = self._smoothing(schema)
        with make_encoder(schema, labeled.table, type(self).__name__) as encoder:
            rows = MemoryRows.weighted(encoder, labeled, labeled.weighting(self.weight_kind), self.n_jobs)
            if is_first:
                fitted = learn_first_chunk(self._model_learner(schema), Fitting(schema, rows, *smoothing))
            else:
                counts = add_chunk(self.counts_, rows)
                # Structures are chosen on the plain counts, as in `fit`.
                fitted = self._updated(Fitting(schema, rows, *smoothing, with_expected(counts, {}), is_final=True))
                if expected_of(counts):
                    fitted = fitted.recounted(with_expected(fitted.counts, expected_of(counts)))
            fitted = self._completed(fitted, rows, None if is_first else self.counts_)
        sketch = RowSketch.of(schema, given)
        self._row_sketch = sketch if is_first else self._row_sketch and self._row_sketch + sketch
        if is_first or self._histograms is not None:
            sample = Sample.of(labeled, rows.weighting)
            self._histograms = Histograms.of(schema, sample, None if is_first else self._histograms)
        return self._install(fitted)

    def _frozen_schema(self, schema: Schema | None, classes: ColumnLike) -> Schema | None:
        """The schema of earlier chunks, or the one given, if the arguments agree with it."""
        if schema is not None and not isinstance(schema, Schema):
            raise ParameterError(f"schema must come from Schema.learn, not {schema!r}.")
        if schema is not None:
            check_raw_units(schema, "lend its schema to another model")
            schema = without_unread_words(schema, self._schema_options())
        if hasattr(self, "counts_"):
            if schema not in (None, self.schema_):
                raise ParameterError("The schema cannot change after the first chunk. Start from an unfitted model.")
            schema = self.schema_
        declared = declared_classes(classes)
        if schema is not None and declared is not None and declared != schema.classes:
            raise DataError(
                f"classes is {listing(declared)}, but the schema has {listing(schema.classes)}. They must match."
            )
        return schema

    def _updated(self, fitting: Fitting) -> FittedModel:
        relearned = relearn(self._resumed_learner(), fitting)
        if relearned is not None:
            return relearned
        recounted = self._fitted.recounted(fitting.counts)
        warnings.warn(
            "The structure stays as it was, and only its tables change, as choosing it again needs tables that "
            "the earlier rows were not counted for. To choose it from all the rows, use one fit, or with a built-in "
            "model give every chunk through partial_fit.",
            stacklevel=3,
        )
        return recounted

    def _schema_options(self) -> SchemaOptions:
        counts = self._takes_counts and reads_counts(self)
        numeric = "auto" if counts else self.numeric
        options = SchemaOptions.of(self.categorical_features, numeric, self.missing, self.weight_kind)
        return replace(
            options,
            reads_counts=counts,
            given=prior_columns(self.prior),
            text_features=getattr(self, "text_features", ()),
        )

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        if (latent := self._latent()) not in (None, {}):
            schema = with_latent(schema, latent)
            rows = LatentRows(rows, schema)
        fitting = Fitting(schema, rows, *self._smoothing(schema))
        return self._completed(self._model_learner(schema).learn(fitting), rows)

    def _latent(self) -> Any:
        """The argument `latent`, in a model that has it."""
        return getattr(self, "latent", None)

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        schema, _, rows = self._prepare(labeled)
        return self._fit_leaving_one_out(schema, rows)

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        self._check_families(schema)
        return checked_prior(self.prior, schema), check_choice("estimate", self.estimate, ESTIMATES)

    def _check_families(self, schema: Schema) -> None:
        if not self._takes_gaussians and lacking_states(schema, schema.features):
            raise ParameterError(
                f"{type(self).__name__} has no {family_over(schema, schema.features).name} form. "
                'Use numeric="mdl", or naive Bayes, TAN or an ADE model.'
            )


class SingleNetworkModel(CountModel):
    """A model of one network, which EM fits wherever counting the available rows is not exact."""

    def _completed(self, fitted: FittedModel, rows: Rows, earlier: Counts | None = None) -> FittedModel:
        (network,) = fitted.networks
        if not isinstance(network, CountedNetwork):
            return fitted
        if latent_names(network.schema):
            if self.missing == "available":
                raise ParameterError(
                    'No row has a latent variable, so missing="available" would count none. Leave it out.'
                )
            seed = random_generator(getattr(self, "random_state", None)).randint(2**31)
            return LatentLeaf(fit_latent(network, rows, np.random.default_rng(seed))).as_model()
        if self.missing == "available" or not network.available.uncompleted():
            return FittedModel.single(network.available) if expected_of(network.counts) else fitted
        return FittedModel.single(
            converged(EM(network, rows).steps()) if earlier is None else with_chunk(network, earlier, rows)
        )

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        """A row cannot be taken out of the expected counts of a latent variable."""
        return (TableClassifier if self._latent() else CountModel)._fit_holding_out(self, labeled, random)

    def _install(self, fitted: FittedModel) -> Self:
        super()._install(fitted)
        (self.network_,) = self.networks_
        if latent_names(self.network_.schema):
            self.counts_ = self.network_.counts
        return self


class StructureModel(SingleNetworkModel):
    """A model of the one structure that a learner returns."""

    @abstractmethod
    def _learner(self, schema: Schema) -> Learner:
        """Check the model's own arguments, and return its function from `Statistics` to a `Structure`."""

    def _model_learner(self, schema: Schema) -> ModelLearner:
        return SingleNetwork(self._learner(schema))


# Noticing that the chunks of `partial_fit` are in an order, so that the first one's cuts and levels do not do


def check_chunk(
    schema: Schema, options: SchemaOptions, class_counts: np.ndarray, labeled: Dataset, earlier: np.ndarray | None
) -> np.ndarray | None:
    """Refuse if most rows are *strays*, which lie outside what the schema was learned from.

    While the rows are too few to judge, the result is for the next call: their number, and then the strays in each
    column and in the class.
    """
    labeled = labeled.take(np.arange(len(labeled.labels))[uniform_sample(len(labeled.labels), _MOST_ROWS, seed=0)])
    table = align_to(schema, labeled.table)
    rules = options.number_rules(schema.features, schema.naming)
    given = {name for name, rule in rules.items() if rule.strategy == "given"} | {own.name for own in options.given}
    pairs = zip(schema.columns, table.columns, strict=True)
    in_columns = [0 if column.name in given else _count_strays(column, values) for column, values in pairs]
    # Cuts that the labels chose do not part a class that was not there.
    are_cut_by_class = bool(options.cuts_by_labels(schema.columns, schema.naming))
    strays = np.array([table.n_rows, *in_columns, (class_counts[labeled.labels] == 0).sum() if are_cut_by_class else 0])
    if earlier is not None:
        strays += earlier
    if strays[0] < _FEWEST_ROWS:
        return strays
    variables = zip((*schema.features, schema.target), strays[1:], strict=True)
    if names := [name for name, count in variables if 2 * count > strays[0]]:
        raise DataError(
            f"Most of these rows have values of {listing(names)} unlike any in the rows that gave the model its cuts "
            "and levels, as when chunks are sorted. Start again with schema=Schema.learn(X, y) of rows from the whole "
            "table, or give the cuts in `numeric`, or shuffle the rows. To go on as it is, give schema=model.schema_."
        )
    return None


def _count_strays(column: Column, values: Any) -> int:
    if column.span is not None:
        numbers = as_numbers(column.name, values[:])
        return int(((numbers < column.span[0]) | (numbers > column.span[1])).sum())
    if column.kind != "categorical" or len(column.levels) > _FEW_LEVELS:
        return 0
    codes = np.empty(len(values), dtype=np.int64)
    encode_discrete(column, values[:], codes)
    return int((column.is_unobserved(codes) & ~np.asarray(pd.isna(values[:]))).sum())
