"""A Gaussian member of the boosted forest, as a node and as a Bayesian network.

The class is the parent of a latent variable, whose states are the class's components. Both are parents of every
number, and so is each earlier number. With one component in each class there is no latent variable.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnens._core.counts.counts import Counts
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.sampling import rank_in_group
from bnens._core.data.schema import Schema, slot_of
from bnens._core.families.gaussian.posterior import Regression
from bnens._core.families.parameters import Parameters
from bnens._core.families.priors import Prior
from bnens._core.graphs.structure import Structure
from bnens._core.learners.mixtures.components import Components
from bnens._core.learners.mixtures.numbers import Numbers, sums_by
from bnens._core.learners.mixtures.stack import MixtureStack
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.node import Leaf, Node, Stack, require
from bnens._core.nodes.scoring import Scoring
from bnens.exceptions import ParameterError


@dataclass(frozen=True, eq=False)
class MixtureLeaf(Leaf):
    """Fused kernel: its `components` stand in for the elimination of its network's latent and missing variables."""

    schema: Schema
    numbers: Numbers
    components: Components

    def scores(self, scoring: Scoring) -> Scores:
        return Scores.of_logs(self.components.log_joint(self.numbers.read(scoring.encoded)))

    def stack(self, nodes: Sequence[Node], schema: Schema) -> Stack | None:
        leaves = [node for node in nodes if type(node) is MixtureLeaf and node.schema == schema]
        if len(leaves) < len(nodes):
            return None
        return MixtureStack([leaf.numbers for leaf in leaves], [leaf.components for leaf in leaves])

    def without_each(self, encoded: Encoded) -> WithoutEach:
        logs = self.components.log_joint_without_each(self.numbers.read(encoded))
        return WithoutEach(self.used_features, Scores.of_logs(logs))

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return tuple(self.schema.features[position] for position in self.numbers.positions)

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return (MixtureNetwork(self),)

    def check_posterior(self) -> None:
        self.networks[0].check_posterior()

    def check_fields(self) -> None:
        positions, columns = self.numbers.positions, self.schema.columns
        are_known = positions and list(positions) == sorted(set(positions) & set(range(len(columns))))
        require(are_known and all(column.is_discrete for column in columns), "a mixture names an absent feature")
        shapes = [(len(columns[position].cuts) + 1,) for position in positions]
        require([own.shape for own in self.numbers.values] == shapes, "a mixture's bins are malformed")
        self.components.check(len(self.schema.classes), len(positions))


class MixtureNetwork(FittedNetwork):
    """Its Gaussian variables are the standard values of the columns, so its tables are in those units."""

    def __init__(self, leaf: MixtureLeaf) -> None:
        self._components, self._names = leaf.components, leaf.used_features
        columns = list(leaf.schema.columns)
        for position, values in zip(leaf.numbers.positions, leaf.numbers.values, strict=True):
            binned = columns[position]
            columns[position] = Column(
                binned.name, "gaussian", cuts=binned.cuts, is_date=binned.is_date, bin_values=tuple(values.tolist())
            )
        self._latent: tuple[str, ...] = ()
        if (n_states := int(np.bincount(leaf.components.labels).max())) > 1:
            name = "cluster"
            while name in (*leaf.schema.features, leaf.schema.target):
                name = f"({name})"
            self._latent = (name,)
            columns.append(Column(name, "categorical", tuple(range(n_states)), is_set_aside=True))
        parents = {name: (*self._latent, *self._names[:j]) for j, name in enumerate(self._names)}
        self.structure = Structure({**dict.fromkeys(self._latent, ()), **parents})
        self.counts = Counts(replace(leaf.schema, columns=tuple(columns)))
        self.prior, self.estimate = Prior(), "mean"

    @cached_property
    def class_probabilities(self) -> np.ndarray:
        return np.bincount(self._components.labels, self._components.weights)

    @cached_property
    def parameters(self) -> Parameters:
        """A class with fewer components than another gives the states that it lacks probability zero."""
        own, classes = self._components, self.class_probabilities
        states = rank_in_group(own.labels)
        shares = np.zeros((len(classes), states.max() + 1))
        shares[own.labels, states] = own.weights / classes[own.labels]
        component = np.searchsorted(own.labels, np.arange(len(classes)))[:, None] + (shares > 0) * range(
            states.max() + 1
        )
        component = component if self._latent else component[:, 0]
        densities = {}
        for j, name in enumerate(self._names):
            line = own.roots[component % len(own.roots), j, : j + 1]
            intercept = (line * own.means[component, : j + 1]).sum(axis=-1) / line[..., -1]
            densities[name] = Regression(intercept, -line[..., :-1] / line[..., -1:], line[..., -1] ** -2)
        return Parameters(classes, dict.fromkeys(self._latent, shares), densities)

    def log_joint(self, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
        if not sum_out or any(
            (encoded.codes[slot_of(self.schema, z)] < self.schema[z].n_states).any() for z in self._latent
        ):
            return super().log_joint(encoded, sum_out=sum_out)
        return self._components.log_joint(encoded.values.T)

    # The strength of its arcs, as if each class had one normal distribution

    def relevance(self, feature: str) -> float:
        own, classes = self._components, self.class_probabilities
        if feature in self._latent:
            return 0.0
        j = self._names.index(feature)
        means = np.bincount(own.labels, own.weights * own.means[:, j]) / classes
        variances = self._covariances[:, j, j]
        overall = classes @ (variances + (means - classes @ means) ** 2)
        return float(np.log(overall) - classes @ np.log(variances)) / 2

    def arc_information(self, parent: str, child: str) -> float:
        own, j = self._components, self._names.index(child)
        if parent in self._latent:
            logs = np.log(self._covariances[own.labels, j, j] / self._within[:, j, j])
            return max(0.0, float(own.weights @ logs) / 2)
        i, covariances = self._names.index(parent), self._covariances
        explained = covariances[:, i, j] ** 2 / (covariances[:, i, i] * covariances[:, j, j])
        return float(self.class_probabilities @ -np.log1p(-explained)) / 2

    @cached_property
    def _within(self) -> np.ndarray:
        """The covariance of each component: (K or 1, d, d)."""
        inverse = np.linalg.inv(self._components.roots)
        return inverse @ inverse.swapaxes(1, 2)

    @cached_property
    def _covariances(self) -> np.ndarray:
        """The covariance of each class: (n_classes, d, d)."""
        own, classes = self._components, self.class_probabilities
        shares = own.weights / classes[own.labels]
        gaps = own.means - sums_by(own.labels, shares, own.means, len(classes))[own.labels]
        squares = self._within + gaps[:, :, None] * gaps[:, None, :]
        return sums_by(own.labels, shares, squares.reshape(len(gaps), -1), len(classes)).reshape(-1, *squares.shape[1:])

    def check_posterior(self) -> None:
        raise ParameterError(
            "This network keeps its estimates and no counts, so it has no posterior. For a Gaussian network with one, "
            "use the card gaussian_network."
        )
