"""Latent variables, against a simulated truth, and with the tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bnens
from bnens.exceptions import DataError, ParameterError, StructureError

SIGNS = list("abcde")
GRAPH = "[severity][y|severity]" + "".join(f"[{name}|severity]" for name in SIGNS)


def patients(n_rows, seed=0):
    """Five signs and the class, which all depend on a hidden severity. Also gives the true P(y = 1 | signs)."""
    random = np.random.default_rng(seed)
    prior, of_sign, of_class = np.array([0.7, 0.3]), np.array([0.15, 0.8]), np.array([0.1, 0.85])
    severe = (random.random(n_rows) < prior[1]).astype(int)
    signs = random.random((n_rows, 5)) < of_sign[severe, None]
    joint = prior * np.where(signs[..., None], of_sign, 1 - of_sign).prod(axis=1)
    y = pd.Series(random.random(n_rows) < of_class[severe], name="y").map({False: "no", True: "yes"})
    return pd.DataFrame(np.where(signs, "yes", "no"), columns=SIGNS), y, joint @ of_class / joint.sum(axis=1)


@pytest.fixture(scope="module")
def model():
    X, y, _ = patients(5000)
    return bnens.NetworkClassifier(GRAPH, latent={"severity": 2}, random_state=0).fit(X, y)


def test_it_finds_the_hidden_cause(model):
    X, _, truth = patients(500, seed=1)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).max() < 0.05
    assert sorted(model.network_.table("severity").iloc[0]) == pytest.approx([0.3, 0.7], abs=0.02)
    assert list(model.feature_names_in_) == SIGNS


def test_the_card_beats_naive_bayes_where_a_cause_is_hidden():
    X, y, truth = patients(5000)
    models = bnens.from_card("latent_class"), bnens.NaiveBayesClassifier()
    latent, naive = (np.abs(own.fit(X, y).predict_proba(X)[:, 1] - truth).mean() for own in models)
    assert latent < 0.02 < 0.08 < naive


def test_it_finds_clusters_of_numbers_in_an_array():
    random = np.random.default_rng(0)
    y, side = random.integers(2, size=(2, 400))
    X = 4.0 * np.column_stack([side, side ^ y]) + random.normal(size=(400, 2))
    model = bnens.NetworkClassifier(latent={"z": 2}, numeric="gaussian", random_state=0).fit(X, y)
    assert model.score(X, y) > 0.92
    assert model.n_features_in_ == 2
    with pytest.raises(DataError, match=r"X has 3 features, but .* is expecting 2"):
        model.predict(np.zeros((1, 3)))


def test_the_seed_decides_the_model(model):
    X, y, _ = patients(5000)
    again = bnens.NetworkClassifier(GRAPH, latent={"severity": 2}, random_state=0).fit(X, y)
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


def test_it_saves_explains_and_answers_queries(model, tmp_path):
    X, _, _ = patients(20)
    bnens.save(model, tmp_path / "model.bnens")
    loaded = bnens.load(tmp_path / "model.bnens")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))
    assert (bnens.explain(loaded, X)[SIGNS].abs() > 0).all(axis=None)
    severe = bnens.queries.query(loaded, "severity", dict.fromkeys(SIGNS, "yes"))
    assert severe.max() > 0.99
    assert bnens.queries.query(loaded, "y", {"severity": severe.idxmax()})["yes"] == pytest.approx(0.85, abs=0.03)


def test_its_intervals_need_the_training_rows(model):
    X, y, truth = patients(5000)
    lower, upper = bnens.bayes.predict_interval(
        model, X[:20], prob=0.99, train=(X, y), draws=100, random_state=0, fixed_structure=True
    )
    assert ((lower[:, 1] < truth[:20]) & (truth[:20] < upper[:, 1])).mean() >= 0.8
    with pytest.raises(ParameterError, match="latent variable 'severity'"):
        bnens.bayes.predict_interval(model, X[:1], fixed_structure=True)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"latent": {"a": 2}}, ParameterError, "is a column of the table"),
        ({"latent": {"z": 1}}, ParameterError, "at least 2"),
        ({"latent": ["z"]}, ParameterError, "numbers of states"),
        ({"latent": {"z": 2}, "missing": "available"}, ParameterError, "would count none"),
        ({"latent": {"z": 2}, "structure": "[y][a|y][z|a]"}, StructureError, "no variable's parent"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        bnens.NetworkClassifier(**arguments).fit(*patients(50)[:2])


def test_it_can_be_a_member():
    X, y, truth = patients(2000)
    model = bnens.BootstrapEnsembleClassifier("latent_class", 2, random_state=0).fit(X, y)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.04


def test_it_takes_no_chunks_but_streams_from_files(model, tmp_path):
    X, y, _ = patients(5000)
    assert not hasattr(model, "partial_fit")
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    streamed = bnens.scale.fit_files(clone(model), tmp_path / "rows.parquet", target="y")
    np.testing.assert_allclose(streamed.predict_proba(X), model.predict_proba(X), atol=1e-6)
