"""What a combining rule learned, to and from a manifest."""

from typing import Any

import numpy as np

from bnens._core.nodes.state import require
from bnens._storage.archive import Arrays
from bnens.combiners import COMBINERS, TRAINED, Combiner, fit_combiner
from bnens.exceptions import ModelFileError


def write_combiner(combiner: Combiner, arrays: Arrays) -> dict[str, Any]:
    if type(combiner) is not Combiner:
        raise ModelFileError(
            "This model cannot be saved: its combiner is a function, and a saved model holds no code. "
            "Choose one of combiners.COMBINERS, or store the model with pickle."
        )
    shapes = {name: part.shape for name, part in combiner.state.items()}
    return {"name": combiner.name, "shapes": shapes, "state": arrays.put(combiner.state.values())}


def read_combiner(data: dict[str, Any], n_members: int, n_classes: int, arrays: Arrays) -> Combiner:
    require(data["name"] in COMBINERS, "its combining rule is not known")
    shapes = {name: tuple(shape) for name, shape in data["shapes"].items()}
    state = dict(zip(shapes, arrays.get(data["state"], list(shapes.values())), strict=True))
    if data["name"] in TRAINED:
        expected = _expected_shapes(data["name"], n_members, n_classes, n_cells=len(state.get("counts", ())))
        require(
            shapes == expected and all((part >= 0).all() for part in state.values()), "its combining rule is malformed"
        )
    else:
        allowed = {"weights": (n_members,)} | ({"priors": (n_members, n_classes)} if data["name"] == "product" else {})
        are_sound = all(allowed.get(name) == part.shape and (part >= 0).all() for name, part in state.items())
        require(are_sound, "its members' weights are malformed")
    return Combiner(data["name"], state)


def _expected_shapes(rule: str, n_members: int, n_classes: int, n_cells: int) -> dict[str, tuple[int, ...]]:
    """What the rule learns from one row has the right shapes, but for the number of cells that occur."""
    one_row = np.full((1, n_members, n_classes), 1 / n_classes)
    shapes = {name: part.shape for name, part in fit_combiner(rule, one_row, np.zeros(1, dtype=int)).state.items()}
    for name in shapes.keys() & {"answers", "counts"}:
        shapes[name] = (n_cells, *shapes[name][1:])
    return shapes
