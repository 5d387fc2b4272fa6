import os
import subprocess
import sys

import numba
import pytest

from bnens import BayesForestClassifier, BoostedForestClassifier, TANClassifier
from bnens._basics import kernel
from bnens._core.counts import counting, information, pair_counting
from bnens._core.inference import factors, scoring
from bnens._core.learners import rehearsals
from bnens._core.learners.boosting import split_tables, splitting
from bnens._core.learners.forest import growth, trie
from bnens.cli import _compiling
from bnens.datasets import load_sample
from tests.helpers import ROOT

# The block is empty, so only the second process can have compiled anything.
NOTHING_TO_DO = """
from bnens.cli._compiling import compiling_ahead
with compiling_ahead("nb"):
    pass
"""


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The processes that are started, for an empty cache and two cores. Each only sleeps."""
    processes, start = [], subprocess.Popen

    def start_sleeper(command, **options):
        processes.append(start([sys.executable, "-c", "import time; time.sleep(60)"], **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", start_sleeper)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setitem(kernel._CACHE_FOLDERS, growth.__name__, str(tmp_path))
    return processes


def fail_in_a_fit():
    with pytest.raises(KeyboardInterrupt), _compiling.compiling_ahead("forest"):
        raise KeyboardInterrupt


def test_the_second_process_fills_the_cache_and_imports_nothing_from_the_working_folder(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError")
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "NUMBA_NUM_THREADS": "2", "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-P", "-c", NOTHING_TO_DO], env=os.environ | settings, cwd=tmp_path, check=True)
    assert list(tmp_path.rglob("factors.*.nbc"))


def test_the_second_process_ends_with_a_fit_that_fails(started):
    fail_in_a_fit()
    (process,) = started
    assert process.returncode not in (None, 0)


def test_no_process_starts_for_a_filled_cache_unless_the_source_is_newer(started, tmp_path):
    index = tmp_path / "growth.some_kernel.nbi"
    index.touch()
    fail_in_a_fit()
    assert not started
    os.utime(index, (0, 0))
    fail_in_a_fit()
    assert len(started) == 1


def test_no_process_starts_on_one_core(started, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    fail_in_a_fit()
    assert not started


def test_no_process_starts_with_nowhere_to_cache(started, monkeypatch):
    monkeypatch.delitem(kernel._CACHE_FOLDERS, growth.__name__)
    fail_in_a_fit()
    assert not started


def compiled_signatures():
    found = set()
    for module in (counting, information, pair_counting, factors, scoring, split_tables, splitting, growth, trie):
        for name, value in vars(module).items():
            signatures = getattr(getattr(value, "__wrapped__", None), "signatures", [])
            found |= {(module.__name__, name, signature) for signature in signatures}
    return found


def test_rehearsals_compile_only_what_real_models_use():
    X = load_sample("breast_cancer")
    y = X.pop("class")
    for model in (BayesForestClassifier(2, random_state=0), BoostedForestClassifier(random_state=0), TANClassifier()):
        model.fit(X, y).predict_proba(X)
    used = compiled_signatures()
    assert used
    rehearsals.rehearse_growth()
    rehearsals.rehearse_back_off()
    rehearsals.rehearse_splitting()
    rehearsals.rehearse_pairs()
    rehearsals.rehearse_factors()
    rehearsals.rehearse_split_tables()
    assert compiled_signatures() == used
