"""Cut points against a plain recursion and NumPy's quantiles."""

import numpy as np
import pytest
from scipy.stats import entropy

from bnens._core.data import mdl
from bnens._core.data.cuts import learn_cuts
from bnens._core.data.mdl import CutRows, SortedByClass


def plain_mdl_cuts(values, labels, weights):
    def describe(rows):
        counts = np.bincount(labels[rows], weights[rows])
        return counts.sum(), entropy(counts, base=2), np.count_nonzero(counts)

    def bits_left(cut):
        return sum(total * bits for total, bits, _ in (describe(values <= cut), describe(values > cut)))

    distinct = np.unique(values)
    if len(distinct) < 2:
        return []
    cut = min((distinct[1:] + distinct[:-1]) / 2, key=bits_left)
    sides = [values <= cut, values > cut]
    total, bits, present = describe(slice(None))
    delta = sum(k * side_bits for _, side_bits, k in map(describe, sides)) - present * bits
    if total * bits - bits_left(cut) <= np.log2(max(total - 1, 1)) + np.log2(3.0**present - 2) + delta:
        return []
    left, right = (plain_mdl_cuts(values[side], labels[side], weights[side]) for side in sides)
    return [*left, cut, *right]


@pytest.mark.parametrize("whole_weights", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_mdl_cuts_equal_the_plain_recursion(seed, whole_weights):
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=300).astype(np.int32)
    values = (2 * labels + random.normal(size=300)).round(1)
    weights = random.integers(1, 3, 300).astype(float) if whole_weights else random.uniform(0.5, 1.5, 300)
    expected = plain_mdl_cuts(values, labels, weights)
    assert len(expected) >= 3
    np.testing.assert_allclose(learn_cuts("mdl", 10, values, CutRows(labels, weights)), expected)


COLUMNS = {
    "distinct": lambda values: values,
    "tied": lambda values: values.round(1),
    "mostly one value": lambda values: np.maximum(values, 2),
    "adjacent floats": lambda values: 1 + values.round() * 2.0**-52,
    "infinite": lambda values: np.where(np.abs(values - 1) > 2, np.copysign(np.inf, values), values),
    "missing": lambda values: np.where(np.arange(len(values)) % 3, values, np.nan),
}


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize(("n_classes", "heaviest"), [(2, 1), (4, 1), (4, 5), (40, 1)])
def test_ruling_out_blocks_gives_the_cuts_of_scoring_every_row(column, n_classes, heaviest, monkeypatch):
    random = np.random.default_rng(n_classes)
    labels = random.integers(-1, n_classes, size=6000).astype(np.int32)
    values = COLUMNS[column](4 * labels / n_classes + random.normal(size=6000))
    rows = CutRows(labels, random.integers(1, heaviest + 1, 6000).astype(float))
    expected = learn_cuts("mdl", 10, values, rows)
    assert expected
    monkeypatch.setattr(mdl, "_is_long", lambda n_rows, n_classes: n_rows >= 100)
    assert learn_cuts("mdl", 10, values, rows) == expected


def test_the_lower_of_two_tied_cuts_is_the_best_in_a_long_column():
    labels = np.repeat([0, 1, 0], 10_000).astype(np.int32)
    column = SortedByClass(np.arange(30_000.0), CutRows(labels, np.ones(30_000)))
    first_past_the_cut = mdl._accepted_cut(column, column.present, np.array([20_000.0, 10_000.0]))
    assert column.values[first_past_the_cut].min() == 10_000


def test_quantile_cuts_equal_numpy():
    values = np.random.default_rng(0).normal(size=200)
    cuts = learn_cuts("quantile", 4, values, CutRows(np.zeros(200, np.int32), np.ones(200)))
    np.testing.assert_allclose(cuts, np.quantile(values, [0.25, 0.5, 0.75], method="midpoint"))
