"""The weekday, month and hour of a date: which tables get them, and what the default model makes of them."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit

import bnens
from bnens._core.data.calendar import CalendarPart, zone_of
from bnens._core.data.dataset import Dataset
from bnens._core.data.schema import learn_schema
from bnens._estimators.access import fitted_model, schema_options
from bnens.cli import main

ZONE = "America/New_York"
WEEKDAY = "at (weekday)"


def simulate(effect, n_days, n_rows=3000, start="2021-01-04", seed=0):
    """Rows, labels and true probabilities. `effect` gives log odds from the rows and their days since the start."""
    random = np.random.default_rng(seed)
    days = random.uniform(0, n_days, n_rows)
    times = (pd.Timestamp(start, tz=ZONE) + pd.to_timedelta(days, unit="D")).floor("s", ambiguous=np.ones(n_rows, bool))
    X = pd.DataFrame({"at": times, "x": random.normal(size=n_rows), "shop": random.choice(["a", "b"], n_rows)})
    p = expit(0.5 * X["x"] + effect(X, days)).to_numpy()
    return X, pd.Series(random.random(n_rows) < p, name="late"), p


def weekend(X, days):
    return 2.0 * (X["at"].dt.day_of_week >= 5) - 1


def night(X, days):
    return 2.0 * (X["at"].dt.hour < 6) - 1


def season(X, days):
    return np.sin(2 * np.pi * X["at"].dt.month / 12)


def weekend_by_shop(X, days):
    return (X["at"].dt.day_of_week >= 5) * np.where(X["shop"] == "a", 1.5, -1.5)


def small_forest(**arguments):
    return bnens.BoostedForestClassifier(5, random_state=0, **arguments)


def parts_of(X, y, **arguments):
    schema = learn_schema(Dataset.of(X, y), schema_options(small_forest(**arguments)))
    return schema.features[X.shape[1] :]


@pytest.fixture(scope="module")
def orders():
    X, y, _ = simulate(weekend, 70, 1500)
    X.loc[::50, "at"] = pd.NaT
    return X, y, small_forest().fit(X, y)


@pytest.mark.parametrize("zone", ["UTC", ZONE, "Australia/Lord_Howe", "+05:30", "-03:00"])
def test_parts_are_those_of_the_wall_clock(zone):
    seconds = np.random.default_rng(0).uniform(-1e9, 2e9, 500)
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)
    for part, expected in {"weekday": times.day_name(), "month": times.month_name(), "hour": times.hour}.items():
        found = CalendarPart("at", part, zone).values(np.append(seconds, np.nan))
        assert list(found[:-1]) == list(expected)
        assert pd.isna(found[-1])


def test_the_last_day_of_the_calendar_has_a_weekday():
    noon = datetime.datetime(9999, 12, 31, 12, tzinfo=datetime.UTC).timestamp()
    assert list(CalendarPart("at", "weekday", ZONE).values(np.array([noon]))) == ["Friday"]


def test_the_zone_is_found_however_dates_are_held():
    times = pd.Series(pd.date_range("2024-01-01", periods=3, tz=ZONE))
    for values in (times.array, times.astype(object).to_numpy(), pd.arrays.ArrowExtensionArray(pa.array(times))):
        assert zone_of(values) == ZONE
    assert zone_of(times.dt.tz_convert("dateutil/Europe/Paris").array) == "Europe/Paris"
    assert zone_of(times.astype(str).array) == "-05:00"
    for values in (times.dt.tz_localize(None).array, times.dt.date.to_numpy(), ["2024-01-31"], ["2024-01-31T10:00Z"]):
        assert zone_of(values) == "UTC"


@pytest.mark.parametrize(
    ("effect", "n_days", "part"),
    [(weekend, 70, "weekday"), (night, 5, "hour"), (season, 1096, "month"), (weekend_by_shop, 100, "weekday")],
)
def test_an_effect_carries_over_to_later_dates(effect, n_days, part):
    X, y, _ = simulate(effect, n_days)
    model = small_forest().fit(X, y)
    later, _, p = simulate(effect, 365, start="2025-01-01", seed=1)
    assert fitted_model(model).schema.features[3:] == (f"at ({part})",)
    without = np.abs(p - expit(0.5 * later["x"] + np.mean(effect(later, None)))).mean()
    assert np.abs(model.predict_proba(later)[:, 1] - p).mean() < 0.65 * without


@pytest.mark.parametrize(
    ("effect", "n_days"),
    [
        (lambda X, days: 0, 800),
        (lambda X, days: days / 180 - 2, 730),
        (lambda X, days: 2.0 * (days > 400) - 1, 730),
        (season, 360),
        (lambda X, days: np.random.default_rng(1).normal(size=60)[days.astype(int)], 60),
        (weekend, 7),
    ],
    ids=["nothing", "trend", "step", "one year", "shocks of days", "one week"],
)
def test_a_pattern_that_does_not_repeat_adds_nothing(effect, n_days):
    assert parts_of(*simulate(effect, n_days, 8000)[:2]) == ()


def test_every_kind_of_date_gives_its_weekday():
    X, y, _ = simulate(weekend, 70, 1000)
    naive = X["at"].dt.tz_localize(None)
    forms = [naive.astype("datetime64[s]"), naive.astype("datetime64[ns]"), naive.dt.date, X["at"].astype(str)]
    for dates in forms:
        assert parts_of(X.assign(at=dates), y) == (WEEKDAY,)
    assert parts_of(pl.from_pandas(X), y) == parts_of(pa.table(X), y) == (WEEKDAY,)
    assert parts_of(X.rename(columns={"x": WEEKDAY}), y) == (f"{WEEKDAY}_",)
    assert parts_of(X, y, monotone={"at": 1}) == ()


def test_the_same_instants_get_the_same_answers(orders):
    X, _, model = orders
    tokyo = X["at"].dt.tz_convert("Asia/Tokyo")
    for dates in (tokyo, [None if pd.isna(time) else time.isoformat() for time in tokyo]):
        np.testing.assert_array_equal(model.predict_proba(X.assign(at=dates)), model.predict_proba(X))


def test_the_model_shows_the_users_columns_and_explains_by_the_parts(orders):
    X, _, model = orders
    assert list(model.feature_names_in_) == list(model.schema_.features) == list(X)
    assert model.feature_importances_.shape == (model.n_features_in_,) == (3,)
    assert model.feature_importances_.argmax() == 0
    saturday = {"at": [pd.Timestamp("2030-06-01 23:30", tz=ZONE)], "x": [0.0], "shop": ["a"]}
    assert bnens.reasons(model, saturday, label=True)["reason_1"][0].startswith(f"{WEEKDAY} is Saturday")
    effects = bnens.effects(model, X, WEEKDAY, label=True)
    assert list(effects["value"][effects["evidence"] > 0.5]) == ["Saturday", "Sunday"]
    asked = bnens.queries.query(model, "late", {name: values[0] for name, values in saturday.items()})
    np.testing.assert_allclose(asked, model.predict_proba(saturday)[0])
    interval = bnens.bayes.predict_interval(model, saturday)
    assert interval.lower[0, 1] < expit(1) < interval.upper[0, 1]


@pytest.mark.filterwarnings("ignore::bnens.exceptions.FittingWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda forest: forest,
        lambda forest: bnens.DecisionClassifier(forest, threshold=0.3, coverage=0.8, random_state=0),
        lambda forest: bnens.EnsembleClassifier([forest, "nb"], weights=[9, 1]),
        lambda forest: bnens.BootstrapEnsembleClassifier(forest, 2, random_state=0),
    ],
    ids=["alone", "decision", "ensemble", "bagging"],
)
def test_models_around_it_read_the_calendar_of_an_array_and_are_saved(orders, make, tmp_path):
    X, y = orders[0][:800].to_numpy(), orders[1][:800]
    model = make(small_forest(max_rounds=20)).fit(X, y)
    bnens.save(model, tmp_path / "model.bnens")
    loaded = bnens.load(tmp_path / "model.bnens")
    later = [[pd.Timestamp(f"2030-06-0{day} 12:00", tz=ZONE), 0.0, "a"] for day in (1, 4)]
    saturday, tuesday = loaded.predict_proba(later)[:, 1]
    assert saturday > tuesday + 0.2
    assert loaded.n_features_in_ == 3
    assert bnens.reasons(loaded, later, label=True)["reason_1"][0].startswith("x0")


def test_the_command_line_reads_the_calendar_of_a_file(orders, tmp_path, capsys):
    X, y, _ = orders
    data, model = str(tmp_path / "orders.parquet"), str(tmp_path / "model.bnens")
    X.join(y).to_parquet(data)
    assert not main(["fit", data, "--target", "late", "--model", "boosted_forest", "-o", model])
    assert fitted_model(bnens.load(model)).schema[WEEKDAY].calendar.zone == ZONE
    capsys.readouterr()
    assert not main(["inspect", model, "--json"])
    assert list(json.loads(capsys.readouterr().out)["importances"]) == list(X)
    assert not main(["predict", model, data, "--reasons", "1"])
    assert f"{WEEKDAY} is Sunday" in capsys.readouterr().out
