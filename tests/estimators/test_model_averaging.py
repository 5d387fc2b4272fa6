"""The combiner "evidence", against the sum over the structures of the probability of all the rows."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import bnens
from bnens import EnsembleClassifier, bayes, scale
from bnens.combiners import fit_combiner
from bnens.exceptions import ParameterError
from tests.helpers import mixed_table, numeric_table

STRUCTURES = [{"a": [], "b": []}, {"a": [], "b": ["a"]}, {"b": [], "c": ["b"]}, {"c": []}]
NEW = pd.DataFrame([(a, b, c) for a in "uv" for b in "uv" for c in "uv"], columns=list("abc"))


def table(n_rows=14):
    random = np.random.default_rng(3)
    y = np.arange(n_rows) % 2
    bits = (random.random((n_rows, 3)) < [0.2, 0.3, 0.4]) ^ y[:, None]
    return pd.DataFrame(np.array(["u", "v"])[bits], columns=list("abc")), y


def sequence_probability(structure, rows):
    """Row after row, by Laplace's rule of succession. A feature outside the structure has no parent, not even y."""
    families = {"y": [], **{name: ["y", *structure[name]] if name in structure else [] for name in "abc"}}
    seen, probability = Counter(), 1.0
    for row in rows:
        for name, parents in families.items():
            context = (name, *(row[parent] for parent in parents))
            probability *= (seen[context, row[name]] + 1) / (seen[context] + 2)
            seen.update([context, (context, row[name])])
    return probability


def enumerated(structures, prior, X, y):
    """The structures' posterior, and P(row, class, training rows) for the rows of NEW."""
    rows = X.assign(y=y).to_dict("records")
    posterior = np.multiply(prior, [sequence_probability(own, rows) for own in structures])
    joints = [
        [np.dot(prior, [sequence_probability(own, [*rows, {**new, "y": k}]) for own in structures]) for k in (0, 1)]
        for new in NEW.to_dict("records")
    ]
    return posterior / posterior.sum(), np.array(joints)


def normalized(joints):
    return joints / joints.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("form", [list, lambda structures: [bnens.ANBClassifier(own) for own in structures]])
@pytest.mark.parametrize("prior", [[1, 1, 1, 1], [1, 5, 0, 2]])
def test_it_equals_enumeration(form, prior, tmp_path):
    X, y = table()
    posterior, joints = enumerated(STRUCTURES, prior, X, y)
    assert np.sort(posterior)[-2] > 0.05
    bnens.save(EnsembleClassifier(form(STRUCTURES), combiner="evidence", weights=prior).fit(X, y), tmp_path / "model")
    model = bnens.load(tmp_path / "model")
    np.testing.assert_allclose(model.member_weights_, posterior)
    np.testing.assert_allclose(model.predict_proba(NEW), normalized(joints))
    without_a = normalized(joints[:4] + joints[4:])
    np.testing.assert_allclose(model.predict_proba(NEW[:4].assign(a=None)), without_a)
    two = enumerated(STRUCTURES[:2], prior[:2], X, y)[1]
    np.testing.assert_allclose(list(model.staged_predict_proba(NEW))[1], normalized(two))
    log_odds = np.diff(np.log(joints[:4])) - np.diff(np.log(without_a))
    np.testing.assert_allclose(bnens.explain(model, NEW[:4], label=1, method="hide")["a"], log_odds.ravel())


def test_subspaces_and_the_networks_of_ades_are_hypotheses():
    X, y = table()
    for model in bnens.SubspaceEnsembleClassifier(n_estimators=4), bnens.SubspaceADEClassifier(2):
        model.set_params(combiner="evidence", random_state=0).fit(X, y)
        structures = [network.structure.parents for network in model.networks_]
        joints = enumerated(structures, np.ones(len(structures)), X, y)[1]
        np.testing.assert_allclose(model.predict_proba(NEW), normalized(joints))


def test_chunks_files_and_pruning(tmp_path):
    X, y = table(30)
    expected = normalized(enumerated(STRUCTURES, np.ones(4), X, y)[1])
    model = EnsembleClassifier(STRUCTURES, combiner="evidence", weight_kind="frequency")
    model.partial_fit(X[:16], y[:16]).partial_fit(X[16:], y[16:])
    np.testing.assert_allclose(model.predict_proba(NEW), expected)
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    np.testing.assert_allclose(scale.fit_files(model, tmp_path / "rows.csv", target="y").predict_proba(NEW), expected)
    pruned = bnens.PrunedEnsembleClassifier(model, 2).fit(X, y)
    kept = enumerated([STRUCTURES[position] for position in pruned.kept_], np.ones(2), X, y)
    np.testing.assert_allclose(pruned.member_weights_, kept[0])
    np.testing.assert_allclose(pruned.predict_proba(NEW), normalized(kept[1]))
    interval = bayes.predict_interval(model, NEW, train=(X, y), random_state=0)
    assert (interval.lower < expected).all()
    assert (expected < interval.upper).all()


def test_gaussian_networks_weigh_by_their_bayes_factor():
    X, y = numeric_table(0, 25, missing=0)
    structures = [{"n0": [], "n1": []}, {"n0": [], "n1": ["n0"]}]
    evidences = [bayes.log_evidence(bnens.ANBClassifier(own, numeric="gaussian").fit(X, y)) for own in structures]
    model = EnsembleClassifier([*structures, {"n2": []}], combiner="evidence", numeric="gaussian").fit(X, y)
    np.testing.assert_allclose(normalized(model.member_weights_.to_numpy()[:2]), softmax(evidences))
    # The unit of a feature that only some networks have must not matter.
    weights, probabilities = model.member_weights_, model.predict_proba(X)
    X["n2"] *= 1000
    np.testing.assert_allclose(model.fit(X, y).member_weights_, weights)
    np.testing.assert_allclose(model.predict_proba(X), probabilities)


@pytest.mark.parametrize(
    ("model", "missing", "reason"),
    [
        (bnens.BootstrapEnsembleClassifier(n_estimators=2, random_state=0), 0, "different rows"),
        (EnsembleClassifier(["nb", "gaussian_nb"]), 0, "different ways"),
        (EnsembleClassifier(["nb", "aode"]), 0, "counted network"),
        (EnsembleClassifier(["nb", LogisticRegression()]), 0, "counted network"),
        (EnsembleClassifier([{"n0": []}], prior=bnens.BackOff()), 0, "BackOff"),
        (EnsembleClassifier([{"n0": []}], estimate="map"), 0, "mode"),
        (EnsembleClassifier([{"n0": ["n1"]}]), 0.1, "lack a parent"),
    ],
)
def test_what_has_no_evidence_is_refused(model, missing, reason):
    with pytest.raises(ParameterError, match=f'"evidence".*{reason}'):
        model.set_params(combiner="evidence").fit(*mixed_table(0, missing=missing))


def test_missing_leaves_are_no_obstacle_and_arrays_are():
    EnsembleClassifier([{"n0": []}, {"n1": []}], combiner="evidence").fit(*mixed_table(0, missing=0.1))
    with pytest.raises(ParameterError, match="networks"):
        fit_combiner("evidence")
