import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bnens._basics.labels import factorize
from bnens.io._sources import short_strings
from bnens.io._sources.texts import Texts

# Every length, and strings that differ only in their last byte or by a closing NUL.
WORDS = sorted(
    {"abcdefghijklmn"[:length] + end for length in range(15) for end in ("", "x", "y", "\0")} | {"é", "日本"}
)


def draw(words, arrow_type, n_rows=3000):
    return pa.array(words, arrow_type).take(np.random.default_rng(0).integers(len(words), size=n_rows))


@pytest.mark.parametrize("arrow_type", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("words", [WORDS, [""], [str(number) for number in range(30_000)]])
def test_the_kernels_agree_with_arrow(words, arrow_type):
    cells = draw(words, arrow_type, 3 * len(words) + 50).slice(7)
    values, codes, counts = short_strings.encode(cells)
    expected = cells.dictionary_encode()
    assert values.equals(expected.dictionary)
    np.testing.assert_array_equal(codes, expected.indices)
    np.testing.assert_array_equal(counts, np.bincount(expected.indices))
    decoded = short_strings.decode(values, codes, counts)
    decoded.validate(full=True)
    assert decoded.to_pylist() == cells.to_pylist()


def test_a_null_is_decoded():
    cells = draw([*WORDS, None], pa.string())
    texts = Texts.of(cells)
    decoded = short_strings.decode(texts.values, texts.codes, texts.counts)
    decoded.validate(full=True)
    assert decoded.to_pylist() == cells.to_pylist()


@pytest.mark.parametrize("words", [[*WORDS, "x" * 16], [*WORDS, None], [str(number) for number in range(40_000)]])
def test_what_the_kernels_decline_is_left_to_arrow(words):
    cells = pa.array(words * (2**17 // len(words) + 1), pa.large_string())
    assert short_strings.encode(cells) is None
    texts = Texts.of(cells, is_long=True)
    assert texts.values.to_pylist() == words
    assert texts.to_arrow().equals(cells)


def test_taking_rows_forgets_the_values_of_the_others():
    texts = Texts.of(pa.array(["a", "b", "c", "b", "c"])).take(np.array([2, 3, 4]))
    assert texts.values.to_pylist() == ["c", "b"]
    assert texts.codes.tolist() == [0, 1, 0]
    assert texts.counts.tolist() == [2, 1]


def test_a_categorical_is_factorized_as_pandas_does():
    values = pd.Categorical(["c", None, "a", "c"], categories=["a", "b", "c"])
    codes, distinct = factorize(values)
    expected_codes, expected = pd.factorize(values)
    assert (codes.tolist(), distinct) == (expected_codes.tolist(), list(expected))
