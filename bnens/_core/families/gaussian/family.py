"""The Gaussian family, which is that of numbers that are not binned."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.labels import Label
from bnens._core.counts.counts import (
    Counts,
    Key,
    Scope,
    context_shape,
    key_of,
    lacking_states,
    split_by_states,
    with_missing_slots,
)
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.completion import Completer
from bnens._core.families.family import Density, DensityFamily, Family, Posterior
from bnens._core.families.gaussian.completing import describe_quadrature, draw_numbers, expected_values, integrate
from bnens._core.families.gaussian.density import GaussianDensity
from bnens._core.families.gaussian.expectation import GaussianCompleter
from bnens._core.families.gaussian.moments import (
    Moments,
    gaussian_interaction,
    gaussian_relevance,
    measure,
    pair_information_of_moments,
    switch_information,
)
from bnens._core.families.gaussian.posterior import Regression, regression_posterior
from bnens._core.families.gaussian.priors import KnownVariance
from bnens._core.families.gaussian.pymc_form import RegressionForm
from bnens._core.families.gaussian.search import RegressionModel, RegressionScorer
from bnens._core.families.gaussian.triples import GaussianTriple
from bnens._core.families.parameters import Parameters
from bnens._core.families.search import Sample
from bnens._core.graphs.structure import Structure
from bnens.exceptions import StructureError

if TYPE_CHECKING:
    from bnens._core.families.priors import Prior
    from bnens._core.networks.network import FittedNetwork, JointMixture


class Gaussian(DensityFamily):
    """x ~ Normal(intercept + slopes . Gaussian parents, variance), for each class and state of the discrete parents.

    Its statistics are `Moments`. Unlike a table they give no margins, since fewer features are complete on more rows.
    """

    name = "Gaussian"
    conditional_type = Regression

    # Statistics

    def summarize(self, schema: Schema, key: Key, batch: Batch) -> Moments:
        discrete, gaussian = split_by_states(schema, key)
        contexts, weights = batch.labels, batch.weights
        for name in discrete:  # a row that lacks one of them gets no weight
            codes, n_states = batch.encoded.codes[slot_of(schema, name)], schema[name].n_states
            is_present = codes < n_states
            contexts = contexts * np.int32(n_states) + np.where(is_present, codes, 0).astype(np.int32)
            weights = weights * is_present
        values = batch.encoded.values[[slot_of(schema, name) for name in gaussian]]
        return measure(values, contexts, weights, math.prod(context_shape(schema, key)))

    def summary_shapes(self, schema: Schema, key: Key) -> list[tuple[int, ...]]:
        n_contexts, size = math.prod(context_shape(schema, key)), len(lacking_states(schema, key))
        return [(n_contexts,), (n_contexts, size), (n_contexts, size, size)]

    def summary_of(self, arrays: Iterable[np.ndarray]) -> Moments:
        return Moments(*arrays)

    def n_rows(self, counts: Counts, features: Scope) -> float:
        return float(counts.moments(*features).weight.sum())

    def relevance(self, counts: Counts, feature: str) -> float:
        return gaussian_relevance(counts.moments(feature))

    # Parameters

    def posterior(self, counts: Counts, prior: Prior, structure: Structure, feature: str) -> Posterior:
        return regression_posterior(counts, prior, structure, feature)

    def pinned_prior(self, counts: Counts, prior: Prior, features: Scope) -> Prior:
        if not isinstance(prior.gaussians, KnownVariance) or prior.gaussians.center is not None:
            return prior
        means = {name: float(counts.moments(name).pooled().mean[0, 0]) for name in features}
        return replace(prior, gaussians=replace(prior.gaussians, center=means))

    def n_parameters(self, schema: Schema, scope: Scope, *, only_free: bool = False) -> int:
        """An intercept, a variance, and a slope for each Gaussian parent, in each state of the discrete parents."""
        return math.prod(context_shape(schema, scope)[1:]) * (2 + len(lacking_states(schema, scope[:-1])))

    def headers(self, schema: Schema, scope: Scope) -> pd.Index:
        slopes = (f"slope on {parent}" for parent in lacking_states(schema, scope[:-1]))
        return pd.Index(["intercept", *slopes, "variance"])

    def fault(self, name: str, conditional: Regression) -> str | None:
        return f"the variance of {name!r} is not always positive" if (conditional.variance <= 0).any() else None

    def density(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> Density:
        return GaussianDensity(schema, structure, parameters, features)

    def completer(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> Completer:
        return GaussianCompleter(schema, structure, parameters, features)

    def draw_values(
        self,
        schema: Schema,
        scope: Scope,
        conditional: Regression,
        labels: np.ndarray,
        values: Mapping[str, np.ndarray],
        random: np.random.Generator,
    ) -> np.ndarray:
        discrete, gaussian = split_by_states(schema, scope[:-1])
        context = (labels, *(values[parent] for parent in discrete))
        intercept, slopes, variance = conditional
        mean = intercept[context] + sum(slopes[*context, i] * values[parent] for i, parent in enumerate(gaussian))
        return random.normal(mean, np.sqrt(variance)[context])

    def draw_given_class(
        self, counts: Counts, feature: str, labels: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        moments = counts.moments(feature)
        variance = moments.scatter[:, 0, 0] / np.maximum(moments.weight, 1)
        return random.normal(moments.mean[labels, 0], np.sqrt(variance)[labels])

    # Arcs

    def can_have_parent(self, parent: Family) -> bool:
        return parent is self or not isinstance(parent, DensityFamily)

    def information(self, counts: Counts, names: Key, class_axis: int | None) -> float:
        schema, moments = counts.schema, counts.moments(*names)
        is_about_class = class_axis is not None and class_axis >= len(names) - 1
        if not lacking_states(schema, names[-1:] if is_about_class else names[-2:]):
            raise StructureError(
                "The information between two discrete variables cannot be given a Gaussian feature. "
                f"Bin {listing(lacking_states(schema, names))}, or leave it out."
            )
        if not is_about_class:
            return pair_information_of_moments(schema, moments, names, given_class=class_axis is not None)
        if len(names) > 1:
            return switch_information(moments, context_shape(schema, names), 0)
        return max(0.0, gaussian_relevance(moments))

    def arc_information(self, counts: Counts, scope: Scope, parent: str) -> float:
        pair = (parent, scope[-1])
        moments = counts.moments(*scope).narrowed(counts.schema, scope, pair)
        return pair_information_of_moments(counts.schema, moments, pair, given_class=True)

    def interaction(self, counts: Counts, triple: Scope, given_class: bool) -> float:
        schema = counts.schema
        discrete, gaussian = split_by_states(schema, triple)
        triple = (*discrete, *gaussian)
        moments = counts.moments(*triple)
        if discrete:  # what the first, which is discrete, adds to the information between the other two
            of_pair = moments.narrowed(schema, triple, triple[1:])
            given_first = pair_information_of_moments(schema, moments, triple, given_class=given_class)
            return given_first - pair_information_of_moments(schema, of_pair, triple[1:], given_class=given_class)
        if not given_class:
            moments = moments.pooled()
        if not moments.weight.any():
            return 0.0
        return float(np.average([gaussian_interaction(scatter) for scatter in moments.scatter], weights=moments.weight))

    def search_score(self, counts: Counts, prior: Prior, scope: Scope, criterion: str, has_class: bool) -> float:
        """The log evidence, for either criterion. That of the feature alone is scaled to the rows with the scope."""
        child, n_rows = scope[-1], self.n_rows(counts, scope)
        if n_rows == 0:
            return 0.0
        linked = self.posterior(
            counts, prior, Structure({child: scope[:-1]}, classless=[child] * (not has_class)), child
        )
        alone = self.posterior(counts, prior, Structure({child: ()}, classless=[child]), child)
        return linked.log_evidence() - alone.log_evidence() * n_rows / self.n_rows(counts, [child])

    def local_scorer(
        self, sample: Sample, variables: Sequence[int], criterion: str, n_jobs: int | None
    ) -> RegressionScorer:
        return RegressionScorer(sample, variables)

    def local_model(
        self, sample: Sample, child: int, parents: Sequence[int], random: np.random.Generator
    ) -> RegressionModel:
        return RegressionModel(sample, child, parents)

    def complete_rows(self, counts: Counts, key: Key) -> Counts:
        schema, moments = counts.schema, counts.moments(*key)
        table = with_missing_slots(moments.weight.reshape(context_shape(schema, key)))
        subsets = (subset for size in range(len(key)) for subset in combinations(key, size + 1))
        parts = {subset: moments.narrowed(schema, key, subset) for subset in subsets if lacking_states(schema, subset)}
        return Counts(schema, {split_by_states(schema, key)[0]: table}, parts)

    def log_bayes_factor(self, complete: Counts, prior: Prior, scope: Scope) -> float:
        child = scope[-1]
        linked, alone = (self.posterior(complete, prior, Structure({child: own}), child) for own in (scope[:-1], ()))
        return linked.log_evidence() - alone.log_evidence()

    # Queries

    def distribution(self, joint: JointMixture, row: Encoded, name: str, classes: slice) -> pd.Series:
        return describe_quadrature(integrate(joint, row, name, classes), joint.schema[name])

    def joints_with_class(self, joint: JointMixture, row: Encoded, names: Scope) -> list[np.ndarray]:
        return [integrate(joint, row, name).masses.reshape(-1, len(joint.schema.classes)) for name in names]

    def best_values(self, joint: JointMixture, rows: Encoded, name: str) -> np.ndarray:
        return expected_values(joint, rows, name)

    def complete(
        self,
        network: FittedNetwork,
        rows: Encoded,
        labels: np.ndarray,
        names: Scope,
        informed: Scope,
        random: np.random.Generator,
    ) -> None:
        draw_numbers(network, rows, labels, names, informed, random)

    # Other libraries

    def pgmpy_form(self, network: FittedNetwork) -> dict[Label, Any]:
        """For each class, its `LinearGaussianBayesianNetwork`, or with discrete parents its `GaussianNetworks`."""
        if network.parameters.predictives:
            raise StructureError(
                'With estimate="predictive" a Gaussian feature follows Student\'s t, which pgmpy cannot hold. '
                'Fit with estimate="mean".'
            )
        if not network.parameters.densities:
            raise StructureError('The network has no Gaussian feature. Use to_pgmpy, or fit with numeric="gaussian".')
        by_class = {}
        for position, label in enumerate(network.schema.classes):
            networks = GaussianNetworks(network, position)
            by_class[label] = networks if networks.parents else networks[()]
        return by_class

    # Posteriors and checks

    pymc_form = RegressionForm
    checked_moments: ClassVar[Mapping[str, int]] = {"skewness": 3, "kurtosis": 4}
    scales_prior_by_rows = True

    def triple(self, counts: Counts, features: Scope) -> GaussianTriple:
        return GaussianTriple.of(counts, features)

    def advice(self, schema: Schema, features: Scope, has_arc: bool) -> str:
        is_mixed = len(lacking_states(schema, features)) < len(features)
        if len(features) == 1:
            return 'not bell-shaped: transform it, or use numeric="auto"'
        if has_arc:
            fault = "not bell-shaped within the levels" if is_mixed else "the arc is not linear"
            return f'{fault}: use numeric="auto"'
        if is_mixed and len(features) == 3:
            return "make a Gaussian one of these a child of the other two"
        if is_mixed:
            return "add an arc from the discrete one to the Gaussian one"
        return super().advice(schema, features, has_arc)


class GaussianNetworks(Mapping[tuple[Label, ...], Any]):
    """Maps a tuple of states to one class's `LinearGaussianBayesianNetwork` of pgmpy, built when it is asked for.

    Attributes
    ----------
    parents : the discrete features whose states make a key, in the table's order
    """

    def __init__(self, network: FittedNetwork, class_position: int) -> None:
        self._network, self._class_position = network, class_position
        regressions = network.parameters.densities
        parents = {parent for parent, child in network.structure.arcs if child in regressions}
        self.parents = key_of(network.schema, parents - regressions.keys())
        self._states = [network.schema[name].states for name in self.parents]

    def __getitem__(self, states: tuple[Label, ...]) -> Any:
        from pgmpy.factors.continuous import LinearGaussianCPD
        from pgmpy.models import LinearGaussianBayesianNetwork

        codes = self._codes(states)
        result = LinearGaussianBayesianNetwork()
        for name, (intercepts, slopes, variances) in self._network.parameters.densities.items():
            discrete, gaussian = split_by_states(self._network.schema, self._network.structure.parents[name])
            context = (self._class_position, *(codes[parent] for parent in discrete))
            coefficients = [intercepts[context], *slopes[context]]
            result.add_node(name)
            result.add_edges_from([(parent, name) for parent in gaussian])
            result.add_cpds(LinearGaussianCPD(name, coefficients, math.sqrt(variances[context]), list(gaussian)))
        return result

    def _codes(self, states: tuple[Label, ...]) -> dict[str, int]:
        if not isinstance(states, tuple) or len(states) != len(self.parents):
            raise KeyError(f"A key is a tuple with a state of each of {listing(self.parents)}, not {states!r}.")
        codes = {}
        for name, known, state in zip(self.parents, self._states, states, strict=True):
            if state not in known:
                raise KeyError(f"{name!r} has no state {state!r}. It has {listing(known)}.")
            codes[name] = known.index(state)
        return codes

    def __iter__(self) -> Iterator[tuple[Label, ...]]:
        return product(*self._states)

    def __len__(self) -> int:
        return math.prod(map(len, self._states))

    def __repr__(self) -> str:
        return f"<Gaussian networks by the states of {listing(self.parents)}>"
