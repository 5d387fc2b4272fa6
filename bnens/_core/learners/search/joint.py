"""BIC and BDeu: scores of how well a network fits the features and the class together, from counts alone."""

from collections.abc import Callable

from bnens._core.counts.counts import Counts, Key
from bnens._core.data.schema import Schema
from bnens._core.families.priors import Prior
from bnens._core.families.registry import family_of
from bnens._core.learners.search.moves import Changes, Family, changed


class JointScore:
    """A sum over the selected features of the family's score, less that of the feature with no parent at all.

    Both terms are of the rows that have the whole family, or a parent would gain just by being often missing.

    Parameters
    ----------
    count : gives counts that hold a family's table
    """

    def __init__(self, schema: Schema, count: Callable[[Key], Counts], criterion: str, prior: Prior) -> None:
        self.families: dict[int, Family] = {}
        self._schema, self._count, self._criterion, self._prior = schema, count, criterion, prior
        self._scores: dict[tuple[int, frozenset[int]], float] = {}

    def gain(self, changes: Changes) -> float:
        before = sum(self._score(child, self.families.get(child)) for child in changes)
        return sum(self._score(child, family) for child, family in changes.items()) - before

    def apply(self, changes: Changes) -> None:
        self.families = changed(self.families, changes)

    def _score(self, child: int, family: Family | None) -> float:
        if family is None:
            return 0.0
        key = (child, frozenset(family.parents))
        if key not in self._scores:
            names = tuple(self._schema.features[feature] for feature in (*family.parents, child))
            score = family_of(self._schema, names[-1]).search_score
            self._scores[key] = score(self._count(names), self._prior, names, self._criterion)
        return self._scores[key]
