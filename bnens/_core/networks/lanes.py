"""Four doubles in one vector register, for kernels. Numba does not vectorize so short a loop by itself.

`benchmarks/lanes.py` measures what that gains over plain loops.

Each lane is rounded as a scalar would be. Arrays must be flat and contiguous. These functions are inlined, so after
an edit here, delete the cached kernels.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A pointer to the vector at array[at], for an intrinsic whose first two arguments those are."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """array[at : at + 4]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _Lanes()(array, types.uint64), generate


@intrinsic
def add_to(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """array[at : at + 4] += lanes"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(builder.fadd(builder.load(address, align=8), arguments[2]), address, align=8)

    return types.void(array, types.uint64, lanes), generate


@intrinsic
def multiply(typing: Any, first: Any, second: Any) -> Any:
    """first * second, lane by lane"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments)

    return _Lanes()(first, second), generate


@intrinsic
def divide(typing: Any, first: Any, second: Any) -> Any:
    """first / second, lane by lane"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fdiv(*arguments)

    return _Lanes()(first, second), generate
