"""How much evidence about the class the rows of a group hold together."""

import numpy as np
import pandas as pd


def independent_weights(labels: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The `weights` (n_rows,), as numbers of independent rows.

    This is Kish's design effect. If the classes of two rows of a group have the correlation r, a group of m rows is
    worth m / (1 + (m - 1) r). So eight visits of a person who has one class are worth one row, and eight whose
    classes are unrelated are worth eight. Unlabeled rows keep their weights.
    """
    known = labels >= 0
    if groups is None or not known.any():
        return weights
    labels, own = labels[known], weights[known]
    groups = pd.factorize(groups[known])[0]
    sizes = np.bincount(groups, own)
    # A weight above one stands for several rows, which pair with each other too.
    self_pairs = np.bincount(groups, own * np.minimum(own, 1.0))
    cells = pd.factorize(groups * (int(labels.max()) + 1) + labels)[0]
    same_class = np.bincount(groups, own * np.bincount(cells, own)[cells]) - self_pairs
    pairs = sizes**2 - self_pairs
    by_chance = float(np.square(np.bincount(labels, own) / own.sum()).sum())
    # Dividing by the sizes gives each row one say, where a large group would otherwise have most of the pairs.
    n_pairs = float((pairs / sizes).sum())
    if n_pairs < 1 or by_chance >= 1:
        return weights
    correlation = np.clip(((same_class / sizes).sum() / n_pairs - by_chance) / (1 - by_chance), 0, 1)
    result = weights.astype(np.float64)
    result[known] /= 1 + correlation * (pairs / self_pairs)[groups]
    return result
