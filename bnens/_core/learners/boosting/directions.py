"""Reading the argument `monotone`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bnens._basics.arguments import listing
from bnens._core.data.schema import Schema, position_of, resolve_feature
from bnens.exceptions import ParameterError


def read_directions(monotone: Any, schema: Schema) -> np.ndarray:
    """(n_features,): 1 where the probability of the last class may only rise with a feature, -1 fall, and else 0."""
    directions = np.zeros(len(schema.columns), dtype=np.int64)
    if monotone is None:
        return directions
    if not isinstance(monotone, Mapping):
        raise ParameterError(f'`monotone` must map columns to 1 or -1, as in {{"income": -1}}, not {monotone!r}.')
    for reference, direction in monotone.items():
        name = resolve_feature(schema, reference, "monotone")
        if isinstance(direction, bool) or direction not in (1, 0, -1):
            raise ParameterError(f"`monotone` gives {name!r} the direction {direction!r}. Use 1, -1, or 0 for none.")
        if direction and schema[name].kind != "binned":
            raise ParameterError(
                f"`monotone` names {name!r}, which is a category, so its levels have no order. "
                "Give the column as numbers in the order that you mean, or leave it out."
            )
        directions[position_of(schema, name)] = direction
    if directions.any() and len(schema.classes) != 2:
        raise ParameterError(
            f"`monotone` needs two classes, as it is about the probability of the last. The classes are "
            f"{listing(schema.classes)}. Merge them into two, or leave the argument out."
        )
    return directions
