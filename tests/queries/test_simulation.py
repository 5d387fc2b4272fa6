"""Densities, simulation and imputation, against enumeration and integration on a grid."""

import io
import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import queries
from bnens.exceptions import DataError, ParameterError, UnseenCategoryWarning
from tests.helpers import discrete_table, mixed_table, numeric_table

GRID = np.linspace(-12, 16, 281)


def discrete_model(card):
    return bnens.from_card(card).fit(*discrete_table(0, n_features=4, missing=0))


def enumerated(model):
    """Every row with every class, and its probability as a product of the entries of the tables."""
    schema = model.schema_
    names = [*schema.features, "label"]
    rows = pd.DataFrame(product(*(column.levels for column in schema.columns), schema.classes), columns=names)
    total = np.zeros(len(rows))
    for network in model._fitted.networks:
        labels = pd.Index(schema.classes).get_indexer(rows["label"])
        joint = network.parameters.classes[labels]
        for name, table in network.parameters.tables.items():
            codes = [pd.Index(schema[own].levels).get_indexer(rows[own]) for own in network.structure.family(name)]
            joint = joint * table[labels, *codes]
        total += joint / len(model._fitted.networks)
    return rows.assign(p=total)


def chain(estimate="mean"):
    """word -> n0 -> n1, with the last two Gaussian."""
    X, y = mixed_table(0, n_rows=40, missing=0)
    structure = bnens.Structure({"n0": ["word"], "n1": ["n0"]})
    return bnens.ANBClassifier(structure, numeric="gaussian", estimate=estimate).fit(X[["word", "n0", "n1"]], y)


def on_grid(model, n1):
    rows = pd.DataFrame(product(["low", "mid", "high"], GRID, n1), columns=["word", "n0", "n1"])
    return rows.assign(p=np.exp(queries.log_density(model, rows)))


@pytest.mark.parametrize("card", ["nb", "tan", "kdb", "aode", "a2de"])
def test_densities_equal_enumeration_and_sum_to_one(card):
    model = discrete_model(card)
    expected = enumerated(model).groupby(list("abcd"), as_index=False)["p"].sum()
    densities = np.exp(queries.log_density(model, expected))
    np.testing.assert_allclose(densities, expected["p"], rtol=1e-9)
    assert densities.sum() == pytest.approx(1)
    with pytest.warns(UserWarning, match="summed out"):
        marginal = queries.log_density(model, expected.assign(a=None))
    np.testing.assert_allclose(np.exp(marginal), expected.groupby(list("bcd"))["p"].transform("sum"), rtol=1e-9)


@pytest.mark.parametrize("card", ["aode", "weighted_aode"])
def test_a_long_table_has_the_densities_of_its_parts(card):
    X, y = discrete_table(1, n_rows=600, missing=0.03)
    model = bnens.from_card(card).set_params(missing="marginalize", min_support=200).fit(X, y)
    with pytest.warns(UserWarning, match="summed out"):
        parts = [queries.log_density(model, X[start : start + 100]) for start in range(0, 600, 100)]
        np.testing.assert_allclose(queries.log_density(model, X), np.concatenate(parts), rtol=1e-9)


def test_a_mixed_density_integrates_to_one():
    assert on_grid(chain(), GRID)["p"].sum() * 0.1**2 == pytest.approx(1, abs=1e-6)


def test_an_unseen_level_is_impossible():
    X, _ = discrete_table(0, n_features=4, missing=0)
    X.loc[1, "b"] = "new"
    with pytest.warns(UnseenCategoryWarning, match="levels of 'b'"):
        densities = queries.log_density(discrete_model("tan"), X)
    assert np.flatnonzero(np.isneginf(densities)).tolist() == [1]


@pytest.mark.parametrize("card", ["tan", "kdb", "aode"])
@pytest.mark.parametrize("given", [{}, {"d": "u"}, {"c": "v", "label": "k1"}])
def test_frequencies_equal_enumeration(card, given):
    model = discrete_model(card)
    expected = enumerated(model)
    for name, value in given.items():
        expected = expected[expected[name] == value]
    shares = expected.set_index([*"abcd", "label"])["p"] / expected["p"].sum()
    counts = queries.simulate(model, 40_000, given=given, random_state=0).value_counts()
    counts = counts.reindex(shares.index, fill_value=0)
    assert counts.sum() == 40_000
    assert (np.abs(counts - 40_000 * shares) < 4.5 * np.sqrt(40_000 * shares) + 1).all()


def test_a_gaussian_child_informs_its_ancestors():
    model = chain()
    grid = on_grid(model, [4.0])
    shares = grid["p"] / grid["p"].sum()
    mean = shares @ grid["n0"]
    rows = queries.simulate(model, 40_000, given={"n1": 4.0}, random_state=0)
    assert (rows["n1"] == 4).all()
    assert rows["n0"].mean() == pytest.approx(mean, abs=0.025)
    assert rows["n0"].var() == pytest.approx(shares @ (grid["n0"] - mean) ** 2, rel=0.04)
    words = rows["word"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(words, shares.groupby(grid["word"]).sum(), atol=0.01)

    filled = queries.impute(model, pd.DataFrame({"word": [None], "n0": [np.nan], "n1": [4.0]}))
    assert filled["word"][0] == words.idxmax()
    of_word = shares * (grid["word"] == words.idxmax())
    assert filled["n0"][0] == pytest.approx(of_word @ grid["n0"] / of_word.sum(), abs=1e-6)


@pytest.mark.parametrize("estimate", ["mean", "predictive"])
def test_gaussian_draws_follow_the_density(estimate):
    model = chain(estimate)
    grid = on_grid(model, GRID)
    rows = queries.simulate(model, 100_000, random_state=0)
    for power in (1, 2):
        assert (rows["n1"] ** power).mean() == pytest.approx(grid["p"] @ grid["n1"] ** power / 100, rel=0.015)


def typed_table():
    X, y = mixed_table(0, n_rows=300)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((X.pop("n2") * 30).round(), unit="D")
    X["count"] = X.pop("n1").mul(10).round().astype("Int64")
    X["flag"] = X["flag"].astype("boolean").mask(X.index % 9 == 0)
    X["kind"] = X["kind"].mask(X.index % 7 == 0)
    return X.set_axis(X.index // 2), y.to_numpy()


def test_rows_have_the_users_types_and_numbers_lie_in_their_bins():
    X, y = typed_table()
    model = bnens.TANClassifier(missing="category").fit(X, y)
    rows = queries.simulate(model, 20_000, random_state=0)
    assert list(rows) == [*X, model.schema_.target]
    assert [rows[name].dtype.kind for name in ("n0", "flag", "day")] == ["f", "b", "M"]
    assert np.isfinite(rows["n0"].dropna()).all()
    assert rows["n0"].isna().mean() == pytest.approx(X["n0"].isna().mean(), abs=0.05)
    pd.testing.assert_frame_equal(rows, queries.simulate(model, 20_000, random_state=0))
    for name in ("n0", "day"):
        position = model.schema_.features.index(name)
        for code, state in enumerate(model.schema_[name].states):
            own = queries.simulate(model, 50, given={name: state}, random_state=0)
            assert (model.schema_.encode(own).codes[position] == code).all()
    given = {"n0": 1.25, "day": pd.Timestamp("2020-02-03"), "flag": True}
    assert queries.simulate(model, 3, given=given)[list(given)].to_dict("records") == [given] * 3


def test_a_column_of_one_bin_is_named():
    X, y = numeric_table(0, missing=0)
    X["noise"] = np.random.default_rng(0).random(len(X))
    model = bnens.NaiveBayesClassifier().fit(X, y)
    with pytest.warns(UserWarning, match="only one bin for .*'noise'"):
        noise = queries.simulate(model, 500, random_state=0)["noise"]
    assert noise.between(0, 1).all()
    assert noise.mean() == pytest.approx(X["noise"].mean(), abs=0.04)


def test_whole_numbers_stay_whole_and_in_their_range_after_saving(tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"rank": random.integers(1, 7, 600), "price": random.uniform(-3, 50, 600)})
    bnens.save(bnens.TANClassifier().fit(X, (X["rank"] > 2) & (X["price"] > 9)), tmp_path / "model")
    rows = queries.simulate(bnens.load(tmp_path / "model"), 3000, random_state=0)
    assert rows["rank"].dtype == np.int64
    np.testing.assert_allclose(rows["rank"].value_counts(normalize=True).sort_index(), [1 / 6] * 6, atol=0.04)
    assert rows["price"].between(X["price"].min(), X["price"].max()).all()
    assert rows["price"].max() > 49


@pytest.mark.parametrize("options", [{"missing": "category"}, {"missing": "marginalize"}, {"numeric": "gaussian"}])
def test_impute_changes_only_empty_cells(options):
    X, y = typed_table()
    model = bnens.TANClassifier(**options).fit(X, y)
    X = X.assign(note=None).iloc[:, ::-1]
    before = X.copy()
    filled = queries.impute(model, X)
    pd.testing.assert_frame_equal(X, before)
    assert filled.drop(columns="note").notna().all().all()
    pd.testing.assert_series_equal(filled.dtypes, X.dtypes)
    for name in X:
        is_filled = X[name].notna().to_numpy()
        pd.testing.assert_series_equal(filled[name][is_filled], X[name][is_filled])


@pytest.mark.parametrize("card", ["kdb", "aode"])
def test_impute_gives_the_most_probable_level(card):
    model = discrete_model(card)
    joint = enumerated(model).groupby(list("abcd"), as_index=False)["p"].sum()
    best = joint.loc[joint.groupby(list("bcd"))["p"].idxmax()]
    assert queries.impute(model, best.assign(a=None))["a"].tolist() == best["a"].tolist()


def test_refusals():
    X, y = discrete_table(0, missing=0)
    ensemble = bnens.from_card("bagged_nb").fit(X, y)
    for function, argument in ((queries.simulate, 3), (queries.impute, X), (queries.log_density, X)):
        with pytest.raises(ParameterError, match="no one joint distribution"):
            function(ensemble, argument)
    model = bnens.NaiveBayesClassifier(estimate="map").fit(X.assign(a=y, b=y), y)
    with pytest.raises(DataError, match="probability zero"):
        queries.simulate(model, 3, given={"a": "k0", "label": "k1"})
    with pytest.raises(DataError, match="position 0 has probability zero"):
        queries.impute(model, X.assign(a="k0", b="k1", c=None))
    with pytest.raises(ParameterError, match="past the limit"):
        queries.simulate(model, 10**12)


def test_simulate_and_density_at_the_command_line(run):
    X, y = typed_table()
    model = bnens.TANClassifier(missing="category").fit(X, y)
    bnens.save(model, "m")
    run("simulate", "m", "-n", 50, "--given", "word=low", "--seed", 3, "-o", "new.csv")
    expected = queries.simulate(model, 50, given={"word": "low"}, random_state=3)
    np.testing.assert_allclose(pd.read_csv("new.csv")["n0"], expected["n0"])
    predicted = pd.read_csv(io.StringIO(run("predict", "m", "new.csv", "--density").out))
    np.testing.assert_allclose(predicted["log_density"], queries.log_density(model, expected))
    rows = json.loads(run("simulate", "m", "-n", 5, "--given", "day=", "--json").out)
    assert [row["day"] for row in rows] == [None] * 5
    assert "--rows" in run("simulate", "m", "-n", 0, status=2).err


def test_an_unknown_column_is_summed_out(run):
    X, y = discrete_table(0, n_features=4)
    model = bnens.TANClassifier(missing="category").fit(X, y)
    bnens.save(model, "m")
    X.drop(columns="b").to_csv("new.csv", index=False)
    assert "--unknown COL" in run("predict", "m", "new.csv", status=2).err
    assert "--unknown" in run("predict", "m", "new.csv", "--unknown", "z", status=2).err
    predicted = pd.read_csv(io.StringIO(run("predict", "m", "new.csv", "--unknown", "b", "--density").out))
    versions = [X.assign(b=level) for level in (*model.schema_["b"].levels, None)]
    joint = sum(np.exp(queries.log_density(model, rows))[:, None] * model.predict_proba(rows) for rows in versions)
    np.testing.assert_allclose(predicted.filter(like="p_"), joint / joint.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(predicted["log_density"], np.log(joint.sum(axis=1)))


@pytest.mark.parametrize("card", ["forest", "boosted_forest", "aode", "bagged_nb", "stacked_ade", "scorecard"])
def test_any_network_model_takes_unknown_columns(run, card):
    X, y = discrete_table(0, n_features=4, n_classes=2)
    bnens.save(bnens.from_card(card).fit(X, y), "m")
    X.to_csv("whole.csv", index=False)
    X.drop(columns="a").to_csv("part.csv", index=False)
    without = run("predict", "m", "part.csv", "--unknown", "a").out
    assert without == run("predict", "m", "whole.csv", "--unknown", "a").out
    assert without != run("predict", "m", "whole.csv").out
    nothing = run("predict", "m", "whole.csv", *(f"--unknown={name}" for name in X)).out
    assert len(set(nothing.splitlines()[1:])) == 1


def test_unknown_reaches_members_that_read_the_cells_themselves(run):
    X, y = discrete_table(0, n_features=4)
    members = [bnens.NaiveBayesClassifier(missing="category"), bnens.NaiveBayesClassifier(missing="marginalize")]
    bnens.save(bnens.EnsembleClassifier(members).fit(X, y), "m")
    X = X.drop(columns="a")
    X.to_csv("part.csv", index=False)
    predicted = pd.read_csv(io.StringIO(run("predict", "m", "part.csv", "--unknown", "a").out))
    expected = np.mean([member.fit(X, y).predict_proba(X) for member in members], axis=0)
    np.testing.assert_allclose(predicted.filter(like="p_"), expected)


def test_a_table_with_no_empty_cell_is_imputed_as_it_is():
    X, y = discrete_table(0, missing=0)
    pd.testing.assert_frame_equal(queries.impute(bnens.TANClassifier().fit(X, y), X), X)


def claims(n_rows):
    """Two rows in three are zero, and the others have a long tail."""
    random = np.random.default_rng(0)
    y = pd.Series(random.random(n_rows) < 0.3, name="y")
    amounts = np.where(random.random(n_rows) < np.where(y, 0.5, 0.73), 0, random.lognormal(5.5, 1.6, n_rows))
    return pd.DataFrame({"amount": amounts, "whole": amounts.round(), "debt": -amounts}), y


def assert_like_the_training_numbers(rows, X):
    np.testing.assert_allclose((rows[list(X)] == 0).mean(), (X == 0).mean(), rtol=0.03)
    np.testing.assert_allclose(rows[list(X)].mean(), X.mean(), rtol=0.06)
    np.testing.assert_allclose(
        rows["amount"].quantile([0.8, 0.9, 0.99]), X["amount"].quantile([0.8, 0.9, 0.99]), rtol=0.15
    )
    assert (rows[list(X)].min() >= X.min()).all()
    assert (rows[list(X)].max() <= X.max()).all()


@pytest.mark.parametrize(("n_rows", "numeric"), [(3000, "auto"), (3000, "uniform"), (40_000, "quantile")])
def test_point_masses_and_long_tails_are_kept(n_rows, numeric, tmp_path):
    X, y = claims(n_rows)
    bnens.save(bnens.TANClassifier(numeric=numeric, prior=0.01).fit(X, y), tmp_path / "model")
    rows = queries.simulate(bnens.load(tmp_path / "model"), 200_000, random_state=0)
    assert_like_the_training_numbers(rows, X)
    assert rows["whole"].dtype == np.int64


def test_a_streamed_fit_keeps_point_masses(tmp_path):
    X, y = claims(5000)
    X.assign(y=y).to_parquet(tmp_path / "claims.parquet")
    model = bnens.scale.fit_files(bnens.TANClassifier(), tmp_path / "claims.parquet", target="y")
    assert_like_the_training_numbers(queries.simulate(model, 200_000, random_state=0), X)


@pytest.mark.parametrize(
    ("numbers", "weights", "expected"),
    [
        ([1, 2], None, []),
        ([1, 2, 6], None, [(3, 1, False)]),
        ([1, 2, 3, 4, 10], None, [(4, 1, False)]),
        ([1, 2, 3, 4, 5, 9], None, [(2, 0.5, False), (6, 0.5, False)]),
        ([0, 0, 0, 7, np.nan], None, [(0, 0.75, True)]),
        ([0, 0, 3], None, [(1, 1, False)]),
        ([1, 2, 6, 200], None, [(3, 0.75, False)]),
        ([0, 7], [3, 1], [(0, 0.75, True)]),
        ([0, 7], [3.5, 1], []),
    ],
)
def test_no_centroid_stands_for_fewer_than_three_rows(numbers, weights, expected):
    labels = np.arange(len(numbers)) % 2
    kind = "frequency" if weights == [3, 1] else "importance"
    schema = bnens.Schema.learn(
        {"x": np.array(numbers, float)}, labels, weights, numeric={"x": [100]}, weight_kind=kind
    )
    np.testing.assert_allclose(schema["x"].centroids, expected)
