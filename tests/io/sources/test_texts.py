import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.labels import factorize
from bnens.io._sources.source import Texts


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
