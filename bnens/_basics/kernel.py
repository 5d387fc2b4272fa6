"""The one way in which functions are compiled.

A new user waits for each kernel to compile, so a kernel is plain loops over arrays that its caller allocates. Each
NumPy function, array expression or slice assignment in it compiles an implementation of its own, some for seconds.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel is passed as a value, which is all that Numba's C wrapper is for.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE_FOLDERS: dict[str, str] = {}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache wherever there is a writable folder.

    Numba checks no bounds, and notices edits only in a kernel's own file, so a kernel calls none in another.
    """
    try:
        compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    else:
        if not numba.config.DISABLE_JIT:
            _CACHE_FOLDERS[function.__module__] = compiled.stats.cache_path
    return cast(Function, _interruptible(compiled))


def inner_kernel(function: Function) -> Function:
    """A step that only kernels call. Called from Python, it runs uncompiled.

    It compiles faster than a kernel: it has no wrapper for Python, and is not compiled again for a constant argument.
    """
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inline_kernel(function: Function) -> Function:
    """An inner kernel that is compiled into its callers, for a step so short that passing its arrays takes longer."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def cache_folder(module_name: str) -> str | None:
    """Where the kernels of an imported module are cached, if they are."""
    return _CACHE_FOLDERS.get(module_name)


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
