"""Arrays that are yet to be computed: expressions of ONNX operators, written much as in NumPy.

A `Tensor` only records its operator and its inputs. `serializing.py` writes those on which an output depends, each
once, and outside of every loop that it does not need. So a writer may make tensors that nobody uses, or make one twice.

Numbers are doubles and indices are int64. A Python float or int is a constant of that type, so `x * 2.0` and
`index * 2` are both right, and `x * 2` is not.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

# It stands for the logarithm of zero. Millions of them add up to a finite number, so no difference is ever NaN.
LOG_ZERO = -1e300
# A term so many nats below the largest changes no digit of a sum. Exponentials that underflow are slow.
_NEGLIGIBLE = -100.0
# The numbers in one working array, which then fits the processor's cache.
WORKING_CELLS = 2**17
# ONNX's numbers for its types.
DOUBLE, INT64, BOOL, STRING = 11, 7, 9, 8

_serials = count()


class Tensor:
    """The output of `operator`.

    Attributes
    ----------
    serial : rises with the time of its making, so it is above those of its inputs
    loops : the loops on whose rounds it depends, each by the serial of its first variable
    """

    __array_ufunc__ = None  # so that `array + tensor` is a tensor

    def __init__(self, operator: str, *inputs: Any, **attributes: Any) -> None:
        self.operator, self.inputs, self.attributes = operator, [as_tensor(own) for own in inputs], attributes
        self.loops: frozenset[int] = frozenset().union(*(own.loops for own in self.inputs))
        self.serial = next(_serials)

    def __add__(self, other: Any) -> "Tensor":
        return Tensor("Add", self, other)

    def __sub__(self, other: Any) -> "Tensor":
        return Tensor("Sub", self, other)

    def __rsub__(self, other: Any) -> "Tensor":
        return Tensor("Sub", other, self)

    def __mul__(self, other: Any) -> "Tensor":
        return Tensor("Mul", self, other)

    def __truediv__(self, other: Any) -> "Tensor":
        """Of indices, the quotient is cut to a whole number."""
        return Tensor("Div", self, other)

    def __mod__(self, other: Any) -> "Tensor":
        return Tensor("Mod", self, other)

    def __matmul__(self, other: Any) -> "Tensor":
        # Older versions of onnxruntime fuse a transposition into the product, with a kernel that takes no doubles.
        sides = self, as_tensor(other)
        apart = (Tensor("Reshape", own, Tensor("Shape", own)) if own.operator == "Transpose" else own for own in sides)
        return Tensor("MatMul", *apart)

    def __rmatmul__(self, other: Any) -> "Tensor":
        return as_tensor(other) @ self

    def __lt__(self, other: Any) -> "Tensor":
        return Tensor("Less", self, other)

    def __gt__(self, other: Any) -> "Tensor":
        return Tensor("Greater", self, other)

    def __ge__(self, other: Any) -> "Tensor":
        return Tensor("Not", self < other)

    def __and__(self, other: Any) -> "Tensor":
        return Tensor("And", self, other)

    def __or__(self, other: Any) -> "Tensor":
        return Tensor("Or", self, other)

    def __invert__(self) -> "Tensor":
        return Tensor("Not", self)

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: Any) -> "Tensor":
        return Tensor("Equal", self, other)

    def is_nan(self) -> "Tensor":
        return Tensor("IsNaN", self)

    def as_double(self) -> "Tensor":
        return Tensor("Cast", self, to=DOUBLE)

    def as_index(self) -> "Tensor":
        return Tensor("Cast", self, to=INT64)

    def exp(self) -> "Tensor":
        return Tensor("Exp", self)

    def log(self) -> "Tensor":
        return Tensor("Log", self)

    def floor(self) -> "Tensor":
        return Tensor("Floor", self)

    def sqrt(self) -> "Tensor":
        return Tensor("Sqrt", self)

    def sum(self, axis: int, *, keep: bool = False) -> "Tensor":
        return Tensor("ReduceSum", self, [axis], keepdims=int(keep))

    def max(self, axis: int, *, keep: bool = False) -> "Tensor":
        return Tensor("ReduceMax", self, [axis], keepdims=int(keep))

    def min(self, axis: int, *, keep: bool = False) -> "Tensor":
        return Tensor("ReduceMin", self, [axis], keepdims=int(keep))

    def argmax(self, axis: int) -> "Tensor":
        """The first, in a tie."""
        return Tensor("ArgMax", self, axis=axis, keepdims=0)

    def reshape(self, *shape: int) -> "Tensor":
        """A zero keeps the length that the axis has, and -1 takes what is left."""
        return Tensor("Reshape", self, shape)

    def transpose(self, *axes: int) -> "Tensor":
        return self if axes == tuple(sorted(axes)) else Tensor("Transpose", self, perm=axes)

    def unsqueeze(self, *axes: int) -> "Tensor":
        """With new axes of length one at these positions of the result."""
        return Tensor("Unsqueeze", self, axes) if axes else self

    def slice(self, start: int, stop: int = 2**62, axis: int = 0) -> "Tensor":
        return Tensor("Slice", self, [start], [stop], [axis])

    def length(self, axis: int = 0) -> "Tensor":
        return take(Tensor("Shape", self), axis)


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    kinds = {"f": np.float64, "i": np.int64, "u": np.int64}
    return Tensor("Constant", array=array.astype(kinds.get(array.dtype.kind, array.dtype), copy=False))


def take(array: Any, indices: Any, axis: int = 0) -> Tensor:
    return Tensor("Gather", array, indices, axis=axis)


def take_along(array: Any, indices: Any, axis: int) -> Tensor:
    return Tensor("GatherElements", array, indices, axis=axis)


def entries(vector: Any, indices: Tensor) -> Tensor:
    """`take` from a vector, by an operator that does so several times as fast."""
    return Tensor("Reshape", take_along(vector, indices.reshape(-1), 0), Tensor("Shape", indices))


def where(condition: Any, if_true: Any, if_false: Any) -> Tensor:
    return Tensor("Where", condition, if_true, if_false)


def maximum(first: Any, second: Any) -> Tensor:
    return Tensor("Max", first, second)


def minimum(first: Any, second: Any) -> Tensor:
    return Tensor("Min", first, second)


def concatenate(parts: Sequence[Any], axis: int = 0) -> Tensor:
    return as_tensor(parts[0]) if len(parts) == 1 else Tensor("Concat", *parts, axis=axis)


def arange(stop: Any, start: Any = 0) -> Tensor:
    return Tensor("Range", start, stop, 1)


def softmax(logs: Tensor, axis: int = -1) -> Tensor:
    return Tensor("Softmax", logs, axis=axis)


def safe_log(values: Tensor) -> Tensor:
    return maximum(values.log(), LOG_ZERO)


def finite(logs: np.ndarray) -> np.ndarray:
    """A table of logs with `LOG_ZERO` for minus infinity."""
    return np.maximum(logs, LOG_ZERO)


def log_sum(logs: Tensor, axis: int) -> Tensor:
    largest = logs.max(axis, keep=True)
    terms = maximum(logs - largest, _NEGLIGIBLE).exp()
    return Tensor("Squeeze", terms.sum(axis, keep=True).log() + largest, [axis])


def missing_positions(is_missing: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """For flags (size, n), where each case's first missing value is, its second, and so on.

    Both results are (most missing, n). The second is one where a case has so many, and else zero.
    """
    so_far = Tensor("CumSum", is_missing.as_index(), 0)
    ranks = arange(so_far.reshape(-1).max(0) + 1, 1)
    positions = (so_far < ranks.unsqueeze(1, 2)).as_index().sum(1)
    return minimum(positions, size - 1), (positions < size).as_double()


def checked(indices: Any, is_wrong: Tensor, message: str) -> Tensor:
    """`indices` as they are, or an error at run time if any flag is set.

    ONNX has no assertion. This reads past the end of an array, in a node whose name the runtime then reports.
    """
    n_wrong = is_wrong.as_index().reshape(-1).sum(0)
    return Tensor("Gather", [0], n_wrong, name=message) + indices


# Loops


def loop(n_rounds: Any, start: Sequence[Any], step: Callable[..., Sequence[Tensor]]) -> list[Tensor]:
    """Set `state = step(round, *state)` so many times, and return the last state, whose tensors are doubles.

    Whatever `step` returns after the state is returned too, stacked over the rounds.
    """
    variables = [Tensor("Variable") for _ in range(2 + len(start))]  # the second is ONNX's flag to go on
    own = frozenset([variables[0].serial])
    for variable in variables:
        variable.loops = own
    # The identities keep each result inside the loop, even one that never changes.
    results = [Tensor("Identity", result) for result in (variables[1], *step(variables[0], *variables[2:]))]
    for result in results:
        result.loops |= own
    whole = Tensor("Loop", n_rounds, True, *start, variables=variables, results=results)
    whole.loops = whole.loops.union(*(result.loops for result in results)) - own
    return [Tensor("Result", whole, position=position) for position in range(len(results) - 1)]


def flagged(flags: Tensor) -> Tensor:
    """The positions of the flags that are set, counted through all the axes."""
    return Tensor("Squeeze", Tensor("NonZero", flags.reshape(-1)), [0])


def patched(values: Tensor, cases: Tensor, at_once: Any, answer: Callable[[Tensor], Tensor]) -> Tensor:
    """`values` (n, width), with the lines at `cases` replaced by their `answer`, which gets so many `at_once`.

    This is how only the rows with missing values pay for summing those out.
    """

    def step(turn: Tensor, values: Tensor) -> list[Tensor]:
        start = (turn * at_once).reshape(1)
        chosen = Tensor("Slice", cases, start, start + at_once)
        return [Tensor("ScatterND", values, chosen.unsqueeze(1), answer(chosen))]

    return loop((cases.length() + at_once - 1) / at_once, [values], step)[0]
