"""The nodes that predict with stored draws of their networks' parameters, wherever those came from.

A new row's features are evidence about the parameters too. So the posterior predictive of the class is in proportion
to the mean of the joint p(features, class) over the draws. It is not the mean of the draws' class probabilities.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
from scipy.special import logsumexp

from bnens._basics.caching import cached_property
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells, narrow_rows
from bnens._core.data.threads import split_rows
from bnens._core.families.parameters import (
    Draws,
    Parameters,
    map_arrays,
    take_draws,
)
from bnens._core.graphs.structure import Structure
from bnens._core.networks.kinds import DerivedNetwork, GivenNetwork
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scores import Scores, WithoutEach, log_sum
from bnens._core.nodes.node import Leaf, Node, StoredDraws, Wrapper
from bnens._core.nodes.scoring import GivenDrawsScoring, Scoring
from bnens.exceptions import ParameterError

# Numbers in one working array.
_WORKING_CELLS = 4_000_000


@dataclass(frozen=True)
class StoredDrawsScoring(Scoring):
    """Asks a node for its scores under each of a `run` of its own draws, and not for their mean."""

    run: slice
    allows_kernels = False


@dataclass(frozen=True, eq=False)
class Sampled(Wrapper):
    """The child, with each network's joint averaged over its `draws`, whose first axis holds `chains` chains."""

    draws: Mapping[FittedNetwork, Draws]
    chains: int

    def scores(self, scoring: Scoring) -> Scores:
        if not isinstance(scoring, StoredDrawsScoring):
            return self.child.scores(_MeanScoring(scoring.encoded, self.draws))
        run = scoring.run

        def draw_absent(network: FittedNetwork) -> Draws:
            return network.draw(run.stop - run.start, np.random.default_rng(run.start))

        draws = {network: take_draws(own, run) for network, own in self.draws.items()}
        return self.child.scores(GivenDrawsScoring(scoring.encoded, draws, draw_absent))

    # The child's own shortcuts and exports know nothing of the draws.

    def without_each(self, encoded: Encoded) -> WithoutEach:
        return Node.without_each(self, encoded)

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        return Node.staged_scores(self, encoded)

    def joint(self) -> None:
        return None

    def log_tables(self) -> None:
        return None

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return tuple(_MeanNetwork(network, self.draws[network]) for network in self.child.networks)

    def assumed_priors(self) -> np.ndarray | None:
        return Node.assumed_priors(self)

    @property
    def stored_draws(self) -> StoredDraws:
        network = self.child.networks[0]
        return StoredDraws(self.chains, len(self.draws[network][network.target]))

    def check_posterior(self) -> None:
        _refuse_posterior()


@dataclass(frozen=True)
class _MeanScoring(Scoring):
    """Averaged over stored draws. A network without any, such as AODE's fallback, scores with its own tables."""

    draws: Mapping[FittedNetwork, Draws]
    allows_kernels = False

    def log_joint(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        if network not in self.draws:
            return super().log_joint(network, sum_out=sum_out)
        return _mean_log_joint(network, self.draws[network], self.encoded, sum_out=sum_out)


def _mean_log_joint(network: FittedNetwork, draws: Draws, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
    """The log of the joint's mean over the draws: (n_rows, n_classes)."""
    n_draws, n_classes = len(draws[network.target]), len(network.schema.classes)
    cells = max(len(encoded) * n_classes, network.cells_of_a_draw())
    runs = split_rows(slice(0, n_draws), max(1, _WORKING_CELLS // cells))
    joints = (network.log_joint_under(take_draws(draws, run), encoded, sum_out=sum_out) for run in runs)
    return log_sum(logsumexp(of_run, axis=1) for of_run in joints) - np.log(n_draws)


class _MeanNetwork(DerivedNetwork):
    """The mean of the draws of a `source` network, to show and to export."""

    def __init__(self, source: FittedNetwork, draws: Draws) -> None:
        means = {name: map_arrays(lambda array: array.mean(axis=0), part) for name, part in draws.items()}
        classes = np.asarray(means.pop(source.target))
        super().__init__(source.schema, source.structure, Parameters.of_points(classes, means))
        self.source = source

    def check_posterior(self) -> None:
        _refuse_posterior()


@dataclass(frozen=True, eq=False)
class Grouped(Leaf):
    """One discrete network whose tables differ between groups of rows, such as sites.

    A row is scored with the tables of its group, or with those of a new group if that is unobserved.

    Attributes
    ----------
    column : whose levels are the known groups
    population : the draws of the tables around which the groups' own vary
    tables : (n_draws, n_groups + 1, ...) for each variable. The last group is a new one.
    """

    network: FittedNetwork
    column: Column
    population: Draws
    tables: Mapping[str, np.ndarray]
    chains: int

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return replace(self.network.schema, columns=(*self.network.schema.columns, self.column))

    def scores(self, scoring: Scoring) -> Scores:
        run = scoring.run if isinstance(scoring, StoredDrawsScoring) else None
        draws_axis = () if run is None else (run.stop - run.start,)
        joints = np.empty((len(scoring.encoded), *draws_axis, len(self.schema.classes)))
        groups = feature_cells(self.schema, scoring.encoded, self.column.name)
        narrowed = narrow_rows(scoring.encoded, self.schema, self.network.schema)
        for group in np.unique(groups).tolist():
            rows = np.flatnonzero(groups == group)
            draws: Draws = {name: table[:, group] for name, table in self.tables.items()}
            if run is not None:
                joints[rows] = self.network.log_joint_under(take_draws(draws, run), narrowed.take(rows))
                continue
            # The population's tables are a new group's expected ones, so they give its mean joint with less noise.
            is_new = group == self.column.n_states
            joints[rows] = _mean_log_joint(self.network, self.population if is_new else draws, narrowed.take(rows))
        return Scores.of_logs(joints, self.network.class_probabilities)

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        """The known groups' mean tables as one network, in which the group is a feature and a parent of every other.

        The groups are equally likely in it.
        """
        group, structure = self.column.name, self.network.structure
        means = {name: table[:, :-1].mean(axis=0) for name, table in self.tables.items()}
        of_class, n_groups = means.pop(self.network.target), self.column.n_states
        tables = {name: table.swapaxes(0, 1) for name, table in means.items()}
        parents = {group: (), **{name: (group, *structure.parents[name]) for name in structure.features}}
        if structure.class_parents:
            classes, tables[group] = of_class, np.full((1, n_groups), 1 / n_groups)
            class_parents = (group, *structure.class_parents)
        else:  # the class stays the root, by Bayes's rule
            classes, tables[group], class_parents = of_class.mean(axis=0), (of_class / of_class.sum(axis=0)).T, ()
        with_group = Structure(parents, classless=structure.classless, class_parents=class_parents)
        in_order = {name: tables[name] for name in with_group.features}
        return (GivenNetwork(self.schema, with_group, Parameters.of_points(classes, in_order)),)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return (*self.network.structure.features, self.column.name)

    @property
    def stored_draws(self) -> StoredDraws:
        return StoredDraws(self.chains, len(self.tables[self.schema.target]))

    def check_posterior(self) -> None:
        _refuse_posterior()


def _refuse_posterior() -> NoReturn:
    raise ParameterError(
        "This model predicts with stored draws, so it has no posterior in closed form. "
        "Use the model that was given to from_posterior, which is its estimator_."
    )
