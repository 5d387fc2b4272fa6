"""The scores and the searches, against refitting and against pgmpy."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import ANBClassifier, BackOff, BDeu, HillClimbingClassifier, Structure
from bnens._core.families.priors import as_prior
from bnens._core.learners.forest.growth import UnitBatch
from bnens._core.learners.search.climbing import LEAST_GAIN, ParentSet
from bnens._core.learners.search.held_out import PRICE, HeldOutScore
from bnens.exceptions import StructureError


def tiny_table(seed, n_rows, n_classes=2):
    """b follows a and the class, c follows b, d follows the class, and e is noise."""
    random = np.random.default_rng(seed)

    def noisy(values, n_levels):
        return np.where(random.random(n_rows) < 0.15, random.integers(n_levels, size=n_rows), values % n_levels)

    y, a = random.integers(n_classes, size=n_rows), random.integers(3, size=n_rows)
    b = noisy(a + y, 3)
    X = pd.DataFrame({"a": a, "b": b, "c": noisy(b, 2), "d": noisy(y, 2), "e": random.integers(2, size=n_rows)})
    return X.astype(str), y


def refitted_score(structure, prior, X, y, weights=None):
    """The leave-one-out log likelihood of the class, from one fit for each distinct row."""
    weights = np.ones(len(y)) if weights is None else weights
    schema = bnens.NaiveBayesClassifier().fit(X, y).schema_
    rows = X[list(structure.features)].fillna("absent").assign(label=y)
    total = 0.0
    for alike in rows.groupby(list(rows)).indices.values():
        row = alike[0]
        others = weights - (np.arange(len(y)) == row)
        model = ANBClassifier(structure, prior=prior, weight_kind="frequency")
        model.partial_fit(X, y, sample_weight=others, schema=schema)
        total += weights[alike].sum() * model.predict_log_proba(X.iloc[[row]])[0, y[row]]
    return total


def price(structure):
    return PRICE * (len(structure.features) - len(structure.classless) + len(structure.arcs))


def neighbors(parents, features, max_parents):
    """Every network that differs by one arc, as {child: parents}, with the cyclic ones left out."""
    for parent, child in permutations(features, 2):
        if parent in parents[child]:
            removed = {**parents, child: [name for name in parents[child] if name != parent]}
            candidates = [removed, {**removed, parent: [*parents[parent], child]}]
        else:
            candidates = [{**parents, child: [*parents[child], parent]}]
        for candidate in candidates:
            if max(map(len, candidate.values())) <= max_parents:
                try:
                    yield Structure(candidate)
                except StructureError:
                    continue


@pytest.mark.parametrize("prior", [0.5, BDeu(4), BackOff({"b": 7}), BackOff(1, per_state=40)], ids=repr)
def test_held_out_gains_equal_refitting(prior):
    X, y = tiny_table(0, 30, n_classes=3)
    X.loc[:3, "c"] = None  # a leaf, for which dropping the factor is exact
    weights = np.random.default_rng(0).integers(1, 4, len(y)).astype(float)
    schema = bnens.NaiveBayesClassifier().fit(X, y).schema_
    score = HeldOutScore(schema, UnitBatch(schema.encode(X), y, weights, are_frequencies=True), as_prior(prior))
    score.apply({0: ParentSet(), 1: ParentSet((0,))})
    before = Structure({"b": ["a"]})
    start = refitted_score(before, prior, X, y, weights) - price(before)
    for changes, after in [
        ({2: ParentSet((1, 0))}, Structure({"b": ["a"], "c": ["b", "a"]})),
        ({0: ParentSet((1,)), 1: ParentSet()}, Structure({"a": ["b"]})),
        ({0: None}, Structure({"b": ["a"]}, classless=["a"])),
    ]:
        expected = refitted_score(after, prior, X, y, weights) - price(after) - start
        assert score.gain(changes) == pytest.approx(expected, abs=1e-8)


def test_the_gains_of_the_steps_add_up_to_the_fitted_models_score():
    X, y = tiny_table(1, 120)
    model = HillClimbingClassifier().fit(X, y)
    strengths = model.steps_.groupby("feature")["strength"].last().dropna().to_dict()
    structure = model.network_.structure
    refitted = ANBClassifier(structure, prior=BackOff(strengths, per_state=2.5)).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), refitted.predict_proba(X))
    no_feature = np.log(np.bincount(y)[y] / (len(y) + 1)).sum()
    expected = refitted_score(structure, BackOff(strengths, per_state=2.5), X, y) - price(structure) - no_feature
    assert model.steps_["gain"].sum() == pytest.approx(expected, abs=1e-4)


def test_no_arc_improves_the_result_under_refitting():
    X, y = tiny_table(2, 80)
    X = X[["a", "b", "d"]]
    found = HillClimbingClassifier(prior=1.0, select_features=False).fit(X, y).network_.structure
    assert found.arcs
    best = refitted_score(found, 1.0, X, y) - price(found)
    for other in neighbors(dict(found.parents), X.columns, 2):
        assert refitted_score(other, 1.0, X, y) - price(other) <= best + LEAST_GAIN


def test_superparent_search_equals_the_published_steps_under_refitting():
    X, y = tiny_table(3, 80)
    X = X[["a", "b", "c"]]

    def score(parents):
        return refitted_score(Structure(parents), 1.0, X, y) - price(Structure(parents))

    def ancestors(name):
        return {name}.union(*map(ancestors, parents[name]))

    parents, arcs = {name: [] for name in X}, []
    while True:
        orphans = {hub: [name for name in X if not parents[name] and name not in ancestors(hub)] for hub in X}
        hubs = [hub for hub in X if orphans[hub]]
        if not hubs:
            break
        hub = max(hubs, key=lambda hub: score(parents | {name: [hub] for name in orphans[hub]}))
        child = max(orphans[hub], key=lambda name: score(parents | {name: [hub]}))
        if score(parents | {child: [hub]}) <= score(parents) + LEAST_GAIN:
            break
        parents[child] = [hub]
        arcs.append((hub, child))
    steps = bnens.from_card("superparent_tan", prior=1.0).fit(X, y).steps_
    assert arcs
    assert list(zip(steps["parent"], steps["feature"], strict=True)) == arcs


@pytest.mark.parametrize("criterion", ["bic", "bdeu"])
def test_joint_scores_are_pgmpys_and_end_at_a_local_optimum(criterion):
    from pgmpy import structure_score

    X, y = tiny_table(4, 400)
    data = X.assign(y=y.astype(str))
    peer = structure_score.BIC(data) if criterion == "bic" else structure_score.BDeu(data, equivalent_sample_size=5)

    def score(structure):
        of_class = {name: () if name in structure.classless else ("y",) for name in X}
        return sum(peer.local_score(name, (*of_class[name], *structure.parents[name])) for name in X)

    model = HillClimbingClassifier(criterion=criterion, prior=BDeu(5), select_features=False).fit(X, y)
    found = model.network_.structure
    assert {frozenset(arc) for arc in found.arcs} == {frozenset("ab"), frozenset("bc")}
    assert model.steps_["gain"].sum() == pytest.approx(score(found) - score(Structure.naive(X)), abs=1e-4)
    assert max(map(score, neighbors(dict(found.parents), X.columns, 2))) <= score(found) + LEAST_GAIN
    flipped = (Structure(found.parents, classless=found.classless ^ {name}) for name in X)
    assert max(map(score, flipped)) <= score(found) + LEAST_GAIN
