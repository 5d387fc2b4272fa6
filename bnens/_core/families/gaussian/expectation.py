"""The E-step for Gaussian features: the moments that a row is expected to add where it lacks part of a regression.

In a row, regressions that share a missing number form a *group*. Given the class and the group's discrete parents, the
standardized residuals `lines @ u + known` are standard normal and linear in the missing numbers u. So u is normal::

    precision = lines' lines,   mean = -inverse(precision) lines' known

and integrating it out leaves one log density for each joint state of the group's missing discrete parents.
"""

import math
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.counts.counts import Scope, key_of, split_by_states
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.completion import RowFactors
from bnens._core.families.gaussian.moments import Moments
from bnens._core.families.parameters import Parameters
from bnens._core.graphs.structure import Structure

# The joint states of one group's missing discrete parents.
_MOST_STATES = 1024
# A row that stands for more rows than this is completed only so many times.
_MOST_COPIES = 1000


class _Regressions(NamedTuple):
    """The regressions of a network in flat arrays, parents first.

    Regression j is over the regressions numbers[number_starts[j]:number_starts[j + 1]], the last being j itself, and
    has the discrete parents slots[slot_starts[j]:slot_starts[j + 1]], of `sizes` states. Its contexts begin at
    context_starts[j].

    Attributes
    ----------
    value_slots : (n_regressions,), each one's line of the values
    lines : (n_contexts, most numbers), the residual's coefficient on each of the numbers
    constants : (n_contexts,), the residual where those are zero
    """

    value_slots: np.ndarray
    number_starts: np.ndarray
    numbers: np.ndarray
    slot_starts: np.ndarray
    slots: np.ndarray
    sizes: np.ndarray
    context_starts: np.ndarray
    lines: np.ndarray
    constants: np.ndarray


class _Groups(NamedTuple):
    """Group g has the regressions members[member_starts[g]:member_starts[g + 1]]. `RowFactors` explains the rest."""

    starts: np.ndarray
    offsets: np.ndarray
    slot_starts: np.ndarray
    slots: np.ndarray
    sizes: np.ndarray
    member_starts: np.ndarray
    members: np.ndarray


class GaussianCompleter:
    """Completes the rows' numbers under given parameters."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> None:
        self.schema, self.scopes = schema, {name: structure.family(name) for name in features}
        parts = [split_by_states(schema, scope) for scope in self.scopes.values()]
        position = {name: j for j, name in enumerate(features)}
        context_starts = np.cumsum([0, *(parameters.densities[name].variance.size for name in features)])
        lines = np.zeros((context_starts[-1], max(len(numbers) for _, numbers in parts)))
        constants = np.empty(len(lines))
        for j, name in enumerate(features):
            intercept, slopes, variance = parameters.densities[name]
            own, scale = slice(*context_starts[j : j + 2]), variance.ravel() ** -0.5
            lines[own, : slopes.shape[-1]] = -slopes.reshape(len(scale), slopes.shape[-1]) * scale[:, None]
            lines[own, slopes.shape[-1]] = scale
            constants[own] = -intercept.ravel() * scale
        indices = (
            [slot_of(schema, name) for name in features],
            np.cumsum([0, *(len(numbers) for _, numbers in parts)]),
            [position[name] for _, numbers in parts for name in numbers],
            np.cumsum([0, *(len(discrete) for discrete, _ in parts)]),
            [slot_of(schema, name) for discrete, _ in parts for name in discrete],
            [schema[name].n_states for discrete, _ in parts for name in discrete],
            context_starts,
        )
        self.regressions = _Regressions._make([*(np.array(own, np.int64) for own in indices), lines, constants])

    def __call__(self, batch: Batch) -> "_Completion":
        return _Completion(self, batch)


class _Completion:
    def __init__(self, completer: GaussianCompleter, batch: Batch) -> None:
        self._completer, self._batch = completer, batch
        regressions, n_rows = completer.regressions, len(batch)
        most_groups, most_slots = n_rows * len(regressions.value_slots) + 1, n_rows * len(regressions.slots)
        lengths = n_rows + 1, most_groups, most_groups, most_slots, most_slots, most_groups, most_groups
        self._groups = groups = _Groups._make(np.zeros(length, np.int64) for length in lengths)
        is_too_large, roots = np.zeros(n_rows, np.bool_), np.empty(len(regressions.value_slots), np.int64)
        _find_groups(batch.encoded.codes, batch.encoded.values, regressions, roots, groups, is_too_large)
        logs = np.empty(groups.offsets[groups.starts[-1]])
        self._run(logs, np.empty(0), None)
        self.factors = RowFactors(groups.starts, groups.offsets, groups.slot_starts, groups.slots, logs, is_too_large)

    def summaries(self, weights: np.ndarray, random: np.random.Generator | None) -> dict[str, Moments]:
        schema, regressions = self._completer.schema, self._completer.regressions
        totals, summaries = self._run(np.empty(0), weights, random), {}
        for j, (name, scope) in enumerate(self._completer.scopes.items()):
            own = slice(*regressions.context_starts[j : j + 2])
            size = regressions.number_starts[j + 1] - regressions.number_starts[j]
            moments = Moments(totals.weight[own], totals.mean[own, :size], totals.scatter[own, :size, :size])
            summaries[name] = moments.narrowed(schema, scope, key_of(schema, scope))
        return summaries

    def _run(self, logs: np.ndarray, weights: np.ndarray, random: np.random.Generator | None) -> Moments:
        regressions, batch = self._completer.regressions, self._batch
        totals, size = Moments.zeros(*regressions.lines.shape), len(regressions.value_slots)
        indices = np.zeros((3, max(size, len(batch.encoded.codes))), np.int64)
        rows = batch.encoded.codes, batch.encoded.values, batch.labels.astype(np.int64)
        workspace = indices, np.zeros((4, size)), np.zeros((2, size, size))
        _complete(*rows, regressions, self._groups, *workspace, logs, weights, random, *totals.arrays())
        return totals


@kernel
def _find_groups(
    codes: np.ndarray,
    values: np.ndarray,
    regressions: _Regressions,
    roots: np.ndarray,
    groups: _Groups,
    is_too_large: np.ndarray,
) -> None:
    """List each row's groups. A regression is in none if the row has its whole scope, or if it sums to one.

    `roots` is workspace: for each regression, the first member of its group, or -1.
    """
    value_slots, number_starts, numbers, slot_starts, slots, sizes = regressions[:6]
    size, group = len(roots), 0
    for row in range(len(is_too_large)):
        for j in range(size):
            roots[j] = -1
        # Children go first. Each pulls its missing parents into its group.
        for j in range(size - 1, -1, -1):
            if roots[j] < 0 and np.isnan(values[value_slots[j], row]):
                continue
            for i in range(slot_starts[j], slot_starts[j + 1]):
                if roots[j] < 0 and codes[slots[i], row] == sizes[i]:
                    roots[j] = j
            for i in range(number_starts[j], number_starts[j + 1] - 1):
                parent = numbers[i]
                if np.isnan(values[value_slots[parent], row]):
                    own, other = j if roots[j] < 0 else roots[j], parent if roots[parent] < 0 else roots[parent]
                    first = min(own, other)
                    roots[j] = roots[parent] = first
                    for member in range(first, size):
                        if roots[member] == max(own, other):
                            roots[member] = first

        for first in range(size):
            if roots[first] != first:
                continue
            n_members, n_slots, n_states = groups.member_starts[group], groups.slot_starts[group], 1
            for j in range(first, size):
                if roots[j] != first:
                    continue
                groups.members[n_members] = j
                n_members += 1
                for i in range(slot_starts[j], slot_starts[j + 1]):
                    is_new = codes[slots[i], row] == sizes[i]
                    for listed in range(groups.slot_starts[group], n_slots):
                        is_new &= groups.slots[listed] != slots[i]
                    if is_new:
                        groups.slots[n_slots], groups.sizes[n_slots] = slots[i], sizes[i]
                        n_slots += 1
                        n_states = min(n_states * sizes[i], _MOST_STATES + 1)
            is_too_large[row] |= n_states > _MOST_STATES
            group += 1
            groups.member_starts[group], groups.slot_starts[group] = n_members, n_slots
            groups.offsets[group] = groups.offsets[group - 1] + n_states
        if is_too_large[row]:
            group = groups.starts[row]
        groups.starts[row + 1] = group


@kernel
def _complete(
    codes: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    regressions: _Regressions,
    groups: _Groups,
    indices: np.ndarray,
    vectors: np.ndarray,
    matrices: np.ndarray,
    logs: np.ndarray,
    weights: np.ndarray,
    random: np.random.Generator | None,
    total: np.ndarray,
    mean: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """For each group and each joint state of its missing discrete parents, find the normal of its missing numbers.

    Then write the log density to `logs`, or if that is empty, add the moments of `weights` such rows to each context.
    """
    value_slots, number_starts, numbers, slot_starts, slots, sizes, context_starts, lines, constants = regressions
    # Each discrete feature's state; each regression's context, and its place among the group's missing numbers.
    states, contexts, places = indices[0], indices[1], indices[2]
    center, filled, noise, gap = vectors[0], vectors[1], vectors[2], vectors[3]
    precision, root = matrices[0], matrices[1]
    for row in range(len(labels)):
        for slot in range(len(codes)):
            states[slot] = codes[slot, row]
        for group in range(groups.starts[row], groups.starts[row + 1]):
            members, size = groups.members[groups.member_starts[group] : groups.member_starts[group + 1]], 0
            for j in members:
                for i in range(number_starts[j], number_starts[j + 1]):
                    if not np.isnan(values[value_slots[numbers[i]], row]):
                        places[numbers[i]] = -1
                if np.isnan(values[value_slots[j], row]):
                    places[j] = size
                    size += 1
            for entry in range(groups.offsets[group], groups.offsets[group + 1]):
                if len(logs) == 0 and weights[entry] <= 0:
                    continue
                rest = entry - groups.offsets[group]
                for i in range(groups.slot_starts[group], groups.slot_starts[group + 1]):
                    states[groups.slots[i]] = rest % groups.sizes[i]
                    rest //= groups.sizes[i]
                for a in range(size):
                    noise[a] = 0.0
                    for b in range(size):
                        precision[a, b] = 0.0
                for j in members:
                    context = labels[row]
                    for i in range(slot_starts[j], slot_starts[j + 1]):
                        context = context * sizes[i] + states[slots[i]]
                    contexts[j] = context_starts[j] + context
                    line, own = lines[contexts[j]], numbers[number_starts[j] : number_starts[j + 1]]
                    known = constants[contexts[j]]
                    for i in range(len(own)):
                        if places[own[i]] < 0:
                            known += line[i] * values[value_slots[own[i]], row]
                    for i in range(len(own)):
                        if places[own[i]] >= 0:
                            noise[places[own[i]]] -= line[i] * known
                            for k in range(len(own)):
                                if places[own[k]] >= 0:
                                    precision[places[own[i]], places[own[k]]] += line[i] * line[k]
                log_density = _solve(size, precision, noise, root, center)

                if len(logs):
                    log_density += (size - len(members)) * math.log(2 * math.pi) / 2
                    for j in members:
                        line, own = lines[contexts[j]], numbers[number_starts[j] : number_starts[j + 1]]
                        residual = constants[contexts[j]]
                        for i in range(len(own)):
                            place = places[own[i]]
                            residual += line[i] * (values[value_slots[own[i]], row] if place < 0 else center[place])
                        log_density += math.log(line[len(own) - 1]) - residual * residual / 2
                    logs[entry] = log_density
                    continue

                n_copies = 1 if random is None else min(math.ceil(weights[entry]), _MOST_COPIES)
                weight = weights[entry] / n_copies
                for _ in range(n_copies):
                    for a in range(size):
                        filled[a] = center[a]
                        if random is not None:
                            normal = random.standard_normal()
                            for b in range(a + 1):
                                filled[b] += root[a, b] * normal
                    for j in members:  # West's update, as in `moments`, plus the covariance of what is missing
                        context, own = contexts[j], numbers[number_starts[j] : number_starts[j + 1]]
                        for i in range(len(own)):
                            place = places[own[i]]
                            gap[i] = values[value_slots[own[i]], row] if place < 0 else filled[place]
                            gap[i] -= mean[context, i]
                        share = weight / (total[context] + weight)
                        for i in range(len(own)):
                            mean[context, i] += share * gap[i]
                            for k in range(len(own)):
                                scatter[context, i, k] += total[context] * share * gap[i] * gap[k]
                                a, b = places[own[i]], places[own[k]]
                                if random is None and a >= 0 and b >= 0:
                                    for c in range(max(a, b), size):
                                        scatter[context, i, k] += weight * root[c, a] * root[c, b]
                        total[context] += weight


@inner_kernel
def _solve(size: int, precision: np.ndarray, target: np.ndarray, root: np.ndarray, solution: np.ndarray) -> float:
    """Solve precision @ solution = target by Cholesky's method, and give -log(det(precision)) / 2.

    It leaves the lower triangle `root`, for which root' root is the inverse of `precision`.
    """
    log_scale = 0.0
    for a in range(size):
        solution[a] = 0.0
        for b in range(a + 1):
            rest = precision[a, b]
            for c in range(b):
                rest -= precision[a, c] * precision[b, c]
            precision[a, b] = math.sqrt(max(rest, 1e-15 * precision[a, a])) if a == b else rest / precision[b, b]
        log_scale -= math.log(precision[a, a])
        along = 0.0
        for b in range(a + 1):
            rest = 1.0 if a == b else 0.0
            for c in range(b, a):
                rest -= precision[a, c] * root[c, b]
            root[a, b] = rest / precision[a, a]
            along += root[a, b] * target[b]
        for b in range(a + 1):
            solution[b] += root[a, b] * along
    return log_scale
