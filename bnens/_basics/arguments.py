"""What users pass: its types, for annotations, and its checks, with messages that name the fix."""

import difflib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from bnens.exceptions import ParameterError

if TYPE_CHECKING:  # `bnens --help` imports this file, and must not wait for NumPy
    import numpy as np

# A pandas, Polars or Arrow frame, an array, a sparse matrix, a list of rows, a dict of columns or a list of dicts.
TableLike: TypeAlias = Any
# One value a row: a Series, an array or a list.
ColumnLike: TypeAlias = Any
# None, a whole number or a numpy RandomState.
Seed: TypeAlias = Any


class Classifier(Protocol):
    """A probabilistic classifier with scikit-learn's interface, ours or another library's."""

    classes_: "np.ndarray"

    def __getattr__(self, name: str) -> Any:
        """The constructor's arguments and the fitted attributes differ from class to class."""

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Any: ...

    def predict(self, X: TableLike) -> "np.ndarray": ...

    def predict_proba(self, X: TableLike) -> "np.ndarray": ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def set_params(self, **params: Any) -> Any: ...


def check_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"{name}={value!r} is not known. {suggestion(value, choices)}")
    return value


def check_integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ParameterError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, closed: bool = False
) -> float:
    """A finite number between `low` and `high`, which are allowed themselves if `closed`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        if low < number < high or (closed and number in (low, high)):
            return number
    bounds = []
    if math.isfinite(low):
        bounds.append(f" at least {low:g}" if closed else f" above {low:g}")
    if math.isfinite(high):
        bounds.append(f" at most {high:g}" if closed else f" below {high:g}")
    raise ParameterError(f"{name} must be a finite number{' and'.join(bounds)}, not {value!r}.")


def listing(items: Iterable[Any], most: int = 8) -> str:
    """Quote the first few items for a message."""
    shown = [repr(item) for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=24)}."
