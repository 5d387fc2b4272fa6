import gc
import os

import pytest

# There is a worker for each core, so BLAS threads would only wait for each other. Workers inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """The manual's file is long. At the end of the run it would keep one worker busy alone."""
    items.sort(key=lambda item: item.path.name != "test_manual.py")


def pytest_collection_finish():
    """Spare the garbage collector from going through every imported library again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that the tests need, so a skip there is a failure."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command line in a scratch folder, and return its standard output and standard error."""
    from bnens.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert code == status, captured.err
        return captured

    return run


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a few thousand rows stream as millions do."""
    monkeypatch.setattr("bnens.io._sources.source._CHUNK_ROWS", 256)
    monkeypatch.setattr("bnens.scale._survey._SAMPLE_CELLS", 0)
    monkeypatch.setattr("bnens.scale._survey._LEAST_ROWS", 600)
