"""One row by the short cut gets the answer, the warnings and the errors that it gets in a table, from any thread."""

import datetime as dt
import functools
import pickle
import sys
import threading
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import MappingProxyType
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import bnens
from bnens._core.data.calendar import CalendarPart
from bnens._core.data.one_row import RowEncoder
from bnens._core.data.table import Table
from bnens._core.data.words import WordCounter, learn_vocabulary
from bnens._estimators.access import fitted_model
from bnens._estimators.training import seeded
from bnens.exceptions import BnensError, ReadingWarning
from tests.helpers import CARDS, mixed_table

PARIS = ZoneInfo("Europe/Paris")
ODD_VALUES = [
    *(None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.inf, -np.inf, 1e150, 10**30, 2j),
    *(0, 1, 1.0, True, False, -0.0, 0.1, 2.5, 7, 2**53 + 1, Decimal("2.5"), Decimal("NaN"), Decimal("0.1")),
    *(np.int8(-128), np.int64(1), np.uint64(2**63), np.float16(1), np.float32(0.1), np.float64(1), np.True_),
    *("low", np.str_("low"), "LOW", " low", b"low", "never met", "", " ", "nan", "NA", "true", "TRUE", "(0, 2]"),
    *("1", "1.0", "-2.5", "0.1", "007", "1e1", " 1", "1,5", "1_0", "1\n", "\u0661", "0.12345678901234567"),
    *("2024-03-31", "2024-03-31 00:30", "2024-03-30T23:30:01.25Z", "2024-03-31T01:30:00+02:00", "2024-03-31T01:30+02"),
    *("2024-02-30", "2024-13-01", "2024-01-01 24:00", "31/03/2024", "1500-01-01", "2024-03-31T01:30:00.123456789"),
    *(dt.date(2024, 3, 2), dt.date(1960, 1, 1), dt.date(1, 1, 1), dt.datetime(2024, 3, 2, 23, 59, 59, 999_999)),
    *(dt.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=fold) for fold in (0, 1)),
    dt.datetime(2024, 3, 31, 2, 30, tzinfo=PARIS),  # the clocks skipped it
    *(pd.Timestamp("2024-03-02 23:30"), pd.Timestamp("2024-03-02 23:30", tz="Asia/Tokyo"), pd.Timestamp(10**18 + 1)),
    *(np.datetime64("2024-03-02"), dt.time(12, 30), pd.Period("2024-03")),
    *(
        dt.timedelta(hours=5, microseconds=1),
        dt.timedelta(seconds=-1.137),
        pd.Timedelta(-90, "min"),
        np.timedelta64(3, "h"),
    ),
    *("Free PRIZE now!", "see you\u00a0at lunch, free prize", "\u514d\u8d39\u5956\u54c1 free"),
]


def outcome(function, X):
    """What a call returns or raises, and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(X)
        except (BnensError, ValueError, OverflowError) as error:
            result = f"{type(error).__name__}: {error}"
    return result, [(own.category, str(own.message)) for own in caught]


def assert_same_outcome(function, X):
    """A `Table` never takes the short cut."""
    (quick, warned), (general, expected) = outcome(function, X), outcome(lambda X: function(Table.of(X)), X)
    assert warned == expected, X
    if isinstance(quick, str) or isinstance(general, str):
        assert quick == general, X
        return
    assert (quick.shape, quick.dtype) == (general.shape, general.dtype)
    if quick.dtype.kind == "f":
        np.testing.assert_allclose(quick, general, rtol=1e-12, atol=1e-12, err_msg=str(X))
    else:
        assert quick.tolist() == general.tolist(), X


@functools.cache
def every_kind_of_column():
    random = np.random.default_rng(0)
    size = 1200
    when = pd.Series(pd.Timestamp("2024-01-01", tz=PARIS) + pd.to_timedelta(random.integers(8000, size=size), "h"))
    is_spam = random.random(size) < 0.5
    y = random.random(size) < 0.02 + 0.45 * (when.dt.day_of_week >= 5) + 0.25 * (when.dt.hour < 6) + 0.25 * is_spam
    filler = [" ".join(random.choice([f"w{j}" for j in range(60)], 8)) for _ in range(size)]
    X = pd.DataFrame(
        {
            "id": [f"customer-{j}" for j in range(size)],
            "number": random.normal(y, 1.0),
            "normal": random.normal(y, 1.0),
            "when": when,
            "wait": pd.to_timedelta(random.exponential(1 + y, size).round(2), "h"),
            "word": random.choice(np.array(["low", "high", None]), size),
            "digits": random.choice(["1", "0.1", "007"], size),
            "truth": random.choice(["TRUE", "FALSE"], size),
            "flag": random.random(size) < 0.5,
            "code": pd.Categorical(random.choice([1, 0.1, 7], size)),
            "band": pd.cut(random.uniform(0, 4, size), [0, 2, 4]),
            "note": np.char.add(np.where(is_spam, "free prize \u514d\u8d39 ", "see you at lunch "), filler),
        }
    )
    return X, y


@functools.cache
def model_of_every_kind(card):
    X, y = every_kind_of_column()
    options = {
        "boosted_forest": {"n_estimators": 5, "max_rounds": 3},
        "nb": {"numeric": {"normal": "gaussian", "wait": "gaussian", "when": "gaussian"}, "missing": "category"},
    }
    with warnings.catch_warnings(action="ignore"):
        return seeded(bnens.from_card(card, text_features=["note"], **options[card]), 0).fit(X, y)


def usual_row():
    return every_kind_of_column()[0].iloc[:1].to_dict("records")[0] | {"band": "(0, 2]"}


@pytest.mark.parametrize("card", ["boosted_forest", "nb"])
def test_every_value_in_every_column_is_encoded_as_in_a_table(card):
    schema = fitted_model(model_of_every_kind(card)).schema
    assert schema["id"].is_set_aside and schema["note"].kind == "words"
    assert card == "nb" or any(column.calendar for column in schema.columns)
    encoder, n_quick, random = RowEncoder(schema), 0, np.random.default_rng(0)
    for value in ODD_VALUES:
        # One row has the value in every column in which the short cut takes it.
        taken = {name: value for name in usual_row() if encoder.encode(usual_row() | {name: value}) is not None}
        n_quick += len(taken)
        row = usual_row() | taken
        with warnings.catch_warnings(action="ignore"):
            frame = pd.DataFrame([row]) if taken else None
        for X in [row, frame] if taken and random.random() < 0.5 else [row]:
            if (found := encoder.encode(X)) is None:
                continue
            (quick, unseen), (general, warned) = found, outcome(schema.encode, X)
            assert bool(unseen) == bool(warned), value
            assert quick.codes.dtype == general.codes.dtype
            np.testing.assert_array_equal(quick.codes, general.codes, err_msg=repr(value))
            np.testing.assert_array_equal(quick.values, general.values, err_msg=repr(value))
            np.testing.assert_array_equal(quick.bags[0].toarray(), general.bags[0].toarray(), err_msg=repr(value))
    assert n_quick > len(ODD_VALUES) * len(usual_row()) / 3


@pytest.mark.parametrize("card", ["boosted_forest", "nb"])
def test_odd_rows_get_the_answers_warnings_and_errors_of_a_table(card):
    model, random = model_of_every_kind(card), np.random.default_rng(1)
    for _ in range(40):
        names = random.choice([*usual_row(), "extra"], 2).tolist()
        row = usual_row() | {name: ODD_VALUES[random.integers(len(ODD_VALUES))] for name in names}
        assert_same_outcome(model.predict_proba, row)


@pytest.mark.parametrize("pairs_and_stems", [False, True])
def test_one_text_has_the_words_that_it_has_in_a_column(pairs_and_stems):
    random = np.random.default_rng(0)
    letters = [
        "free",
        "Crash",
        *"aB1'!$ \t\n\x1c\x85\xa0\xad\u2003\u200b\u3000\u0301\u2019\u514d\u8d39\u0e01\ufb01\U0001f600",
        "\ud83d",
    ]
    texts = np.array(["".join(letters[j] for j in random.integers(len(letters), size=12)) for _ in range(500)], object)
    counter = WordCounter(learn_vocabulary(texts, pairs_and_stems=pairs_and_stems))
    expected = counter(texts).toarray()
    assert expected.shape[1] > 15
    np.testing.assert_array_equal(np.vstack([counter.of_text(text).toarray() for text in texts]), expected, strict=True)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "America/St_Johns", "-03:30"])
def test_one_date_has_the_parts_that_it_has_in_a_column(zone):
    # Any time of 800 years, and the hours around the two changes of Paris's clocks in 2024.
    changes = np.add.outer([1711846800, 1729990800], np.arange(-7200, 7200, 1799.5)).ravel()
    seconds = np.append(np.random.default_rng(0).uniform(-1.2e10, 1.2e10, 60), changes)
    for part in ("weekday", "month", "hour"):
        calendar = CalendarPart("when", part, zone)
        assert [calendar.level(own) for own in seconds] == list(calendar.values(seconds))


def test_a_number_on_a_cut_is_in_the_lower_bin():
    schema = bnens.Schema.learn({"x": [0.0, 1.0, 2.0]}, [0, 1, 1], numeric={"x": [0.1, 1]})
    values = [0.1, "0.1", np.nextafter(0.1, 1), np.float32(0.1), 1, True, np.nextafter(1, 2)]
    assert [RowEncoder(schema).encode({"x": value})[0].codes.item() for value in values] == [0, 0, 1, 1, 1, 1, 2]


def test_every_container_and_any_keys():
    model, row = model_of_every_kind("nb"), usual_row()
    frame = pd.DataFrame([row])
    lacking = {name: value for name, value in row.items() if name != "word"}
    quick = [row, [row], (row,), MappingProxyType(row), dict(reversed(row.items())), row | {"extra": 1}]
    quick += [{name: value for name, value in row.items() if name != "id"}, frame, frame.convert_dtypes()]
    quick += [frame.convert_dtypes(dtype_backend="pyarrow"), frame.astype("category"), frame.astype(object)]
    others = [lacking, [lacking], defaultdict(float, lacking), pd.DataFrame([lacking]), {}, [{}], [], frame[:0]]
    others += [row | {"extra": [1, 2]}, row | {"extra": {}}, row | {1: 0, "1": 0}, row | {"number": [1.0]}, [row, row]]
    others += [[list(row.values())], frame.to_numpy(), frame.iloc[0], pd.concat([frame, frame["word"]], axis=1)]
    for X in quick:
        assert fitted_model(model).encode_row(X) is not None
    for X in quick + others:
        assert_same_outcome(model.predict_proba, X)


@pytest.mark.parametrize("labels", ["positions", "integers"])
def test_a_model_that_was_fitted_without_headers(labels):
    X, y = mixed_table(0)
    X = X[["n0", "n1", "n2"]].to_numpy()
    model = bnens.TANClassifier().fit(X if labels == "positions" else pd.DataFrame(X), y)
    assert (fitted_model(model).encode_row(X[:1]) is not None) == (labels == "positions")
    rows = [X[:1], X[:1].astype(np.float32), X[:1].tolist(), [(1, None, "2")], X[0], X[:1, :2], [[1, [2], 3]], ["abc"]]
    rows += [np.ma.masked_all((1, 3)), {"x0": 1, "x1": 2, "x2": 3}, {0: 1, 1: 2, 2: 3}, pd.DataFrame(X[:1])]
    for row in rows:
        assert_same_outcome(model.predict_proba, row)


def test_levels_that_the_file_reader_merged(tmp_path):
    (tmp_path / "table.csv").write_text("job,y\n" + "Admin,a\n" * 20 + "admin ,a\nADMIN,a\n" + "cook,b\n" * 20)
    with pytest.warns(ReadingWarning):
        X = bnens.io.read_table(tmp_path / "table.csv")
    model = bnens.NaiveBayesClassifier().fit(X[["job"]], X["y"])
    assert len(model.schema_["job"].levels) == 2
    for job in ("Admin", "admin", "admin ", "ADMIN"):
        assert_same_outcome(model.predict_proba, {"job": job})


def rows_of(X):
    return X.astype(object).to_dict("records")


@pytest.mark.filterwarnings("ignore::bnens.exceptions.FittingWarning")
@pytest.mark.parametrize("card", CARDS)
def test_one_row_of_any_card_is_answered_as_in_a_table(card):
    X, y = mixed_table(0)
    model, random = seeded(bnens.from_card(card), 0).fit(X, y), np.random.default_rng(CARDS.index(card))
    rows = rows_of(X[:10])
    for method in (model.predict_proba, model.predict_log_proba):
        np.testing.assert_allclose(np.vstack([method(row) for row in rows]), method(X)[:10], rtol=1e-12, atol=1e-12)
    assert [model.predict(row).item() for row in rows] == model.predict(X)[:10].tolist()
    for row in rows[:5]:
        odd = row | {str(random.choice(X.columns)): ODD_VALUES[random.integers(len(ODD_VALUES))]}
        assert_same_outcome(model.predict_proba, odd)


@pytest.mark.parametrize(
    "rule", [{"abstain": 0.2}, {"threshold": 0.1, "positive": "k1"}, {"class_prior": {"k0": 0.8, "k1": 0.1, "k2": 0.1}}]
)
def test_one_row_under_a_rule(rule):
    X, y = mixed_table(0)
    model = bnens.DecisionClassifier("tan", **rule).fit(X, y)
    assert [model.predict(row).item() for row in rows_of(X)] == model.predict(X).tolist()
    assert_same_outcome(model.predict, rows_of(X)[0] | {"word": "never met"})


def test_a_latent_variable_may_be_given_or_left_out():
    X, y = mixed_table(0)
    model = bnens.NetworkClassifier("[label][z|label][word|z][flag|z]", latent={"z": 2}, random_state=0).fit(X, y)
    for more in ({}, {"z": 1}, {"z": None}):
        assert_same_outcome(model.predict_proba, rows_of(X)[0] | more)


def test_what_a_row_prepared_does_not_outlive_the_fit():
    (X, y), (other, labels) = mixed_table(0), mixed_table(1, missing=0)
    row, model = rows_of(X)[0], bnens.BayesForestClassifier(4, random_state=0).fit(X, y)
    model.predict_proba(X)
    model.predict_proba(row)
    assert b"TrieStack" not in pickle.dumps(model) and b"RowEncoder" not in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).predict_proba(row).tolist() == model.predict_proba(row).tolist()
    with pytest.raises(NotFittedError):
        clone(model).predict_proba(row)
    model.set_params(n_estimators=3).fit(other, labels)
    assert model.predict_proba(row).tolist() == clone(model).fit(other, labels).predict_proba(X)[:1].tolist()
    counted = bnens.NaiveBayesClassifier().partial_fit(X, y)
    before = counted.predict_proba(row)
    after = counted.partial_fit(other, labels).predict_proba(row)
    assert before.tolist() != after.tolist() == counted.predict_proba(X)[:1].tolist()


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("restless_threads")
@pytest.mark.parametrize("card", ["boosted_forest", "tan", "kdb", "scorecard", "irsade", "gaussian_tan", "bagged_nb"])
def test_many_threads_share_a_model_that_was_just_loaded(card, tmp_path):
    X, y = mixed_table(0)
    fitted = seeded(bnens.from_card(card), 0).fit(X, y)
    bnens.save(fitted, tmp_path / "model")
    model, rows, start = bnens.load(tmp_path / "model"), rows_of(X[:20]), threading.Barrier(6)
    filters = list(warnings.filters)

    def serve(first):
        start.wait()
        return np.roll([model.predict_proba(row)[0] for row in rows[first:] + rows[:first]], first, axis=0)

    with ThreadPoolExecutor(start.parties) as pool:
        for answers in pool.map(serve, range(start.parties), timeout=120):
            np.testing.assert_allclose(answers, fitted.predict_proba(X[:20]), rtol=0, atol=1e-12)
    assert warnings.filters == filters


def test_a_usual_row_never_touches_the_filters_of_warnings(monkeypatch, tmp_path):
    """Much of pandas does, and two threads that do so at once can leave the filters changed."""
    fitted = model_of_every_kind("boosted_forest")
    row = usual_row() | {"number": None, "when": "2024-03-02"}
    expected = fitted.predict_proba(row)  # which loads the kernels
    bnens.save(fitted, tmp_path / "model")
    model = bnens.load(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr(warnings, "catch_warnings", None)
        found = model.predict_proba(row)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
