"""The log loss of the main cards on three public tables. A change that moves one is a change of a learner."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import bnens
from bnens._core.learners.boosting import learner
from tests.helpers import shared

TABLES = ["grid", "income", "satellite"]
N_ROWS = 3000
PINNED = {
    "boosted_forest": [0.1362, 0.2832, 0.2142],
    "forest": [0.3193, 0.2924, 0.2586],
    "scorecard": [0.3056, 0.2926, 0.2906],
    "hill_climbing": [0.3422, 0.311, 0.4453],
    "tan": [0.3461, 0.3408, 0.7598],
    "aode": [0.3874, 0.363, 0.7151],
    "nb": [0.4084, 0.4403, 3.2068],
}
# Another machine's rounding can change a seeded model about as much as another seed does.
TOLERANCE = 0.03


def loss_of(card, name):
    table = pd.read_parquet(shared(f"tables/{name}.parquet"))
    table = table.iloc[np.random.default_rng(0).permutation(len(table))[: 2 * N_ROWS]]
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    model = bnens.from_card(card)
    model.set_params(**{key: 0 for key in model.get_params() if key == "random_state"}).fit(X[:N_ROWS], y[:N_ROWS])
    return log_loss(y[N_ROWS:], model.predict_proba(X[N_ROWS:]))


@pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("card", PINNED)
def test_the_log_loss_is_as_pinned(card, name):
    assert loss_of(card, name) == pytest.approx(PINNED[card][TABLES.index(name)], rel=TOLERANCE)


def test_the_pins_notice_shallower_boosting(monkeypatch):
    monkeypatch.setattr(learner, "SEARCH", learner.SEARCH._replace(depth=2))
    assert loss_of("boosted_forest", "grid") > PINNED["boosted_forest"][0] * (1 + 2 * TOLERANCE)
