"""How much work a fit gets. Every table is fitted in the same way, and a larger one needs less averaging."""

from dataclasses import dataclass

from bnens._core.learners.boosting.splitting import Search
from bnens._core.learners.forest.out_of_bag import N_FOLDS

SEARCH = Search(depth=7, feature_share=0.35, penalty=2.0, most_cuts=32, most_cells=20_000)
# A table with at most this many rows, and this many scores (rows times their width), gets the full effort.
_FULL_ROWS, _FULL_SCORES = 50_000, 700_000
_MOST_CHAINS = 4
_MOST_FOLDS = 50
_LEAST_RATE, _MOST_RATE = 0.15, 0.5
# A table's splits are chosen on at most this share of the rows, so many rows, and so many scores.
_MOST_SEARCH_SHARE, _SEARCH_ROWS, _SEARCH_SCORES = 0.7, 45_000, 2_200_000
_LEAST_PROGRESS, _MOST_PROGRESS = 1e-4, 2e-3


@dataclass(frozen=True)
class Effort:
    """The settings that depend on a table's size.

    Attributes
    ----------
    n_members : the networks of the forest
    n_chains, n_folds : each chain holds out another of the folds
    rate : the share of a Newton step that a table takes
    search_share : of the training rows, on which a table's splits are chosen
    least_progress : the share of the held-out loss that the last few stages must have removed for the chains to go on
    """

    n_members: int
    n_chains: int
    n_folds: int
    rate: float
    search_share: float
    least_progress: float

    @classmethod
    def of(cls, n_rows: int, width: int, most_members: int) -> "Effort":
        """Past the full effort's size, the networks and the chains get fewer in proportion, and the steps longer."""
        size = max(1.0, n_rows / _FULL_ROWS, n_rows * width / _FULL_SCORES)
        return cls(
            n_members=max(round(most_members / size), min(most_members, N_FOLDS)),
            n_chains=max(1, round(_MOST_CHAINS / size)),
            n_folds=min(max(_MOST_CHAINS, round(3 * size)), _MOST_FOLDS),
            rate=min(_LEAST_RATE * size**0.5, _MOST_RATE),
            search_share=min(_MOST_SEARCH_SHARE, _SEARCH_ROWS / n_rows, _SEARCH_SCORES / (n_rows * width)),
            least_progress=min(_LEAST_PROGRESS * size**1.5, _MOST_PROGRESS),
        )
