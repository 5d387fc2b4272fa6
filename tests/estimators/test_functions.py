"""The user's own learner, selection rule, combiner and subclass."""

import pickle
import runpy
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pytest
from matplotlib.figure import Figure

import bnens
from bnens import ANBClassifier, Structure, SubspaceADEClassifier, bayes, interop, plots, scale
from bnens._core.nodes.pools import Mean
from bnens._estimators.access import fitted_model, install
from bnens.exceptions import ModelFileError, ParameterError, StructureError
from bnens.members import member_probabilities
from tests.helpers import ROOT, discrete_table

LEARNER = runpy.run_path(str(ROOT / "examples/own_learner.py"))["best_earlier_parent"]


@pytest.fixture(scope="module")
def learned():
    X, y = discrete_table(0, n_rows=3000)
    model = ANBClassifier(LEARNER).fit(X, y)
    assert model.network_.structure.arcs
    return model, X, y


def test_a_learner_s_model_is_that_of_its_structure(learned):
    model, X, y = learned
    structure = LEARNER(bnens.Statistics(X, y))
    assert model.network_.structure == structure
    np.testing.assert_allclose(model.predict_proba(X), ANBClassifier(structure).fit(X, y).predict_proba(X))


def test_it_streams_and_runs_on_dask(learned, tmp_path, small_chunks):
    model, X, y = learned
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    chunked = ANBClassifier(LEARNER)
    for start in range(0, len(X), 1000):
        chunked.partial_fit(X[start : start + 1000], y[start : start + 1000], schema=model.schema_)
    # EM completes each chunk only once, so chunks come close. Files and Dask give the same model.
    assert chunked.network_.structure == model.network_.structure
    assert np.abs(chunked.predict_proba(X) - model.predict_proba(X)).mean() < 0.005
    for other in (
        scale.fit_files(ANBClassifier(LEARNER), tmp_path / "rows.csv", target="label"),
        scale.fit_dask(ANBClassifier(LEARNER), dd.from_pandas(X.assign(label=y), npartitions=3), target="label"),
    ):
        np.testing.assert_allclose(other.predict_proba(X), model.predict_proba(X))


def test_it_works_with_every_tool_without_the_function(learned, tmp_path):
    model, X, _ = learned
    bnens.save(model, tmp_path / "model")
    loaded = bnens.load(tmp_path / "model")
    assert loaded.structure == model.network_.structure
    np.testing.assert_allclose(bnens.explain(loaded, X[:5]), bnens.explain(model, X[:5]))
    assert plots.plot_structure(loaded, ax=Figure().subplots()).texts
    assert len(interop.export(loaded, tmp_path / "model.bif")) == 6
    posterior = bayes.sample_posterior(loaded, draws=500, random_state=0)["posterior"]["p_label"]
    np.testing.assert_allclose(posterior.mean(["chain", "draw"]), model.network_.table("label").iloc[0], atol=0.005)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (lambda statistics: {"a": ["b"], "b": ["a"]}, "cycle"),
        (lambda statistics: Structure({"a": ["bb"]}), "learner's structure names 'bb'.*Did you mean 'b'"),
        (lambda statistics: statistics.table("bb"), "The learner names 'bb'"),
        (lambda statistics: None, "returned None, which is no structure"),
        (lambda statistics: [], "no structure"),
        (lambda statistics: Structure({}), "no feature"),
        (lambda statistics: [Structure.naive("a")] * 2, "2 structures"),
    ],
)
def test_a_bad_learner(learner, message):
    with pytest.raises(StructureError, match=message):
        ANBClassifier(learner).fit(*discrete_table(0))


def test_a_selection_function(tmp_path):
    def conditional_sign(statistics, features):
        a, b, c = features
        lead = statistics.information(a, b, [c, statistics.target]) - statistics.information(a, b, [statistics.target])
        return "collider" if lead > 1e-12 else "fork"

    X, y = discrete_table(0, n_rows=2000, n_features=6, missing=0)
    own, built_in = (
        SubspaceADEClassifier(20, selection=rule, random_state=0).fit(X, y)
        for rule in (conditional_sign, "conditional")
    )
    assert set(own.decisions_["shape"]) == {"fork", "collider"}
    bnens.save(own, tmp_path / "model")
    loaded = bnens.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(X), built_in.predict_proba(X))
    with pytest.raises(ParameterError, match="conditional_sign chose, but not with the function"):
        loaded.fit(X, y)
    with pytest.raises(ParameterError, match="returned 'chain'"):
        own.set_params(selection=lambda statistics, features: "chain").fit(X, y)


def median(outputs):
    return np.median(outputs, axis=1)


@pytest.mark.parametrize("card", ["irsade", "bagged_nb", "subspace_nb", "pruned_ade"])
def test_a_combiner_function(card, tmp_path):
    X, y = discrete_table(0)
    model = bnens.from_card(card, combiner=median, random_state=0).fit(X, y)
    expected = median(member_probabilities(model, X))
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    with pytest.raises(ModelFileError, match="combiner is a function"):
        bnens.save(model, tmp_path / "model")
    for wrong, message in ((lambda outputs: outputs, "shape"), (lambda outputs: np.log(median(outputs)), "negative")):
        with pytest.raises(ParameterError, match=message):
            model.set_params(combiner=wrong).fit(X, y).predict(X)


class Chain(ANBClassifier):
    def fit(self, X, y, sample_weight=None):
        self.structure = {position: [position - 1] for position in range(1, X.shape[1])}
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(
    "wrapper",
    [
        bnens.BootstrapEnsembleClassifier(Chain(), 3),
        bnens.SubspaceEnsembleClassifier(Chain(), 3, max_features=4, combiner="stacked"),
        bnens.PrunedEnsembleClassifier(bnens.BootstrapEnsembleClassifier(Chain(), 3), 2),
        bnens.PrunedEnsembleClassifier(Chain(), 1),
        bnens.SemiSupervisedClassifier(Chain()),
    ],
)
@pytest.mark.parametrize("as_array", [False, True])
def test_a_subclass_s_fit_is_called_in_every_wrapper(wrapper, as_array):
    X, y = discrete_table(0, n_rows=300)
    X = X.to_numpy() if as_array else X
    wrapper.fit(X, y)
    assert {len(network.structure.features) - len(network.structure.arcs) for network in wrapper.networks_} == {1}
    assert min(len(network.structure.features) for network in wrapper.networks_) > 3
    assert wrapper.score(X, y) > 0.6
    assert bnens.explain(wrapper, X).abs().to_numpy().max() > 0.5


def test_a_subclass_s_fit_is_called_on_files(tmp_path, small_chunks):
    X, y = discrete_table(0, n_rows=3000)
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(UserWarning, match="cannot stream"):
        assert len(scale.fit_files(Chain(), tmp_path / "rows.csv", target="label").network_.structure.arcs) == 4


def test_an_unknown_kind_of_node_is_not_saved_as_a_known_one(tmp_path):
    class Tempered(Mean):
        def term(self, scores):
            return (scores.probabilities + 1) / 4

    model = bnens.SubspaceADEClassifier(2).fit(*discrete_table(0))
    fitted = fitted_model(model)
    install(model, replace(fitted, child=Tempered(fitted.members)))
    with pytest.raises(ModelFileError, match="Tempered is no kind of node"):
        bnens.save(model, tmp_path / "model")


def test_a_pruned_forest_has_intervals():
    X, y = discrete_table(0, n_rows=400)
    model = bnens.PrunedEnsembleClassifier(bnens.BayesForestClassifier(6), 3, random_state=0).fit(X, y)
    assert model.ensemble_.counts_.table().sum() == 400
    lower, upper = bayes.predict_interval(model, X[:20], train=(X, y), draws=200, random_state=0, fixed_structure=True)
    assert 0.02 < (upper - lower).mean() < 0.3
