import tracemalloc

import numpy as np
import pytest

import bnens
from bnens.exceptions import DataError


def table(n_rows, n_classes):
    y = np.arange(n_rows) % n_classes
    return {"a": (y % 50).astype(str), "b": (y // 50).astype(str)}, y


def test_predict_never_holds_every_probability():
    X, y = table(20_000, 2000)
    model = bnens.NaiveBayesClassifier().fit(X, y)
    model.predict({"a": ["0"], "b": ["0"]})
    tracemalloc.start()
    answers = model.predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (answers == y).all()
    assert peak < 20_000 * 2000 * 8 / 4


@pytest.mark.parametrize(
    "card", ["semi_supervised_nb", "stacked_ade", "pruned_ade", "scorecard", "negative_correlation"]
)
def test_a_model_that_scores_every_row_is_refused_at_once(card):
    with pytest.raises(DataError, match="past the limit of 50,000,000"):
        bnens.from_card(card).fit(*table(25_001, 2000))


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1010, 101), (2000, 100)])
def test_the_limit_spares_fewer_rows_and_fewer_classes(n_rows, n_classes, monkeypatch):
    monkeypatch.setattr("bnens._estimators.base.MAX_FITTED_SCORES", 1010 * 101)
    X, y = table(n_rows, n_classes)
    assert bnens.from_card("semi_supervised_nb").fit(X, y).score(X, y) == 1
