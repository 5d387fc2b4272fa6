"""Several rows for each person, whose class they share."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.model_selection import GroupKFold, cross_validate

import bnens
from bnens._core.data.dataset import Dataset
from bnens._core.data.keys import find_hidden_groups
from bnens._estimators.training import seeded
from bnens.exceptions import DataError, GroupWarning, ParameterError
from tests.helpers import shared

pytestmark = pytest.mark.filterwarnings("error::bnens.exceptions.GroupWarning")


def visits(seed, n_people=300, n_visits=8):
    random = np.random.default_rng(seed)
    people = np.repeat(np.arange(n_people), n_visits)
    own = {"age": random.integers(20, 80, n_people), "height": random.normal(170, 9, n_people).round()}
    X = pd.DataFrame({**own, "income": random.normal(50, 10, n_people).round()}).iloc[people].reset_index(drop=True)
    return X.assign(pulse=random.normal(size=len(X))), random.integers(2, size=n_people)[people], people


def make(card):
    return seeded(bnens.from_card(card), 0)


@pytest.mark.parametrize("card", ["boosted_forest", "tan"])
def test_with_groups_a_model_does_not_learn_the_people(card):
    (X, y, people), (new_X, new_y, _) = visits(0), visits(1, 1000, 1)
    assert log_loss(new_y, make(card).fit(X, y, groups=people).predict_proba(new_X)) < 0.71


def test_without_groups_a_model_that_holds_rows_out_warns_once():
    X, y, _ = visits(0, 100)
    with pytest.warns(GroupWarning, match="`groups`") as caught:
        make("hill_climbing").fit(X, y)
    assert [warning.category for warning in caught].count(GroupWarning) == 1
    make("nb").fit(X, y)


def test_groups_are_found_only_if_they_share_a_class_that_their_columns_do_not_explain():
    X, y, people = visits(0)
    found = find_hidden_groups(Dataset.of(X, y))
    assert pd.Series(found).groupby(people).nunique().max() == 1
    assert len(set(found)) > 250
    assert find_hidden_groups(Dataset.of(X, X["pulse"] > 0)) is None
    assert find_hidden_groups(Dataset.of(X[["age", "pulse"]], X["age"] > 50)) is None
    assert find_hidden_groups(Dataset.of(X.drop(columns="pulse"), y)) is None  # these are plain copies


@pytest.mark.parametrize(("n_people", "n_visits", "jitter"), [(300, 8, 0.02), (200, 3, 0.02), (40, 20, 0.05)])
def test_rows_that_are_only_close_are_groups_too(n_people, n_visits, jitter):
    random, people = np.random.default_rng(0), np.arange(n_people).repeat(n_visits)
    own = random.normal(size=(n_people, 4))[people]
    X = np.c_[own + jitter * random.normal(size=own.shape), random.normal(size=len(people))] * [1, 10, 100, 1, 5]
    y = random.integers(2, size=n_people)[people]
    assert adjusted_rand_score(people, find_hidden_groups(Dataset.of(X, y))) > 0.9
    assert find_hidden_groups(Dataset.of(X, own[:, 0] > 0)) is None
    assert find_hidden_groups(Dataset.of(X, random.permutation(y))) is None


@pytest.mark.parametrize("n_columns", [1, 2, 3, 8])
def test_a_class_that_changes_quickly_makes_no_groups(n_columns):
    X = np.random.default_rng(0).random((2000, n_columns))
    for n_squares in (2, 6, 20, 200):
        assert find_hidden_groups(Dataset.of(X, (X[:, :2] * n_squares).astype(int).sum(axis=1) % 2)) is None


def test_no_public_table_has_hidden_groups():
    for path in shared("tables").glob("*.parquet"):
        X = pd.read_parquet(path)
        assert find_hidden_groups(Dataset.of(X.iloc[:, :-1], X.iloc[:, -1])) is None, path.name


@pytest.mark.parametrize("n_people", [50, 400])
def test_files_and_dask_take_a_column_of_groups(n_people, run, small_chunks):
    X, y, people = visits(0, n_people)
    frame = X.assign(person=people, y=y)
    frame.to_csv("t.csv", index=False)
    run("fit", "t.csv", "--group", "person", "--model", "nb", "-o", "m")
    from_dask = bnens.scale.fit_dask(make("nb"), dd.from_pandas(frame, 3), target="y", group="person")
    for model in (bnens.load("m"), from_dask):
        assert model.schema_.features == tuple(X)
        assert all(column.n_states == 1 for column in model.schema_.columns)
    assert any(column.n_states > 1 for column in make("nb").fit(X, y).schema_.columns)


def test_scikit_learn_routes_groups():
    X, y, people = visits(0, 100)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make("hill_climbing").set_fit_request(groups=True)
        scores = cross_validate(model, X, y, cv=GroupKFold(2), params={"groups": people}, scoring="neg_log_loss")
    assert scores["test_score"].mean() > -0.8


@pytest.mark.parametrize(
    ("groups", "error", "words"),
    [("a", ParameterError, "not a name"), ([1, 2], DataError, "has 2"), ([1, None, 2], DataError, "position 1")],
)
def test_bad_groups_are_refused(groups, error, words):
    with pytest.raises(error, match=words):
        make("nb").fit({"a": list("uvu")}, [0, 1, 0], groups=groups)


@pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
def test_a_streamed_rule_learns_from_new_groups():
    (X, y, people), (new_X, new_y, _) = visits(0), visits(1, 1000, 1)
    frame = dd.from_pandas(X.assign(person=people, y=y).sample(frac=1, random_state=0, ignore_index=True), 3)
    model = bnens.from_card("stacked_ade", categorical_features=["age", "height", "income"])
    bnens.scale.fit_dask(model, frame, target="y", group="person")
    assert log_loss(new_y, model.predict_proba(new_X)) < 0.72
