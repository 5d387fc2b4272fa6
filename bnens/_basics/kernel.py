"""The one way in which functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, *, inline: bool = False) -> Function:
    """Compile on first use, release the GIL, and cache wherever there is a writable folder.

    Numba checks no bounds, and notices edits only in a kernel's own file, so a kernel calls none in another.
    """
    options = {"nogil": True, "error_model": "numpy", "forceinline": inline}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))


def inline_kernel(function: Function) -> Function:
    """A kernel that is compiled into its callers, for a step so short that passing its arrays would take longer."""
    return kernel(function, inline=True)
