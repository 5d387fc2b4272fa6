"""A repeat is evidence where chance could have made it, and one observation that matters more where it could not."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier

import bnens
from bnens._core.data.dataset import Dataset
from bnens._estimators.training import seeded
from bnens.exceptions import IdentifierWarning, WeightWarning
from tests.helpers import public_data, shared

pytestmark = pytest.mark.filterwarnings("error::bnens.exceptions.WeightWarning")


def make(card, **overrides):
    return seeded(bnens.from_card(card, **overrides), 0)


def measurements(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 6))).add_prefix("x")
    return X, (random.random(n_rows) < expit(X.to_numpy() @ [1, -0.7, 0.5, 0, 0, 0])).astype(int)


def evidence(X, y, weights=None, **options):
    return bnens.NaiveBayesClassifier(**options).fit(X, y, weights).counts_.table().sum()


def repeated(X, y, repeats):
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), repeats))
    return X.iloc[rows], np.asarray(y)[rows]


@pytest.mark.parametrize("card", ["boosted_forest", "hill_climbing", "tan"])
def test_copies_and_whole_weights_cost_nothing(card):
    (X, y), (new_X, new_y) = measurements(1000), measurements(5000, seed=1)
    plain = make(card).fit(X, y).predict_proba(new_X)
    twice = make(card).fit(pd.concat([X, X]), np.tile(y, 2))
    np.testing.assert_allclose(twice.predict_proba(new_X), plain)
    weighted = make(card).fit(X, y, np.random.default_rng(0).integers(1, 4, 1000))
    assert log_loss(new_y, weighted.predict_proba(new_X)) < log_loss(new_y, plain) + 0.025
    if card == "boosted_forest":
        assert weighted.held_out_error_ == pytest.approx(1 - weighted.score(new_X, new_y), abs=0.04)


def test_copies_are_worth_kish_s_rows_and_stated_frequencies_all_of_theirs():
    X, y = measurements(600)
    repeats = np.arange(600) % 3 + 1
    kish = sum(repeats[y == k].sum() ** 2 / (repeats[y == k] ** 2).sum() for k in (0, 1))
    assert evidence(X, y, repeats) == pytest.approx(kish)
    assert evidence(*repeated(X, y, repeats)) == pytest.approx(kish)
    assert evidence(X, y, repeats, weight_kind="frequency") == 1200
    assert evidence(*repeated(X, y, repeats), weight_kind="frequency") == 1200


@pytest.mark.parametrize(("every", "are_merged"), [(2, True), (8, False)])
def test_a_few_copies_keep_their_counts_and_share_a_fold(every, are_merged):
    X, y = repeated(*measurements(800), 1 + (np.arange(800) % every == 0))
    assert (evidence(X, y) < 800) if are_merged else (evidence(X, y) == len(y))
    assert len(np.unique(Dataset.of(X, y).fold_groups("auto"))) == 800


@pytest.mark.parametrize(("n_columns", "n_rows"), [(3, 2000), (8, 500), (8, 8000), (20, 8000), (12, 40_000)])
@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_repeats_that_chance_made_are_evidence(n_columns, n_rows, noise):
    flips = np.random.default_rng(0).random((n_rows, n_columns + 1)) < noise
    flips[:, 0] = np.arange(n_rows) % 2
    X = pd.DataFrame(np.logical_xor.accumulate(flips, axis=1)).add_prefix("x")
    counted = X.value_counts().reset_index()
    y = X.pop("x0")
    assert evidence(X, y) == n_rows
    assert evidence(counted[X.columns], counted["x0"], counted["count"]) == n_rows


@pytest.mark.parametrize("name", ["income", "lectures", "titanic", "mammography", "vote.arff", "soybean.arff"])
def test_natural_repeats_in_public_tables_are_evidence(name):
    if name.endswith(".arff"):
        X, y = public_data(name)
    else:
        X = pd.read_parquet(shared(f"tables/{name}.parquet"))
        y = X.pop(X.columns[-1])
    assert evidence(X, y) == len(y)


@pytest.mark.parametrize("n_copies", [1, 3])
def test_common_cells_keep_their_evidence_beside_unique_rows(n_copies):
    X, y = measurements(2000)
    X.iloc[1000:1600], X.iloc[1600:] = 0.0, 1.0
    assert evidence(*repeated(X, y, n_copies)) == pytest.approx(2000)


@pytest.mark.parametrize(("n_columns", "expected"), [(5, 32 * 4), (7, 128)])
def test_exact_multiples_are_copies_unless_they_could_be_a_small_design(n_columns, expected):
    X = pd.DataFrame(np.indices([2] * n_columns).reshape(n_columns, -1).T.astype(bool))
    assert evidence(*repeated(X, X.sum(axis=1) % 2, 4)) == expected


def test_replicates_with_several_outcomes_are_evidence():
    doses = np.arange(2000) % 100
    assert evidence({"dose": doses}, np.arange(2000) // 100 % 5 == 0) == 2000


def test_copies_with_their_own_row_numbers():
    X, y = repeated(*measurements(300), 4)
    with pytest.warns(IdentifierWarning):
        assert evidence(X.assign(n=np.arange(1200)), y) == 300


def test_copies_in_a_long_table_are_found_from_a_sample():
    assert evidence(*repeated(*measurements(30_000), 2), numeric="gaussian") == 30_000


def test_survey_weights_on_coarse_columns():
    random = np.random.default_rng(0)
    X, y, weights = random.random((400, 2)) < 0.5, np.arange(400) % 2, random.integers(900, 1300, 400)
    assert evidence(X, y, weights) == pytest.approx(400, rel=0.03)
    with pytest.warns(WeightWarning, match="weight_kind"):
        assert evidence(X[:50], y[:50], weights[:50]) == weights[:50].sum()


def test_whole_survey_weights_on_income_act_as_fractions_do():
    X = pd.read_parquet(shared("tables/income.parquet"))[:2000]
    y, weights = X.pop(X.columns[-1]), np.random.default_rng(0).integers(700, 1500, 2000)
    whole, fractional = (make("tan").fit(X, y, weights + half).predict_proba(X) for half in (0, 0.5))
    np.testing.assert_allclose(whole, fractional, atol=0.002)


def test_a_member_that_takes_no_weights_still_takes_copies():
    X, y = repeated(*measurements(100), 2)
    assert make("bagged_nb", estimator=KNeighborsClassifier(), n_estimators=3).fit(X, y).score(X, y) > 0.6


def test_chunks_and_the_bayesian_tools_read_copies_as_fit_does():
    X, y = measurements(300)
    copied = repeated(X, y, 3)
    whole, chunked = make("aode").fit(*copied), make("aode")
    for rows in (slice(150), slice(150, None)):
        chunked.partial_fit(*repeated(X[rows], y[rows], 3), schema=whole.schema_)
    np.testing.assert_allclose(chunked.predict_proba(X), whole.predict_proba(X))
    lower, upper = bnens.bayes.predict_interval(whole, X[:5], train=copied, random_state=0, fixed_structure=True)
    expected = bnens.bayes.predict_interval(
        make("aode").fit(X, y), X[:5], train=(X, y), random_state=0, fixed_structure=True
    )
    np.testing.assert_allclose([lower, upper], expected, atol=0.02)


@pytest.mark.parametrize(("sample_rows", "tolerance"), [(200_000, 1e-9), (3000, 0.1)])
@pytest.mark.parametrize("are_weights", [False, True])
def test_streamed_copies_and_weights(sample_rows, tolerance, are_weights, tmp_path, monkeypatch):
    monkeypatch.setattr("bnens.scale._survey._SAMPLE_ROWS", sample_rows)
    X, y = measurements(6000)
    weights = np.random.default_rng(0).integers(1, 4, 6000) * (1 + y)
    expected = make("nb").fit(X, y, weights)
    if not are_weights:
        X, y = repeated(X, y, weights)
    frame, options = (X.assign(y=y, w=weights), {"weight": "w"}) if are_weights else (X.assign(y=y), {})
    frame.to_parquet(tmp_path / "rows.parquet")
    from_dask = bnens.scale.fit_dask(make("nb"), dd.from_pandas(frame.reset_index(drop=True), 4), target="y", **options)
    for model in (from_dask, bnens.scale.fit_files(make("nb"), tmp_path / "rows.parquet", target="y", **options)):
        np.testing.assert_allclose(model.counts_.table(), expected.counts_.table(), rtol=tolerance)
        np.testing.assert_allclose(model.network_.table("y"), expected.network_.table("class"), atol=0.001)
