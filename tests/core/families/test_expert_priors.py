import pickle

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from sklearn.base import clone

import bnens
from bnens import Prior, bayes, interop, scale
from bnens.cards._specs import describe
from bnens.exceptions import DataError, ParameterError
from tests.helpers import discrete_table, mixed_table, numeric_table

STRUCTURE = {"b": ["a"], "c": []}
X, y = discrete_table(0, missing=0)


def expert_frame():
    """Uneven pseudo-counts for b given the class and a."""
    table = bnens.ANBClassifier(STRUCTURE).fit(X, y).network_.table("b")
    return table * 0 + np.random.default_rng(0).uniform(1, 9, table.shape)


def shares(frame):
    return frame.div(frame.sum(axis=1), axis=0)


def counts_like(frame):
    return pd.crosstab([y, X["a"]], X["b"]).reindex_like(frame).fillna(0)


@pytest.mark.parametrize("form", ["frame", "shuffled", "numbers"])
def test_the_tables_equal_the_closed_form(form):
    frame = expert_frame()
    given = {"frame": frame, "shuffled": frame.swaplevel().iloc[::-1, ::-1], "numbers": frame.to_numpy().tolist()}[form]
    prior = Prior({"b": given}, classes=pd.Series({"k2": 30, "k0": 10, "k1": 20}), default=0.5)
    network = bnens.ANBClassifier(STRUCTURE, prior=prior).fit(X, y).network_
    np.testing.assert_allclose(network.table("b"), shares(counts_like(frame) + frame))
    np.testing.assert_allclose(network.table("c"), shares(pd.crosstab(y, X["c"]) + 0.5))
    np.testing.assert_allclose(network.table("label").iloc[0], (y.value_counts().sort_index() + [10, 20, 30]) / 140)  # noqa: RUF005


def test_another_family_gets_the_same_number_of_rows():
    frame = expert_frame()
    network = bnens.ANBClassifier({"b": ["c"]}, prior=Prior({"b": frame})).fit(X, y).network_
    counts = pd.crosstab([y, X["c"]], X["b"]).reindex_like(network.table("b")).fillna(0)
    pseudo_counts = frame.groupby("label").sum().reindex(counts.index, level="label") / X["c"].nunique()
    np.testing.assert_allclose(network.table("b"), shares(counts + pseudo_counts))


@pytest.mark.parametrize("convert", [lambda model: model, interop.to_pgmpy], ids=["ours", "pgmpy"])
def test_a_network_gives_its_expected_counts(convert):
    source = bnens.KDBClassifier().fit(X, y)
    structure = source.network_.structure
    model = bnens.ANBClassifier(structure, prior=Prior.from_network(convert(source), 25)).fit(X[:30], y[:30])
    engine = VariableElimination(interop.to_pgmpy(source))
    for name in structure.features:
        variables = ["label", *structure.family(name)]
        joint = engine.query(variables, show_progress=False)
        weights = 25 * joint.values.transpose([joint.variables.index(variable) for variable in variables])
        for _, row in X.assign(label=y)[:30].iterrows():
            weights[*(joint.state_names[variable].index(row[variable]) for variable in variables)] += 1
        expected = shares(pd.DataFrame(weights.reshape(-1, weights.shape[-1])))
        np.testing.assert_allclose(model.network_.table(name), expected)
    expected = (25 * source.network_.table("label") + y[:30].value_counts()) / 55
    np.testing.assert_allclose(model.network_.table("label"), expected)


def test_a_networks_levels_and_cuts_are_kept(tmp_path):
    table, labels = mixed_table(0)
    source = bnens.TANClassifier(missing="category").fit(table, labels)
    model = bnens.ANBClassifier(source.network_.structure, prior=Prior.from_network(source, 1e12))
    few = table["word"] == "mid"
    bnens.save(model.fit(table[few], labels[few].rename("other")), tmp_path / "model")
    again = bnens.load(tmp_path / "model").fit(table[few], labels[few])
    assert again.schema_ == source.schema_
    np.testing.assert_allclose(again.predict_proba(table), source.predict_proba(table), atol=1e-6)
    with pytest.raises(DataError, match="'word' has 'huge'"):
        model.fit(table.replace({"word": {"high": "huge"}}), labels)


def test_rows_overrule_a_probability_of_zero():
    labels = pd.Series(["p", "q"] * 5, name="y")
    source = bnens.NaiveBayesClassifier(estimate="map").fit(pd.DataFrame({"a": ["u", "v"] * 5}), labels)
    model = bnens.NaiveBayesClassifier(prior=Prior.from_network(source, 10))
    model.fit(pd.DataFrame({"a": ["v"] * 10}), labels)
    np.testing.assert_allclose(model.network_.table("a"), [[0.5, 0.5], [0, 1]], atol=1e-5)
    assert np.isfinite(bayes.log_evidence(model))


@pytest.mark.parametrize("card", ["nb", "tan", "kdb", "aode", "irsade", "collider_anb", "bagged_nb", "subspace_nb"])
def test_a_prior_survives_every_copy(card, tmp_path):
    prior = Prior({"b": expert_frame(), "c": 3}, classes=[1, 2, 3], default=bnens.BackOff({"d": 5}))
    key = "estimator" if card.endswith("_nb") else "prior"
    model = bnens.from_card(card, **{key: bnens.NaiveBayesClassifier(prior=prior) if key == "estimator" else prior})
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    bnens.save(model, tmp_path / "model")
    loaded = bnens.load(tmp_path / "model")
    for copy in (loaded, pickle.loads(pickle.dumps(model)), clone(loaded).fit(X, y)):
        np.testing.assert_allclose(copy.predict_proba(X), expected)


def test_chunks_files_and_draws_use_the_prior(tmp_path):
    frame = expert_frame()
    model = bnens.ANBClassifier(STRUCTURE, prior=Prior({"b": frame})).fit(X, y)
    chunked = clone(model).partial_fit(X[:9], y[:9], schema=model.schema_).partial_fit(X[9:], y[9:])
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    for other in (chunked, scale.fit_files(clone(model), tmp_path / "rows.csv", target="label")):
        np.testing.assert_allclose(other.predict_proba(X), model.predict_proba(X))

    certain = clone(model).set_params(prior=Prior.from_network(model, 1e8)).fit(X, y)
    interval = bayes.predict_interval(certain, X[:5], random_state=0, fixed_structure=True)
    np.testing.assert_allclose(interval.lower, model.predict_proba(X[:5]), atol=2e-3)
    np.testing.assert_allclose(interval.upper, model.predict_proba(X[:5]), atol=2e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: {"bb": frame}, "'bb', which is not a feature"),
        (lambda frame: {"b": frame.rename(columns={"u": "x"})}, "'b' has 'x'"),
        (lambda frame: {"b": frame.rename(index={"k0": "x"})}, "'b' has 'x' for 'label'"),
        (lambda frame: {"b": frame.drop(columns="u")}, "'b' lacks 'u'"),
        (lambda frame: {"b": frame[1:]}, "a row for each combination"),
        (lambda frame: {"b": frame.rename_axis(["label", "z"])}, "the parent 'z'"),
        (lambda frame: {"b": frame.to_numpy()[:3]}, "'b' has 3 rows"),
        (lambda frame: {"b": [1, 1, 1, 1]}, "'b' has 4 numbers"),
        (lambda frame: {"b": frame * 0}, "above 0"),
        (lambda frame: {"label": [1, 2]}, "'label' has 2 numbers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(change, message):
    with pytest.raises(ParameterError, match=message):
        bnens.ANBClassifier(STRUCTURE, prior=Prior(change(expert_frame()))).fit(X, y)


@pytest.mark.parametrize("make", [bnens.BackOff, lambda by_feature: bnens.KnownVariance(center=by_feature)])
def test_a_subspace_member_refuses_only_what_the_table_lacks(make):
    def fit(name):
        base = bnens.NaiveBayesClassifier(prior=make({name: 3}), numeric="gaussian")
        return bnens.SubspaceEnsembleClassifier(base, 6, random_state=0).fit(*numeric_table(0))

    assert any("n0" not in member.schema_.features for member in fit("n0").estimators_)
    # An unknown center only warns, as programs may share one mapping between tables.
    with pytest.raises(ParameterError, match="'n9'") if make is bnens.BackOff else pytest.warns(match="'n9'"):
        fit("n9")


def test_a_prior_without_own_tables_is_written_as_before():
    assert repr(Prior(2)) == f"Prior(tables=Dirichlet(alpha=2), classes=None, gaussians={bnens.NormalGamma()!r})"
    assert list(describe(Prior(2))) == ["type", "tables", "classes", "gaussians"]
