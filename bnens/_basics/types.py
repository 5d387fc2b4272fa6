"""Names for what users pass, for annotations."""

from typing import Any, Protocol, TypeAlias

import numpy as np

# A pandas, Polars or Arrow frame, an array, a sparse matrix, a list of rows, a dict of columns or a list of dicts.
TableLike: TypeAlias = Any
# One value a row: a Series, an array or a list.
ColumnLike: TypeAlias = Any
# None, a whole number or a numpy RandomState.
Seed: TypeAlias = Any


class Classifier(Protocol):
    """A probabilistic classifier with scikit-learn's interface, ours or another library's."""

    classes_: np.ndarray

    def __getattr__(self, name: str) -> Any:
        """The constructor's arguments and the fitted attributes differ from class to class."""

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Any: ...

    def predict(self, X: TableLike) -> np.ndarray: ...

    def predict_proba(self, X: TableLike) -> np.ndarray: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def set_params(self, **params: Any) -> Any: ...
