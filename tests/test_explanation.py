import numpy as np
import pytest
from scipy.special import logit

import bnens
from tests.helpers import CARDS, mixed_table, table_for


def test_naive_bayes_weights_sum_to_the_change_in_log_odds():
    X, y = mixed_table(0)
    model = bnens.from_card("gaussian_nb").fit(X, y == "k1")
    probabilities, prior = model.predict_proba(X), model.network_.table("label").to_numpy()[0]
    expected = logit(probabilities.max(axis=1)) - logit(prior[probabilities.argmax(axis=1)])
    np.testing.assert_allclose(bnens.explain(model, X).sum(axis=1), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
@pytest.mark.parametrize("card", [card for card in CARDS if card != "negative_correlation"])
def test_a_weight_is_what_hiding_the_feature_changes(card):
    model = bnens.from_card(card)
    X, y = table_for(model, 1)
    probabilities = model.fit(X, y).predict_proba(X)
    name, unknown = ("word", "new") if "word" in X else ("n0", np.nan)
    predicted = np.arange(len(X)), probabilities.argmax(axis=1)
    expected = logit(probabilities[predicted]) - logit(model.predict_proba(X.assign(**{name: unknown}))[predicted])
    moderate = probabilities.max(axis=1) < 1 - 1e-6
    np.testing.assert_allclose(bnens.explain(model, X)[name][moderate], expected[moderate], atol=1e-6)
