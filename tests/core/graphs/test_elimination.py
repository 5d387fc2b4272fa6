"""Variable elimination against the whole joint, and its orders against the best ones."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import logsumexp

from bnens._core.graphs.elimination import (
    Elimination,
    LogFactor,
    fewest_neighbors,
    fewest_states,
    greedy_steps,
    log_marginal,
    plan_elimination,
)
from bnens.exceptions import StructureError


def random_tables(random, names):
    sizes = dict(zip(names, random.integers(2, 5, len(names)), strict=True))
    tables = {}
    for position, name in enumerate(names):
        parents = [str(other) for other in random.permutation(list(names[:position])) if random.random() < 0.5]
        table = random.dirichlet(np.ones(sizes[name]), size=[sizes[parent] for parent in parents])
        tables[name] = LogFactor((*parents, name), np.log(table))
    return tables


@pytest.mark.parametrize("seed", range(8))
def test_a_marginal_equals_the_sum_of_the_whole_joint(seed):
    random = np.random.default_rng(seed)
    tables = random_tables(random, "abcdefg")
    kept = random.permutation(list(tables))[: 1 + seed % 3].tolist()
    subscripts = ",".join("".join(table.variables) for table in tables.values()) + "->" + "".join(kept)
    expected = np.einsum(subscripts, *(np.exp(table.logs) for table in tables.values()))
    np.testing.assert_allclose(np.exp(log_marginal(tables, kept, "")), expected, rtol=1e-12)


@pytest.mark.parametrize("size", [3, 12], ids=["in logs", "by matrices"])
@pytest.mark.parametrize("spread", [1, 30, 2000])
@pytest.mark.parametrize("varying", ["abcd", "b"])
def test_sums_and_slopes_keep_zeros_and_tiny_terms(size, spread, varying):
    """With the widest spread, a product of probabilities underflows under any scale, or under one for a whole table."""
    random = np.random.default_rng(0)
    factors = []
    for scope in ("abc", "bda", "dc"):
        logs = random.normal(size=(size,) * len(scope)) - 900
        logs += spread * random.normal(size=[size if name in varying else 1 for name in scope])
        factors.append(LogFactor(tuple(scope), np.where(random.random(logs.shape) < 0.3, -np.inf, logs)))
    factors[0].logs[:, 0] = -np.inf
    terms = [factor.over("abcd") for factor in factors]
    found = Elimination(factors, "adc", "b", keep_steps=True)
    np.testing.assert_allclose(found.logs, logsumexp(sum(terms), axis=(0, 2, 3)), rtol=1e-12)
    np.testing.assert_allclose(found.slopes([2])[2].over("bcd"), logsumexp(sum(terms[:2]), axis=0), rtol=1e-12)
    np.testing.assert_allclose(found.slopes([0])[0].over("abc"), logsumexp(sum(terms[1:]), axis=3), rtol=1e-12)
    np.testing.assert_allclose(Elimination(factors, "adc", "b", maximize=True).logs, sum(terms).max(axis=(0, 2, 3)))


def test_only_ancestors_are_summed():
    """Each two roots have a child, so a sum over everything would join all twelve."""
    roots = [f"r{i}" for i in range(12)]
    tables = {name: LogFactor((name,), np.log(np.full(10, 0.1))) for name in roots}
    for pair in itertools.combinations(roots, 2):
        tables["".join(pair)] = LogFactor((*pair, "".join(pair)), np.zeros((10, 10, 1)))
    np.testing.assert_allclose(log_marginal(tables, ["r0r1"], ""), [0], atol=1e-12)
    with pytest.raises(StructureError, match=r"past the limit of .* cells\. Ask for less\."):
        log_marginal(tables, list(tables)[12:], "Ask for less.")


def test_a_tree_never_joins_more_than_an_arc():
    """Taking the fewest states first would start in the middle, and join the small ends' large neighbors."""
    sizes = {"a": 3000, "b": 100, "c": 2, "d": 100, "e": 3000}
    plan = plan_elimination(list(itertools.pairwise(sizes)), sizes)
    assert plan.most_states == 300_000


def test_filling_in_least_beats_the_quicker_orders_on_some_graphs():
    n_better = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        sizes = {f"v{i}": int(random.integers(2, 8)) for i in range(30)}
        scopes = [random.choice(list(sizes), 3, replace=False).tolist() for _ in range(25)]
        quick = min(
            max(math.prod(map(sizes.get, clique)) for _, clique in greedy_steps(scopes, sizes, heuristic))
            for heuristic in (fewest_states, fewest_neighbors)
        )
        plan = plan_elimination(scopes, sizes)
        assert sorted(plan.order) == sorted(sizes)
        assert plan.most_states <= max(quick, 4096)
        n_better += plan.most_states < quick
    assert n_better >= 3
