"""Percentages on the arcs of a diagram, each where it is clearest. Lengths are in inches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path

from bnens.plots._layers import Place, Size
from bnens.plots._style import SMALL_SIZE

# What the gap between two layers needs more, to hold labels.
LABEL_ROOM = 0.16
LABEL_BOX: dict[str, Any] = {"facecolor": "#FFF6DC", "edgecolor": "#C9B87F", "linewidth": 0.4}
_LABEL_SIZE = np.array([0.36, 0.15])
_ALONG_A_SEGMENT = np.linspace(0, 1, 21)


def draw_arc_labels(
    ax: Axes, arcs: Sequence[tuple[Path, float]], boxes: Sequence[tuple[Place, Size]], scale: float
) -> None:
    """Label each path with its share, clear of the boxes and the other labels, and if possible of the other paths."""
    points = [_points_along(path) for path, _ in arcs]
    centers = [np.array([place.x, place.y]) for place, _ in boxes]
    sizes = [np.array(size) for _, size in boxes]
    for position, (_, share) in enumerate(arcs):
        candidates = points[position]
        overlaps = np.maximum((np.array(sizes) + _LABEL_SIZE) / 2 - np.abs(candidates[:, None] - centers), 0)
        covered = overlaps.prod(axis=2).sum(axis=1) / _LABEL_SIZE.prod()
        n_crossed = np.zeros(len(candidates))
        for other in points[:position] + points[position + 1 :]:
            n_crossed += (np.abs(candidates[:, None] - other) < _LABEL_SIZE / 2).all(axis=2).any(axis=1)
        # Arcs fan out from a parent, so they are furthest apart shortly before the child.
        from_ideal = np.abs(np.linalg.norm(candidates - candidates[-1], axis=1) - 0.2)
        x, y = candidates[(100 * covered + n_crossed + from_ideal).argmin()]
        centers.append(np.array([x, y]))
        sizes.append(_LABEL_SIZE)
        box = {"boxstyle": "round,pad=0.15", **LABEL_BOX}
        ax.text(x, y, _percentage(share), ha="center", va="center", size=0.85 * SMALL_SIZE * scale, bbox=box, zorder=5)


def _points_along(path: Path) -> np.ndarray:
    return np.concatenate([segment(_ALONG_A_SEGMENT) for segment, _ in path.iter_bezier()])


def _percentage(share: float) -> str:
    """An arc that is drawn is not impossible, however rare."""
    return "<1%" if share < 0.005 else f"{share:.0%}"
