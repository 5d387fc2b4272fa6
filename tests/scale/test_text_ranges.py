import gzip
import json
import pickle

import numpy as np
import pytest
from distributed import Client, LocalCluster

import bnens
from bnens.exceptions import DataError
from bnens.io._options import Options
from bnens.io._sources import files, source
from bnens.io._sources.opening import open_sources
from bnens.scale import _cluster, _survey, fit_files
from bnens.scale._cluster import ClusterSums, KeptPiece

pytestmark = pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")

RANDOM = np.random.default_rng(0)
ROWS = [
    (f"{RANDOM.normal(y):.4f}", "wé"[RANDOM.random() < 0.3 + y / 3], "ab"[y])
    for y in RANDOM.integers(2, size=2500).tolist()
]
LINES = ["size,word,y", *map(",".join, ROWS)]


def text_of(lines, end="\n"):
    return "".join(line + end for line in lines)


def with_line(number, line):
    return text_of([*LINES[: number - 1], line, *LINES[number - 1 :]])


SPLIT = {
    "plain": text_of(LINES).encode(),
    "CRLF": text_of(LINES, "\r\n").encode(),
    "byte-order mark": text_of(LINES).encode("utf-8-sig"),
    "preamble": text_of(["Exported on Monday", "", *LINES]).encode(),
    "no last newline": text_of(LINES).rstrip().encode(),
    "no header": text_of(LINES[1:]).encode(),
    "empty lines": text_of(LINES, "\n\n \n").encode(),
    "repeated header": with_line(2000, LINES[0]).encode(),
    "quotes": with_line(2000, '1,"w,""x""",a\n2,5" pipe,b').encode(),
    "Windows-1252": text_of(LINES).encode("cp1252"),
    "spaces": text_of(LINES).replace(",", "  ").encode(),
    "JSON Lines": text_of(json.dumps(dict(zip(("size", "word", "y"), row, strict=True))) for row in ROWS).encode(),
}
WHOLE = {
    "quoted newline": with_line(2000, '1,"w\nx",a').encode(),
    "rows inside quotes": with_line(1000, '1,w,"a\n' + text_of(LINES[1:400]) + '1,w,a"').encode(),
    "late byte-order mark": text_of("\ufeff" + line for line in LINES).encode(),
    "carriage returns": text_of(LINES, "\r").encode(),
    "UTF-16": text_of(LINES).encode("utf-16"),
    "compressed": gzip.compress(text_of(LINES).encode(), compresslevel=0),
}


@pytest.fixture(scope="module")
def client():
    """Its workers are threads of this process, so they see the small sizes."""
    where = {"protocol": "tcp://", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, host="127.0.0.1", **where) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(source, "_CHUNK_ROWS", 256)
    monkeypatch.setattr(_survey, "_SAMPLE_ROWS", 2000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.txt"


def described(chunk):
    cells = {name: chunk.column(name).to_pylist() for name in chunk.stored}
    return [(chunk.rows.tolist(), cells, chunk.source.first_row)]


@pytest.mark.parametrize("name", SPLIT | WHOLE)
def test_workers_see_the_chunks_of_the_whole_file(name, client, path):
    path = path.with_suffix(".txt.gz") if name == "compressed" else path
    path.write_bytes((SPLIT | WHOLE)[name])
    with open_sources(path, Options.of({"encoding": "cp1252"} if name == "Windows-1252" else {})) as sources:
        expected = [described(chunk)[0][:2] for chunk in sources[0].chunks()]
        found = ClusterSums(client)(sources, described, "Reading")
    assert [chunk[:2] for chunk in found] == expected
    assert len({chunk[2] for chunk in found}) == (3 if name in SPLIT else 1)


def test_a_quote_that_is_open_at_the_end_of_a_block_is_found(path):
    path.write_text(text_of(LINES[:5]) + '1,w,"a\n1,w,a"\n', encoding="utf-8")
    with open_sources(path, Options.of({})) as (whole,):
        assert whole.block(0, path.stat().st_size - len('1,w,a"\n')).count_rows() is None


def test_the_model_is_that_of_a_fit_without_a_cluster(client, path):
    path.write_bytes(SPLIT["empty lines"])
    alone, spread = (fit_files(bnens.TANClassifier(), path, target="y", client=given) for given in (None, client))
    assert spread.schema_ == alone.schema_
    rows = bnens.io.read_table(path).drop(columns="y")
    np.testing.assert_array_equal(spread.predict_proba(rows), alone.predict_proba(rows))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,w,a,extra", "line 2,400: it has 4 fields"),
        ('1,"w,a', "line 2,400: a quote is not closed"),
        ("oops,w,a", "'oops' in line 2,400"),
        (f"1,{'w' * 1_000_001},a", "line 2,400: a field is longer"),
    ],
    ids=["ragged", "open quote", "word among numbers", "long field"],
)
def test_an_error_in_a_late_range_names_its_line(line, message, client, path):
    path.write_text(with_line(2400, line), encoding="utf-8")
    with pytest.raises(DataError, match=message):
        fit_files(bnens.TANClassifier(), path, target="y", client=client)


@pytest.mark.parametrize("n_kept", [1, 32])
def test_a_later_pass_sees_the_same_chunks(n_kept, client, path, monkeypatch):
    monkeypatch.setattr(_cluster, "_KEPT_PIECES_A_THREAD", n_kept)
    path.write_bytes(SPLIT["repeated header"])
    total = ClusterSums(client)
    with open_sources(path, Options.of({})) as sources:
        assert total(sources, described, "First") == total(sources, described, "Second")


def test_a_kept_piece_reads_its_file_again_only_if_it_is_moved(path):
    path.write_text("a,y\n1,p\n2,q\n")
    with open_sources(path, Options.of({})) as (whole,):
        kept = KeptPiece(whole)
        first = list(map(described, kept.keep_chunks()))
        moved = pickle.loads(pickle.dumps(kept))
        assert list(map(described, moved.chunks())) == first
        path.unlink()
        assert list(map(described, kept.chunks())) == first
