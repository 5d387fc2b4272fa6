"""Questions to the published networks that pgmpy ships, against pyAgrum, each with a target that has parents."""

import gzip
from importlib.resources import files

import numpy as np
import pandas as pd
import pyagrum
import pytest

import bnens
from bnens import queries

PUBLISHED = files("pgmpy") / "utils" / "example_models"
SMALL = [("asia", "lung"), ("alarm", "CO"), ("insurance", "Accident")]
LARGE = [("mildew", "lai_3"), ("barley", "ngtilg"), ("andes", "SNode_75"), ("water", "CBODD_12_30")]
NETWORKS = pytest.mark.parametrize(
    ("name", "target"), [*SMALL, *(pytest.param(*case, marks=pytest.mark.slow) for case in LARGE)]
)


def both(name, target, folder):
    """The model, pyAgrum's network, and the values of three leaves in a simulated row."""
    path = folder / "network.bif"
    path.write_bytes(gzip.decompress((PUBLISHED / f"{name}.bif.gz").read_bytes()))
    model, peer = bnens.interop.read(path, target), pyagrum.loadBN(str(path))
    for node in peer.nodes():
        peer.cpt(node).normalizeAsCPT()
    assert peer.parents(target)
    leaves = sorted(own for own in peer.names() if not peer.children(own))[:3]
    return model, peer, queries.simulate(model, 1, random_state=0).iloc[0][leaves].to_dict()


def peer_posterior(peer, target, given):
    inference = pyagrum.LazyPropagation(peer)
    inference.setEvidence({name: own if isinstance(own, list) else str(own) for name, own in given.items()})
    inference.addTarget(target)
    return pd.Series(inference.posterior(target).tolist(), peer.variable(target).labels())


def peer_log_joint(peer, values):
    row = peer.completeInstantiation()
    row.fromdict({name: str(value) for name, value in values.items()})
    return peer.log2JointProbability(row) * np.log(2)


@NETWORKS
def test_queries_and_explanations_agree_with_pyagrum(name, target, tmp_path):
    model, peer, given = both(name, target, tmp_path)
    root = min(own for own in peer.names() if not peer.parents(own))
    weights = np.linspace(1, 0.1, peer.variable(root).domainSize()).tolist()
    likelihood = {root: dict(zip(model.schema_[root].states, weights, strict=True))}
    found = queries.query(model, [target, root], given, likelihood=likelihood).rename(str)
    for variable in (target, root):
        expected = peer_posterior(peer, variable, given | {root: weights})
        np.testing.assert_allclose(found.groupby(variable).sum()[expected.index], expected, atol=1e-6)

    # No draw beats the explanation, and no change of one variable does.
    best = {**given, **queries.most_probable(model, given)}
    rivals = queries.simulate(model, 50, given=given, random_state=0).to_dict("records")
    rivals += [best | {own: state} for own in best.keys() - given for state in peer.variable(own).labels()]
    assert peer_log_joint(peer, best) == pytest.approx(max(peer_log_joint(peer, rival) for rival in rivals), abs=1e-5)


@NETWORKS
@pytest.mark.filterwarnings("ignore:Some rows have empty cells")
def test_every_tool_answers_with_one_leaf_observed(name, target, tmp_path):
    model, peer, given = both(name, target, tmp_path)
    leaf, value = given.popitem()
    given = {leaf: value}
    row = pd.DataFrame([dict.fromkeys(model.schema_.features) | given])
    expected = peer_posterior(peer, target, given)[[str(label) for label in model.classes_]]
    np.testing.assert_allclose(model.predict_proba(row)[0], expected, atol=1e-6)
    assert np.exp(queries.log_density(model, row)[0]) == pytest.approx(peer_posterior(peer, leaf, {})[str(value)])
    assert (bnens.explain(model, row).drop(columns=leaf).filter(model.schema_.features) == 0).all().all()
    assert queries.next_question(model, given).iloc[0] > 0
    assert np.isfinite(queries.log_density(model, queries.impute(model, row))).all()
    assert np.isfinite(queries.sensitivity(model, target, given)).all().all()
    drawn = queries.simulate(model, 4000, given=given, random_state=0)
    assert np.isfinite(queries.log_density(model, drawn)).all()
    shares = drawn[target].value_counts(normalize=True).reindex(model.classes_, fill_value=0)
    np.testing.assert_allclose(shares, expected, atol=0.035)


@pytest.mark.parametrize("target", ["smoke", "lung"])
def test_cells_that_are_each_most_probable_can_be_impossible_together(target):
    """Given these three, neither `tub` nor `lung` is more probable than not, but `either` is."""
    model = bnens.interop.read(PUBLISHED / "asia.bif.gz", target)
    given = {"asia": "yes", "xray": "yes", "dysp": "yes"}
    assert [queries.query(model, name, given).idxmax() for name in ("tub", "lung", "either")] == ["no", "no", "yes"]
    row = pd.DataFrame([dict.fromkeys(model.schema_.features) | given])
    unknown = [name for name in row if name not in given]
    assert tuple(queries.impute(model, row).loc[0, unknown]) == queries.query(model, unknown, given).idxmax()
