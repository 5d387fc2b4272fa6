"""The whole search for a graph: from the user's arguments and some rows to each variable's parents."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from bnens._basics.arguments import check_choice
from bnens._basics.hooks import track
from bnens._core.data.columns import Column
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema, feature_cells, names_class, resolve_feature
from bnens._core.data.weights import independent_weights
from bnens._core.families.family import Family
from bnens._core.families.registry import FAMILIES
from bnens._core.families.search import CRITERIA, LocalScorer, Sample
from bnens._core.graphs.structure import Structure, around_class
from bnens._core.learners.graph_search.limits import read_limits, without_idle_arcs
from bnens._core.learners.graph_search.missing import draw_missing, fill_at_random, filling_order, supported_arcs
from bnens._core.learners.graph_search.orders import search_orders
from bnens._core.learners.graph_search.space import Graph, Limits, Space, members
from bnens._core.learners.graph_search.tabu import tabu_search
from bnens.exceptions import DataError

SEARCHES = ("orders", "tabu")
# Each variable is tried as a parent of each other, so time and memory grow with the square of their number.
MOST_VARIABLES = 2000

# A classifier's structure is chosen on at most this many values, and its tables are counted on all the rows.
_SAMPLE_VALUES = 20_000_000
# Past this many rows, the search over orders first comes near the answer on a sample of this size.
_FIRST_ROWS = 20_000
# The searches that come before the last, if values are missing.
_FILLING_ROUNDS = 6


@dataclass(frozen=True)
class GraphLearner:
    """Searches for the graph over some `columns`.

    Attributes
    ----------
    effort : the share of the usual number of kicks that the search over orders makes
    schema : that of a classifier, if the columns are its class and its features
    """

    columns: tuple[Column, ...]
    limits: Limits
    search: str
    criterion: str
    seed: int
    n_jobs: int | None
    effort: float = 1.0
    schema: Schema | None = None

    @classmethod
    def over(
        cls,
        columns: Sequence[Column],
        resolve: Callable[[Any, str], str],
        *,
        search: str,
        criterion: str,
        max_parents: int | None,
        required: Any,
        forbidden: Any,
        tiers: Any = None,
        seed: int,
        n_jobs: int | None,
    ) -> "GraphLearner":
        """From the user's arguments. `resolve(reference, argument)` gives the name of a column that they mention."""
        search, criterion = check_choice("search", search, SEARCHES), check_choice("criterion", criterion, CRITERIA)
        if len(columns) > MOST_VARIABLES:
            raise DataError(
                f"A search over {len(columns):,} columns is past the limit of {MOST_VARIABLES:,}. Choose fewer columns."
            )
        position_of = {column.name: position for position, column in enumerate(columns)}

        def locate(reference: Any, argument: str) -> int:
            return position_of[resolve(reference, argument)]

        limits = read_limits(columns, locate, required, forbidden, tiers, max_parents)
        return cls(tuple(columns), limits, search, criterion, seed, n_jobs)

    @classmethod
    def of(cls, schema: Schema, **arguments: Any) -> "GraphLearner":
        """For a classifier, whose class is the first variable. It takes the keywords of `over`."""

        def resolve(reference: Any, argument: str) -> str:
            return schema.target if names_class(schema, reference) else resolve_feature(schema, reference, argument)

        columns = Column(schema.target, "categorical", schema.classes), *schema.columns
        return replace(cls.over(columns, resolve, **arguments), schema=schema)

    def structure(self, rows: Rows) -> Structure:
        """The structure of a classifier, for a learner that `of` made."""
        schema = cast(Schema, self.schema)
        batch = rows.selection_sample(self._most_rows, self.seed)
        values = [batch.labels, *(feature_cells(schema, batch.encoded, name) for name in schema.features)]
        graph, _ = self.learn(values, independent_weights(batch.labels, batch.weights, batch.groups))
        names = [column.name for column in self.columns]
        parents = {name: [names[parent] for parent in members(own)] for name, own in zip(names, graph, strict=True)}
        return around_class(parents, schema.target)

    def learn(self, values: Sequence[np.ndarray], weights: np.ndarray) -> tuple[Graph, Space]:
        """The graph of these encoded columns, and the scores by which it was chosen."""
        random = np.random.default_rng(self.seed)
        is_missing = np.array([column.is_unobserved(own) for column, own in zip(self.columns, values, strict=True)])
        sample = Sample([own.copy() for own in values], np.array([own.n_states for own in self.columns]), weights)
        if is_missing.any():
            rows, weights = filling_order(sample, self._most_rows)
            sample, is_missing = sample.take(rows)._replace(weights=weights), is_missing[:, rows]
            fill_at_random(sample, is_missing, random)
        learner = replace(self, limits=without_idle_arcs(self.limits, sample, is_missing))
        if not is_missing.any():
            return learner._search(sample, None, 1.0, random)
        graph = None
        for effort in track([0.1] * _FILLING_ROUNDS + [1.0], "Filling missing values", _FILLING_ROUNDS + 1):
            if graph is not None:
                draw_missing(sample, is_missing, self._families, graph, random)
            graph, space = learner._search(sample, graph, effort, random)
            graph = supported_arcs(graph, self.limits.required, is_missing, partial(self._gain, sample))
        assert graph is not None
        return graph, space

    @property
    def arc_cost(self) -> float:
        """The prior log odds against each arc. They are those of a graph with about as many arcs as variables.

        qNML charges little for a table of few rows, and many variables give chance many pairs to join. BIC and BDeu
        stay as other programs have them.
        """
        return math.log(max(len(self.columns) / 2, 1)) if self.criterion == "qnml" else 0.0

    @property
    def _most_rows(self) -> int:
        return max(_FIRST_ROWS, _SAMPLE_VALUES // len(self.columns))

    @property
    def _families(self) -> list[Family]:
        return [FAMILIES[column.kind] for column in self.columns]

    def _search(
        self, sample: Sample, start: Graph | None, effort: float, random: np.random.Generator
    ) -> tuple[Graph, Space]:
        graph, n_rows = start or self.limits.required, len(sample.weights)
        if self.search == "tabu":
            space = self._space(sample)
            return tabu_search(space, graph, patience=50), space
        effort *= self.effort
        if n_rows > _FIRST_ROWS:
            graph = search_orders(
                self._space(sample.take(random.choice(n_rows, _FIRST_ROWS, replace=False))), graph, effort, random
            )
            effort *= (_FIRST_ROWS / n_rows) ** 2
        space = self._space(sample)
        # Moves of single arcs find the few parent sets that growing them greedily misses.
        return tabu_search(space, search_orders(space, graph, effort, random), patience=5), space

    def _space(self, sample: Sample) -> Space:
        return Space(_scorers(sample, self._families, self.criterion, self.n_jobs), self.limits, self.arc_cost)

    def _gain(self, sample: Sample, child: int, parents: int, parent: int, rows: np.ndarray) -> float:
        """What one of a child's parents adds to its score on some rows."""
        variables, families = [child, parent, *members(parents ^ (1 << parent))], self._families
        own = Sample([sample.values[variable] for variable in variables], sample.sizes[variables], sample.weights)
        scorer = _scorers(own.take(rows), [families[variable] for variable in variables], self.criterion, None)[0]
        return scorer.score(0, range(1, len(variables))) - scorer.score(0, range(2, len(variables))) - self.arc_cost


def _scorers(sample: Sample, families: Sequence[Family], criterion: str, n_jobs: int | None) -> list[LocalScorer]:
    """One for each variable. Those of a family share theirs."""
    of_family = {
        family: family.local_scorer(sample, [j for j, own in enumerate(families) if own is family], criterion, n_jobs)
        for family in dict.fromkeys(families)
    }
    return [of_family[family] for family in families]
