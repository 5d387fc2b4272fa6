"""Compiling on a second core, during a first fit.

Numba compiles one kernel at a time in a process. So a second process compiles into the cache those that are needed
last, while the first imports, reads and compiles the rest. Nothing rests on it: a kernel that is not in the cache in
time is compiled as usual.
"""

import gc
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numba

from bnens._basics.kernel import cache_folder
from bnens._core.learners import rehearsals


class _Plan(NamedTuple):
    """The `steps` that compile a model's last kernels, and a `module` whose cache shows that they have run."""

    module: str
    steps: tuple[Callable[[], None], ...]


_PLANS = {
    "forest": _Plan("bnens._core.learners.forest.growth", (rehearsals.rehearse_growth, rehearsals.rehearse_back_off)),
    "boosted_forest": _Plan(
        "bnens._core.learners.boosting.split_tables",
        (
            rehearsals.rehearse_splitting,
            rehearsals.rehearse_factors,
            rehearsals.rehearse_split_tables,
            rehearsals.rehearse_back_off,
        ),
    ),
}
_USUAL_PLAN = _Plan("bnens._core.inference.factors", (rehearsals.rehearse_pairs, rehearsals.rehearse_factors))


@contextmanager
def compiling_ahead(model: str) -> Iterator[None]:
    """Run the second process for the card named `model`, if it would help. It does not outlive the block."""
    has_second_core = numba.config.NUMBA_NUM_THREADS > 1
    if not has_second_core or not _has_empty_cache(_PLANS.get(model, _USUAL_PLAN).module):
        yield
        return
    # It imports from the same folders as this process, and not from the working one.
    command = [sys.executable, "-P", "-m", __name__, model]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()


def _has_empty_cache(module_name: str) -> bool:
    """Whether a module's kernels can be cached, and none has been since its source was written."""
    source = Path(str(importlib.import_module(module_name).__file__))
    folder = cache_folder(module_name)
    if folder is None:
        return False
    indexes = Path(folder).glob(f"{source.stem}.*.nbi")
    return all(index.stat().st_mtime < source.stat().st_mtime for index in indexes)


if __name__ == "__main__":
    gc.disable()
    for step in _PLANS.get(sys.argv[1], _USUAL_PLAN).steps:
        step()
