"""Each pool against its formula, and each fused kernel against the plain recursion."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bnens
from bnens._core.nodes.combining import Combination
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.pools import Blend, LogSum, Mean, Mixture
from bnens._core.nodes.scoring import Scoring
from bnens._estimators.access import fitted_model
from bnens._storage.nodes import KINDS
from bnens.combiners import Combiner
from tests.helpers import ROOT, discrete_table, mixed_table

STRUCTURES = [{"a": ["b"], "c": []}, {"b": ["c"], "a": []}, {"c": ["a", "b"]}]


@pytest.fixture(scope="module")
def leaves():
    """Three networks, some rows with missing values, and the networks' joints by enumeration: (3, n_rows, 3)."""
    X, y = discrete_table(0, n_features=3)
    model = bnens.EnsembleClassifier(STRUCTURES).fit(X, y)
    encoded = fitted_model(model).encode(X)
    joints = np.zeros((len(STRUCTURES), len(X), 3))
    for joint, network in zip(joints, model.networks_, strict=True):
        operands = [network.table("label").to_numpy()[0], [3]]
        for name in "abc":
            family = network.structure.family(name)
            shape = [3, *(model.schema_[other].n_states for other in family)]
            operands += [network.table(name).to_numpy().reshape(shape), [3, *map("abc".index, family)]]
        whole = np.einsum(*operands, [0, 1, 2, 3])
        for row, codes in enumerate(encoded.codes.T):
            states = [slice(None) if code == size else [code] for code, size in zip(codes, whole.shape, strict=False)]
            joint[row] = whole[states[0]][:, states[1]][:, :, states[2]].sum(axis=(0, 1, 2))
    return tuple(map(NetworkLeaf, fitted_model(model).networks)), encoded, joints


def normalized(values):
    return values / values.sum(axis=-1, keepdims=True)


POOLS = {
    "mean": (Mean, lambda joints: normalized(joints).mean(axis=0)),
    "log sum": (LogSum, lambda joints: normalized(joints.prod(axis=0))),
    "mixture": (Mixture, lambda joints: normalized(joints.sum(axis=0))),
    "mixture with a child twice": (
        lambda children: Mixture((*children, children[0])),
        lambda joints: normalized(joints.sum(axis=0) + joints[0]),
    ),
    "blend": (
        lambda children: Blend(children, np.array([0.7, 0.4])),
        lambda joints: normalized(
            normalized(joints).mean(axis=0) ** 0.7 * normalized(joints).prod(axis=0) ** (0.4 / len(joints))
        ),
    ),
    "max": (
        lambda children: Combination(children, Combiner("max")),
        lambda joints: normalized(normalized(joints).max(0)),
    ),
}


@pytest.mark.parametrize(("make", "formula"), POOLS.values(), ids=POOLS)
def test_a_pool_has_its_formula(make, formula, leaves):
    children, encoded, joints = leaves
    pool = make(children)
    np.testing.assert_allclose(pool.proba(encoded), formula(joints), rtol=1e-10)
    np.testing.assert_allclose(pool.log_proba(encoded), np.log(formula(joints)), rtol=1e-10)
    *_, last_stage = pool.staged_scores(encoded)
    np.testing.assert_allclose(last_stage.probabilities, formula(joints), rtol=1e-10)


@pytest.mark.parametrize("make", [make for make, _ in POOLS.values()], ids=POOLS)
def test_a_pool_hides_a_feature_as_if_it_were_missing(make, leaves):
    children, encoded, _ = leaves
    pool = make(children)
    features, scores = pool.without_each(encoded)
    for slot, name in enumerate(features):
        codes = encoded.codes.copy()
        codes[slot] = pool.schema[name].n_states
        np.testing.assert_allclose(scores.probabilities[slot], pool.proba(replace(encoded, codes=codes)), rtol=1e-10)
    np.testing.assert_allclose(softmax(scores.logs[-1], axis=1), pool.proba(encoded), rtol=1e-10)


def test_a_mean_keeps_logs_that_its_probabilities_lose():
    y = np.arange(200) % 2
    X = pd.DataFrame({f"x{j}": y for j in range(400)}).astype("category")
    halves = [bnens.Structure.naive(X.columns[:200]), bnens.Structure.naive(X.columns[200:])]
    model = bnens.EnsembleClassifier(halves, weight_kind="frequency").fit(X, y)
    assert model.predict_proba(X[:1])[0, 1] == 0
    # Each of a member's 200 features has the likelihood ratio (0 + 1) / (100 + 1).
    assert model.predict_log_proba(X[:1])[0, 1] == pytest.approx(-200 * np.log(101))


class WithoutKernels(Scoring):
    allows_kernels = False


@pytest.mark.parametrize(
    ("card", "settings"),
    [("irsade", {}), ("fork_ade", {}), ("aode", {}), ("weighted_aode", {}), ("aode", {"min_support": 30})],
)
def test_a_fused_kernel_equals_the_recursion(card, settings):
    X, y = mixed_table(0, missing=0.2)
    fitted = fitted_model(bnens.from_card(card, **settings).fit(X, y))
    encoded = fitted.encode(X)
    np.testing.assert_allclose(fitted.proba(encoded), fitted.scores(WithoutKernels(encoded)).probabilities, rtol=1e-10)
    assert any(vars(node).get("_lookups") or vars(node).get("_kernel") for node in fitted.walk())


def test_the_manual_s_new_pool_has_every_tool(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL)
    assert len(example.splitlines()) < 40
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(KINDS, "median", None)  # so that the example's entry is taken out again
    names = {"__name__": __name__}
    exec(example, names)
    model, X, y = names["model"], names["X"], names["y"]

    def median(rows):
        return normalized(np.median(bnens.members.member_probabilities(model, rows), axis=1))

    np.testing.assert_allclose(model.predict_proba(X), median(X))
    np.testing.assert_allclose(bnens.load("median.bnens").predict_proba(X), median(X))
    evidence = bnens.explain(model, X[:5], method="hide")
    answers = median(X[:5]).argmax(axis=1)
    known, hidden = (median(rows)[range(5), answers] for rows in (X[:5], X[:5].assign(proline=np.nan)))
    np.testing.assert_allclose(evidence["proline"], np.log(known / (1 - known) / (hidden / (1 - hidden))))
    lower, upper = bnens.bayes.predict_interval(
        model, X[:5], train=(X, y), draws=200, random_state=0, fixed_structure=True
    )
    assert ((lower < median(X[:5])) & (median(X[:5]) < upper)).all()
