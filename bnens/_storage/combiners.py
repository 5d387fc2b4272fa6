"""What a combining rule learned, to and from a manifest."""

from typing import Any

import numpy as np

from bnens._storage.archive import Arrays, require
from bnens.combiners import COMBINERS, TRAINED, Combiner, fit_combiner


def write_combiner(combiner: Combiner, arrays: Arrays) -> dict[str, Any]:
    shapes = {name: part.shape for name, part in combiner.state.items()}
    return {"name": combiner.name, "shapes": shapes, "state": arrays.put(combiner.state.values())}


def read_combiner(data: dict[str, Any], n_members: int, n_classes: int, arrays: Arrays) -> Combiner:
    require(data["name"] in COMBINERS, "its combining rule is not known")
    state = dict(zip(data["shapes"], arrays.get(data["state"], list(map(tuple, data["shapes"].values()))), strict=True))
    if data["name"] in TRAINED:
        # What the rule learns from one row has the right shapes, but for the number of cells that occur.
        model = fit_combiner(
            data["name"], np.full((1, n_members, n_classes), 1 / n_classes), np.zeros(1, dtype=int)
        ).state
        cells = len(state.get("counts", ()))
        shapes = {
            name: (cells, *part.shape[1:]) if name in ("answers", "counts") else part.shape
            for name, part in model.items()
        }
        valid = {name: part.shape for name, part in state.items()} == shapes and all(
            (part >= 0).all() for part in state.values()
        )
        require(valid, "its combining rule is malformed")
    return Combiner(data["name"], state)
