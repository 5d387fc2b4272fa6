"""The exact density of Gaussian features whose families have hidden cells, Gaussian or discrete.

In a row, hidden cells that share a family form a group, and groups are independent given the class and the observed
cells. A group's hidden numbers are integrated out for each state of the hidden discrete parents, which are then
summed out by variable elimination. Rows that have the same group are computed together.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_HIDDEN_STATES
from bnens._core.counts.counts import split_kinds
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.families.draws import safe_log
from bnens._core.families.posteriors import Parameters
from bnens._core.networks.structure import Structure
from bnens.exceptions import DataError

# Numbers in one working array.
_WORKING_CELLS = 2_000_000

Names = tuple[str, ...]


class _Group(NamedTuple):
    """Some `hidden` features, and the `children` whose families hold one of them. Both are sorted."""

    hidden: Names
    children: Names


class _Factor(NamedTuple):
    """`logs` is (n_rows or 1, width, *states of the hidden discrete features in `scope`, which is sorted)."""

    scope: Names
    logs: np.ndarray


class HiddenGroups:
    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters) -> None:
        self._schema, self._structure, self._parameters = schema, structure, parameters
        self._families = {name: structure.family(name) for name in structure.features}
        self._children: dict[str, list[str]] = {name: [] for name in structure.features}
        for parent, child in structure.arcs:
            self._children[parent].append(child)

    def add(self, encoded: Encoded, scores: np.ndarray) -> None:
        """Add to `scores` (n_rows, width) the log density of each group, given the observed discrete cells."""
        cells = {name: feature_cells(self._schema, encoded, name) for name in self._families}
        for group, parts in self._rows_by_group(cells).items():
            _GroupDensity(self._schema, self._structure, self._parameters, group).add(
                cells, np.concatenate(parts), scores
            )

    def _rows_by_group(self, cells: Mapping[str, np.ndarray]) -> dict[_Group, list[np.ndarray]]:
        names = list(cells)
        hidden = np.array([self._schema[name].is_unobserved(cells[name]) for name in names])
        is_parent = [bool(self._children[name]) for name in names]
        rows = np.flatnonzero(hidden[is_parent].any(axis=0))
        found: dict[_Group, list[np.ndarray]] = defaultdict(list)
        if not rows.size:
            return found
        patterns = np.packbits(hidden[:, rows], axis=0)
        order = np.lexsort(patterns)
        ordered = patterns[:, order]
        starts = 1 + np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
        for alike in np.split(rows[order], starts):
            for group in self._groups([names[i] for i in np.flatnonzero(hidden[:, alike[0]])]):
                found[group].append(alike)
        return found

    def _groups(self, hidden: Sequence[str]) -> list[_Group]:
        """The groups that hold a density, in a row that lacks these features, which are in topological order."""
        barren: set[str] = set()  # with no observed descendant, a feature's factor sums to one
        for name in reversed(hidden):
            if barren.issuperset(self._children[name]):
                barren.add(name)
        needed = set(hidden) - barren
        children = {child for name in needed for child in (name, *self._children[name])} - barren
        groups = _connect({child: needed.intersection(self._families[child]) for child in children})
        return [group for group in groups if any(child in self._parameters.regressions for child in group.children)]


def _connect(hidden_in_family: Mapping[str, set[str]]) -> list[_Group]:
    """Join the families that share a hidden feature."""
    groups: list[tuple[set[str], list[str]]] = []
    for child, own in hidden_in_family.items():
        hidden, children, apart = set(own), [child], []
        for other_hidden, other_children in groups:
            if own.isdisjoint(other_hidden):
                apart.append((other_hidden, other_children))
            else:
                hidden |= other_hidden
                children += other_children
        groups = [*apart, (hidden, children)]
    return sorted(_Group(tuple(sorted(hidden)), tuple(sorted(children))) for hidden, children in groups)


class _GroupDensity:
    """The density of one group's observed numbers, given the observed discrete cells."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters, group: _Group) -> None:
        self._schema, self._structure, self._parameters, self._group = schema, structure, parameters, group
        self._hidden_discrete, hidden_numbers = split_kinds(schema, group.hidden)
        self._tables, densities = split_kinds(schema, group.children)
        # Densities that share a hidden number are integrated together.
        self._integrals = _connect({name: set(hidden_numbers) & set(structure.family(name)) for name in densities})
        scopes = [self._scope([name]) for name in self._tables]
        scopes += [self._scope(integral.children) for integral in self._integrals]
        self._order, self._most_states = self._plan(scopes)

    def add(self, cells: Mapping[str, np.ndarray], rows: np.ndarray, scores: np.ndarray) -> None:
        matrix_size = max(len(integral.children) * (len(integral.hidden) + 1) for integral in self._integrals)
        step = max(1, _WORKING_CELLS // (scores.shape[1] * self._most_states * matrix_size))
        features = {other for name in self._group.children for other in self._structure.family(name)}
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            observed = {name: cells[name][part] for name in features.difference(self._group.hidden)}
            scores[part] += self._log_density(observed)

    def _log_density(self, observed: Mapping[str, np.ndarray]) -> np.ndarray:
        densities = [self._integrate(integral, observed) for integral in self._integrals]
        if not self._tables:
            return self._eliminate(densities)
        tables = [self._table(name, observed) for name in self._tables]
        # The scorer has added the probability of the discrete cells already. Where that is zero, it stays so.
        discrete = self._eliminate(tables)
        return self._eliminate(tables + densities) - np.where(np.isneginf(discrete), 0.0, discrete)

    def _scope(self, children: Iterable[str]) -> Names:
        members = {other for name in children for other in self._structure.family(name)}
        return tuple(name for name in self._hidden_discrete if name in members)

    def _n_states(self, names: Iterable[str]) -> int:
        return math.prod(self._schema[name].n_states for name in names)

    def _plan(self, scopes: Sequence[Names]) -> tuple[list[str], int]:
        """An order of elimination that takes the smallest sum first, and the most joint states in any sum."""
        neighbors: dict[str, set[str]] = {name: set() for name in self._hidden_discrete}
        for scope in scopes:
            for name in scope:
                neighbors[name].update(scope)
        order, most_states = [], 1
        while neighbors:
            chosen = min(neighbors, key=lambda name: self._n_states(neighbors[name]))
            joined = neighbors.pop(chosen)
            order.append(chosen)
            most_states = max(most_states, self._n_states(joined))
            for name in joined - {chosen}:
                neighbors[name] = (neighbors[name] | joined) - {chosen}
        if most_states > MAX_HIDDEN_STATES:
            raise DataError(
                f"A row lacks {listing(self._group.hidden)}, which the network ties together: summing them out would "
                f'take more than {MAX_HIDDEN_STATES:,} terms. Fit with missing="category", or use fewer parents.'
            )
        return order, most_states

    def _index(self, axes: Names, scope: Names, observed: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        """What turns an array (width, *states of `axes`) into one that broadcasts to a factor's over `scope`."""
        ranges = [np.arange(self._schema[name].n_states) for name in scope]
        _, classes, *states = np.ix_(np.arange(1), np.arange(len(self._parameters.classes)), *ranges)
        index = [classes]
        for name in axes:
            index.append(states[scope.index(name)] if name in scope else _along_rows(observed[name], scope))
        return tuple(index)

    def _table(self, name: str, observed: Mapping[str, np.ndarray]) -> _Factor:
        scope = self._scope([name])
        index = self._index(self._structure.family(name), scope, observed)
        return _Factor(scope, safe_log(self._parameters.tables[name][index]))

    def _integrate(self, integral: _Group, observed: Mapping[str, np.ndarray]) -> _Factor:
        """Each density gives a standard normal residual, `matrix @ hidden numbers + known`."""
        scope, unknown = self._scope(integral.children), integral.hidden
        lines, known = [], []
        logs = np.array((len(unknown) - len(integral.children)) * math.log(2 * math.pi) / 2)
        for name in integral.children:
            discrete, gaussian = split_kinds(self._schema, self._structure.family(name))
            index = self._index(discrete, scope, observed)
            intercept, slopes, variance = (part[index] for part in self._parameters.regressions[name])
            deviation = np.sqrt(variance)
            line, residual = np.zeros((*deviation.shape, len(unknown))), -intercept
            for other, factor in zip(gaussian, [*np.moveaxis(-slopes, -1, 0), 1.0], strict=True):
                if other in unknown:
                    line[..., unknown.index(other)] = factor / deviation
                else:
                    residual = residual + factor * _along_rows(observed[other], scope)
            lines.append(line)
            known.append(residual / deviation)
            logs = logs - np.log(deviation)
        residuals = np.stack(np.broadcast_arrays(*known), axis=-1)
        if unknown:
            # The integral keeps the part of the residuals that no choice of the hidden numbers can remove.
            basis, triangle = np.linalg.qr(np.stack(np.broadcast_arrays(*lines), axis=-2))
            removable = np.einsum("...ij,...i->...j", basis, residuals)
            residuals = residuals - np.einsum("...ij,...j->...i", basis, removable)
            logs = logs - np.log(np.abs(np.diagonal(triangle, axis1=-2, axis2=-1))).sum(axis=-1)
        return _Factor(scope, logs - (residuals**2).sum(axis=-1) / 2)

    def _eliminate(self, factors: list[_Factor]) -> np.ndarray:
        """The log of the factors' product, summed over every hidden state: (n_rows or 1, width)."""
        for name in self._order:
            bucket = [factor for factor in factors if name in factor.scope]
            factors = [factor for factor in factors if name not in factor.scope]
            scope = sorted({other for factor in bucket for other in factor.scope})
            product = reduce(np.add, (_spread(factor, scope) for factor in bucket))
            summed = np.logaddexp.reduce(product, axis=2 + scope.index(name))
            factors.append(_Factor(tuple(other for other in scope if other != name), summed))
        return reduce(np.add, (factor.logs for factor in factors))


def _along_rows(cells: np.ndarray, scope: Collection[str]) -> np.ndarray:
    """Cells (n_rows,), with an axis of length one for the width and for each feature of `scope`."""
    return np.expand_dims(cells, tuple(range(1, 2 + len(scope))))


def _spread(factor: _Factor, scope: Sequence[str]) -> np.ndarray:
    """A factor's logs, with an axis of length one for each feature of the sorted `scope` that it lacks."""
    return np.expand_dims(factor.logs, tuple(2 + i for i, name in enumerate(scope) if name not in factor.scope))
