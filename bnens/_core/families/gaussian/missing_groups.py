"""The exact density of a row's Gaussian values, when some of their parents are missing.

Take the network d -> x -> z, where d is discrete, and a row that has only z. Within a class its density is::

    sum over d of P(d) * integral over x of p(x | d) * p(z | x)

In general:

1. A missing feature with no observed descendant is dropped, as its factor sums to one.
2. The other missing features fall into *groups*: two are in one group if some factor has both. Groups share no factor,
   so their densities multiply, and all the rows that have the same group are computed together.
3. In a group, the missing numbers are integrated out in closed form, for each state of the missing discrete parents.
4. Those states are summed out by variable elimination.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.limits import MAX_HIDDEN_STATES
from bnens._core.counts.counts import Key, Scope, split_by_states
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.families.draws import safe_log
from bnens._core.families.parameters import Parameters
from bnens._core.graphs.elimination import ROW, Elimination, LogFactor, plan_elimination, too_many_terms
from bnens._core.graphs.structure import Structure

# Numbers in one working array.
_WORKING_CELLS = 2_000_000


class _Group(NamedTuple):
    """Some `missing` features, and the `children` whose factors have one of them. Both are sorted."""

    missing: Key
    children: Key


class MissingGroups:
    """Finds each row's groups (steps 1 and 2), and adds the density of those with one of the Gaussian `features`."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> None:
        self._schema, self._parameters, self._gaussian = schema, parameters, set(features)
        self._features = structure.features
        # The features in each variable's factor. The class is always known, so its factor has only its parents.
        self._scopes = {name: structure.family(name) for name in self._features}
        self._scopes[schema.target] = structure.class_parents
        self._children: dict[str, list[str]] = {name: [] for name in self._features}
        for child, scope in self._scopes.items():
            for parent in set(scope) - {child}:
                self._children[parent].append(child)

    def add(self, encoded: Encoded, scores: np.ndarray) -> None:
        """Add to `scores` (n_rows, width) the log density of each group, given the row's observed states."""
        values = {name: feature_cells(self._schema, encoded, name) for name in self._features}
        for group, parts in self._rows_by_group(values).items():
            _GroupDensity(self._schema, self._scopes, self._parameters, group).add(
                values, np.concatenate(parts), scores
            )

    def factors(self, encoded: Encoded) -> list[LogFactor]:
        """Steps 1 to 3 for rows that lack the same features: a factor for each integral, with no state summed out."""
        values = {name: feature_cells(self._schema, encoded, name) for name in self._features}
        missing = [name for name in self._features if self._schema[name].is_unobserved(values[name][0])]
        observed = {name: values[name] for name in values.keys() - set(missing)}
        groups = (_GroupDensity(self._schema, self._scopes, self._parameters, group) for group in self._groups(missing))
        return [factor for group in groups for factor in group.integrals(observed)]

    def _rows_by_group(self, values: Mapping[str, np.ndarray]) -> dict[_Group, list[np.ndarray]]:
        names = self._features
        is_missing = np.array([self._schema[name].is_unobserved(values[name]) for name in names])
        rows = np.flatnonzero(is_missing[[bool(self._children[name]) for name in names]].any(axis=0))
        found: dict[_Group, list[np.ndarray]] = defaultdict(list)
        if not rows.size:
            return found
        # Sorting brings together the rows that lack the same features, whose groups need be found only once.
        patterns = np.packbits(is_missing[:, rows], axis=0)
        order = np.lexsort(patterns)
        ordered = patterns[:, order]
        starts = 1 + np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
        for alike in np.split(rows[order], starts):
            for group in self._groups([names[i] for i in np.flatnonzero(is_missing[:, alike[0]])]):
                found[group].append(alike)
        return found

    def _groups(self, missing: Scope) -> list[_Group]:
        """The groups of a row that lacks these features, which are in topological order."""
        dropped: set[str] = set()
        for name in reversed(missing):
            if dropped.issuperset(self._children[name]):
                dropped.add(name)
        needed = set(missing) - dropped
        children = {child for name in needed for child in (name, *self._children[name])} - dropped
        groups = _connect({child: needed.intersection(self._scopes[child]) for child in children})
        return [group for group in groups if not self._gaussian.isdisjoint(group.children)]


def _connect(missing_in_factor: Mapping[str, set[str]]) -> list[_Group]:
    """The connected components of some factors, each given as its child and its missing features."""
    groups: list[tuple[set[str], list[str]]] = []
    for child, own in missing_in_factor.items():
        missing, children, apart = set(own), [child], []
        for other_missing, other_children in groups:
            if own.isdisjoint(other_missing):
                apart.append((other_missing, other_children))
            else:
                missing |= other_missing
                children += other_children
        groups = [*apart, (missing, children)]
    return sorted(_Group(tuple(sorted(missing)), tuple(sorted(children))) for missing, children in groups)


class _GroupDensity:
    """Steps 3 and 4 for one group. Each `LogFactor` is over the rows, the class and some missing discrete features."""

    def __init__(self, schema: Schema, scopes: Mapping[str, Key], parameters: Parameters, group: _Group) -> None:
        self._schema, self._scopes, self._parameters, self._group = schema, scopes, parameters, group
        discrete, numbers = split_by_states(schema, group.missing)
        self._sizes = {name: schema[name].n_states for name in discrete}
        self._tables = [name for name in group.children if name not in parameters.densities]
        # Regressions that share a missing number are integrated together.
        regressions = (name for name in group.children if name in parameters.densities)
        self._integrals = _connect({name: set(numbers).intersection(scopes[name]) for name in regressions})

    def add(self, values: Mapping[str, np.ndarray], rows: np.ndarray, scores: np.ndarray) -> None:
        children_of_factors = [*([name] for name in self._tables), *(part.children for part in self._integrals)]
        plan = plan_elimination([self._variables(children) for children in children_of_factors], self._sizes)
        if plan.most_states > MAX_HIDDEN_STATES:
            raise too_many_terms(self._group.missing, MAX_HIDDEN_STATES)
        matrix_size = max(len(integral.children) * (len(integral.missing) + 1) for integral in self._integrals)
        step = max(1, _WORKING_CELLS // (scores.shape[1] * plan.most_states * matrix_size))
        known = self._features(self._group.children).difference(self._group.missing)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            scores[part] += self._log_density({name: values[name][part] for name in known}, plan.order)

    def integrals(self, observed: Mapping[str, np.ndarray]) -> list[LogFactor]:
        return [self._integrate(part, observed) for part in self._integrals]

    def _log_density(self, observed: Mapping[str, np.ndarray], order: Scope) -> np.ndarray:
        """log p(numbers | states) = log p(numbers, states) - log P(states), of the group's observed values."""
        tables, kept = [self._table(name, observed) for name in self._tables], (ROW, self._schema.target)
        both = Elimination(tables + self.integrals(observed), order, kept).logs
        if not tables:
            return both
        # The scores already have log P(states). Where that is minus infinity, they stay so.
        of_states = Elimination(tables, order, kept).logs
        return both - np.where(np.isneginf(of_states), 0.0, of_states)

    def _table(self, name: str, observed: Mapping[str, np.ndarray]) -> LogFactor:
        """A discrete variable's table, at each row's observed states."""
        variables, labels, values = self._grid([name], observed)
        table = self._parameters.classes if name == self._schema.target else self._parameters.tables[name]
        return self._factor(variables, safe_log(table[labels, *(values[other] for other in self._scopes[name])]))

    def _integrate(self, integral: _Group, observed: Mapping[str, np.ndarray]) -> LogFactor:
        """The product of some regressions' densities, integrated over the missing numbers u that they share.

        The residuals `matrix @ u + known` are standard normal. With matrix = QR, the integral of
        exp(-|matrix @ u + known|^2 / 2) is sqrt(2 pi)^len(u) / |det R| * exp(-|known - QQ'known|^2 / 2).
        """
        variables, labels, values = self._grid(integral.children, observed)
        scopes = [self._scopes[name] for name in integral.children]
        matrix, known, logs = linear_residuals(self._schema, self._parameters, scopes, integral.missing, labels, values)
        logs = logs + (len(integral.missing) - len(scopes)) * math.log(2 * math.pi) / 2
        if integral.missing:
            basis, triangle = np.linalg.qr(matrix)
            known = known - np.einsum("...ij,...j->...i", basis, np.einsum("...ij,...i->...j", basis, known))
            logs = logs - np.log(np.abs(np.diagonal(triangle, axis1=-2, axis2=-1))).sum(axis=-1)
        return self._factor(variables, logs - (known**2).sum(axis=-1) / 2)

    def _factor(self, variables: Key, logs: np.ndarray) -> LogFactor:
        """From logs on a `_grid`. Where no observed value took part, they are the same for every row."""
        axes = (self._schema.target, *variables)
        return LogFactor(axes, logs[0]) if len(logs) == 1 else LogFactor((ROW, *axes), logs)

    def _grid(
        self, children: Scope, observed: Mapping[str, np.ndarray]
    ) -> tuple[Key, np.ndarray, dict[str, np.ndarray]]:
        """The variables of these children's factor, and the labels and values that broadcast to its shape.

        An observed feature runs along the rows, the label along the width, and each variable along an axis of its own.
        """
        variables = self._variables(children)
        if math.prod(self._sizes[name] for name in variables) > MAX_HIDDEN_STATES:
            raise too_many_terms(variables, MAX_HIDDEN_STATES)
        ranges = (
            np.arange(size) for size in (1, len(self._parameters.classes), *(self._sizes[name] for name in variables))
        )
        _, labels, *states = np.ix_(*ranges)
        along_rows = (-1, *(1,) * (1 + len(variables)))
        values = {name: observed[name].reshape(along_rows) for name in self._features(children) if name in observed}
        return variables, labels, values | dict(zip(variables, states, strict=True))

    def _features(self, children: Scope) -> set[str]:
        return {other for name in children for other in self._scopes[name]}

    def _variables(self, children: Scope) -> Key:
        """The missing discrete features in the factors of these children."""
        features = self._features(children)
        return tuple(name for name in self._sizes if name in features)


def linear_residuals(
    schema: Schema,
    parameters: Parameters,
    scopes: Sequence[Scope],
    unknown: Scope,
    labels: np.ndarray,
    values: Mapping[str, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The standardized residual of each scope's regression, as `matrix @ the unknown numbers + known`.

    A residual is (child - intercept - slopes . parents) / deviation. `values` has every other feature of the scopes,
    in arrays that broadcast with `labels`.

    Returns
    -------
    matrix : (..., n_scopes, n_unknown)
    known : (..., n_scopes)
    log_scale : (...), minus the sum of the logs of the deviations
    """
    lines, known, log_scale = [], [], np.zeros(())
    for scope in scopes:
        discrete, gaussian = split_by_states(schema, scope)
        context = (labels, *(values[parent] for parent in discrete))
        intercept, slopes, variance = (part[context] for part in parameters.densities[scope[-1]])
        deviation = np.sqrt(variance)
        line, residual = np.zeros((*deviation.shape, len(unknown))), -intercept
        for name, coefficient in zip(gaussian, [*np.moveaxis(-slopes, -1, 0), 1.0], strict=True):
            if name in unknown:
                line[..., unknown.index(name)] = coefficient / deviation
            else:
                residual = residual + coefficient * values[name]
        lines.append(line)
        known.append(residual / deviation)
        log_scale = log_scale - np.log(deviation)
    return np.stack(np.broadcast_arrays(*lines), axis=-2), np.stack(np.broadcast_arrays(*known), axis=-1), log_scale
