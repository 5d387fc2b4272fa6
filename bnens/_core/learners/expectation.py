"""Expectation maximization (EM) for one network of a fixed structure: missing values, unlabeled rows, latent variables.

Counting each table on the rows that have its whole scope is exact only if no row lacks a parent of a variable that it
has. Otherwise EM alternates between sharing each incomplete row among the entries that it may belong to, and estimating
the parameters from those expected counts. No step lowers the objective, which is the log probability of what was
observed plus the log prior. The prior takes its scale and its back-off from the plain counts, so it stays fixed.
Only a pooled covariance follows the expected counts, since few rows may be complete. Each step then climbs the
objective under its own prior, and its gain is measured under that one.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bnens._basics.hooks import track
from bnens._core.counts.counts import (
    Counts,
    add_by_name,
    only,
    statistics_for,
    stored_keys,
    weighting_of,
    with_expected,
    with_origin,
    with_weighting,
)
from bnens._core.data.encoding import Batch, Encoded, group_rows
from bnens._core.data.rows import MemoryRows, Rows
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.families.family import Posterior
from bnens._core.families.parameters import Parameters
from bnens._core.families.registry import Tally, by_family
from bnens._core.graphs.structure import Structure
from bnens._core.networks.completion import MOST_ENTRIES, Completed, Expectation
from bnens._core.networks.kinds import CountedNetwork
from bnens.exceptions import FittingWarning

MOST_STEPS = 1000
# EM stops when a step gains less than this for each row.
_TOLERANCE = 1e-12
# Where it is slow, the rows say little. So after some steps it also stops at a gain, in all and for each row, that
# leaves the parameters far closer to their limit than their standard errors.
_QUICK_STEPS, _SMALL_GAIN, _SMALL_GAIN_OF_A_ROW = 25, 1e-3, 1e-7
# Incomplete rows are kept between the steps if they take no more than this. Otherwise each step reads all the rows.
_MOST_KEPT_BYTES = 128_000_000


class Step(NamedTuple):
    """A network, its `objective`, and the weight of the rows that lack too much to take part.

    The previous step's objective is higher by `drift` under this step's prior than it was under its own.
    """

    network: CountedNetwork
    objective: float
    left_out: float
    drift: float = 0.0


class EM:
    """EM on some labeled `rows`, whose plain counts the `network` has, and on any `unlabeled` ones.

    Parameters
    ----------
    settled : for some variables, the statistics to use in the place of the plain counts. Those of `partial_fit` have
        the expected counts of earlier chunks
    completes : whether to complete missing values. If not, each table counts the rows that have it whole
    """

    def __init__(
        self,
        network: CountedNetwork,
        rows: Rows,
        unlabeled: Batch | None = None,
        settled: Mapping[str, Counts] | None = None,
        *,
        completes: bool = True,
    ) -> None:
        self._given = network
        # Rows are shared out by the classes' own evidence. Class weights apply to the result only.
        counts, prior = with_weighting(with_expected(network.counts, {}), None), network.prior
        self._unlabeled = unlabeled if unlabeled is not None and len(unlabeled) else None
        if self._unlabeled is not None:
            for family, names in by_family(network.schema, network.structure.features).items():
                prior = family.pinned_prior(counts, prior, names)
        # EM climbs the posterior of one set of parameters, so a predictive model takes its steps at the mean.
        self._plain = replace(
            network, counts=counts, prior=prior, estimate="map" if network.estimate == "map" else "mean"
        )
        structure = network.structure
        if self._unlabeled is not None and not network.available.uncompleted():
            completes &= bool(len(_lacking_parents(network.schema, structure, self._unlabeled)))
        if not completes:  # only arcs make values worth completing
            structure = Structure.naive(structure.features)
        self._expectation = Expectation(network.schema, structure)
        self._rows, self._kept = rows, _incomplete_rows(network.schema, structure, rows)
        plain = {name: only(counts, network.scope(name)) for name in self._expectation.variables}
        self._settled = {**plain, **(settled or {})}
        self._settled_posteriors = self._counted(self._settled).completed_posteriors()

    def steps(self, start: Parameters | None = None) -> Iterator[Step]:
        """Each next network, without end. It starts from the plain counts, unless it is given parameters."""
        # A mode can have zeros, which EM would never leave.
        first = replace(self._counted(self._settled), estimate="mean")
        network, _, _ = self._improved(start or first.parameters, first)
        earlier: dict[str, Posterior] = {}
        while True:
            posteriors = network.completed_posteriors()
            points = {name: posterior.point(network.estimate) for name, posterior in posteriors.items()}
            features = {name: points[name] for name in network.structure.features}
            following, objective, left_out = self._improved(
                Parameters.of_points(np.asarray(points[network.target]), features), network
            )
            for name, posterior in posteriors.items():
                objective += posterior.log_penalty(network.estimate)
                objective += self._settled_posteriors[name].log_likelihood(points[name])
            counts = with_weighting(network.counts, weighting_of(self._given.counts))
            drift = sum(own.penalty_drift(posteriors[name], network.estimate) for name, own in earlier.items())
            yield Step(replace(network, counts=counts, estimate=self._given.estimate), objective, left_out, drift)
            network, earlier = following, posteriors

    def drawn(self, parameters: Parameters, random: np.random.Generator) -> CountedNetwork:
        """The network of the rows with their missing values drawn under these parameters, and no class weights."""
        completed = self._completed(parameters, random)
        return self._counted(add_by_name(self._settled, completed.statistics))

    def _improved(self, parameters: Parameters, network: CountedNetwork) -> tuple[CountedNetwork, float, float]:
        """The next network, the log likelihood of all but the settled statistics, and the weight that was left out."""
        completed = self._completed(parameters)
        statistics, log_likelihood = add_by_name(self._settled, completed.statistics), completed.log_likelihood
        if (unlabeled := self._unlabeled) is None:
            return self._counted(statistics), log_likelihood, completed.left_out
        # Each unlabeled row is counted once in every class, weighted by its probability of that class.
        log_likelihood += unlabeled.weights @ logsumexp(network.log_joint(unlabeled.encoded), axis=1)
        copies = [
            Batch(unlabeled.encoded, np.full_like(unlabeled.labels, k), unlabeled.weights * of_class)
            for k, of_class in enumerate(network.proba(unlabeled.encoded).T)
        ]
        more = Tally(network.schema, stored_keys(self._plain.counts))(copies)
        if statistics:
            statistics = add_by_name(statistics, {name: only(more, network.scope(name)) for name in statistics})
            statistics = add_by_name(statistics, self._expectation(parameters, copies).statistics)
        counts = with_origin(self._plain.counts + more, "expected")
        return replace(self._plain, counts=with_expected(counts, statistics)), log_likelihood, completed.left_out

    def _completed(self, parameters: Parameters, random: np.random.Generator | None = None) -> Completed:
        tally = partial(self._expectation, parameters, random=random)
        return self._rows.total(tally) if self._kept is None else tally([self._kept])

    def _counted(self, statistics: Mapping[str, Counts]) -> CountedNetwork:
        return replace(self._plain, counts=with_expected(self._plain.counts, statistics))


def converged(steps: Iterable[Step]) -> CountedNetwork:
    """The network at which the steps stop gaining."""
    objective = -np.inf
    for n_steps, step in enumerate(track(islice(steps, MOST_STEPS), "EM"), 1):
        gain, objective = step.objective - objective - step.drift, step.objective
        n_rows = step.network.counts.table().sum()
        small = _SMALL_GAIN + _SMALL_GAIN_OF_A_ROW * n_rows if n_steps > _QUICK_STEPS else _TOLERANCE * n_rows
        if gain <= small:
            break
    else:
        warnings.warn(
            f"EM still gained {gain:.2g} nats in its step {MOST_STEPS:,}, so the rows leave some tables undecided. "
            "Drop columns that are nearly always missing, or use fewer latent states.",
            FittingWarning,
            stacklevel=2,
        )
    if step.left_out:
        warnings.warn(
            f"{step.left_out:,.0f} rows lack so many linked values that EM would sum over more than {MOST_ENTRIES:,} "
            "terms for each. They count only in the tables that they have whole. Use fewer parents, or "
            'missing="category".',
            FittingWarning,
            stacklevel=2,
        )
    return step.network


def with_chunk(network: CountedNetwork, earlier: Counts, rows: Rows) -> CountedNetwork:
    """EM on one more chunk of `rows`, where the network's counts are those `earlier` and the chunk's together.

    The earlier rows are gone, so they keep the expected counts that they had.
    """
    counts, weighting, batch = network.counts, weighting_of(network.counts), rows.gather()
    if lacking := replace(network, counts=earlier).uncompleted():
        warnings.warn(
            f"The earlier chunks were not completed for the present parents of {lacking[0]!r}, so its table counts "
            "only those of their rows that have it whole. That is biased unless values are missing completely at "
            "random. Give a fixed structure, or use one fit.",
            FittingWarning,
            stacklevel=4,
        )
    scopes = {name: network.scope(name) for name in Expectation(network.schema, network.structure).variables}
    settled = {name: only(statistics_for(counts, name, scope), scope) for name, scope in scopes.items()}
    if weighting is not None:  # the chunk's weights, on the scale of all the rows so far
        own = np.ones_like(weighting.units) if rows.weighting is None else rows.weighting.units
        batch = replace(batch, weights=batch.weights * (own / weighting.units)[batch.labels])
    return converged(EM(network, MemoryRows.of(batch), settled=settled).steps())


# The rows that take part


@dataclass(frozen=True)
class _Kept:
    """Some batches, or None once they are too large to keep."""

    batches: tuple[Batch, ...] | None = ()

    def __add__(self, other: "_Kept") -> "_Kept":
        if self.batches is None or other.batches is None:
            return _Kept(None)
        batches = self.batches + other.batches
        size = sum(own.encoded.n_bytes + 16 * len(own) for own in batches)
        return _Kept(batches if size <= _MOST_KEPT_BYTES else None)


def _incomplete_rows(schema: Schema, structure: Structure, rows: Rows) -> Batch | None:
    """The rows that lack a parent of some variable, with equal ones merged. None if they are too many to keep."""
    batches = rows.total(partial(_keep_incomplete, schema, structure)).batches
    if not batches:
        return None
    encoded = Encoded.concatenate([own.encoded for own in batches])
    labels, weights = np.hstack([own.labels for own in batches]), np.hstack([own.weights for own in batches])
    batch = Batch(encoded, labels, weights)
    return batch if len(encoded.values) or encoded.bags or not len(batch) else group_rows(batch, encoded.codes).merged


def _keep_incomplete(schema: Schema, structure: Structure, batches: Iterable[Batch]) -> _Kept:
    return sum((_Kept((_lacking_parents(schema, structure, batch),)) for batch in batches), _Kept())


def _lacking_parents(schema: Schema, structure: Structure, batch: Batch) -> Batch:
    is_incomplete = np.zeros(len(batch), dtype=bool)
    for name in {*structure.class_parents, *(parent for parent, _ in structure.arcs)}:
        is_incomplete |= schema[name].is_unobserved(feature_cells(schema, batch.encoded, name))
    return batch.take(np.flatnonzero(is_incomplete))
