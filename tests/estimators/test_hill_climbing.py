"""HillClimbingClassifier as a user meets it."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import HillClimbingClassifier
from bnens.exceptions import FittingWarning, ParameterError, StructureError

CRITERIA = ["loo", "bic", "bdeu"]


def xor_table(n_rows=600, n_noise=3, seed=0):
    """The class is a xor b, but for one row in ten."""
    random = np.random.default_rng(seed)
    names = ["a", "b", *(f"noise{i}" for i in range(n_noise))]
    X = pd.DataFrame(random.integers(2, size=(n_rows, len(names))), columns=names)
    return X.astype(str), X["a"] ^ X["b"] ^ (random.random(n_rows) < 0.1)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_it_finds_a_pair_that_says_nothing_alone_and_keeps_its_steps(criterion, tmp_path):
    X, y = xor_table()
    model = HillClimbingClassifier(criterion=criterion).fit(X, y)
    assert model.selected_features_ == ("a", "b")
    assert model.score(X, y) > 0.85
    assert model.steps_["move"][0] == "add feature"
    bnens.save(model, tmp_path / "model")
    pd.testing.assert_frame_equal(bnens.load(tmp_path / "model").steps_, model.steps_)


@pytest.mark.parametrize("moves", ["arcs", "superparent"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_constraints_hold(criterion, moves):
    X, y = xor_table()
    model = HillClimbingClassifier(
        criterion=criterion, moves=moves, select_features=False, required=[("noise0", "a")], forbidden=[("b", "a")]
    )
    assert {("noise0", "a"), ("a", "b")} <= set(model.fit(X, y).network_.structure.arcs)
    model.set_params(select_features=True, forbidden=[("a", "b"), ("b", "a")])
    arcs = set(model.fit(X, y).network_.structure.arcs)
    assert ("noise0", "a") in arcs
    assert not arcs & {("a", "b"), ("b", "a")}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"criterion": "aic"}, ParameterError, "criterion"),
        ({"moves": "tabu"}, ParameterError, "moves"),
        ({"max_parents": -1}, ParameterError, "max_parents"),
        ({"select_features": "no"}, ParameterError, "select_features"),
        ({"numeric": "gaussian"}, ParameterError, "Gaussian features, such as 'number'"),
        ({"required": [("a", "b"), ("b", "a")]}, StructureError, "cycle"),
        ({"moves": "superparent", "required": [("a", "b"), ("noise0", "b")]}, StructureError, "'a' -> 'b'"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    X, y = xor_table()
    with pytest.raises(error, match=message):
        HillClimbingClassifier(**arguments).fit(X.assign(number=np.linspace(0, 1, len(X))), y)


def test_with_no_useful_feature_it_warns_and_gives_the_class_shares():
    X = pd.DataFrame({"a": list("uuvv") * 10, "constant": 1.0})
    with pytest.warns(FittingWarning, match="no feature"):
        model = HillClimbingClassifier().fit(X, [0, 1] * 20)
    assert model.selected_features_ == ()
    assert model.steps_.empty
    np.testing.assert_allclose(model.predict_proba(X), 0.5)


@pytest.mark.parametrize("criterion", ["bic", "bdeu"])
def test_chunks_equal_one_fit(criterion):
    X, y = xor_table()
    whole, chunked = HillClimbingClassifier(criterion=criterion).fit(X, y), HillClimbingClassifier(criterion=criterion)
    for rows in (slice(5), slice(5, None)):
        chunked.partial_fit(X[rows], y[rows], schema=whole.schema_)
    pd.testing.assert_frame_equal(chunked.steps_, whole.steps_)
    np.testing.assert_allclose(chunked.predict_proba(X), whole.predict_proba(X))
    assert not hasattr(HillClimbingClassifier(), "partial_fit")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_frequencies_equal_repeated_rows(criterion):
    X, y = xor_table(200)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    rows = np.repeat(np.arange(len(X)), weights)
    weighted = HillClimbingClassifier(criterion=criterion).fit(X, y, weights)
    repeated = HillClimbingClassifier(criterion=criterion).fit(X.iloc[rows], y.iloc[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


@pytest.mark.parametrize("criterion", ["bic", "bdeu"])
def test_a_parent_gains_nothing_by_being_often_missing(criterion):
    X, y = xor_table()
    X.loc[50:, "noise0"] = None
    model = HillClimbingClassifier(criterion=criterion, missing="marginalize").fit(X, y)
    assert model.selected_features_ == ("a", "b")


def test_gaussian_features_are_linked_by_their_evidence():
    random = np.random.default_rng(0)
    y, (a, error, noise) = random.integers(2, size=300), random.normal(size=(3, 300))
    X = pd.DataFrame({"a": a, "b": (2 * y - 1) * a + 0.2 * error, "noise": noise, "word": list("uvw") * 100})
    model = HillClimbingClassifier(criterion="bdeu", numeric="gaussian", select_features=False).fit(X, y)
    ((parent, child),) = model.network_.structure.arcs
    assert {parent, child} == {"a", "b"}
    # Alone, no feature says anything of the class.
    assert model.network_.structure.classless == {parent, "noise", "word"}
    found = bnens.Structure({child: [parent], "noise": []}, classless=[parent, "noise"])
    after, before = (
        bnens.bayes.log_evidence(bnens.ANBClassifier(structure, numeric="gaussian").fit(X, y))
        for structure in (found, bnens.Structure.naive(["a", "b", "noise"]))
    )
    assert model.steps_.query("feature != 'word'")["gain"].sum() == pytest.approx(after - before, abs=1e-4)


@pytest.mark.parametrize("criterion", ["loo", "bic"])
def test_a_wide_table_with_large_categories(criterion):
    X, y = xor_table(3000, n_noise=60)
    levels = np.random.default_rng(1).integers(3000, size=(2, len(X))).astype(str)
    X = X.assign(first=levels[0], second=levels[1], last=(y ^ (np.arange(len(X)) % 10 == 0)).astype(str))
    model = HillClimbingClassifier(criterion=criterion).fit(X, y)
    assert "last" in model.selected_features_
    assert not {("first", "second"), ("second", "first")} & set(model.network_.structure.arcs)
    if criterion == "bic":
        with pytest.raises(StructureError, match="max_parents"):
            HillClimbingClassifier(criterion="bic").partial_fit(X, y)


def test_a_bootstraps_copies_do_not_pass_for_evidence():
    X, y = xor_table()
    X["identifier"] = np.arange(len(X)).astype(str)
    bagged = bnens.BootstrapEnsembleClassifier(HillClimbingClassifier(), n_estimators=3, random_state=0).fit(X, y)
    for network in bagged.networks_:
        assert {"a", "b"} <= set(network.structure.features)
        assert "identifier" not in network.structure.features


def test_unlabeled_rows_refine_the_network_of_the_labeled_ones():
    X, y = xor_table()
    model = bnens.SemiSupervisedClassifier(HillClimbingClassifier()).fit(X, y.where(y.index < 100))
    assert model.network_.structure.arcs
    assert model.score(X, y) > 0.85
