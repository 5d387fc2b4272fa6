import numpy as np
import pandas as pd
import polars as pl
import pytest

from bnens import Discretizer, NaiveBayesClassifier, Schema
from bnens.exceptions import DataError, UnseenCategoryWarning
from tests.helpers import mixed_table


def test_frames_arrays_and_lists_agree():
    X, y = mixed_table(0)
    X = X.astype({"kind": bool})
    expected = NaiveBayesClassifier().fit(X, y).predict_proba(X)
    polars = pl.from_pandas(X).with_columns(pl.col("word").cast(pl.Categorical))
    for table, labels in (
        (polars, pl.Series(y)),
        (X.to_numpy(), y.to_numpy()),
        (X.to_numpy().tolist(), list(y)),
        (X.convert_dtypes(), y),
    ):
        np.testing.assert_allclose(NaiveBayesClassifier().fit(table, labels).predict_proba(table), expected)


def test_columns_are_matched_by_name():
    X, y = mixed_table(1)
    model = NaiveBayesClassifier().fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X[X.columns[::-1]].assign(extra=1)), model.predict_proba(X))
    with pytest.raises(DataError, match="no column 'word'"):
        model.predict(X.drop(columns="word"))


def test_kinds():
    X = pd.DataFrame({"count": [1, 2, 3, 4], "code": [7, 7, 8, 9], "flag": [True, False] * 2, "word": list("baab")})
    X["day"] = pd.date_range("2020-01-01", periods=4)
    schema = Schema.learn(X, [0, 0, 1, 1], categorical_features=["code"])
    assert [column.kind for column in schema.columns] == ["binned", *["categorical"] * 3, "binned"]
    assert schema["word"].levels == ("a", "b")
    assert schema.encode(X).codes[1].tolist() == [0, 0, 1, 2]


def test_an_unseen_value_is_not_the_missing_level():
    model = NaiveBayesClassifier(missing="category").fit(pd.DataFrame({"x": ["u", "u", None, None]}), [0, 0, 1, 1])
    with pytest.warns(UnseenCategoryWarning, match="'new', 'newer' in 'x'") as caught:
        probabilities = model.predict_proba(pd.DataFrame({"x": [None, "new", "newer"]}))
    np.testing.assert_allclose(probabilities[:, 1], [0.75, 0.5, 0.5])
    assert len(caught) == 1


def test_rows_of_weight_zero_leave_no_trace():
    model = NaiveBayesClassifier().fit([["u"], ["v"], ["w"]], [-1, 1, 2], [1, 1, 0])
    assert model.schema_["x0"].levels == ("u", "v")
    assert model.classes_.tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1.0], [np.inf]], [0, 1], "infinity"),
        ([[1], [2], [3]], pd.Series(["u", None, "v"], name="sick"), "'sick' is missing"),
        ([[1], [2]], [0.5, 1.5], "continuous"),
        ([[1], [2]], ["u", "u"], "one class"),
        ([[1], [2]], [0, 1, 1], "2 rows but y has 3"),
        ([[i + 0.5] for i in range(39)] + [["n.d."]], [0, 1] * 20, "also the text 'n.d.'"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), [0, 1], "named 'a'"),
    ],
)
def test_bad_tables(X, y, message):
    with pytest.raises(DataError, match=message):
        NaiveBayesClassifier().fit(X, y)


def test_text_in_a_numeric_column_is_refused_at_prediction():
    with pytest.raises(DataError, match="'x0' is numeric but holds 'many'"):
        NaiveBayesClassifier().fit([[1], [2]], [0, 1]).predict([["many"]])


def test_unsupervised_cuts():
    X = pd.DataFrame({"x": [0.0, 1, 2, 3, 4, 5, 6, 20, np.nan]})
    assert Discretizer("quantile", n_bins=4).fit(X).cuts_["x"].tolist() == [1.5, 3.5, 5.5]
    uniform = Discretizer("uniform", n_bins=4).fit(X)
    assert uniform.cuts_["x"].tolist() == [5, 10, 15]
    assert uniform.transform(X)["x"].cat.codes.tolist() == [0] * 6 + [1, 3, -1]


def test_the_same_values_in_other_containers():
    days = pd.Series(pd.date_range("2020-01-01", periods=40))
    y = np.arange(40) < 20
    for declared in ("auto", "all"):
        model = NaiveBayesClassifier(categorical_features=declared).fit(pd.DataFrame({"day": days}), y)
        for other in (days.astype("timestamp[ns][pyarrow]"), days.astype("datetime64[s]"), days.astype("category")):
            assert model.score(pd.DataFrame({"day": other}), y) == 1
    codes = pl.DataFrame({"code": [2**60, 2**60 + 1, None]})
    assert Schema.learn(codes, [0, 1, 1], categorical_features="all")["code"].levels == (2**60, 2**60 + 1)


def test_what_cannot_be_read_safely_is_said():
    with pytest.raises(DataError, match="too large to square"):
        NaiveBayesClassifier(numeric="gaussian").fit([[1e200], [2e200]], [0, 1])
    with pytest.warns(UserWarning, match="matched by position"):
        NaiveBayesClassifier().fit([[1], [2]], [0, 1]).predict(pd.DataFrame({"size": [1]}))
