"""Letting a Dask worker reuse the memory of its arrays while it runs one of our tasks.

Dask starts workers with MALLOC_TRIM_THRESHOLD_=65536. With that, glibc maps each array past 128 KiB anew and unmaps
it when it is freed, and the page faults take a third of a task's time. An ordinary process keeps such memory for reuse.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

# The numbers of two parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Thresholds(NamedTuple):
    """In bytes: how much free memory is kept, and the size from which an array is mapped by itself."""

    trim: int
    mmap: int


_OF_DASK = _Thresholds(trim=2**16, mmap=2**17)
# The most that glibc raises them to by itself, in a process where neither is set.
_ORDINARY = _Thresholds(trim=2**26, mmap=2**25)

_lock = threading.Lock()
_n_tasks = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Dask's setting is back once no such block runs. A setting of the user's own is left alone."""
    global _n_tasks
    if not _has_dask_setting():
        yield
        return
    with _lock:
        _n_tasks += 1
        _set_thresholds(_ORDINARY)
    try:
        yield
    finally:
        with _lock:
            _n_tasks -= 1
            if not _n_tasks:
                _set_thresholds(_OF_DASK)


def _has_dask_setting() -> bool:
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") != str(_OF_DASK.trim):
        return False
    if "MALLOC_MMAP_THRESHOLD_" in os.environ or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return False
    return platform.libc_ver()[0] == "glibc"


def _set_thresholds(thresholds: _Thresholds) -> None:
    library = ctypes.CDLL(None)
    library.mallopt(_M_TRIM_THRESHOLD, thresholds.trim)
    library.mallopt(_M_MMAP_THRESHOLD, thresholds.mmap)
