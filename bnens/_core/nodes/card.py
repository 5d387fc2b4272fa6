"""What a scorecard of two classes keeps beside its potentials, so that it can be printed as lenders do."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Scale(NamedTuple):
    """A score is `points` where the odds against the positive class are `odds`, and each `doubling` more doubles them::

    score = points + doubling * log2(odds against the positive class / odds)
    """

    points: float
    odds: float
    doubling: float

    @property
    def step(self) -> float:
        """The natural log odds that one point is worth."""
        return math.log(2) / self.doubling

    @property
    def offset(self) -> float:
        """The score at even odds."""
        return self.points - math.log(self.odds) / self.step

    def is_sound(self) -> bool:
        """Whether it has a meaning, and scores that a double holds exactly."""
        return abs(self.points) <= 1e9 and 0 < self.odds < math.inf and 0 < self.doubling <= 1e9


@dataclass(frozen=True, eq=False)
class Card:
    """It changes no prediction.

    Attributes
    ----------
    scale : None if the points are natural log odds
    positive : the position of the class that the points and the rates are about
    bins : for each column (n_states + 1,), the bin of each state and last that of an unobserved value. The states of
        a bin have the same potentials, and are printed as one line
    shares : for each table (*states), the share of the training rows in each entry, by the user's own weights
    rates : the same, for the share of that class among the rows of each entry
    """

    scale: Scale | None
    positive: int
    bins: tuple[np.ndarray, ...]
    shares: tuple[np.ndarray, ...]
    rates: tuple[np.ndarray, ...]
