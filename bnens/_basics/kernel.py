"""The one way in which functions are compiled."""

import functools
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
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:
        compiled = numba.njit(**options)(function)
    return cast(Function, _interruptible(compiled))


def inline_kernel(function: Function) -> Function:
    """A kernel that is compiled into its callers, for a step so short that passing its arrays would take longer."""
    return kernel(function, inline=True)


def _interruptible(compiled: Any) -> Any:
    """Ctrl-C takes effect while Numba hands a kernel's result to Python, and Numba wraps it in SystemErrors."""

    @functools.wraps(compiled)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return compiled(*arguments, **keywords)
        except SystemError as error:
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if cause is None:
                raise
            raise cause from None

    # With this, another kernel calls the compiled function directly. It is absent under NUMBA_DISABLE_JIT.
    call._numba_type_ = getattr(compiled, "_numba_type_", None)  # type: ignore[attr-defined]
    return call
