"""Small inputs on which other libraries fail."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import NaiveBayesClassifier, TANClassifier
from bnens.exceptions import UnseenCategoryWarning
from bnens.interop import to_networkx
from tests.helpers import CARDS

UV, Y = list("uuvv"), [0, 0, 1, 1]


def test_a_new_category_gives_the_class_prior():
    model = NaiveBayesClassifier().fit(pd.DataFrame({"color": list("rrrg")}), [0, 0, 0, 1])
    with pytest.warns(UnseenCategoryWarning):
        assert model.predict_proba(pd.DataFrame({"color": ["b"]}))[0, 0] == pytest.approx(2 / 3)


def test_a_missing_cell():
    model = NaiveBayesClassifier().fit(pd.DataFrame({"a": UV, "b": UV}), Y)
    assert model.predict_proba(pd.DataFrame({"a": ["u"], "b": [np.nan]}))[0, 0] == pytest.approx(0.75)


@pytest.mark.parametrize("estimate", ["mean", "map"])
@pytest.mark.parametrize("card", ["nb", "tan", "kdb", "aode", "fork_anb", "collider_ade", "irsade"])
def test_a_combination_never_seen(card, estimate):
    model = bnens.from_card(card, estimate=estimate).fit([["u", "u"], ["v", "v"]], ["p", "q"])
    assert model.predict_proba([["u", "v"]]).sum() == pytest.approx(1)
    assert not np.isnan(model.predict_log_proba([["u", "v"]])).any()
    if card == "nb":
        assert model.predict_proba([["u", "v"]])[0, 0] == pytest.approx(0.5)
        assert model.predict([["u", "v"]]) == "p"


def test_models_share_nothing():
    X = pd.DataFrame({"x": UV})
    models = [NaiveBayesClassifier(prior=prior).fit(X, Y) for prior in (1, 100)]
    assert [model.predict_proba(X)[0, 0] for model in models] == pytest.approx([0.75, 102 / 202])


def test_tan_after_a_constant_column():
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = pd.DataFrame({"constant": "c", **{name: (y == 1) ^ (random.random(200) < 0.2) for name in "abc"}})
    graph = to_networkx(TANClassifier().fit(X, y))
    assert set(graph.successors("class")) == set(X)
    assert graph.subgraph(X).number_of_edges() == 3


def test_declared_levels_count():
    X = pd.DataFrame({"x": pd.Categorical(["a", None, None, None, None, "b"], categories=list("abc"))})
    table = NaiveBayesClassifier().fit(X, [0, 0, 0, 0, 0, 1]).network_.table("x")
    assert table.loc[0].tolist() == pytest.approx([2 / 4, 1 / 4, 1 / 4])


def test_whole_numbers_are_numeric(tmp_path):
    income = np.random.default_rng(0).integers(100_000, size=700)
    bnens.save(NaiveBayesClassifier().fit(pd.DataFrame({"income": income}), income > 40_000), tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 4000


@pytest.mark.parametrize("card", CARDS)
def test_useless_columns_leave_the_class_prior(card):
    X = pd.DataFrame({"empty": np.nan, "constant": 3.0, "again": 0.0}, index=range(200))
    model = bnens.from_card(card).fit(X, np.arange(200) % 4 == 0)
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.75, 0.25]], atol=0.04)
