"""The most probable missing states of rows under a sum of joints, such as those of the classes or of a mixture.

Elimination maximizes one joint exactly. The maximum of a sum is harder. The best states under each of its terms are
good candidates, and *branch and bound* then finds any better ones: it fills one feature at a time in every state, and
drops each partly filled row whose *bound*, the most that it can come to, is no more than the candidate's score.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from bnens._core.counts.counts import split_by_states
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells, slot_of
from bnens._core.families.categorical.states import in_every_state, runs_of, sum_out_class
from bnens._core.networks.inference import Evidence
from bnens._core.networks.network import JointMixture
from bnens._core.networks.scores import log_sum
from bnens._core.networks.scoring import Scorer
from bnens.exceptions import ParameterError

# To fill a row, the search runs if its empty cells have few joint states, or if its candidate has this probability.
# The bound is then a probability too, so that few partly filled rows can be above the candidate's.
_FEW_STATES, _LEAST_PROBABILITY = 1000, 0.01
# The most partly filled rows in the search for one explanation under a mixture.
_MOST_BRANCHES = 5000
# Logs that differ by less than this are a tie.
_TIE = 1e-10

Score = Callable[[Encoded], np.ndarray]


def most_probable_explanation(joint: JointMixture, evidence: Evidence) -> tuple[Encoded, int, float]:
    """The one row of `evidence` with the most probable states filled in, its class, and their log joint."""
    schema = joint.schema
    candidates = [network.inference.most_probable(evidence) for network in joint.networks]
    codes = np.concatenate([codes for codes, _ in candidates], axis=-1)
    if len(candidates) == 1:
        (scores,) = candidates[0][1]
        label = int(scores.argmax())
        return (
            Encoded(np.ascontiguousarray(codes[..., label]), evidence.rows.values, evidence.rows.bags),
            label,
            scores[label],
        )

    def by_class(rows: Encoded) -> np.ndarray:
        """A bound, as each network fills the row in its own best way. It is exact in a row that is full."""
        # `Inference` skips the likelihood of a feature that a row has, so those are added here.
        scores = log_sum(
            network.inference.log_joint(evidence._replace(rows=rows), maximize=True) + np.log(weight)
            for network, weight in zip(joint.networks, joint.weights, strict=True)
        )
        for name in evidence.likelihoods.keys() & set(joint.features):
            scores += np.append(evidence.likelihoods[name], 0.0)[feature_cells(schema, rows, name), None]
        return scores

    def bound(rows: Encoded) -> np.ndarray:
        return by_class(rows).max(axis=1)

    best, scores = _best_candidates(evidence.rows, codes, bound)
    choices = {name: schema[name].n_states for name in split_by_states(schema, joint.features)[0]}
    if not _branch_and_bound(schema, evidence.rows, choices, bound, best, scores, _MOST_BRANCHES):
        raise ParameterError(
            f"This model is a mixture of networks, in which more than {_MOST_BRANCHES:,} explanations could each be "
            "the most probable. Give more values, or fit a single network, such as tan or kdb."
        )
    return best, int(by_class(best).argmax()), scores[0]


def fill_states(joint: JointMixture, rows: Encoded) -> Encoded:
    """The rows with their missing discrete values filled together, with the class and latent variables summed out.

    The values are the most probable ones wherever the search runs. Elsewhere they are the best of those that are the
    most probable in some class. None is the state for "missing".
    """
    schema, n_classes = joint.schema, len(joint.schema.classes)
    names, _ = split_by_states(schema, [name for name in joint.features if not schema[name].is_latent])
    latent = [slot_of(schema, column.name) for column in schema.columns if column.is_latent]
    slots = np.array([slot_of(schema, name) for name in names], dtype=np.intp)
    sizes = np.array([schema[name].n_states for name in names])[:, None]
    choices = {name: schema[name].n_values for name in names}
    filled = Encoded(rows.codes.copy(), rows.values, rows.bags)
    incomplete = np.flatnonzero((rows.codes[slots] == sizes).any(axis=0))

    def score(part: Encoded) -> np.ndarray:
        return sum_out_class(joint.log_joint(part))

    for run in runs_of(schema, len(incomplete), [], n_classes * (len(names) + n_classes) + _FEW_STATES):
        part = rows.take(incomplete[run])
        candidates = _candidates(joint, part)
        candidates[latent] = part.codes[latent, :, None]
        best, scores = _best_candidates(part, candidates, score)
        is_missing = part.codes[slots] == sizes
        has_few_states = (is_missing.sum(axis=0) == 1) | (
            (is_missing * np.log(sizes)).sum(axis=0) <= np.log(_FEW_STATES)
        )
        probabilities = np.exp(scores - score(part))
        # No other values can beat those that have half of the probability.
        searched = np.flatnonzero((has_few_states | (probabilities >= _LEAST_PROBABILITY)) & (probabilities < 0.5))
        better = best.take(searched)
        _branch_and_bound(schema, part.take(searched), choices, score, better, scores[searched])
        best.codes[:, searched] = better.codes
        filled.codes[:, incomplete[run]] = best.codes
    return filled


def _candidates(joint: JointMixture, rows: Encoded) -> np.ndarray:
    """Each row's most probable codes in each class, under the network that likes its own best: (..., n_classes)."""
    best = np.repeat(rows.codes[..., None], len(joint.schema.classes), axis=-1)
    highest = np.full(best.shape[1:], -np.inf)
    for network, weight in zip(joint.networks, joint.weights, strict=True):
        scorer = network.scorer
        if not isinstance(scorer, Scorer):
            scorer = Scorer(joint.schema, network.structure, network.parameters)
        codes, scores = scorer.most_probable(rows)
        scores += np.log(weight)
        np.copyto(best, codes, where=scores >= highest)
        np.maximum(highest, scores, out=highest)
    return best


def _best_candidates(rows: Encoded, codes: np.ndarray, score: Score) -> tuple[Encoded, np.ndarray]:
    """From `codes` (n_discrete, n_rows, n_candidates), each row's candidate with the highest score, and that score."""
    n_discrete, n_rows, n_candidates = codes.shape
    candidates = replace(
        rows.take(np.arange(n_rows).repeat(n_candidates)), codes=codes.reshape(n_discrete, n_rows * n_candidates)
    )
    scores = score(candidates).reshape(n_rows, n_candidates)
    return candidates.take(np.arange(n_rows) * n_candidates + scores.argmax(axis=1)), scores.max(axis=1)


def _branch_and_bound(
    schema: Schema,
    rows: Encoded,
    choices: Mapping[str, int],
    bound: Score,
    best: Encoded,
    scores: np.ndarray,
    most_branches: float = np.inf,
) -> bool:
    """Write into `best` the filling of each of `rows` that beats its score by the most. False if it gave up.

    A feature may take the first so many of its states as `choices` says. The `bound` of a full row is its score.
    """
    # The partly filled rows, each with the position of the row that it came from and its bound.
    codes, owners, bounds = rows.codes, np.arange(len(rows)), np.full(len(rows), np.inf)
    for name, n_choices in choices.items():
        slot, size = slot_of(schema, name), schema[name].n_states
        has_it = codes[slot] < size
        parts, lacking = [(codes[:, has_it], owners[has_it], bounds[has_it])], np.flatnonzero(~has_it)
        for run in runs_of(schema, len(lacking), [name]):
            own = lacking[run]
            branches = in_every_state(schema, replace(rows.take(owners[own]), codes=codes[:, own]), [name])
            of_rows, own_bounds = owners[own].repeat(size), bound(branches)
            stays = (own_bounds > scores[of_rows] + _TIE) & (branches.codes[slot] < n_choices)
            parts.append((branches.codes[:, stays], of_rows[stays], own_bounds[stays]))
        codes, owners, bounds = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        if len(owners) > most_branches:
            return False
    by_score = np.argsort(-bounds, kind="stable")
    improved, firsts = np.unique(owners[by_score], return_index=True)
    best.codes[:, improved] = codes[:, by_score[firsts]]
    return True
