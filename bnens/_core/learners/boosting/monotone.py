"""Monotone constraints: reading the argument `monotone`, imposing it on a table, and warning if the rows go against it.

A feature's *direction* is 1 if the log odds of the last of two classes may only rise with it, -1 if they may only fall,
and 0 if they are free. A sum of tables is monotone if each table is.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit
from scipy.stats import rankdata

from bnens._basics.arguments import listing
from bnens._core.counts.counts import prior_factors
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, feature_cells, position_of, resolve_feature, table_schema
from bnens._core.data.weights import independent_weights
from bnens._core.nodes.model import FittedModel
from bnens._core.rule_arguments import class_position
from bnens.exceptions import FittingWarning, ParameterError

_CHECKED_ROWS = 20_000
# The z score from which a trend against a constraint is taken to be real.
_CLEAR_TREND = 3.0
# A feature counts as erased if what the model kept of it is less than this fraction of the trend that it was denied.
_KEPT_FRACTION = 0.5


def n_ordered_states(column: Column) -> int:
    """How many of its first states have an order: its bins, or the levels of a boolean or an ordered Categorical."""
    if column.kind == "binned":
        return len(column.cuts) + 1
    return len(column.levels) if column.is_ordered else 0


def is_graded(column: Column) -> bool:
    """Whether its levels are grades, such as "low", "medium" and "high", so that neighbors are likely to be alike.

    Numbers that were made a category may be codes, and weekdays and months go round.
    """
    return column.is_ordered and len(column.levels) > 2 and isinstance(column.levels[0], str) and not column.calendar


def read_directions(monotone: Any, schema: Schema, positive: Any = None) -> np.ndarray:
    """(n_features,): 1 where the probability of the last class may only rise with a feature, -1 fall, and else 0.

    The user's directions are about the class `positive`, or with None about the last.
    """
    directions = np.zeros(len(schema.columns), dtype=np.int64)
    is_about_first = positive is not None and class_position("positive", positive, schema.classes) == 0
    if monotone is None:
        return directions
    if not isinstance(monotone, Mapping):
        raise ParameterError(f'`monotone` must map columns to 1 or -1, as in {{"income": -1}}, not {monotone!r}.')
    for reference, direction in monotone.items():
        name = resolve_feature(table_schema(schema), reference, "monotone")
        if isinstance(direction, bool) or direction not in (1, 0, -1):
            raise ParameterError(f"`monotone` gives {name!r} the direction {direction!r}. Use 1, -1, or 0 for none.")
        if direction and not n_ordered_states(schema[name]):
            raise ParameterError(
                f"`monotone` names {name!r}, which is a category whose levels have no order. Give the column as "
                "numbers, booleans or an ordered Categorical, or leave it out."
            )
        directions[position_of(schema, name)] = direction
    if directions.any() and len(schema.classes) != 2:
        raise ParameterError(
            f"`monotone` needs two classes, as it is about the probability of one against the other. The classes are "
            f"{listing(schema.classes)}. Merge them into two, or leave the argument out."
        )
    return -directions if is_about_first else directions


def make_monotone(
    features: np.ndarray, sides: Sequence[np.ndarray], directions: np.ndarray, steps: np.ndarray, curvatures: np.ndarray
) -> np.ndarray:
    """A boosted table's `steps` (n_cells, 1), changed so that they follow `directions` whatever the other features are.

    Split d of the table is on `features[d]`, has `directions[d]`, and gives bit d of a cell's index. `sides[d]` is that
    bit for each of the feature's ordered states. Each path of cells gets an isotonic regression, weighted by curvature.
    """
    steps, weights = steps[:, 0].copy(), curvatures[:, 0]
    all_paths = []
    for feature in np.unique(features[directions != 0]):
        splits = np.flatnonzero(features == feature)
        all_paths.append(_paths(splits, sides)[:, :: directions[splits[0]]])
    for paths in all_paths:
        for cells in paths:
            steps[cells] = isotonic_regression(steps[cells], weights=weights[cells]).x
    # One feature's repair can undo another's. A running maximum along one keeps what holds along the others.
    for paths in all_paths:
        steps[paths] = np.maximum.accumulate(steps[paths], axis=1)
    return steps[:, None]


def _paths(splits: np.ndarray, sides: Sequence[np.ndarray]) -> np.ndarray:
    """For each setting of the other splits, the cells that a row passes through as the feature of `splits` rises."""
    bits_of_states = np.array([sides[split] for split in splits.tolist()]).T @ (1 << splits)
    along = np.array(list(dict.fromkeys(bits_of_states.tolist())))
    cells = np.arange(2 ** len(sides))
    return cells[cells & (1 << splits).sum() == 0][:, None] + along


def warn_of_erased_features(fitted: FittedModel, directions: np.ndarray, sample: Batch) -> None:
    """Warn of each constrained feature that the model hardly uses, because its training rows go the other way.

    `sample` holds some or all of those rows, as the model's schema encodes them.
    """
    if not directions.any():
        return
    schema, sample = fitted.schema, sample.take(uniform_sample(len(sample), _CHECKED_ROWS, seed=0))
    weights = independent_weights(sample.labels, sample.weights, sample.groups)
    answers = fitted.without_each(sample.encoded)
    known, hidden = answers.logs()
    # Class weights moved the model's prior away from that of these rows.
    log_odds = np.diff(known - np.log(prior_factors(fitted.counts)))[:, 0]
    probabilities = expit(log_odds)
    residuals, curvatures = weights * (sample.labels - probabilities), weights * probabilities * (1 - probabilities)
    changes = dict(zip(answers.features, np.diff(hidden - known)[..., 0], strict=True))
    for position in np.flatnonzero(directions):
        column, direction = schema.columns[position], directions[position]
        codes = feature_cells(schema, sample.encoded, column.name)
        is_ordered = (codes < n_ordered_states(column)) & ~np.isin(codes, column.special_states)
        present = np.flatnonzero(is_ordered & (curvatures > 0))
        if not len(present):
            continue
        ranks = _centered(rankdata(codes[present]), curvatures[present])
        information = curvatures[present] @ ranks**2
        # The score test for one more term, a straight line in the feature's ranks: the trend that the model was denied.
        # It is compared with the size of the effect that the model has. Both are z scores.
        denied = -direction * (residuals[present] @ ranks) / np.sqrt(max(information, 1e-12))
        effects = _centered(changes.get(column.name, np.zeros(len(sample)))[present], curvatures[present])
        if denied > _CLEAR_TREND and np.sqrt(curvatures[present] @ effects**2) < _KEPT_FRACTION * denied:
            rising, falling = schema.classes[::-1] if direction > 0 else schema.classes
            warnings.warn(
                f"`monotone` lets the probability of {rising!r} only rise with {column.name!r}, but in these rows that "
                f"of {falling!r} does, so the model hardly uses the column. Check the direction, and name the class "
                "that it is about with `positive`.",
                FittingWarning,
                stacklevel=2,
            )


def _centered(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - np.average(values, weights=weights)
