"""A classifier as tables whose entries add up to each class's log score, for programs that can only look cells up."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log


class LogTables(NamedTuple):
    """The class probabilities are the softmax of `intercept` plus one cell of each table.

    A row that is impossible in every class has no answer.

    Attributes
    ----------
    intercept : (n_classes,)
    scopes : the features of each table
    table : builds the table at a position, (n_classes, n_states + 1, ...). A feature's last slot is for a hidden
        cell. A cell is NaN if no lookup gives the answer, because a feature has to be summed out.
    """

    schema: Schema
    intercept: np.ndarray
    scopes: Sequence[tuple[str, ...]]
    table: Callable[[int], np.ndarray]


def family_logs(probabilities: np.ndarray) -> np.ndarray:
    """P(child | class, parents), which is (n_classes, *parents, child), as one of `LogTables`' tables."""
    n_features = probabilities.ndim - 1
    logs = safe_log(probabilities)
    for axis in range(1, n_features + 1):
        widths = [(0, int(other == axis)) for other in range(logs.ndim)]
        if logs.shape[axis] == 1:  # a hidden feature can only be in its one state
            logs = np.pad(logs, widths, mode="edge")
        else:
            logs = np.pad(logs, widths, constant_values=np.nan)
    if probabilities.shape[-1] == 1:
        return np.zeros_like(logs)
    # A hidden child sums to one. If a known feature depends on it, that feature's table has the NaN.
    logs[..., -1] = 0.0
    return logs
