import json
from itertools import combinations, pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import bnens
from bnens import ScorecardClassifier, scale
from bnens._core.learners.scorecard.bins import best_starts
from bnens.exceptions import ParameterError, UnseenCategoryWarning


def loans(n_rows, seed=0, interaction=0.0):
    """A table, its labels and their true probabilities."""
    random = np.random.default_rng(seed)
    age, income, debt = random.uniform(18, 80, n_rows), random.normal(size=n_rows), random.normal(size=n_rows)
    region = random.choice(["north", "south", "west"], n_rows)
    is_missing = random.random(n_rows) < 0.1
    log_odds = (age < 30) - 0.5 * (age > 50) + np.where(is_missing, 1.0, -income) + 0.7 * (region == "west") - 1
    truth = expit(log_odds + interaction * debt * (age - 49) / 18)
    X = pd.DataFrame({"age": age, "income": np.where(is_missing, np.nan, income), "debt": debt, "region": region})
    return X, pd.Series(np.where(random.random(n_rows) < truth, "yes", "no"), name="default"), truth


def test_with_own_cuts_and_many_rows_it_is_logistic_regression_on_the_bins():
    X, y, _ = loans(20_000)
    cuts = {"age": [30, 50], "income": [-1, 0, 1], "debt": [0]}
    model = ScorecardClassifier(numeric=cuts, max_bins=2).fit(X, y)
    assert {name: list(model.schema_[name].cuts) for name in cuts} == cuts
    binned = X.assign(**{name: pd.cut(X[name], [-np.inf, *own, np.inf]) for name, own in cuts.items()})
    indicators = pd.get_dummies(binned, dummy_na=True)
    peer = LogisticRegression(C=1e4, tol=1e-8, max_iter=1000).fit(indicators, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(indicators), atol=0.01)


def test_few_bins_come_near_the_truth_and_a_pair_is_found_only_where_there_is_one():
    for interaction, pairs in ((0.0, []), (1.5, [("age", "debt")])):
        X, y, _ = loans(6000, interaction=interaction)
        new, new_y, truth = loans(6000, 1, interaction)
        model = ScorecardClassifier(n_pairs=1, max_bins=10).fit(X, y)
        assert model.pairs_ == pairs
        assert max(len(column.cuts) for column in model.schema_.columns) < 10
        assert log_loss(new_y, model.predict_proba(new)) < 1.05 * log_loss(new_y, truth)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_printed_points_add_up_to_the_prediction(n_classes):
    X, y, _ = loans(1500, interaction=2.0)
    if n_classes == 3:
        y = y.mask(X["income"] > 1, "unsure")
    model = ScorecardClassifier(n_pairs=2).fit(X, y)
    assert model.pairs_
    new = X[:40].copy()
    new.loc[:5, "region"], new.loc[3:9, "age"] = "east", np.nan
    with pytest.warns(UnseenCategoryWarning):
        points, probabilities = model.predict_points(new), model.predict_proba(new)
    with pytest.warns(UnseenCategoryWarning):
        codes = model.schema_.encode(new).codes
    bins = {
        c.name: np.array([*c.states, "(unknown)"])[own] for c, own in zip(model.schema_.columns, codes, strict=True)
    }
    printed = {(row[0], row[1], row[2], row[4]): row[5] for row in model.points_.to_numpy()}
    classes = model.classes_[-len(model.intercept_) :]
    totals = np.tile(model.intercept_, (len(new), 1))
    for table in model.points_["table"].unique():
        first, *second = (bins[name] for name in table.split(" & "))
        cells = list(zip(first, second[0] if second else [None] * len(new), strict=True))
        for position, label in enumerate(classes):
            by_hand = [printed[table, *cell, label] for cell in cells]
            np.testing.assert_array_equal(points[table if n_classes == 2 else (label, table)], by_hand)
            totals[:, position] += by_hand
    if n_classes == 2:
        np.testing.assert_allclose(totals[:, 0], logit(probabilities[:, 1]), atol=1e-10)
    else:
        np.testing.assert_allclose(softmax(totals, axis=1), probabilities, atol=1e-12)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_constraint_holds_in_every_row_even_against_the_data(direction):
    X, y, _ = loans(2000, interaction=2.0)
    model = ScorecardClassifier(n_pairs=5, monotone={"age": direction, "income": -1}).fit(X, y)
    for name, sign, grid in (("age", direction, np.linspace(10, 90, 81)), ("income", -1, np.linspace(-4, 4, 81))):
        rows = X.iloc[np.repeat(np.arange(50), len(grid))].assign(**{name: np.tile(grid, 50)})
        steps = sign * np.diff(model.predict_proba(rows)[:, 1].reshape(50, -1))
        assert steps.min() >= 0
    assert model.points_.query("table == 'age'")["points"][:-1].is_unique  # no bins with equal points are left
    assert steps.sum(axis=1).mean() > 0.4
    *_, highest, missing, _ = model.points_.query("table == 'income'")["points"]
    assert highest < 0 < missing  # the missing bin is the last, and outside the order


def test_noise_stays_near_the_prior():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3000, 10))).add_prefix("x").assign(code=random.integers(500, size=3000))
    y = random.random(3000) < 0.3
    model = ScorecardClassifier(n_pairs=5, categorical_features=["code"]).fit(X[:600], y[:600])
    with pytest.warns(UnseenCategoryWarning):
        probabilities = model.predict_proba(X[600:])
    assert log_loss(y[600:], probabilities) < 1.015 * log_loss(y[600:], np.full(2400, y[:600].mean()))


def test_class_weights_move_only_the_intercept_and_frequencies_are_repeats():
    X, y, _ = loans(600)
    plain, weighted = ScorecardClassifier().fit(X, y), ScorecardClassifier().fit(X, y, np.where(y == "yes", 7.5, 1))
    pd.testing.assert_frame_equal(weighted.points_, plain.points_)
    np.testing.assert_allclose(weighted.intercept_ - plain.intercept_, np.log(7.5))
    repeats = np.random.default_rng(0).integers(1, 4, len(X))
    rows = np.repeat(np.arange(len(X)), repeats)
    counted, repeated = ScorecardClassifier().fit(X, y, repeats), ScorecardClassifier().fit(X.iloc[rows], y.iloc[rows])
    np.testing.assert_allclose(counted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


def test_the_partition_is_the_cheapest_of_all():
    costs = np.random.default_rng(0).random((9, 9)) * np.subtract.outer(range(9), range(9)) ** 2
    costs[np.tril_indices(9)] = np.inf
    every = [starts for n_cuts in range(4) for starts in combinations(range(1, 8), n_cuts)]
    cheapest = min(every, key=lambda starts: sum(costs[run] for run in pairwise([0, *starts, 8])))
    assert best_starts(costs, 4) == list(cheapest)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monotone": {"region": 1}}, "category"),
        ({"numeric": "mdl"}, "by column"),
        ({"numeric": {"age": "gaussian"}}, "no Gaussian form"),
        ({"max_bins": 1}, "max_bins"),
        ({"n_pairs": -1}, "n_pairs"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ParameterError, match=message):
        ScorecardClassifier(**arguments).fit(*loans(100)[:2])


def test_the_command_line_fits_and_prints_it(run):
    X, y, _ = loans(3000, interaction=2.0)
    X.assign(shop=[f"s{row % 300}" for row in range(len(X))], default=y).to_csv("loans.csv", index=False)
    settings = ["--set", "monotone={income=-1}", "--set", "numeric={age=[30,50]}", "--set", "n_pairs=1"]
    run("fit", "loans.csv", "--model", "scorecard", *settings, "-o", "m")
    text = run("inspect", "m").out
    for part in ("over 30 to 50", "rate of yes", "(missing)", "age & debt", "--json has all the levels"):
        assert part in text
    card, model = json.loads(run("inspect", "m", "--json").out)["scorecard"], bnens.load("m")
    assert card["intercept"] == [{"class": "yes", "points": model.intercept_[0]}]
    assert card["points"] == model.points_.to_dict("records")
    assert model.monotone == {"income": -1}


def test_from_a_file_or_dask_it_is_the_model_from_memory(tmp_path):
    X, y, _ = loans(2000, interaction=2.0)
    X.assign(default=y).to_parquet(tmp_path / "loans.parquet")
    model = ScorecardClassifier(n_pairs=1, monotone={"income": -1}, numeric={"age": [30, 50]})
    expected = clone(model).fit(X, y).predict_proba(X)
    from_file = scale.fit_files(clone(model), tmp_path / "loans.parquet", target="default")
    from_dask = scale.fit_dask(clone(model), dd.from_pandas(X.assign(default=y), npartitions=3), target="default")
    for fitted in (from_file, from_dask):
        np.testing.assert_allclose(fitted.predict_proba(X), expected, atol=1e-4)


def test_one_feature_is_found_among_more_columns_than_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(1200, 300))
    y = X[:, 0] + 0.3 * random.normal(size=1200) > 0
    model = ScorecardClassifier().fit(X[:200], y[:200])
    assert model.feature_importances_[0] > 0.8
    assert log_loss(y[200:], model.predict_proba(X[200:])) < 0.3
