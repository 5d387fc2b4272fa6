import numpy as np
import pytest

from bnens._core.data.dataset import Dataset
from bnens._core.data.folds import assign_folds, table_folds


def count(first, second, weights=None):
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1 if weights is None else weights)
    return table


@pytest.mark.parametrize("make_random", [np.random.default_rng, np.random.RandomState])
def test_every_class_is_spread_evenly_and_unlabeled_rows_have_no_fold(make_random):
    labels = np.repeat([-1, 0, 1, 2], [4, 100, 13, 2])
    rows, folds, weights = assign_folds(labels, 5, make_random(0))
    assert (rows.tolist(), weights.tolist()) == (list(range(119)), [1] * 119)
    assert (folds[:4] == -1).all()
    assert np.ptp(count(labels[4:], folds[4:]), axis=1).max() == 1
    assert np.bincount(folds[4:]).tolist() == [23] * 5


def test_groups_are_whole_and_balanced():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(500), random.integers(1, 20, 500))
    labels = (groups % 25 == 0).astype(int)
    first, second = (assign_folds(labels, 5, random, groups=-7 * groups).folds for _ in range(2))
    assert ((count(groups, first) > 0).sum(axis=1) == 1).all()
    assert np.bincount(first) == pytest.approx(len(groups) / 5, rel=0.05)
    assert (count(groups, first)[::25] > 0).sum(axis=0).tolist() == [4] * 5
    assert (count(first, second) > 0).all()


@pytest.mark.parametrize("scale", [1, 1.5, 1e12])
def test_frequencies_are_split_and_add_up(scale):
    labels, frequencies = np.array([0, 0, 1, 1, -1]), scale * np.array([1, 299, 40, 60, 5])
    rows, folds, weights = assign_folds(labels, 4, np.random.default_rng(0), frequencies=frequencies)
    np.testing.assert_allclose(np.bincount(rows, weights), frequencies)
    assert folds[rows == 4].tolist() == [-1]
    by_class = count(labels[rows[:-1]], folds[:-1], weights[:-1])
    np.testing.assert_allclose(by_class, scale * np.array([[75] * 4, [25] * 4]), rtol=0.02)


def test_a_frequency_varies_over_the_folds_as_its_observations_would():
    rows, folds, weights = assign_folds(np.zeros(2000, int), 2, np.random.default_rng(0), frequencies=np.full(2000, 8))
    assert count(rows, folds, weights)[:, 0].var() == pytest.approx(8 / 4, rel=0.1)


def test_a_table_s_copies_join_its_groups():
    random = np.random.default_rng(0)
    originals = np.tile(np.arange(200), 2)
    groups = np.concatenate([np.arange(200) // 2, 100 + np.arange(200)])
    labeled = Dataset.of(random.normal(size=(200, 4))[originals], originals % 2, groups=groups)
    folds = table_folds(labeled, 5, random).folds
    for together in (originals, groups):
        assert ((count(together, folds) > 0).sum(axis=1) == 1).all()
    assert np.bincount(folds).tolist() == [80] * 5


def test_only_true_frequencies_are_split():
    random = np.random.default_rng(0)
    measured = Dataset.of(random.normal(size=(100, 4)), np.arange(100) % 2, random.integers(5, 30, 100))
    counted = Dataset.of([["u"], ["u"], ["v"], ["v"]], [0, 1, 0, 1], [50, 20, 30, 90])
    assert len(table_folds(measured, 3, random).rows) == 100
    assert len(table_folds(measured, 3, random, "frequency").rows) > 250
    assert len(table_folds(counted, 3, random).rows) == 12
