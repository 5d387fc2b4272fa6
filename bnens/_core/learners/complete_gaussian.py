"""The learner of a complete network over the Gaussian features, which gives each class a full covariance matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bnens._core.counts.counts import Counts, Scope, lacking_states
from bnens._core.data.schema import Schema
from bnens._core.families.registry import single_valued
from bnens._core.graphs.structure import Structure
from bnens._core.learners.shapes import rank_features
from bnens._core.learners.statistics import Statistics

# A column is redundant if the earlier ones leave it squared residuals that sum to less than this share of its variance,
# on at least so many more rows than a regression could fit by chance.
_LEAST_SQUARES, _SPARE_ROWS = 0.01, 5


@dataclass(frozen=True)
class CompleteGaussianLearner:
    """Each of the `max_linked` most relevant numbers has all those before it in the table as parents.

    The other features are plain children of the class. A number that is a linear function of its parents gets no arc
    from the class: its variance would be the prior's over the class's rows, and so speak for the largest class.
    """

    max_linked: int

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        """Where the rows choose which numbers to link, the sets that they might choose are too many to count."""
        numbers = linkable_numbers(schema)
        return [*([name] for name in schema.features), *(_families(numbers) if len(numbers) <= self.max_linked else ())]

    def __call__(self, statistics: Statistics) -> Structure:
        linked = linkable_numbers(statistics.schema)
        singles = [[name] for name in statistics.features]
        if len(linked) > self.max_linked:
            best = set(rank_features(statistics.count(singles), linked)[: self.max_linked])
            linked = [name for name in linked if name in best]
        families = _families(linked)
        counts = statistics.count([*singles, *families])
        parents: dict[str, Scope] = dict.fromkeys(statistics.features, ())
        parents.update((family[-1], family[:-1]) for family in families)
        return Structure(parents, classless=[family[-1] for family in families if _is_redundant(counts, family)])


def linkable_numbers(schema: Schema) -> list[str]:
    return single_valued(schema, lacking_states(schema, schema.features))


def _families(linked: Sequence[str]) -> list[Scope]:
    """Each number but the first, after its parents."""
    return [linked[:size] for size in range(2, len(linked) + 1)]


def _is_redundant(counts: Counts, family: Scope) -> bool:
    """Whether one linear function of the others gives the last of the `family`, in all classes."""
    moments = counts.moments(*family).pooled()
    n_rows, scatter = moments.weight[0], moments.scatter[0]
    spread = np.sqrt(scatter.diagonal())
    if n_rows < len(family) + _SPARE_ROWS or spread[-1] == 0:  # the prior of a constant ignores the class already
        return False
    spread = np.where(spread > 0, spread, 1.0)
    correlation = scatter / np.outer(spread, spread)
    across = correlation[-1, :-1]
    unexplained = 1 - across @ np.linalg.pinv(correlation[:-1, :-1], 1e-12, hermitian=True) @ across
    return bool(unexplained * n_rows < _LEAST_SQUARES)
