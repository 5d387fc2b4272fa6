"""Counting several small tables in one step, as the margins of the table that joins them."""

import math
from collections.abc import Mapping

import numpy as np

from bnens._core.counts.counts import Key
from bnens._core.counts.layout import lay_out, padded_shape
from bnens._core.data.schema import Schema

# Cells of a joint table. Larger ones take longer to fold than they save.
_MOST_CELLS = 1024


class JointTables:
    """Consecutive tables in groups, each with a joint table. A table that is too large to share is in none.

    Attributes
    ----------
    keys : the tables that are in a group
    layout : that of the joint tables, which have an axis for each feature of each table in their group
    """

    def __init__(self, schema: Schema, offsets: Mapping[Key, int]) -> None:
        """`offsets` says where each wanted table starts."""
        self._offsets, self._n_classes = offsets, len(schema.classes)
        self._sizes = {key: math.prod(padded_shape(schema, key)) for key in offsets}
        groups: list[list[Key]] = [[]]
        n_cells = self._n_classes
        for key, size in self._sizes.items():
            if n_cells * size > _MOST_CELLS:
                groups.append([])
                n_cells = self._n_classes
            groups[-1].append(key)
            n_cells *= size
        self._groups = [group for group in groups if len(group) > 1]
        self.keys = {key for group in self._groups for key in group}
        scopes = [[name for key in group for name in key] for group in self._groups]
        self.layout = lay_out(schema, scopes, self._n_classes)

    def add_margins(self, joint_flat: np.ndarray, flat: np.ndarray) -> None:
        """Add the counts of the joint tables in `joint_flat` to the tables of `keys` in `flat`."""
        for group, joint in zip(self._groups, np.split(joint_flat, self.layout.offsets[1:-1]), strict=False):
            for key in group:
                joint = joint.reshape(self._sizes[key], -1, self._n_classes)
                margin = np.ones(joint.shape[1]) @ joint  # much faster than a sum over a middle axis
                flat[self._offsets[key] : self._offsets[key] + margin.size] += margin.ravel()
                joint = joint.sum(axis=0)
