"""Local scores of discrete variables, for the search for any graph.

A search keeps asking one question: how does a variable score if each other one, in turn, joins its parents? One pass
over the rows answers it for all of them. The rows are sorted by the parents' and the child's states. Each row has an
indicator bit for every state of every variable, so the sum of a run of sorted rows is one line of all those tables.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from bnens._basics.kernel import inline_kernel, kernel
from bnens._core.data.threads import count_threads, map_threads
from bnens._core.families.categorical.measures import penalty
from bnens._core.families.categorical.states import pick_states
from bnens._core.families.search import Sample

# No table with parents has more entries than this.
MOST_ENTRIES = 2**20
_MOST_INDICATOR_BITS = 2_000_000_000
# A pass over fewer values than this takes less time than starting a thread.
_VALUES_FOR_A_THREAD = 4_000_000
# A byte holds the sum of this many rows' indicators, which are added seven at a time.
_ROWS_IN_A_BYTE = 252
_LOWEST_BIT_OF_EACH_BYTE = np.uint64(0x0101010101010101)
_EQUIVALENT_SAMPLE_SIZE = 1.0


class _Candidates(NamedTuple):
    """Variables that may join the parents. Their states stand side by side, those of variable j from `starts[j]`.

    Attributes
    ----------
    words : (n_rows + 1, n_words), the indicators in 64-bit words, and last a row of zeros. Position 64 w + 8 k + j is
        bit k of byte j of word w. Or no rows, and then:
    positions : (n_rows, n_candidates), the position of each row's state of each variable
    """

    starts: np.ndarray
    words: np.ndarray
    positions: np.ndarray


class TableScorer:
    def __init__(self, sample: Sample, criterion: str, n_jobs: int | None) -> None:
        self._criterion, self._n_jobs, self._n_variables = criterion, n_jobs, len(sample.sizes)
        self._discrete: np.ndarray = np.flatnonzero(sample.sizes)
        self._sizes, self._weights, self._n_rows = sample.sizes, sample.weights, sample.weights.sum()
        self._codes = np.zeros((self._n_variables, len(sample.weights)), np.min_scalar_type(sample.sizes.max()))
        for variable in self._discrete:
            self._codes[variable] = sample.values[int(variable)]
        is_even = bool((sample.weights == sample.weights[0]).all())
        # The candidates in one part for each thread.
        n_values = len(sample.weights) * len(self._discrete)
        n_parts = min(count_threads(n_jobs), len(self._discrete), 1 + n_values // _VALUES_FOR_A_THREAD)
        is_small = len(sample.weights) * sample.sizes.sum() <= _MOST_INDICATOR_BITS
        parts = np.array_split(self._discrete, n_parts)
        self._all = [_candidates(self._codes[part], sample.sizes[part], is_even and is_small) for part in parts]
        # A variable of one state changes no table, so with that the kernel gives the score of the parents alone.
        self._none = [_candidates(np.zeros((1, len(sample.weights)), np.uint8), np.ones(1, np.int64), is_even)]
        counts = np.arange(len(sample.weights) + 1 if is_even else 0) * sample.weights[0]
        self._count_logs = xlogy(counts, counts)
        self._penalties = cache(self._compute_penalties)

    def score(self, child: int, parents: Sequence[int]) -> float:
        return float(self._scores(child, parents, with_each=False)[0])

    def with_each(self, child: int, parents: Sequence[int]) -> np.ndarray:
        scores = np.full(self._n_variables, -np.inf)
        scores[self._discrete] = self._scores(child, parents, with_each=True)
        return scores

    def _scores(self, child: int, parents: Sequence[int], *, with_each: bool) -> np.ndarray:
        n_contexts, n_states = math.prod(self._sizes[list(parents)].tolist()), int(self._sizes[child])
        if n_contexts > 1 and n_contexts * n_states > MOST_ENTRIES:
            return np.full(len(self._discrete) if with_each else 1, -np.inf)
        family = np.array([*parents, child])
        pseudo_rows = _EQUIVALENT_SAMPLE_SIZE / n_contexts if self._criterion == "bdeu" else 0.0

        def fits_of(part: _Candidates) -> np.ndarray:
            bounds, fits = np.zeros(n_contexts * n_states + 2, np.uint32), np.zeros(len(part.starts) - 1)
            _fit_with_each(
                self._codes, self._sizes, family, self._weights, part, self._count_logs, pseudo_rows, bounds, fits
            )
            return fits

        parts = self._all if with_each else self._none
        fits = fits_of(parts[0]) if len(parts) == 1 else np.concatenate(list(map_threads(fits_of, parts, self._n_jobs)))
        return fits - self._penalties(n_contexts, n_states, with_each)

    def _compute_penalties(self, n_contexts: int, n_states: int, with_each: bool) -> np.ndarray:
        contexts = n_contexts * (self._sizes[self._discrete] if with_each else np.ones(1))
        penalties = penalty(self._criterion, contexts, n_states, self._n_rows)
        return np.where((contexts > 1) & (contexts * n_states > MOST_ENTRIES), np.inf, penalties)


def _candidates(codes: np.ndarray, sizes: np.ndarray, may_use_words: bool) -> _Candidates:
    """Indicators count rows, so they need even weights. They pay unless the variables have very many states."""
    starts, n_rows = np.append(0, np.cumsum(sizes)), codes.shape[1]
    n_words = math.ceil(starts[-1] / 64)
    uses_words = may_use_words and n_words <= len(sizes)
    indicators = np.zeros((n_rows + 1 if uses_words else 0, 8 * n_words), np.uint8)
    positions = np.zeros((0 if uses_words else n_rows, len(sizes)), np.uint32)
    for variable, (start, own) in enumerate(zip(starts[:-1], codes, strict=True)):
        position = start + own
        if uses_words:
            indicators[np.arange(n_rows), position // 64 * 8 + position % 8] |= (1 << position // 8 % 8).astype(
                np.uint8
            )
        else:
            positions[:, variable] = position
    return _Candidates(starts, indicators.view(np.uint64), positions)


@kernel
def _fit_with_each(
    codes: np.ndarray,
    sizes: np.ndarray,
    family: np.ndarray,
    weights: np.ndarray,
    candidates: _Candidates,
    count_logs: np.ndarray,
    pseudo_rows: float,
    bounds: np.ndarray,
    fits: np.ndarray,
) -> None:
    """fits[j] = how well the child, last in `family`, fits given its parents and candidate j.

    That is the sum of a term for each of the table's entries, less one for each of its contexts. With `pseudo_rows`,
    BDeu's for one context of the parents alone, it is the log marginal likelihood. With zero it is the greatest log
    likelihood. `count_logs` has n log(n) by the number of rows if all weigh the same, and is otherwise empty.
    """
    starts, words, positions = candidates
    n_states, width = sizes[family[-1]], starts[-1]
    rows = _sort_rows(codes, sizes, family, bounds)
    counts, in_context, sums = np.zeros(width), np.zeros(width), np.zeros(width)
    of_context, of_entry = np.empty(width), np.empty(width)
    for j in range(len(fits)):
        for position in range(starts[j], starts[j + 1]):
            of_context[position] = pseudo_rows / (starts[j + 1] - starts[j])
            of_entry[position] = of_context[position] / n_states
    workspace = np.zeros(8 * words.shape[1], np.uint64)
    for first in range(0, len(bounds) - 2, n_states):
        if bounds[first] == bounds[first + n_states]:
            continue
        for entry in range(first, first + n_states):
            own = rows[bounds[entry] : bounds[entry + 1]]
            if len(own) == 0:
                continue
            if len(words):
                _add_indicators(words, own, workspace, counts)
            else:
                for row in own:
                    weight = 1.0 if len(count_logs) else weights[row]
                    for j in range(len(fits)):
                        counts[positions[row, j]] += weight
            for position in range(width):
                in_context[position] += counts[position]
            _add_terms(counts, of_entry, count_logs, weights[0], 1.0, sums)
        _add_terms(in_context, of_context, count_logs, weights[0], -1.0, sums)
    for j in range(len(fits)):
        for position in range(starts[j], starts[j + 1]):
            fits[j] += sums[position]


@inline_kernel
def _sort_rows(codes: np.ndarray, sizes: np.ndarray, family: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A counting sort by the family's joint state. Those with state e are the result's bounds[e] to bounds[e + 1]."""
    entries, rows = np.zeros(codes.shape[1], np.uint32), np.zeros(codes.shape[1], np.uint32)
    for variable in family:
        column, size = codes[variable], np.uint32(sizes[variable])
        for row in range(len(entries)):
            entries[row] = entries[row] * size + column[row]
    totals, next_place = bounds[2:], bounds[1:]
    for row in range(len(entries)):
        totals[entries[row]] += 1
    for entry in range(1, len(bounds)):
        bounds[entry] += bounds[entry - 1]
    for row in range(len(entries)):
        rows[next_place[entries[row]]] = row
        next_place[entries[row]] += 1
    return rows


@inline_kernel
def _add_indicators(words: np.ndarray, rows: np.ndarray, workspace: np.ndarray, counts: np.ndarray) -> None:
    """Add the indicators of these rows to `counts`. They are first summed as bytes, in the words of `workspace`."""
    as_bytes, zeros = workspace.view(np.uint8), np.uint32(len(words) - 1)
    for start in range(0, len(rows), _ROWS_IN_A_BYTE):
        run = rows[start : start + _ROWS_IN_A_BYTE]
        for i in range(0, len(run), 7):
            left = len(run) - i
            a, b, c = run[i], run[i + 1] if left > 1 else zeros, run[i + 2] if left > 2 else zeros
            d, e = run[i + 3] if left > 3 else zeros, run[i + 4] if left > 4 else zeros
            f, g = run[i + 5] if left > 5 else zeros, run[i + 6] if left > 6 else zeros
            for word in range(words.shape[1]):
                # The sum of seven rows, for 64 states at once, as its three binary digits.
                first_ones, first_twos = _add_bits(words[a, word], words[b, word], words[c, word])
                second_ones, second_twos = _add_bits(words[d, word], words[e, word], words[f, word])
                ones, third_twos = _add_bits(first_ones, second_ones, words[g, word])
                twos, fours = _add_bits(first_twos, second_twos, third_twos)
                for k in range(8):
                    shift, lowest, two = np.uint64(k), _LOWEST_BIT_OF_EACH_BYTE, np.uint64(2)
                    total = ((fours >> shift & lowest) * two + (twos >> shift & lowest)) * two + (
                        ones >> shift & lowest
                    )
                    workspace[np.uint64(8 * word + k)] += total
        for position in range(len(counts)):
            counts[position] += as_bytes[position]
        for word in range(len(workspace)):
            workspace[word] = 0


@inline_kernel
def _add_bits(a: np.uint64, b: np.uint64, c: np.uint64) -> tuple[np.uint64, np.uint64]:
    """A full adder at each of the 64 places: the ones and the twos of a + b + c."""
    return a ^ b ^ c, (a & b) | (c & (a ^ b))


@inline_kernel
def _add_terms(
    counts: np.ndarray, pseudo_counts: np.ndarray, count_logs: np.ndarray, unit: float, sign: float, sums: np.ndarray
) -> None:
    """Add to `sums` each count's term, n log(n) or log Gamma(n + a) - log Gamma(a), and set the counts to zero."""
    if pseudo_counts[0] == 0 and len(count_logs):
        for position in range(len(counts)):
            sums[position] += sign * count_logs[np.uint32(counts[position])]
            counts[position] = 0.0
        return
    for position in range(len(counts)):
        count, added = counts[position] * (unit if len(count_logs) else 1.0), pseudo_counts[position]
        if count > 0:
            term = math.lgamma(count + added) - math.lgamma(added) if added > 0 else count * math.log(count)
            sums[position] += sign * term
            counts[position] = 0.0


class TableModel:
    """A table that is drawn from its posterior, with half a row added to each entry."""

    def __init__(self, sample: Sample, child: int, parents: Sequence[int], random: np.random.Generator) -> None:
        self._sample, self._child, self._parents = sample, child, parents
        n_entries = math.prod(sample.sizes[[*parents, child]].tolist())
        counts = np.bincount(sample.contexts([*parents, child]), sample.weights, n_entries)
        drawn = random.standard_gamma(counts + 0.5).reshape(-1, sample.sizes[child])
        self._table = drawn / drawn.sum(axis=1, keepdims=True)

    def log_density(self, rows: np.ndarray) -> np.ndarray:
        return np.log(self._table.take(self._sample.contexts([*self._parents, self._child], rows)))

    def draw(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return pick_states(self._table, (self._sample.contexts(self._parents, rows),), random)
