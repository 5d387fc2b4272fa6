"""Exact inference in one network: from what is known, the factors that a question needs, and their elimination.

The class is a variable like any other here. A table is left out unless its variable is asked for, is evidence, or is an
ancestor of either, as all the others sum to one. An observed value is fixed in the tables that have it, which cuts the
graph there. The order is then chosen for the graph that is left.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import numpy as np

from bnens._basics.limits import MAX_CELLS
from bnens._core.data.encoding import Encoded
from bnens._core.data.sampling import rows_by_group
from bnens._core.data.schema import Schema, slot_of, unknown_rows
from bnens._core.families.draws import safe_log
from bnens._core.families.family import Density, DensityFamily, LinkedDensity
from bnens._core.families.parameters import Parameters
from bnens._core.families.registry import by_family
from bnens._core.graphs.elimination import (
    ROW,
    Elimination,
    LogFactor,
    Plan,
    Variable,
    plan_elimination,
    too_many_terms,
    with_ancestors,
)
from bnens._core.graphs.structure import Structure

# The most rows that are worked out together, and the most joint states of a clique that has several of them.
_MOST_ROWS, _WORKING_CELLS = 2048, 4_000_000


class Evidence(NamedTuple):
    """What is known: the values of some `rows`, any class `label`, and log `likelihoods` that all the rows share.

    A likelihood (n_states,) multiplies the joint, in the rows that lack its variable. Ones and zeros make a set.
    """

    rows: Encoded
    label: int | None = None
    likelihoods: Mapping[str, np.ndarray] = MappingProxyType({})


class Question(NamedTuple):
    """The `factors` that it needs, its `kept` variables, and a `plan` to eliminate the others.

    The first factors are the tables of the variables in `tables`, with the `observed` states fixed.
    """

    factors: list[LogFactor]
    kept: tuple[Variable, ...]
    plan: Plan
    tables: list[str]
    observed: dict[str, Any]

    def answer(self, *, maximize: bool = False, keep_steps: bool = False) -> Elimination:
        if self.plan.most_states > MAX_CELLS:
            raise too_many_terms(sorted(self.plan.largest - {ROW}), MAX_CELLS)
        return Elimination(self.factors, self.plan.order, self.kept, maximize=maximize, keep_steps=keep_steps)


class Inference:
    """Puts questions to one network. If its parameters are several draws, the class has a state for each of the width.

    Attributes
    ----------
    densities : for each family whose features have no states, what scores them
    """

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters) -> None:
        self._schema, self._structure, self._parameters = schema, structure, parameters
        self.densities = {
            family: cast(DensityFamily, family).density(schema, structure, parameters, names)
            for family, names in by_family(schema, parameters.densities).items()
        }

    @cached_property
    def tables(self) -> dict[str, LogFactor]:
        """log P(variable | its parents), for the class and each discrete feature. The variable is the last axis."""
        target, structure, parameters = self._schema.target, self._structure, self._parameters
        tables = parameters.plain_tables(structure, target)
        if len(parameters.classes) > len(self._schema.classes):  # even a table without the class differs by draw
            tables |= {name: ((target, *structure.family(name)), table) for name, table in parameters.tables.items()}
        return {name: LogFactor(variables, safe_log(table)) for name, (variables, table) in tables.items()}

    @cached_property
    def _parents(self) -> dict[str, Sequence[str]]:
        target, structure = self._schema.target, self._structure
        parents: dict[str, Sequence[str]] = {target: structure.class_parents}
        for name in self._parameters.tables:
            parents[name] = (*(() if name in structure.classless else (target,)), *structure.parents[name])
        return parents

    def question(self, evidence: Evidence, kept: Sequence[str], also: Collection[str] = ()) -> Question:
        """For log p(evidence, kept), which is (n_rows or 1, *states). The rows must lack the same features.

        The variables in `also` are not left out, though they are eliminated.
        """
        observed = self._observed(evidence.rows)
        target, own = self._schema.target, self.tables
        likelihoods = {
            name: logs for name, logs in evidence.likelihoods.items() if name in own and name not in observed
        }
        if evidence.label is not None and target in kept:
            likelihoods[target] = np.where(np.arange(len(self._schema.classes)) == evidence.label, 0.0, -np.inf)
        elif evidence.label is not None:
            observed[target] = evidence.label
        others = [LogFactor((name,), logs) for name, logs in likelihoods.items()]
        others += [factor for density in self.densities.values() for factor in self._factors(density, evidence.rows)]
        in_others = (name for factor in others for name in factor.variables if name != ROW)
        tables = with_ancestors(self._parents, [*kept, *also, *observed, *in_others])
        factors = [factor.at(observed) for factor in (*map(own.__getitem__, tables), *others)]

        sizes = dict.fromkeys((ROW, *kept), 1)
        for variables, logs in factors:
            sizes.update(zip(variables, logs.shape, strict=True))
        scopes = tuple(dict.fromkeys(factor.variables for factor in factors))
        return Question(factors, (ROW, *kept), _plan(scopes, tuple(sizes.items()), (ROW, *kept)), tables, observed)

    def _factors(self, density: Density, rows: Encoded) -> list[LogFactor]:
        """If the class is its features' only parent, a density is one factor: its scores."""
        if density.has_parents:
            return cast(LinkedDensity, density).factors(rows)
        scores = np.zeros((len(rows), len(self._parameters.classes)))
        density.add(rows, scores)
        return [LogFactor((ROW, self._schema.target), scores)]

    def _observed(self, rows: Encoded) -> dict[str, Any]:
        """Each observed feature's states (n_rows,), or its one state if the rows agree, which they then share."""
        schema, first = self._schema, rows.codes[:, 0].tolist()
        varies = (rows.codes != rows.codes[:, :1]).any(axis=1).tolist()
        observed = {}
        for name, table in self._parameters.tables.items():
            slot = slot_of(schema, name)
            if first[slot] < table.shape[-1]:
                observed[name] = rows.codes[slot] if varies[slot] else first[slot]
        return observed

    def log_marginal(self, variables: Sequence[str]) -> np.ndarray:
        """log P(variables) with nothing known, with an axis for each. They must have states."""
        return self.question(Evidence(unknown_rows(self._schema, 1)), variables).answer().logs[0]

    # Any rows, class by class

    def log_joint(self, evidence: Evidence, *, maximize: bool = False) -> np.ndarray:
        """log p(evidence, class), (n_rows, width). With `maximize`, the missing states are the most probable ones."""
        scores = np.empty((len(evidence.rows), len(self._parameters.classes)))
        for rows, copies, question in self._questions(evidence, self.tables if maximize else ()):
            logs = question.answer(maximize=maximize).logs
            scores[rows] = logs[np.minimum(copies, len(logs) - 1)]
        return scores

    def most_probable(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """For each row and class, the most probable missing states, with any missing numbers integrated out.

        Returns
        -------
        codes : (n_discrete, n_rows, width), the rows' own with those states filled in
        scores : (n_rows, width), their log joint
        """
        target, width = self._schema.target, len(self._parameters.classes)
        codes = np.repeat(evidence.rows.codes[..., None], width, axis=-1)
        scores = np.empty(codes.shape[1:])
        for rows, copies, question in self._questions(evidence, self.tables):
            answer = question.answer(maximize=True, keep_steps=True)
            copies = np.minimum(copies, len(answer.logs) - 1)
            scores[rows] = answer.logs[copies]
            states = answer.trace(dict(zip((ROW, target), np.indices(answer.logs.shape).reshape(2, -1), strict=True)))
            for name in question.plan.order:
                codes[slot_of(self._schema, name), rows] = states[name].reshape(-1, width)[copies]
        return codes, scores

    def _questions(self, evidence: Evidence, also: Collection[str]) -> Iterator[tuple[Any, np.ndarray, Question]]:
        """The positions of some rows that lack the same features, each one's state of `ROW`, and their question."""
        rows = evidence.rows
        is_missing = np.vstack([rows.codes == unknown_rows(self._schema, 1).codes, np.isnan(rows.values)])
        patterns = np.unique(np.packbits(is_missing, axis=0), axis=1, return_inverse=True)[1].ravel()
        for alike in rows_by_group(patterns):
            values = np.vstack([rows.codes[:, alike], np.nan_to_num(rows.values[:, alike])])
            _, distinct, copies = np.unique(values, axis=1, return_index=True, return_inverse=True)
            copies, start, step = copies.ravel(), 0, _MOST_ROWS
            while start < len(distinct):
                part = rows.take(alike[distinct[start : start + step]])
                question = self.question(evidence._replace(rows=part), [self._schema.target], also)
                if len(part) > 1 and question.plan.most_states > _WORKING_CELLS and ROW in question.plan.largest:
                    step = max(1, len(part) * _WORKING_CELLS // question.plan.most_states)
                    continue
                is_own = (copies >= start) & (copies < start + step)
                yield alike[is_own], copies[is_own] - start, question
                start += step


@lru_cache(maxsize=32)
def _plan(
    scopes: tuple[tuple[Variable, ...], ...], sizes: tuple[tuple[Variable, int], ...], kept: tuple[Variable, ...]
) -> Plan:
    """Questions that differ only in the observed values have the same plan, which can take longer than their sums."""
    return plan_elimination(scopes, dict(sizes), kept)
