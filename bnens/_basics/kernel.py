"""The one way in which functions are compiled.

A new user waits for each kernel to compile, so a kernel is plain loops over arrays that its caller allocates. Each
NumPy function, array expression or slice assignment in it compiles an implementation of its own, some for seconds.
"""

import functools
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import IndexDataCacheFile
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel is passed as a value, which is all that Numba's C wrapper is for.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_CHECKSUM_MARK = b"\ncrc32 of the above: "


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
            compiled._cache._cache_file.__class__ = _CacheFiles
    return cast(Function, _interruptible(compiled))


def inner_kernel(function: Function) -> Function:
    """A step that only kernels call. Called from Python, it runs uncompiled.

    It compiles faster than a kernel: it has no wrapper for Python, and is not compiled again for a constant argument.
    """
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inline_kernel(function: Function) -> Function:
    """An inner kernel that is compiled into its callers, for a step so short that passing its arrays takes longer."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def summing_kernel(function: Function) -> Function:
    """An inline kernel whose sums may be taken in any order, without which a loop that sums cannot be vectorized."""
    return cast(Function, register_jitable(forceinline=True, fastmath={"reassoc"}, **_OPTIONS)(function))


class _CacheFiles(IndexDataCacheFile):
    """Numba's index and data files of one kernel. One that is damaged counts as absent, and is written anew."""

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling can raise anything
            return super().load(key)
        return None

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # on a full disk the kernel still runs
            super().save(key, data)

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}

    def _dump(self, content: Any) -> bytes:
        """Damaged machine code may still unpickle, and would crash. So a checksum follows, which pickle ignores."""
        pickled = super()._dump(content)
        return b"%s%s%d" % (pickled, _CHECKSUM_MARK, zlib.crc32(pickled))

    def _load_data(self, name: str) -> Any:
        with open(self._data_path(name), "rb") as file:  # noqa: PTH123 (the core may not import pathlib)
            pickled, mark, checksum = file.read().rpartition(_CHECKSUM_MARK)
        return None if mark and zlib.crc32(pickled) != int(checksum) else super()._load_data(name)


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
