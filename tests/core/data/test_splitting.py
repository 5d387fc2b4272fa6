import numpy as np
import pandas as pd
import pytest

from bnens._core.data.dataset import Dataset
from bnens._core.data.splitting import Splitting
from bnens.exceptions import DataError

ROWS = np.arange(60)
# Every fifth row weighs nothing, and is left out.
WEIGHTS = ROWS % 5 / 2


def dataset(groups=None, times=None):
    X = pd.DataFrame({"row": ROWS + 0.5})
    return Dataset.of(X, np.where(ROWS % 2, "odd", "even"), WEIGHTS, groups=groups).with_source(X, WEIGHTS, times)


def splits_of(data, splitting):
    return splitting.splits(data, "auto", np.random.default_rng(0))


def test_all_that_belongs_to_a_row_travels_with_it():
    part = dataset(groups=ROWS // 10, times=-ROWS).take(np.array([47, 0, 9]))
    assert part.given.positions.tolist() == [59, 1, 12]
    assert part.X["row"].tolist() == part.table.columns[0].tolist() == [59.5, 1.5, 12.5]
    assert part.y.to_dict() == {59: "odd", 1: "odd", 12: "even"}
    assert part.weights.tolist() == [2, 0.5, 1]
    assert part.groups.tolist() == [5, 0, 1]
    assert part.times.tolist() == [0, 47, 38]


def test_periods_are_cut_from_the_times_that_a_part_has():
    part = dataset(times=ROWS).take(np.arange(0, 48, 8))
    splits = splits_of(part, Splitting.of(part, 0))
    assert [(split.train.tolist(), split.test.tolist()) for split in splits] == [
        ([0, 1], [2, 3]),
        ([0, 1, 2, 3], [4, 5]),
    ]


def test_fewer_groups_than_folds_are_refused_unless_folds_may_be_empty():
    data = dataset(groups=ROWS // 20)
    with pytest.raises(DataError, match="3 groups, too few for 5 folds"):
        splits_of(data, Splitting.of(data, 0, cv=5))
    splits = splits_of(data, Splitting(n_folds=5, n_repeats=1, allows_empty_folds=True))
    assert sorted(len(split.test) for split in splits) == [0, 0, 16, 16, 16]
