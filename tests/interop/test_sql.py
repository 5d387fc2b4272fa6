"""The exported SQL, run in SQLite, DuckDB, PostgreSQL and MariaDB, against the model's own answers."""

import sqlite3
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import bnens
from bnens import interop
from bnens._core.data.calendar import LEVELS, CalendarPart
from bnens._core.data.columns import Column, as_numbers
from bnens._core.nodes.pools import Mean
from bnens._estimators.access import fitted_model, install
from bnens.exceptions import DataError, ExportWarning, ParameterError, StructureError
from bnens.interop._sql.cells import Cells
from bnens.interop._sql.dialects import DIALECTS as WRITERS
from bnens.interop._sql.query import Query
from bnens.io import read_table
from tests.databases import DIALECTS, in_duckdb, in_sqlite, opened
from tests.helpers import discrete_table, mixed_table, numeric_table, shared

pytestmark = pytest.mark.filterwarnings(
    "ignore::bnens.exceptions.UnseenCategoryWarning",
    "ignore::bnens.exceptions.FittingWarning",
    "ignore::bnens.exceptions.ReadingWarning",
    "ignore::bnens.exceptions.ImpossibleRowWarning",
    "error::bnens.exceptions.ExportWarning",
)

# Each database with its own dialect, and two of them with none. Those that need a server are slow to start.
TARGETS = [
    *(pytest.param((name, name), id=name, marks=[pytest.mark.slow] * (name != "sqlite")) for name in DIALECTS),
    pytest.param(("sqlite", None), id="no dialect in sqlite"),
    pytest.param(("duckdb", None), id="no dialect in duckdb", marks=pytest.mark.slow),
]


class Target:
    """A database, and the dialect in which models are exported for it."""

    def __init__(self, database, dialect, path):
        self.database, self.dialect, self.path = database, dialect, path
        self.name = database.dialect

    def sql(self, model, **options):
        interop.export(model, self.path, dialect=self.dialect, **options)
        return self.path.read_bytes().decode()

    def load(self, X, **types):
        self.database.load(X.assign(position=range(len(X))), types=types)

    def score(self, model):
        result = self.database.query(self.sql(model, keep=["position"]))
        return result.sort_values("position", ignore_index=True).drop(columns="position")

    def check(self, model, X, **types):
        self.load(X, **types)
        return assert_same(self.score(model), model, X)


def assert_same(result, model, X):
    np.testing.assert_allclose(result.filter(regex="^p_").to_numpy(float), model.predict_proba(X), rtol=0, atol=1e-9)
    if hasattr(model, "classes_"):
        assert list(result)[: 1 + len(model.classes_)] == ["prediction", *(f"p_{own}" for own in model.classes_)]
        answers = [[None if pd.isna(own) else own for own in both] for both in (result["prediction"], model.predict(X))]
        assert answers[0] == answers[1]
    return result


@pytest.fixture(scope="module", params=TARGETS)
def target(request, tmp_path_factory):
    name, dialect = request.param
    with opened(name) as database:
        yield Target(database, dialect, tmp_path_factory.mktemp("sql") / "score.sql")


@pytest.fixture
def sql(tmp_path):
    def write(model, **options):
        interop.export(model, tmp_path / "score.sql", **options)
        return (tmp_path / "score.sql").read_bytes().decode()

    return write


def with_gaps(X, n_rows=40):
    """Rows that lack from none to all of their values."""
    X = X[:n_rows]
    return X.mask(np.random.default_rng(0).random(X.shape) < np.linspace(0, 1, len(X))[:, None])


def naive(X, y=None):
    """Naive Bayes in which each level of each column has probabilities of its own."""
    X = pd.DataFrame(X)
    rows = np.repeat(np.arange(len(X)), np.arange(len(X)) + 2)
    labels = np.diff(rows, prepend=-1).astype(bool) if y is None else np.asarray(y)[rows]
    return bnens.NaiveBayesClassifier(categorical_features="all").fit(X.iloc[rows], labels)


# Every kind of node


def ade(combiner):
    return bnens.SubspaceADEClassifier(3, combiner=combiner, random_state=0)


MODELS = {
    "naive Bayes": lambda: bnens.NaiveBayesClassifier(numeric="mdl"),
    "missing as a category": lambda: bnens.KDBClassifier(k=2, missing="category"),
    "TAN": lambda: bnens.TANClassifier(numeric="quantile"),
    "kDB": lambda: bnens.KDBClassifier(k=2),
    "zeros": lambda: bnens.TANClassifier(estimate="map"),
    "Gaussian": lambda: bnens.from_card("gaussian_nb"),
    "Gaussian with discrete parents": lambda: bnens.ANBClassifier(
        {"word": [], "flag": ["word"], "n0": ["word", "flag"], "n1": ["word"]}, numeric="gaussian"
    ),
    "latent": lambda: bnens.NetworkClassifier(latent={"type": 2}, random_state=0),
    "AODE": lambda: bnens.AODEClassifier(min_support=25),
    "A2DE": lambda: bnens.from_card("a2de"),
    "Bayesian TAN": lambda: bnens.BayesianTANClassifier(4, random_state=0),
    "forest": lambda: bnens.BayesForestClassifier(2, random_state=0),
    "blend": lambda: bnens.BoostedForestClassifier(5, families=["discrete", "linear"], max_rounds=0, random_state=0),
    "bagging": lambda: bnens.from_card("bagged_nb", n_estimators=3, random_state=0),
    "subspaces": lambda: bnens.from_card("subspace_nb", n_estimators=3, random_state=0),
    "costs and priors": lambda: bnens.DecisionClassifier(
        bnens.TANClassifier(), costs={"k0": {"k1": 4}}, class_prior=[0.1, 0.1, 0.8]
    ),
    "abstaining": lambda: bnens.DecisionClassifier(ade("mean"), abstain=0.3),
    **{
        rule: lambda rule=rule: ade(rule)
        for rule in ("mean", "max", "vote", "weighted_vote", "geometric", "product", "stacked")
    },
    "evidence": lambda: ade("evidence").set_params(missing="category"),
}


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table(0)
    return cache(lambda name: MODELS[name]().fit(X, y))


@pytest.mark.parametrize("name", MODELS)
def test_any_row_gets_the_models_answer(target, fitted, name):
    X = with_gaps(mixed_table(1)[0])
    X.loc[1:4, "word"] = "unseen"
    target.check(fitted(name), X)


def test_one_network_of_a_forest(target, fitted):
    target.check(fitted("forest").networks_[0], with_gaps(mixed_table(1)[0]))


def test_a_member_that_lacks_a_class(target):
    X, y = discrete_table(0, 30)
    y[0] = "rare"
    model = bnens.from_card("bagged_nb", n_estimators=6, random_state=0).fit(X, y)
    target.check(model, X)


def test_a_scorecard_with_a_pair_and_many_classes(target):
    random = np.random.default_rng(0)
    a, b = random.integers(3, size=(2, 900))
    X = pd.DataFrame({"a": np.array(list("pqr"))[a], "b": np.array(list("xyz"))[b], "c": random.normal(size=900)})
    model = bnens.ScorecardClassifier(n_pairs=1).fit(X, (a + b) % 3 + 3 * np.digitize(X["c"], [-0.5, 0, 0.5]))
    assert model.pairs_
    assert "score" not in target.check(model, with_gaps(X))


def test_a_scaled_scorecard_gives_its_points(target):
    random = np.random.default_rng(0)
    months = np.where(random.random(900) < 0.3, random.choice([-9, 0, 999], 900), random.uniform(-20, 60, 900))
    X = pd.DataFrame({"months": months, "home": random.choice(["owns", "rents"], 900)})
    y = random.random(900) < np.where(months == 0, 0.9, np.where(months == -9, 0.1, 0.3 + 0.3 * (months > 30)))
    model = bnens.ScorecardClassifier(scale=(600, 50, 20), special_values={"months": [-9, 0, 999]}).fit(X, y)
    rows = pd.DataFrame({"months": [-9, np.nextafter(-9, 0), 0, -1e-300, 1e-300, 999, 998, None], "home": "owns"})
    for own in (model, bnens.DecisionClassifier.from_fitted(model, class_prior=0.02)):
        assert list(target.check(own, rows)["score"]) == list(own.predict_score(rows))
    assert model.predict_score(rows)[2] != model.predict_score(rows)[3]


def test_a_class_with_parents_and_rows_that_are_impossible(target):
    network = DiscreteBayesianNetwork([("a", "b"), ("b", "y"), ("y", "c"), ("c", "d"), ("a", "d")])
    network.add_cpds(
        TabularCPD("a", 2, [[0.3], [0.7]]),
        TabularCPD("b", 2, [[1, 0.2], [0, 0.8]], ["a"], [2]),
        TabularCPD("y", 2, [[0.9, 0.4], [0.1, 0.6]], ["b"], [2]),
        TabularCPD("c", 2, [[0, 0.5], [1, 0.5]], ["y"], [2]),
        TabularCPD("d", 2, [[1, 0.3, 0.6, 0], [0, 0.7, 0.4, 1]], ["c", "a"], [2, 2]),
    )
    rows = pd.MultiIndex.from_product([[0, 1, None]] * 4, names=list("abcd")).to_frame(index=False)
    target.check(interop.from_pgmpy(network, "y"), rows)


def test_nothing_underflows_far_in_the_tails(target):
    X, y = numeric_table(0, missing=0)
    model = bnens.from_card("gaussian_nb").fit(X, y)
    result = target.check(model, X[:20] * np.logspace(0, 4, 20)[:, None])
    assert (result.iloc[-1, 1:] == 0).any()


@pytest.mark.parametrize("n_levels", [20, 30])
def test_three_features_are_one_table_only_while_that_is_small(sql, n_levels):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(n_levels, size=(400, 3)), columns=list("abc"))
    model = bnens.TANClassifier(categorical_features="all").fit(X, random.integers(2, size=400))
    query = sql(model, dialect="sqlite")
    assert ("sum_" in query) == (n_levels == 30)
    assert_same(in_sqlite(query, with_gaps(X)), model, with_gaps(X))


def test_a_model_that_uses_no_column(target):
    X = pd.DataFrame({"x": np.arange(30) / 7})
    target.check(bnens.NaiveBayesClassifier(numeric="mdl").fit(X, np.arange(30) % 2), X)


def test_a_thousand_features_and_thousands_of_levels(target):
    random = np.random.default_rng(0)
    n_features = 400 if target.name == "mysql" else 1050  # a table of MariaDB's holds no more
    X = pd.DataFrame(random.choice(list("abc"), (30, n_features))).add_prefix("f")
    target.check(bnens.NaiveBayesClassifier().fit(X, np.arange(30) % 2), X[:3], **dict.fromkeys(X, "CHAR(1)"))
    X = pd.DataFrame({"code": [f"c{level}" for level in range(4200)]})
    target.check(bnens.NaiveBayesClassifier(categorical_features="all").fit(X, random.integers(2, size=4200)), X[::97])


# Cells


def test_doubles_are_written_exactly(target):
    random = np.random.default_rng(0)
    values = [*(random.normal(size=300) * 10.0 ** random.integers(-300, 300, 300)).tolist(), 0.1, -2.5, 0.0]
    dialect = WRITERS[target.dialect]()
    found = target.database.query("SELECT " + ", ".join(dialect.write(dialect.double(value)) for value in values))
    assert list(map(float, found.iloc[0])) == values


def test_values_at_and_beside_cuts(target):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=200), "day": pd.date_range("2020-01-01", periods=200, freq="25h")})
    many_cuts = {"x": np.sort(random.normal(size=40)).tolist(), "day": "quantile"}
    model = bnens.NaiveBayesClassifier(numeric=many_cuts).fit(X, random.integers(2, size=200))
    cuts = np.array(model.schema_["x"].cuts)
    times = np.resize(np.round(np.array(model.schema_["day"].cuts) * 1e6).astype("datetime64[us]"), len(cuts))
    numbers = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf), np.nan]
    days = [*times, *(times + 1), *(times - 1), np.datetime64("NaT")]
    target.check(model, pd.DataFrame({"x": numbers, "day": days}))


def test_a_cell_that_the_model_refuses_is_never_scored(target):
    X = pd.DataFrame({"x": np.arange(20) / 4, "day": pd.date_range("2020-01-01", periods=20)})
    model = bnens.NaiveBayesClassifier(numeric="quantile").fit(X, np.arange(20) // 10)
    days = ["2020-01-09", "2020-01-09T10:00+02", "1/3/2020", "2020-13-01", "2020-01-09 noon", ""]
    target.load(pd.DataFrame({"x": 3.0, "day": days}))
    assert list(target.score(model).notna().any(axis=1)) == [True, True, False, False, False, False]
    if target.name in ("sqlite", "mysql") or target.dialect == "duckdb":  # otherwise a word is an error
        target.load(pd.DataFrame({"x": ["0.1", "word", "", "3 kg"], "day": days[0]}))
        assert list(target.score(model).notna().any(axis=1)) == [True, False, False, False]


def test_nan_is_missing_and_infinity_is_refused(target):
    X = pd.DataFrame({"x": np.arange(20) / 4, "n": np.arange(20) // 10})
    model = bnens.NaiveBayesClassifier(numeric="quantile", categorical_features=["n"]).fit(X, np.arange(20) // 8)
    rows = pd.DataFrame({"x": ["NaN", "Infinity"], "n": ["NaN", "1"]})
    target.load(rows, **dict.fromkeys(X, "TEXT" if target.name == "mysql" else "DOUBLE PRECISION"))
    result = target.score(model)
    assert_same(result[:1], model, rows[:1].astype(float))
    assert result[1:].isna().all(axis=None)


def test_a_collation_joins_no_levels(target):
    if target.name == "postgres":
        options = "provider = icu, locale = 'und-u-ks-level1', deterministic = false"
        target.database.execute(f"CREATE COLLATION IF NOT EXISTS nocase ({options})")
    levels = ["A", "a", "a ", "á", "b"]
    rows = pd.DataFrame({"x": [*levels, "B", "b ", None]})
    target.check(naive({"x": levels}), rows, x="VARCHAR(9)" if target.name == "mysql" else "TEXT COLLATE nocase")


def test_levels_in_single_precision(target):
    X = pd.DataFrame({"x": [0.1, 0.5, 0.7, 1234.567]})
    single = X.astype(np.float32)
    for model in (naive(X), naive(single)):
        target.check(model, X)
        target.load(single, x="FLOAT" if target.name == "mysql" else "REAL")
        assert len(assert_same(target.score(model), model, single).drop_duplicates()) == len(X)


def test_levels_match_across_types(target):
    X = pd.DataFrame({"n": [0, 1, 2, 2], "flag": [True, False, True, True], "id": 2**60 + np.array([0, 1, 1, 2])})
    X = X.assign(digits=["1", "2", "2.5", "x"], truth=["TRUE", "FALSE", "TRUE", "TRUE"])
    model = naive(X)
    others = X.assign(n=[0.5, 7, None, 1], digits=[1.0, 2.5, 3, None], truth=X["flag"])
    for rows in (X, X.astype({"n": float, "flag": int}), X.assign(n=X["flag"], digits="1.0"), others):
        target.check(model, rows)


def test_an_imported_network_with_intervals(target):
    X, y = numeric_table(3, missing=0)
    fitted = bnens.TANClassifier(numeric="quantile").fit(X, y)
    model = interop.from_pgmpy(interop.to_pgmpy(fitted), fitted.schema_.target)
    target.check(model, with_gaps(X))


def test_levels_that_are_intervals_take_numbers(target):
    levels = ["(-inf, 0.1]", "(0.1, 2]", "(3, 4)"]
    model = naive({"x": levels})
    target.check(model, pd.DataFrame({"x": [-5, 0.1, np.nextafter(0.1, 1), 2, 2.5, 3, 3.5, 4, None]}))
    target.check(model, pd.DataFrame({"x": [*levels, "3.5", None]}))
    periods = naive({"x": ["(2020-01-01, 2020-02-01]", "(2020-02-01, 2020-03-01]"]})
    target.check(periods, pd.DataFrame({"x": pd.to_datetime(["2020-01-01", "2020-02-01", "2020-02-02", None])}))


def test_levels_that_are_times(target):
    X = pd.DataFrame({"x": pd.to_datetime(["2020-01-01 00:00", "2020-01-01 09:30", "2020-01-02 00:00"])})
    target.check(naive(X[:2]), X)
    zoned = X.assign(x=X["x"].dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"))
    assert len(assert_same(target.score(naive(zoned)), naive(zoned), zoned).drop_duplicates()) == len(X)


def test_a_file_is_scored_as_it_was_read(target, tmp_path):
    """The reader merged three spellings of gold, and took -999 for missing."""
    random = np.random.default_rng(0)
    tiers = random.choice(["gold", "gold", "Gold", "GOLD.", "Émail", "émail", "émail", "silver", "-999"], 200)
    X = pd.DataFrame({"tier": tiers, "x": np.where(random.random(200) < 0.2, -999, random.normal(size=200))})
    X.assign(y=(X["x"] > 0) | (tiers == "silver")).to_csv(tmp_path / "rows.csv", index=False)
    read = read_table(tmp_path / "rows.csv", missing=["-999"])
    bnens.save(bnens.NaiveBayesClassifier(missing="category").fit(read[list(X)], read["y"]), tmp_path / "model.bnens")
    model = bnens.load(tmp_path / "model.bnens")
    assert len(model.schema_["tier"].levels) == 3
    target.load(X.replace({"silver": " Silver"}))
    assert_same(target.score(model), model, read[list(X)])


def test_times_with_a_zone(target):
    days = pd.date_range("2021-03-27", periods=200, freq="17min", tz="Europe/Berlin")
    X = pd.DataFrame({"at": days})
    model = bnens.NaiveBayesClassifier(numeric="quantile").fit(X, np.arange(200) % 50 // 9)
    target.load(pd.DataFrame({"at": [time.isoformat() for time in days.tz_convert("America/St_Johns")]}))
    assert_same(target.score(model), model, X)
    if target.name in ("duckdb", "postgres"):
        target.database.execute("SET TIME ZONE 'Europe/Berlin'")
        target.load(pd.DataFrame({"at": days.astype(str)}), at="TIMESTAMPTZ")
        if target.name == "postgres":
            target.database.execute("SET DateStyle = German")
        assert_same(target.score(model), model, X)


@pytest.mark.parametrize("zone", ["UTC", "-03:30", "Europe/Berlin"])
def test_the_parts_of_a_date(target, zone):
    random = np.random.default_rng(0)
    spread = pd.to_datetime(random.integers(-4e9, 6e9, 300), unit="s")
    edges = pd.to_datetime(["2000-02-29 23:00", "2000-03-01 00:00", "2021-10-31 01:00", "2021-03-28 01:00"])
    times = pd.Series([*spread, *edges, *(edges - pd.Timedelta(1, "us")), None])
    query = Query(WRITERS[target.dialect]())
    cells, parts = Cells(query, {"at": "at"}, naive({"x": [1, 2]}).schema_.spellings), {}
    for name, levels in LEVELS.items():
        parts[name] = Column(name, "categorical", levels, calendar=CalendarPart("at", name, zone))
    target.load(times.to_frame("at"))
    found = target.database.query(query.statement("input", {name: cells.code(own) for name, own in parts.items()}))
    for name, column in parts.items():
        codes = column.calendar.values(as_numbers("at", times)).codes
        assert list(found[name]) == list(np.where(codes < 0, column.n_states, codes))


def test_a_scorecard_reads_the_weekday(target):
    random = np.random.default_rng(0)
    times = pd.Timestamp("2021-01-04", tz="America/New_York") + pd.to_timedelta(random.integers(5000, size=1500), "h")
    X = pd.DataFrame({"at": times})
    model = bnens.ScorecardClassifier().fit(X, random.random(1500) < np.where(times.day_of_week >= 5, 0.8, 0.2))
    assert "at (weekday)" in fitted_model(model).used_features
    target.load(pd.DataFrame({"at": times[:200].tz_convert(None)}))
    assert_same(target.score(model), model, X[:200])


def test_odd_text_stays_text(target):
    words = ["it's", 'a "b"', "x; y", "-- z", "/* é", "two\r\nlines", "back\\", "?", "`{0}`", "日本語", "$$"]
    X = pd.DataFrame({word: np.roll([*words, "🙂", "100%"], shift) for shift, word in enumerate(words)})
    model = naive(X, [*words, "?", "?"])
    target.check(model, X)
    for table in ("step_1", "my table; --"):
        target.database.load(X, table)
        result = target.database.query(target.sql(model, table=table, keep=["it's"]))
        assert list(result["it's"]) == list(X["it's"])
    if target.name == "mysql":
        target.database.execute("SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI'")
        result = target.score(model)
        target.database.execute("SET sql_mode = DEFAULT")
        assert_same(result, model, X)


@pytest.mark.slow
def test_mysqls_own_types(tmp_path):
    """An ENUM would be cast to its position, a BIT to a byte, and a time to its digits."""
    X = pd.DataFrame({"n": [10, 20, 30], "flag": [True, False, True], "word": ["é", "e", "E"]})
    with opened("mysql") as database:
        target = Target(database, "mysql", tmp_path / "score.sql")
        target.load(X.astype({"n": str}), n="ENUM('30', '20', '10')", flag="BIT(1)", word="TEXT CHARACTER SET latin1")
        assert_same(target.score(naive(X)), naive(X), X)
        model = bnens.NaiveBayesClassifier(numeric="quantile").fit({"x": np.arange(20) / 4}, np.arange(20) // 10)
        target.load(pd.DataFrame({"x": ["10:30:00"]}), x="TIME")
        assert target.score(model).isna().all(axis=None)


def test_an_absent_column_is_an_error(sql):
    with pytest.raises((pd.errors.DatabaseError, sqlite3.Error), match="no such column"):
        in_sqlite(sql(naive({"a": ["a", "b"]})), pd.DataFrame({"b": ["a"]}))


# Real tables


@pytest.mark.slow
def test_tan_answers_every_row_of_income(target):
    X = pd.read_parquet(shared("tables/income.parquet"))
    y = X.pop(X.columns[-1])
    model = bnens.TANClassifier().fit(X, y)
    parents = {name for own in model.networks_[0].structure.parents.values() for name in own}
    assert X[list(parents)].isna().any(axis=1).mean() > 0.05
    target.check(model, X)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["titanic", "income", "bank"])
def test_the_main_cards_on_real_tables(target, table):
    """benchmarks/jobs/sql.py does this for every card, and for all the rows."""
    X, models = real_models(table)
    target.load(X)
    for model in models:
        assert_same(target.score(model), model, X)


@cache
def real_models(table):
    X = pd.read_parquet(shared(f"tables/{table}.parquet")).sample(800, random_state=0, ignore_index=True)
    y = X.pop(X.columns[-1])
    cards = ("nb", "gaussian_nb", "tan", "scorecard", "linear", "fork_ade")
    return pd.concat([X[500:], with_gaps(X)]), [bnens.from_card(card).fit(X[:500], y[:500]) for card in cards]


# What is refused


def test_refusals_name_the_cause_and_write_nothing(sql, tmp_path):
    X, y = numeric_table(0)
    with pytest.raises(StructureError, match=r"TANClassifier.*Gaussian parent.*saved model.*ONNX"):
        sql(bnens.TANClassifier(numeric="gaussian").fit(X, y))
    with pytest.raises(StructureError, match="predictive"):
        sql(bnens.NaiveBayesClassifier(numeric="gaussian", estimate="predictive").fit(X, y))
    with pytest.raises(StructureError, match='combiner "bks"'):
        sql(ade("bks").fit(X, y))
    with pytest.raises(DataError, match="cannot hold"):
        sql(naive({"a": ["x\0y", "z"]}))
    with pytest.raises(ParameterError, match="only SQL"):
        interop.export(naive({"a": [1, 2]}), tmp_path / "model.bif", dialect="mysql")
    with pytest.raises(ParameterError, match="postgres"):
        sql(naive({"a": [1, 2]}), dialect="postgresql")
    assert not list(tmp_path.iterdir())


def test_a_subclass_of_a_node_is_refused(sql):
    class Median(Mean):
        """It could score in any way."""

    model = ade("mean").fit(*discrete_table(0))
    install(model, replace(fitted_model(model), child=Median(fitted_model(model).members)))
    with pytest.raises(StructureError, match="Median"):
        sql(model)


@pytest.mark.parametrize("card", ["forest", "boosted_forest"])
def test_a_large_forest_is_sent_to_a_format_that_holds_it(run, tmp_path, monkeypatch, card):
    monkeypatch.setattr("bnens.interop._sql.query.MAX_SQL_NUMBERS", 100)
    bnens.save(bnens.from_card(card, n_estimators=5, random_state=0).fit(*discrete_table(0)), tmp_path / "model.bnens")
    message = " ".join(run("export", "model.bnens", "-o", "score.sql", status=2).err.split())
    assert "ONNX" in message and "saved model" in message and "--network" not in message


@pytest.mark.parametrize(
    ("dialect", "good", "bad", "problem"),
    [
        (None, ["é", "É"], ["a", "A"], "apart"),
        ("postgres", ["a", "A", "x" * 62 + "1", "x" * 62 + "2"], ["x" * 63 + "1", "x" * 63 + "2"], "apart"),
        ("mysql", ["x" * 64], ["x" * 65], "longer than 64"),
        ("mysql", [" a"], ["a "], "space"),
    ],
)
def test_names_that_a_database_cannot_have(sql, dialect, good, bad, problem):
    assert good[-1] in sql(naive({name: ["u", "v"] for name in good}), dialect=dialect)
    with pytest.raises(StructureError, match=problem):
        sql(naive({name: ["u", "v"] for name in bad}), dialect=dialect)


def test_postgres_never_cuts_a_results_name_short(sql):
    assert "x" * 61 in sql(naive({"a": ["u", "v"]}, ["x" * 61, "y"]), dialect="postgres")
    with pytest.raises(StructureError, match="63 bytes"):
        sql(naive({"a": ["u", "v"]}, ["x" * 62, "y"]), dialect="postgres")


@pytest.mark.parametrize(
    ("limit", "unit"),
    [
        ("query.MAX_SQL_NUMBERS", "numbers"),
        ("query.MAX_SQL_TERMS", "terms"),
        ("query.MAX_SQL_BYTES", "MB"),
        ("dialects.SQLite.most_columns", "columns"),
        ("dialects.SQLite.most_steps", "steps"),
    ],
)
def test_each_limit_is_named(sql, monkeypatch, limit, unit):
    monkeypatch.setattr(f"bnens.interop._sql.{limit}", 4)
    with pytest.raises(StructureError, match=rf"(past the limit of \d+ {unit}|{unit}, past the limit).*ONNX"):
        sql(bnens.TANClassifier().fit(*discrete_table(0)), dialect="sqlite")


@pytest.mark.slow
def test_a_network_too_large_to_sum_is_refused_or_says_which_rows_it_leaves(sql):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(40, size=(400, 5)), columns=list("abcde"))
    arcs = {"a": [], "b": ["a"], "c": ["a", "b"], "d": ["b"], "e": ["c", "d"]}
    model = bnens.ANBClassifier(arcs, categorical_features="all").fit(X, random.integers(2, size=400))
    with pytest.raises(StructureError, match="past the limit"):
        sql(model, dialect="sqlite")
    with pytest.warns(ExportWarning, match="NULL for a row in which 'a', 'b'"):
        query = sql(model)
    rows = X[:3].astype(float)
    rows.loc[0, "e"] = rows.loc[2, "b"] = np.nan
    for database in (in_sqlite, in_duckdb):
        result = database(query, rows)
        assert_same(result[:2], model, rows[:2])
        assert result[2:].isna().all(axis=None)


def test_the_command_line(run, tmp_path):
    X, y = discrete_table(0)
    model = bnens.TANClassifier().fit(X, y)
    bnens.save(model, tmp_path / "model.bnens")
    run("export", "model.bnens", "-o", "score.sql", "--table", "rows", "--keep", "key")
    result = in_duckdb((tmp_path / "score.sql").read_text(), X.assign(key=range(len(X))), "rows")
    assert list(result.pop("key")) == list(range(len(X)))
    assert_same(result, model, X)
    run("export", "model.bnens", "-o", "score.sql", "--dialect", "mysql")
    assert "FROM `input`" in (tmp_path / "score.sql").read_text()
