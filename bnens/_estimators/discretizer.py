"""Binning as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import ColumnLike, TableLike
from bnens._core.data.columns import as_numbers
from bnens._core.data.cuts import CutRule
from bnens._core.data.dataset import Dataset, check_weights
from bnens._core.data.learning import SchemaOptions, learn_columns
from bnens._core.data.schema import align, shared
from bnens._core.data.table import Table
from bnens._estimators.base import TableEstimator


class Discretizer(OneToOneFeatureMixin, TransformerMixin, TableEstimator, CutRule):
    """Discretization of numeric columns into bins, as a scikit-learn transformer.

    Use it in a pipeline, or as a model's `numeric` argument to choose the number of bins. Other columns pass through.

    Parameters
    ----------
    strategy : {"mdl", "quantile", "uniform"}, default="mdl"
        Fayyad and Irani's supervised cuts, bins of equal weight, or bins of equal width. "mdl" keeps a cut only if it
        says enough about the class, so it may leave a column as one bin.
    n_bins : int, default=5
        The most bins in a column; "mdl" chooses its own number.
    weight_kind : {"auto", "frequency", "importance"}, default="auto"
        What the `sample_weight` of its own `fit` means; see `NaiveBayesClassifier`.

    Attributes
    ----------
    cuts_ : dict of {str: ndarray}
        The increasing cuts of each numeric column, by name. A value equal to a cut goes to the lower bin.

    References
    ----------
    Fayyad and Irani (1993), Multi-interval discretization of continuous-valued attributes for classification learning,
    IJCAI.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> discretizer = bnens.Discretizer().fit(X, y)
    >>> discretizer.cuts_["petal width (cm)"].round(2).tolist()
    [0.8, 1.75]
    >>> discretizer.transform(X)["petal width (cm)"][::50].tolist()
    ['(-inf, 0.8]', '(0.8, 1.75]', '(1.75, inf)']

    In a model:

    >>> model = bnens.NaiveBayesClassifier(numeric=bnens.Discretizer("quantile", n_bins=4)).fit(X, y)
    >>> model.schema_["petal width (cm)"].n_states
    4
    """

    def __init__(self, strategy: str = "mdl", *, n_bins: int = 5, weight_kind: str = "auto") -> None:
        self.strategy = strategy
        self.n_bins = n_bins
        self.weight_kind = weight_kind

    @shared
    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """Learn the cuts of each numeric column.

        Parameters
        ----------
        $X
        y : array-like of shape (n_rows,), default=None
            Each row's class. Only "mdl" needs it.
        $sample_weight

        Returns
        -------
        Discretizer
            Itself, fitted.
        """
        kind = self.weight_kind
        if self.strategy == "mdl":
            labeled = Dataset.of(X, y, sample_weight, unlabeled=True).merged(kind)
            table, labels, weights = labeled.table, labeled.labels, labeled.weights
            if (weighting := labeled.weighting(kind)) is not None:
                kind = weighting.kind
        else:
            table = Table.of(X)
            weights = check_weights(sample_weight, table.n_rows)
            table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
            labels = np.zeros(table.n_rows, dtype=np.int32)
        self._columns = learn_columns(table, labels, weights, SchemaOptions.of("auto", self, "marginalize", kind))
        self._naming = table.naming
        self.cuts_ = {column.name: np.array(column.cuts) for column in self._columns if column.kind == "binned"}
        self._set_features(table.names, table.naming)
        return self

    def transform(self, X: TableLike) -> Any:
        """Replace each number by its bin, and leave missing cells missing.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        DataFrame or ndarray of shape (n_rows, n_features)
            A pandas frame gives a frame of ordered Categoricals of intervals. Anything else gives an array of bin
            numbers from 0, which a model should be told are categories, with ``categorical_features="all"``.
        """
        check_is_fitted(self)
        table = align(X, tuple(column.name for column in self._columns), self._naming, type(self).__name__)
        binned = {}
        for column, cells in zip(self._columns, table.columns, strict=True):
            values = cells[:]  # a sparse column becomes dense
            if column.kind == "binned":
                numbers = as_numbers(column.name, values)
                bins = np.where(np.isnan(numbers), -1, np.searchsorted(column.cuts, numbers))
                if isinstance(X, pd.DataFrame):
                    values = pd.Categorical.from_codes(bins, column.states, ordered=True)
                else:
                    values = np.where(bins < 0, np.nan, bins)
            binned[column.name] = values
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(binned, index=X.index)
        kind = np.float64 if len(self.cuts_) == len(binned) else object
        return np.column_stack([np.asarray(values, dtype=kind) for values in binned.values()])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.strategy == "mdl"
        return tags
