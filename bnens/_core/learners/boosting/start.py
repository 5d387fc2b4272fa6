"""The scores from which boosting starts: the class prior, moved by networks of different families.

With p for the class probabilities of a family's networks, and all logs taken relative to the prior's::

    start = log prior + w0 * log(mean of p) + w1 * mean of log(p)      of the discrete networks, a Bayes forest
                      + w2 * the scores of a logistic regression       in linear.py
                      + w * mean of log(p)                             of each kind of Gaussian member, in gaussians.py
                      + w * the scores of a regression, and of naive Bayes, on the words of each text, in words.py

Boosting must see the start's true errors, so each training row is scored *out of fold*, by networks that did not learn
from it. The weights w are fitted to those scores. Their *width* is the number of classes, or one for two.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bnens._basics.hooks import track
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.rows import MemoryRows
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.schema import Schema, position_of, word_features
from bnens._core.data.threads import map_threads
from bnens._core.learners.boosting.gaussians import KINDS, GaussianPool, Gaussians
from bnens._core.learners.boosting.linear import fit_linear
from bnens._core.learners.boosting.loss import to_logs, to_scores
from bnens._core.learners.boosting.weighing import N_FOLDS, Term, Weigher
from bnens._core.learners.boosting.words import WeighedText, add_texts, weighed
from bnens._core.learners.forest.growth import UnitBatch
from bnens._core.learners.forest.learner import Grower, GrownNetwork, count_forest, sample_size
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import LEAST_PROBABILITY
from bnens.exceptions import FittingWarning

FAMILIES = ("discrete", "gaussian", "mixture", "linear")

_MAX_PARENTS = 6
# The prior means of the weights w0, w1 and w2. Those of the Gaussian members are zero.
_USUAL_OF_FOREST, _USUAL_OF_LINEAR = (0.5, 0.3), 0.2
# Tables that are boosted afterwards do better with some of the work left to them.
_SHRINKAGE = 0.9

# Each network is grown without so many of the folds.
_HELD_FOLDS = 2
# The sample has this many times the rows of a plain forest's, as each network sees only some of them.
_SAMPLE_FACTOR = 2


@dataclass(frozen=True)
class Request:
    """The user's arguments. `directions` (n_features,) are those of `read_directions`."""

    families: Sequence[str]
    n_members: int
    max_rounds: int
    directions: np.ndarray
    seed: int
    n_jobs: int | None


class Start(NamedTuple):
    """The log potentials are those of the forest's `Blend` under `blend_weights` (2,), the `gaussians` and the tables.

    Attributes
    ----------
    intercept : (n_classes,)
    tables : the regression, as scores (n_states, width) for some positions in the schema
    scores : (n_rows, width), of the training rows, out of fold
    family_weights : (4,), the sum of the weights in each of `FAMILIES`; and last in the words, if there is text
    texts : the text columns that help
    """

    forest: tuple[Node, ...]
    blend_weights: np.ndarray
    gaussians: tuple[GaussianPool, ...]
    intercept: np.ndarray
    tables: dict[int, np.ndarray]
    scores: np.ndarray
    family_weights: np.ndarray
    texts: tuple[WeighedText, ...] = ()


class Texts(NamedTuple):
    """The training rows under the model's own `schema`, in which a text column still has its words."""

    schema: Schema
    batch: Batch


class _Members(NamedTuple):
    """What is behind the terms of a `Weigher`, but for the words. Once weighed, it goes into a `Start`."""

    grown: Sequence[GrownNetwork] = ()
    grower: Grower | None = None
    linear: tuple[np.ndarray, dict[int, np.ndarray]] | None = None
    gaussians: Sequence[Callable[[float], GaussianPool]] = ()


def learn_start(
    schema: Schema, batch: UnitBatch, texts: Texts, request: Request, n_members: int, random: np.random.Generator
) -> Start:
    """The start, without the monotone features. With nothing to learn, it is the class prior alone.

    `schema` and `batch` have stand-ins for the text columns, which the start does not read.
    """
    prior, names = log_prior(schema, batch), word_features(texts.schema)
    excluded = [*np.flatnonzero(request.directions).tolist(), *(position_of(schema, name) for name in names)]
    weigher, members = Weigher(batch, to_scores(prior)), _Members()
    if n_members and len(names) < len(schema.columns) and _has_enough_folds(batch, request):
        members = _add_members(schema, batch, request, excluded, n_members, weigher, random)
    found = add_texts(texts.schema, texts.batch, weigher, np.random.default_rng([request.seed, 2]))

    # Tables can take up only what is left in their own columns, so the words are not shrunk.
    families = np.array([term.family for term in weigher.terms], dtype=str)
    weights = weigher.weights * np.where(families == "words", 1.0, _SHRINKAGE if request.max_rounds else 1.0)
    of_family = {family: weights[families == family] for family in (*FAMILIES, *(["words"] if names else []))}
    of_gaussians = weights[np.isin(families, [kind.family for kind in KINDS])]
    of_texts = weights[families == "words"].reshape(-1, 2)
    start = Start(
        forest=(),
        blend_weights=np.zeros(2),
        gaussians=tuple(pool(own) for pool, own in zip(members.gaussians, of_gaussians, strict=True) if own),
        intercept=(1 - weights[families != "words"].sum() + of_family["linear"].sum()) * prior,
        tables={},
        scores=to_scores(prior) + weigher.total(weights),
        family_weights=np.array([own.sum() for own in of_family.values()]),
        texts=tuple(weighed(text, own) for text, own in zip(found, of_texts, strict=True) if own.any()),
    )
    if members.grower is not None and of_family["discrete"].any():
        rows = MemoryRows.of(batch, request.n_jobs)
        forest, _ = count_forest(schema, rows, members.grown, members.grower.strengths)
        start = start._replace(forest=forest, blend_weights=of_family["discrete"])
    if members.linear is not None and (weight := of_family["linear"].sum()):
        intercept, tables = members.linear
        tables = {position: weight * table for position, table in tables.items() if table.any()}
        start = start._replace(intercept=start.intercept + weight * to_logs(intercept), tables=tables)
    return start


def _has_enough_folds(batch: Batch, request: Request) -> bool:
    if len(batch) < N_FOLDS:
        return False
    if batch.groups is not None and (n_groups := len(np.unique(batch.groups))) < N_FOLDS:
        if request.max_rounds == 0:  # nothing else will learn from the rows
            warnings.warn(
                f"The networks are weighed on {N_FOLDS} folds, and the rows make only {n_groups} groups or sets of "
                "copies, so none was fitted. Give more `groups`, or use the card boosted_forest.",
                FittingWarning,
                stacklevel=2,
            )
        return False
    return True


def _add_members(
    schema: Schema,
    batch: UnitBatch,
    request: Request,
    excluded: Sequence[int],
    n_members: int,
    weigher: Weigher,
    random: np.random.Generator,
) -> _Members:
    """Fit the families on the columns that are not `excluded`, and give their terms to `weigher`."""
    prior, families, n_jobs, members = log_prior(schema, batch), request.families, request.n_jobs, _Members()
    terms = []
    if "discrete" in families:
        sampled = sample_keeping_rare_classes(batch.labels, _SAMPLE_FACTOR * sample_size(schema), seed=0)
        grower = Grower(schema, batch.take(sampled), _MAX_PARENTS, excluded)
        grown, logs = _grow_out_of_fold(grower, batch, sampled, n_members, random, n_jobs)
        members = members._replace(grown=grown, grower=grower)
        if any(network.structure.features for network in grown):
            terms += [
                Term("discrete", to_scores(own - prior), usual)
                for own, usual in zip(logs, _USUAL_OF_FOREST, strict=True)
            ]
    # If the forest found nothing the table may be noise, and the regression's prior weight would leave the class prior.
    # The Gaussian members are still tried: they must earn their place, and see what no single column shows.
    may_be_noise = "discrete" in families and not terms
    in_regression = [] if may_be_noise else _regression_columns(schema, families, excluded)
    if in_regression:
        # Rounds learn the effects of codes better, with a variance that is fitted.
        linear_intercept, tables, scores = fit_linear(
            schema, batch, to_scores(prior), in_regression, random, reads_codes=request.max_rounds == 0
        )
        members = members._replace(linear=(linear_intercept, tables))
        terms.append(Term("linear", scores, _USUAL_OF_LINEAR if terms else 1.0))
    if terms:
        weigher.add(*terms)
    # A generator of their own, so that members which are left out change nothing.
    own_random = np.random.default_rng([request.seed, 1])
    gaussians, kinds = Gaussians(schema, batch, prior, excluded, max(N_FOLDS, n_members // 2), own_random, n_jobs), []
    for kind in KINDS:
        if kind.family in families and (term := gaussians.term(kind, weigher)) is not None:
            weigher.add(term)
            kinds.append(kind)
    return members._replace(gaussians=[partial(gaussians.pool, kind) for kind in kinds])


def _regression_columns(schema: Schema, families: Sequence[str], excluded: Sequence[int]) -> list[int]:
    """Gaussian members read only numbers. With no other family, the regression reads the categories for them."""
    positions = [j for j, column in enumerate(schema.columns) if column.n_states > 1 and j not in excluded]
    if "linear" in families:
        return positions
    categories = [j for j in positions if not schema.columns[j].cuts or schema.columns[j].is_nominal]
    return [] if "discrete" in families else categories


def log_prior(schema: Schema, batch: Batch) -> np.ndarray:
    counts = np.bincount(batch.labels, batch.weights, len(schema.classes)) + 0.5
    return np.log(counts / counts.sum())


def _grow_out_of_fold(
    grower: Grower,
    batch: UnitBatch,
    sampled: np.ndarray | slice,
    n_members: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> tuple[list[GrownNetwork], np.ndarray]:
    """The networks, and for every row log(mean of p) and the mean of log(p): (2, n_rows, n_classes).

    Leave-one-out scores choose a network's structure, so on the same rows they flatter it. So each network is grown on
    three fifths of the grower's rows, which are those `sampled` from `batch`, and scores only the other two fifths.
    There must be at least `N_FOLDS` networks, and as many rows or groups, so that every row is scored.
    """
    randoms, n_repeats = random.spawn(n_members), math.ceil(n_members / N_FOLDS)
    all_folds = [assign_folds(batch.labels, N_FOLDS, random, groups=batch.groups).folds for _ in range(n_repeats)]

    def grow(member: int) -> tuple[GrownNetwork, np.ndarray, np.ndarray]:
        is_held = (all_folds[member // N_FOLDS] + member) % N_FOLDS < _HELD_FOLDS
        held, seen = np.flatnonzero(is_held), np.flatnonzero(~is_held)
        network = grower.on_rows(np.flatnonzero(~is_held[sampled])).grow(randoms[member])
        held_first = batch.take(np.concatenate([held, seen]))
        return network, held, grower.held_out_probabilities(network, held_first, len(held))

    grown, n_scores = [], np.zeros((len(batch), 1))
    total, total_log = np.zeros((2, len(batch), grower.n_classes))
    for network, held, p in track(map_threads(grow, range(n_members), n_jobs), "Growing networks", n_members):
        grown.append(network)
        bounded = np.maximum(p, LEAST_PROBABILITY)  # as a `Blend` does
        total[held] += bounded
        total_log[held] += np.log(bounded)
        n_scores[held] += 1
    return grown, np.stack([np.log(total / n_scores), total_log / n_scores])
