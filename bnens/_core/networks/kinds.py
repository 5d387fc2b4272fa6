"""The three kinds of network: with tables that were counted, given, or fitted to the class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy.special import softmax

from bnens._basics.entropy import table_interaction
from bnens._core.counts.counts import (
    Counts,
    Key,
    covers,
    expected_of,
    lacking_states,
    origin_of,
    statistics_for,
    with_expected,
)
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, feature_cells, latent_names, unknown_rows
from bnens._core.families.categorical.measures import conditional_information
from bnens._core.families.categorical.posterior import ClassPosterior, class_posterior
from bnens._core.families.draws import SharedDraw
from bnens._core.families.family import Posterior
from bnens._core.families.parameters import Draws, Parameters
from bnens._core.families.priors import Prior
from bnens._core.families.registry import arc_information, check_arcs, family_of, family_over, relevance
from bnens._core.graphs.structure import Structure
from bnens._core.networks.network import FittedNetwork
from bnens.exceptions import ParameterError, StructureError


@dataclass(frozen=True, eq=False, repr=False)
class CountedNetwork(FittedNetwork):
    """Its parameters are the `estimate` of the posterior that `counts` and `prior` give: one of `ESTIMATES`.

    After EM that is the posterior of the expected counts. It would be too sure, as it takes them for observed. So
    `posteriors` are wider, and the exact posterior needs the rows themselves: see `bayes/_augmentation.py`.
    """

    structure: Structure
    counts: Counts
    prior: Prior
    estimate: str = "mean"

    def checked(self) -> Self:
        """Itself, if the counts hold every table of the structure, and the estimate exists."""
        for name in self.structure.features:
            if name not in self.schema.features:
                raise StructureError(f"The structure has the feature {name!r}, which the counts do not.")
        check_arcs(self.schema, self.structure)
        for name, parents in (
            *((own, self.structure.parents[own]) for own in self.structure.features),
            (self.target, self.structure.class_parents),
        ):
            scope = parents if name == self.target else (*parents, name)
            # A feature without states also needs its own summary, which scales its prior.
            needed = [scope, *([own] for own in lacking_states(self.schema, scope))]
            if scope and not all(covers(self.counts, part) for part in needed):
                raise StructureError(f"The counts have no table for {name!r} with its parents {list(parents)}.")
        self.check_mode()
        return self

    def check_mode(self) -> None:
        """Tables are computed on first use, but a posterior with no mode must be refused when fitting."""
        if self.estimate == "map":
            _ = self.parameters

    def recounted(self, counts: Counts) -> Self:
        return replace(self, counts=counts)

    def relevance(self, feature: str) -> float:
        own = statistics_for(self.counts, feature, self.scope(feature))
        return relevance(own if self.schema[feature].is_latent else self.counts, feature)

    def arc_information(self, parent: str, child: str) -> float:
        return arc_information(statistics_for(self.counts, child, self.scope(child)), self.scope(child), parent)

    def scope(self, variable: str) -> Key:
        """The features of a variable's table. For the class, those are its parents."""
        return self.structure.class_parents if variable == self.target else self.structure.family(variable)

    def uncompleted(self) -> list[str]:
        """The variables that some rows have without one of their parents, and for which EM has not completed those."""
        counts, found = self.counts, []
        for name in (*self.structure.features, self.target):
            scope, own = self.scope(name), () if name == self.target else (name,)
            if scope != own and statistics_for(counts, name, scope) is counts:
                with_parents, alone = (family_over(self.schema, part).n_rows(counts, part) for part in (scope, own))
                if with_parents < alone * (1 - 1e-10):
                    found.append(name)
        return found

    @property
    def available(self) -> Self:
        """The network that counts each table only on the rows that have it whole. Without EM it is this one."""
        return replace(self, counts=with_expected(self.counts, {})) if expected_of(self.counts) else self

    def log_evidence(self) -> float:
        """The log marginal likelihood. Each table counts the rows that have its whole family."""
        return float(sum(posterior.log_evidence() for posterior in self.available.posteriors().values()))

    def check_posterior(self) -> None:
        if origin_of(self.counts) == "expected":
            raise ParameterError(
                "This model learned from unlabeled rows, so its posterior has no closed form. "
                'Use bayes.sample_posterior(model, X, y, method="nuts") with its training rows.'
            )
        if latent := [name for name in latent_names(self.schema) if name in self.structure.parents]:
            raise ParameterError(
                f"This model has the latent variable {latent[0]!r}, so its posterior has no closed form. Give its "
                "training rows as `train` for intervals, or draw it with bayes.sample_posterior."
            )

    def class_posterior(self) -> ClassPosterior:
        return class_posterior(self.counts, self.prior, self.structure.class_parents)

    def posterior(self, feature: str) -> Posterior:
        return family_of(self.schema, feature).posterior(self.counts, self.prior, self.structure, feature)

    def completed_posteriors(self) -> dict[str, Posterior]:
        """Those that take any expected counts for observed ones."""
        features = {name: self.posterior(name) for name in self.structure.features}
        return {self.target: self.class_posterior(), **features}

    def posteriors(self) -> dict[str, Posterior]:
        """After EM, each context keeps its expected proportions, but only the share of its rows that was observed.

        A value that is missing depending on its child leaves its own table less sure than that share says. So a table
        is also given no more than the mean share of its children's tables.
        """
        completed = self.completed_posteriors()
        if not expected_of(self.counts):
            return completed
        shares = {name: own.share_of(completed[name]) for name, own in self.available.posteriors().items()}
        most = dict.fromkeys(completed, 1.0)
        for name, own in completed.items():
            # The variances add, so the mean is harmonic.
            mean = (own.weight.sum() + 1) / ((own.weight / np.maximum(shares[name], 1e-12)).sum() + 1)
            for parent in set(self.scope(name)) - {name}:
                if shares[parent].min() < 1:
                    most[parent] = min(most[parent], mean)
        return {name: own.scaled(np.minimum(shares[name], most[name])) for name, own in completed.items()}

    def held_out_log_joint(self, held: Batch, *, sum_out: bool = True) -> np.ndarray:
        """A row cannot be taken out of expected counts, so these scores are those of the `available` network."""
        return FittedNetwork.held_out_log_joint(self.available, held, sum_out=sum_out)

    def draw(self, size: int, random: np.random.Generator, shared: SharedDraw | None = None) -> Draws:
        if shared is None or not expected_of(self.counts):
            return super().draw(size, random, shared)
        # Shared draws are sums over the rows that have a whole table. They are moved to where EM has the table.
        completed, available = self.completed_posteriors(), self.available.posteriors()
        return {name: own.moved(own.draw_shared(shared), completed[name]) for name, own in available.items()}

    @cached_property
    def class_probabilities(self) -> np.ndarray:
        # A root's table is known without those of the features, which may be many.
        return self._class_marginal if self.structure.class_parents else self._class_table

    @cached_property
    def _class_table(self) -> np.ndarray:
        return self.class_posterior().point(self.estimate)

    @cached_property
    def parameters(self) -> Parameters:
        return self.estimate_parameters()

    def estimate_parameters(self) -> Parameters:
        """As `parameters`, but not kept."""
        posteriors = {name: self.posterior(name) for name in self.structure.features}
        points = {name: posterior.point(self.estimate) for name, posterior in posteriors.items()}
        parameters = Parameters.of_points(self._class_table, points)
        if self.estimate != "predictive":
            return parameters
        return replace(parameters, predictives={name: posteriors[name] for name in parameters.densities})


class GivenNetwork(FittedNetwork):
    """A discrete network with these very `parameters`. It saw no rows, so its counts are empty."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters) -> None:
        self.structure, self.counts, self._parameters = structure, Counts(schema), parameters
        self.prior, self.estimate = Prior(), "map"

    @property
    def parameters(self) -> Parameters:
        return self._parameters

    def relevance(self, feature: str) -> float:
        return max(0.0, table_interaction(self._marginal([feature])))

    def arc_information(self, parent: str, child: str) -> float:
        return conditional_information(self._marginal([parent, child]))

    def _marginal(self, features: Sequence[str]) -> np.ndarray:
        """P(class, features), with every other feature summed out: (n_classes, *states)."""
        shape = [self.schema[name].n_states for name in features]
        combinations = np.array(list(product(*map(range, shape))))
        rows = unknown_rows(self.schema, len(combinations))
        for name, states in zip(features, combinations.T, strict=True):
            feature_cells(self.schema, rows, name)[:] = states
        return np.exp(self.log_joint(rows)).T.reshape(-1, *shape)


def fully_connected(features: Sequence[str]) -> Structure:
    """Each feature has all the earlier ones as parents."""
    return Structure({name: features[:position] for position, name in enumerate(features)})


class DerivedNetwork(GivenNetwork):
    """A `source` network with other parameters. Its arcs keep the strength that they had in training."""

    source: FittedNetwork

    def relevance(self, feature: str) -> float:
        return self.source.relevance(feature)

    def arc_information(self, parent: str, child: str) -> float:
        return self.source.arc_information(parent, child)


class ClassFittedNetwork(GivenNetwork):
    """The fully connected network over a few features whose class posterior is a given table of log potentials.

    Its joint is P(features) * softmax(potentials), so a missing feature sums out as in any other network.

    Parameters
    ----------
    log_potentials : (n_classes, *states), with an axis for each of `features`
    cell_weights : (*states), positive and in proportion to P(features)
    """

    def __init__(
        self, schema: Schema, features: Sequence[str], log_potentials: np.ndarray, cell_weights: np.ndarray
    ) -> None:
        joint = softmax(log_potentials, axis=0) * cell_weights / cell_weights.sum()
        tables = {}
        for name in reversed(features):  # the chain rule, from the last feature back
            margin = joint.sum(axis=-1)
            uniform = np.full(joint.shape, 1 / joint.shape[-1])
            tables[name] = np.divide(joint, margin[..., None], out=uniform, where=margin[..., None] > 0)
            joint = margin
        structure = Structure({name: features[:position] for position, name in enumerate(features)})
        parameters = Parameters(joint, {name: tables[name] for name in features}, {})
        super().__init__(schema, structure, parameters)

    def check_posterior(self) -> None:
        raise ParameterError("This network's tables were fitted to the class, not counted, so it has no posterior.")
