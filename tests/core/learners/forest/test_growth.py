"""The kernels that grow a forest's network, against refitting and against NumPy."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import ANBClassifier, BackOff
from bnens._core.families.categorical.priors import USUAL_PER_STATE
from bnens._core.learners.forest.growth import (
    NO_FACTOR,
    Sample,
    UnitBatch,
    Units,
    grow,
    held_out_factors,
    held_out_prior,
)
from tests.helpers import discrete_table


def as_sample(X, y, weights, groups=None):
    schema = bnens.Schema.learn(X, y)
    sizes = np.array([column.n_states for column in schema.columns])
    batch = UnitBatch(schema.encode(X), pd.factorize(y, sort=True)[0].astype(np.int32), weights, groups)
    return schema, Sample(batch.encoded.codes.astype(np.uint32), sizes, batch.units())


@pytest.mark.parametrize(("strength", "n_scored", "group_size"), [(2.0, 30, 1), (50.0, 10, 1), (2.0, 10, 4)])
def test_held_out_factors_equal_refitting_without_the_row_or_its_group(strength, n_scored, group_size):
    X, y = discrete_table(1, n_rows=30, n_features=3, missing=0)
    weights, groups = np.random.default_rng(0).uniform(0.5, 3, 30), np.arange(30) // group_size
    schema, sample = as_sample(X, y, weights, groups if group_size > 1 else None)
    factors = held_out_factors(sample, np.array([1, 2, 0]), strength, 3, n_scored)
    for depth, parents in enumerate([[], ["c"], ["c", "a"]]):
        for row in range(n_scored):
            model = ANBClassifier({"b": parents}, prior=BackOff(strength, USUAL_PER_STATE), weight_kind="frequency")
            model.partial_fit(X, y, sample_weight=weights * (groups != groups[row]), schema=schema)
            column = model.network_.table("b")[X["b"][row]]
            expected = [column[(label, *X.loc[row, parents]) if parents else label] for label in schema.classes]
            np.testing.assert_allclose(factors[depth, :, row], expected)


def plain_grow(sample, proposals, strengths, prior):
    """Each proposal's choices, scored from scratch."""
    truth = sample.units.labels[: prior.shape[1]] == np.arange(len(prior))[:, None]

    def loss(factors):
        joint = prior * np.prod(list(factors.values()), axis=0)
        return ((joint / joint.sum(axis=0) - truth) ** 2).sum() + 0.3 * len(factors)

    kept, families = {}, {}
    for proposal in proposals:
        child, family = proposal[0], proposal[proposal >= 0]
        factors = held_out_factors(sample, family, strengths[child], *prior.shape)
        others = {feature: factor for feature, factor in kept.items() if feature != child}
        choices = [(others, []), *(({**others, child: f}, family[: d + 1].tolist()) for d, f in enumerate(factors))]
        for choice, chosen_family in choices:
            if loss(choice) < loss(kept) - 1e-7:
                kept, families[child] = choice, chosen_family
    return {child: families[child] for child in kept}


@pytest.mark.parametrize("seed", range(4))
def test_growth_equals_a_plain_greedy_search(seed):
    random = np.random.default_rng(seed)
    _, sample = as_sample(*discrete_table(seed, n_rows=200, missing=0), np.ones(200))
    proposals = np.array([[child, *random.permutation(child), -1, -1][:3] for child in [*range(5)] * 3])
    strengths, prior = random.uniform(1, 9, 5), held_out_prior(sample.units, 3, 150)
    kept, depths = grow(sample, proposals, strengths, 3, np.ones(150))
    grown = {j: proposals[kept[j], : depths[j] + 1].tolist() for j in np.flatnonzero(depths != NO_FACTOR)}
    assert grown
    assert grown == plain_grow(sample, proposals, strengths, prior)


@pytest.mark.parametrize("n_scored", [30, 400, 600])
def test_rows_that_are_alike_get_the_factors_that_each_would_get_alone(monkeypatch, n_scored):
    random = np.random.default_rng(0)
    sizes = np.array([2, 3, 2, 4])
    codes = random.integers(sizes[:, None] - [[0], [0], [0], [1]], size=(4, 600)).astype(np.uint32)
    codes[3, 5] = 3  # a value that only one row has
    frequencies = random.integers(1, 3, 600).astype(float)
    frequencies[5] = 1.0
    sample = Sample(codes, sizes, Units(random.integers(3, size=600), frequencies, np.ones(600), np.arange(601)))
    family = np.array([3, 0, 2, 1])
    together = held_out_factors(sample, family, 2.0, 3, n_scored)
    monkeypatch.setattr("bnens._core.learners.forest.growth._LEAST_ROWS_PER_PATTERN", 1000)
    np.testing.assert_array_equal(together, held_out_factors(sample, family, 2.0, 3, n_scored))
