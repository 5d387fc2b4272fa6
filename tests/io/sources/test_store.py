import pandas as pd
import pytest

import bnens
from bnens.io import read_table
from bnens.io._sources.delimited import DelimitedSource

pytestmark = [pytest.mark.usefixtures("small_chunks"), pytest.mark.filterwarnings("ignore:Skipped|The model uses no")]
EXPECTED = pd.DataFrame({"size": list(range(1000)) * 2, "kind": ["a", "b"] * 1000})


@pytest.fixture
def folder(tmp_path):
    """Two files, each with an empty row and a repeated header among its rows."""
    lines = [f"{size},{kind}\n" for size, kind in EXPECTED.to_numpy()[:1000]]
    for name in ("first", "second"):
        (tmp_path / f"{name}.csv").write_text("".join(["size,kind\n", *lines[:300], ",\nsize,kind\n", *lines[300:]]))
    return tmp_path


@pytest.fixture
def parsed(monkeypatch):
    """The name of each file, each time that it is parsed."""
    names = []
    tables = DelimitedSource.tables

    def noted_tables(source):
        names.append(source.path.stem)
        return tables(source)

    monkeypatch.setattr(DelimitedSource, "tables", noted_tables)
    return names


@pytest.mark.parametrize("memory_bytes", [2**26, 100])
def test_files_are_parsed_once(memory_bytes, folder, parsed, monkeypatch):
    monkeypatch.setattr("bnens.io._sources.source._MEMORY_BYTES", memory_bytes)
    pd.testing.assert_frame_equal(read_table(folder), EXPECTED)
    bnens.scale.fit_files(bnens.NaiveBayesClassifier(n_jobs=2), folder, target="kind")
    assert parsed == ["first", "second"] * 2


@pytest.mark.parametrize(("most_bytes", "again"), [(100, ["first", "second"]), (45_000, ["second"])])
def test_files_that_do_not_fit_are_parsed_again(most_bytes, again, folder, parsed, monkeypatch):
    monkeypatch.setattr("bnens.io._sources.source._MOST_BYTES", most_bytes)
    pd.testing.assert_frame_equal(read_table(folder), EXPECTED)
    assert parsed == ["first", "second", *again]


def test_no_temporary_folder_is_needed(folder, parsed, monkeypatch):
    monkeypatch.setattr("bnens.io._sources.source._MEMORY_BYTES", 45_000)
    monkeypatch.setattr("tempfile.tempdir", str(folder / "absent"))
    pd.testing.assert_frame_equal(read_table(folder), EXPECTED)
    assert parsed == ["first", "second"] * 2
