from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import bnens
from bnens import ANBClassifier, EnsembleClassifier, Structure, bayes, interop, plots, scale
from bnens.combiners import COMBINERS
from bnens.exceptions import CardError, DataError, ModelFileError, ParameterError
from bnens.members import member_probabilities
from tests.helpers import discrete_table, mixed_table

STRUCTURES = [Structure.fork("n0", "n1", "word"), {"flag": ["n2"], "word": ["n1"]}]


def stars(statistics):
    return [Structure.fork(hub, *sorted(set(statistics.features) - {hub})) for hub in statistics.features[:3]]


MEMBERS = {
    "structures": STRUCTURES,
    "a learner": stars,
    "one schema": ["nb", bnens.TANClassifier(prior=2), STRUCTURES[0]],
    "own schemas": {"bins": "aode", "bell": "gaussian_nb", "forest": bnens.BayesForestClassifier(3, random_state=0)},
}
each_kind = pytest.mark.parametrize("members", MEMBERS.values(), ids=MEMBERS)


def test_it_is_the_weighted_mean_of_its_members_fitted_alone():
    X, y = mixed_table(0, missing=0)
    X = X.drop(columns=["word", "flag", "kind"])
    alone = [
        bnens.from_card("tan"),
        bnens.from_card("gaussian_nb"),
        ANBClassifier({"n0": ["n1"]}),
        LogisticRegression(),
    ]
    outputs = np.array([clone(model).fit(X, y).predict_proba(X) for model in alone])
    members = ["tan", "gaussian_nb", {"n0": ["n1"]}, LogisticRegression()]
    model = EnsembleClassifier(members, weights=[1, 2, 0, 3]).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), np.average(outputs, axis=0, weights=[1, 2, 0, 3]))
    product = np.prod(outputs ** np.array([2, 2, 0, 0])[:, None, None], axis=0)
    model.set_params(combiner="product", weights=[1, 1, 0, 0]).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), product / product.sum(axis=1, keepdims=True), atol=1e-12)
    with pytest.raises(ModelFileError, match="LogisticRegression"):
        bnens.save(model, "never")


@each_kind
def test_every_tool(members, run):
    X, y = mixed_table(0, n_rows=200)
    model = EnsembleClassifier(members, weights=np.arange(1, 4 if callable(members) else len(members) + 1)).fit(X, y)
    bnens.save(model, "model")
    loaded, probabilities = bnens.load("model"), model.predict_proba(X)
    np.testing.assert_allclose(loaded.predict_proba(X), probabilities)
    assert loaded.member_names_ == model.member_names_
    np.testing.assert_allclose(clone(loaded).fit(X, y).predict_proba(X), probabilities)
    evidence = bnens.explain(loaded, X[:20], method="hide")
    assert evidence["n1"].abs().max() > 0.1
    if members is not MEMBERS["own schemas"]:  # whose forest takes a blank for a category
        rows, best = np.arange(20), probabilities[:20].argmax(axis=1)
        with_it, without = probabilities[rows, best], model.predict_proba(X[:20].assign(n1=np.nan))[rows, best]
        np.testing.assert_allclose(evidence["n1"], np.log(with_it / (1 - with_it) * (1 - without) / without), atol=1e-9)
    lower, upper = bayes.predict_interval(loaded, X[:20], train=(X, y), draws=200, random_state=0, fixed_structure=True)
    assert ((lower <= probabilities[:20]) & (probabilities[:20] <= upper)).mean() > 0.9
    with pytest.raises(DataError, match="do not give the counts"):
        bayes.predict_interval(loaded, X[:2], train=(X[1:], y[1:]), fixed_structure=True)
    assert "n1" in interop.to_networkx(loaded)
    assert plots.plot_structure(loaded, ax=Figure().subplots()).texts
    X.assign(label=y).to_csv("rows.csv", index=False)
    assert "networks" in run("inspect", "model").out
    assert "disagreement" in run("diversity", "model", "rows.csv").out


@pytest.mark.parametrize("kind", ["structures", "own schemas"])
@pytest.mark.parametrize("combiner", COMBINERS)
def test_every_rule(kind, combiner, tmp_path):
    X, y = mixed_table(0, n_rows=300)
    model = EnsembleClassifier(MEMBERS[kind], combiner=combiner, random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.7
    bnens.save(model, tmp_path / "model")
    expected = model.combiner_(member_probabilities(model, X))
    np.testing.assert_allclose(bnens.load(tmp_path / "model").predict_proba(X), expected)


def test_stacking_is_not_fooled_by_a_member_that_memorizes():
    X, y = discrete_table(0, n_rows=300)
    X["id"] = X.index.astype(str)
    members = [ANBClassifier({"id": []}, prior=0.01), ANBClassifier({"a": [], "b": []})]
    memorizer, honest = EnsembleClassifier(members, combiner="stacked").fit(X, y).combiner_.state["weights"]
    assert memorizer < 0.5 < honest


@pytest.mark.parametrize("members", [stars, ["nb", "tan", {"a": ["b"]}]])
def test_it_streams(members, tmp_path, small_chunks, recwarn):
    X, y = discrete_table(0, n_rows=3000)
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    model = EnsembleClassifier(members, prior=3)
    expected = clone(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(scale.fit_files(model, tmp_path / "rows.csv", target="label").predict_proba(X), expected)
    assert not [warning for warning in recwarn if "cannot stream" in str(warning.message)]
    assert {network.prior.tables.alpha for network in model.networks_} == {3}
    assert hasattr(model, "partial_fit") == callable(members)
    if callable(members):
        chunked = clone(model).partial_fit(X[:900], y[:900], schema=model.schema_).partial_fit(X[900:], y[900:])
        np.testing.assert_allclose(chunked.predict_proba(X), expected)


@each_kind
def test_it_can_be_pruned(members):
    X, y = mixed_table(0)
    pruned = bnens.PrunedEnsembleClassifier(EnsembleClassifier(members), 1, random_state=0).fit(X, y)
    np.testing.assert_allclose(pruned.predict_proba(X), member_probabilities(pruned.ensemble_, X)[:, pruned.kept_[0]])


def test_a_card_of_members(run):
    X, y = discrete_table(0)
    X.assign(label=y).to_csv("rows.csv", index=False)
    members = '["nb", {type = "KDBClassifier", k = 1}, {a = ["b"]}]'
    Path("own.toml").write_text(f'format = 1\n[model]\ntype = "EnsembleClassifier"\nmembers = {members}\n')
    run("fit", "rows.csv", "--model", "own.toml", "-o", "model")
    assert bnens.load("model").member_names_ == ("nb", "KDBClassifier", "structure 2")
    run("report", "model", "rows.csv", "-o", "report.html")
    assert "fitted on" in Path("report.html").read_text("utf-8")
    Path("own.toml").write_text('format = 1\n[model]\ntype = "EnsembleClassifier"\nmembers = ["own.toml"]\n')
    with pytest.raises(CardError, match="its own members"):
        bnens.from_card("own.toml").fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"members": []}, "at least one"),
        ({"members": "nb"}, "list or a dict"),
        ({"members": ["nb", "tann"]}, "Did you mean 'tan'"),
        ({"members": [bnens.Discretizer()]}, "must be a classifier"),
        ({"members": ["nb", "tan"], "weights": [1]}, "each of the 2"),
        ({"members": ["nb", "tan"], "weights": [1, -1]}, "at least 0"),
        ({"members": ["nb", "tan"], "weights": {"nb": 1, "kdb": 1}}, "the members are 'nb', 'tan'"),
        ({"members": ["nb", "tan"], "weights": [1, 1], "combiner": "stacked"}, "weights go with"),
        ({"members": ["forest"], "prior": 3}, "No member takes"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ParameterError, CardError), match=message):
        EnsembleClassifier(**arguments).fit(*discrete_table(0))
