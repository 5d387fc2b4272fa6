"""The graphs that members may have, what each arc is worth, and the one graph from which all members start.

A graph is a boolean array [parent, child] over the *linked* features: those among which arcs are sought.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Batch
from bnens._core.families.registry import DECIMALS, Tally, arc_information
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.shapes import rank_features
from bnens._core.learners.trees import NO_PARENT, best_branching, parents_first, rerooted

BASES = ("tan", "kdb", "network")
# Each feature's parents, by name. Most graphs are only scored, and checking each as a `Structure` would be slow.
Parents = dict[str, list[str]]

_MOST_LINKED_FEATURES = 50
# Only required arcs make a table of more cells, as every member may have a table of its own for each feature.
_MOST_TABLE_CELLS = 2**18


@dataclass(frozen=True)
class GraphSpace:
    """Which graphs are allowed. The square arrays are [parent, child].

    Attributes
    ----------
    features : all the features. Those that are not linked are plain children of the class
    linked : the linked ones, the most relevant first
    n_states : (n_linked,)
    gains : I(parent; child | class) in nats, less the part of it that chance gives
    allowed, required : the arcs that a graph may have, and those that it must
    n_rows : the weight of the rows from which the gains come
    """

    base: str
    max_parents: int
    features: tuple[str, ...]
    linked: tuple[str, ...]
    n_states: np.ndarray
    n_classes: int
    n_rows: float
    gains: np.ndarray
    allowed: np.ndarray
    required: np.ndarray

    @classmethod
    def of(cls, base: str, max_parents: int, constraints: Constraints, counts: Counts, sample: Batch) -> "GraphSpace":
        """`counts` has each feature's own table. The pairs are counted in `sample`."""
        schema, n_classes, n_rows = counts.schema, len(counts.schema.classes), float(sample.weights.sum())
        ranked = rank_features(counts, schema.features)
        chosen = [name for name in ranked if schema[name].n_states > 1][:_MOST_LINKED_FEATURES]
        chosen += [name for arc in constraints.required for name in arc]
        linked = parents_first([name for name in ranked if name in chosen], constraints.required_parents())

        n_states = np.array([schema[name].n_states for name in linked], dtype=np.float64)
        is_small = n_classes * np.outer(n_states, n_states) <= _MOST_TABLE_CELLS
        pairs = {(i, j): (linked[i], linked[j]) for i, j in combinations(range(len(linked)), 2) if is_small[i, j]}
        of_pairs = Tally(schema, [(), *pairs.values()])([sample])
        information = np.zeros(is_small.shape)
        for (i, j), pair in pairs.items():
            information[i, j] = information[j, i] = arc_information(of_pairs, pair, pair[0])
        # Of independent features, 2 * n_rows * information is chi-square. Uncorrected, many levels would win every arc.
        by_chance = n_classes * np.outer(n_states - 1, n_states - 1) / (2 * n_rows)

        required = np.zeros_like(is_small)
        for parent, child in constraints.required:
            required[linked.index(parent), linked.index(child)] = True
        allowed = constraints.allowed(schema, linked) & is_small if linked else required
        if base == "kdb":
            allowed = np.triu(allowed)
        gains = np.round(information - by_chance, DECIMALS)
        return cls(
            base, max_parents, schema.features, tuple(linked), n_states, n_classes, n_rows, gains, allowed, required
        )

    def first_graph(self) -> np.ndarray:
        """The best tree; or the required arcs and then, the best first, every other that fits.

        A general network takes an arc only if it joins two parts of the graph, or pays for its parameters by AIC.
        """
        graph = self.required.copy()
        if not self.allowed.any():
            return graph
        if self.base == "tan":
            return self._best_tree()
        order = np.argsort(-self.gains[self.allowed], kind="stable")
        for parent, child in np.argwhere(self.allowed)[order]:
            if not self.can_add(graph, parent, child):
                continue
            n_parameters = self._table_cells(graph)[child] * (self.n_states[parent] - 1)
            pays = self.n_rows * self.gains[parent, child] > n_parameters
            if self.base == "kdb" or pays or not reachable(graph | graph.T)[parent, child]:
                graph[parent, child] = True
        return graph

    def can_add(self, graph: np.ndarray, parent: int, child: int) -> bool:
        return bool(
            self.allowed[parent, child]
            and not graph[parent, child]
            and graph[:, child].sum() < self.max_parents
            and self._table_cells(graph)[child] * self.n_states[parent] <= _MOST_TABLE_CELLS
            and not reachable(graph)[child, parent]
        )

    def replacements(self, graph: np.ndarray, parents: np.ndarray, children: np.ndarray) -> np.ndarray:
        """(n_arcs, n_linked): for each of these arcs, the features that may take the place of its parent."""
        cells_without = self._table_cells(graph)[children] / self.n_states[parents]
        fits = np.outer(cells_without, self.n_states) <= _MOST_TABLE_CELLS
        return fits & ((self.allowed & ~graph).T & ~reachable(graph))[children]

    def parents(self, graph: np.ndarray) -> Parents:
        """Each feature's strongest parent comes first, as back-off smoothing drops the last parent first."""
        parents: Parents = {name: [] for name in self.features}
        for parent, child in np.argwhere(graph)[np.argsort(-self.gains[graph], kind="stable")]:
            parents[self.linked[child]].append(self.linked[parent])
        return parents

    def _table_cells(self, graph: np.ndarray) -> np.ndarray:
        return self.n_classes * self.n_states * np.where(graph, self.n_states[:, None], 1).prod(axis=0)

    def _best_tree(self) -> np.ndarray:
        """As many arcs as the constraints allow, pointing away from the most relevant feature where they may."""
        has_parent = self.required.any(axis=0)
        allowed = np.where(has_parent, self.required, self.allowed & ~self.required.T)
        # Having no parent costs more than any choice of arcs can make up for.
        root_gain = -1 - 2 * np.abs(self.gains).max() * len(self.linked)
        parents = best_branching(np.where(allowed, self.gains, -np.inf), np.where(has_parent, -np.inf, root_gain))
        parents = rerooted(parents, range(len(parents)), can_reverse=allowed.T)
        graph = np.zeros_like(allowed)
        graph[parents[parents != NO_PARENT], parents != NO_PARENT] = True
        return graph


def reachable(graph: np.ndarray) -> np.ndarray:
    """[i, j]: whether j is i or a descendant of it. Each squaring doubles the length of the paths that are followed."""
    paths = graph + np.eye(len(graph), dtype=np.float32)
    for _ in range((len(graph) - 1).bit_length()):
        paths = np.minimum(paths @ paths, 1)
    return paths > 0
