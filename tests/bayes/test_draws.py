"""The shortcuts of shared draws, against drawing each table on its own."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import bayes
from bnens._core.data.encoding import group_rows
from bnens._core.families import draws
from bnens._core.families.draws import SharedDraw
from bnens._core.learners.forest import draws as forest_draws
from bnens._core.networks import fork
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.access import fitted_network_model
from bnens.bayes import _draws
from bnens.bayes._observations import training_batch
from tests.helpers import discrete_table


@pytest.mark.parametrize("few_states", [0, 8])
@pytest.mark.parametrize("prior", [1.0, 0.5, 0.01])
def test_aodes_networks_draw_what_any_network_would(prior, few_states, monkeypatch):
    monkeypatch.setattr(fork, "_FEW_STATES", few_states)
    X, y = discrete_table(0)
    ensemble = fitted_network_model(bnens.AODEClassifier(prior=prior).fit(X, y))
    shared = SharedDraw(training_batch(ensemble, X, y), 5, (0,))
    for rows in (ensemble.encode(X[:1]), ensemble.encode(X)):
        for network in ensemble.networks:
            expected = FittedNetwork.drawn_log_joint(network, rows, 5, None, shared, sum_out=False)
            np.testing.assert_allclose(network.drawn_log_joint(rows, 5, None, shared, sum_out=False), expected)


def test_a_row_of_aode_has_the_same_draws_beside_any_others():
    X, y = discrete_table(1)
    X = X.assign(empty=None, constant="u")
    model = bnens.AODEClassifier().fit(X, y)
    alone, together = (bayes.predict_draws(model, X[:n], train=(X, y), draws=20, random_state=0) for n in (1, 80))
    np.testing.assert_allclose(alone[:, :, 0], together[:, :, 0])


@pytest.mark.parametrize("n_rows", [1, 20])
def test_grouping_the_training_rows_changes_no_draw_of_a_forest(n_rows, monkeypatch):
    X, y = discrete_table(2, n_rows=400)
    model = bnens.BayesForestClassifier(4, random_state=0).fit(X, y)
    grouped = bayes.predict_draws(model, X[:n_rows], train=(X, y), draws=20, random_state=0)
    monkeypatch.setattr(forest_draws, "group_rows", lambda batch, _: group_rows(batch, [np.arange(len(batch))]))
    np.testing.assert_allclose(bayes.predict_draws(model, X[:n_rows], train=(X, y), draws=20, random_state=0), grouped)


@pytest.mark.parametrize("card", ["forest", "aode"])
def test_keeping_work_between_runs_changes_no_draw(card, monkeypatch):
    X, y = discrete_table(3, n_features=3)
    model = bnens.from_card(card).fit(X, y)
    monkeypatch.setattr(_draws, "WORKING_CELLS", 1000)
    monkeypatch.setattr("bnens.bayes._drawing.WORKING_CELLS", 300)  # several blocks of rows
    kept = bayes.predict_draws(model, X[:20], train=(X, y), draws=40, random_state=0)
    monkeypatch.setattr(draws, "_MOST_PREPARED_BYTES", 0)
    np.testing.assert_array_equal(bayes.predict_draws(model, X[:20], train=(X, y), draws=40, random_state=0), kept)


def test_groups_are_those_of_pandas_in_a_table_too_wide_for_one_key():
    X, y = discrete_table(4, n_rows=50, n_features=60)
    repeats = np.random.default_rng(0).integers(50, size=200)
    X, y = X.iloc[repeats], y.iloc[repeats]
    batch = training_batch(fitted_network_model(bnens.NaiveBayesClassifier(weight_kind="frequency").fit(X, y)), X, y)
    groups = group_rows(batch, batch.encoded.codes)
    np.testing.assert_array_equal(groups.of_row, pd.factorize(repeats)[0])
    np.testing.assert_array_equal(groups.merged.encoded.codes[:, groups.of_row], batch.encoded.codes)
    np.testing.assert_array_equal(groups.merged.weights, np.bincount(groups.of_row))
