"""TAN, kDB and AODE: the learners that count every pair of features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bnens._basics.limits import MAX_A2DE_FEATURES
from bnens._core.counts.counts import Counts, Scope, present
from bnens._core.counts.information import DECIMALS, arc_information
from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import Fitting, all_subsets
from bnens._core.learners.shapes import rank_features
from bnens._core.learners.statistics import Statistics
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.one_dependence import JointPool
from bnens._core.model.two_dependence import PairPool
from bnens._core.parameters.structure import Structure
from bnens.exceptions import StructureError

CRITERIA = ("loglik", "bic", "aic")


def pair_information(counts: Counts, features: Sequence[str]) -> np.ndarray:
    """I(a; b | class) for each pair of features, in nats: (n_features, n_features)."""
    information = np.zeros((len(features), len(features)))
    for (i, first), (j, second) in combinations(enumerate(features), 2):
        information[i, j] = arc_information(counts, (first, second), first)
    return np.round(information + information.T, DECIMALS)


@dataclass(frozen=True)
class TreeLearner:
    """Chow and Liu's maximum spanning tree. BIC and AIC keep only the arcs that pay for their parameters."""

    root: str | None
    criterion: str

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return all_subsets(schema.features, 2)

    def __call__(self, statistics: Statistics) -> Structure:
        features = statistics.features
        counts = statistics.count(self.possible_scopes(statistics.schema))
        gains = pair_information(counts, features)
        if self.criterion != "loglik":
            gains = self._penalized(gains, counts)
        root = rank_features(counts, features)[0] if self.root is None else self.root
        parents: dict[str, list[str]] = {name: [] for name in features}
        for parent, child in _spanning_arcs(gains, features.index(root)):
            if self.criterion == "loglik" or gains[parent, child] > 0:
                parents[features[child]].append(features[parent])
        return Structure(parents)

    def _penalized(self, information: np.ndarray, counts: Counts) -> np.ndarray:
        """Each arc's gain in log likelihood, less the price of its parameters."""
        schema = counts.schema
        n_rows = np.zeros_like(information)
        for (i, first), (j, second) in combinations(enumerate(schema.features), 2):
            n_rows[i, j] = n_rows[j, i] = present(counts.table(first, second)).sum()
        freedom = np.array([column.n_states - 1 for column in schema.columns])
        n_parameters = len(schema.classes) * np.outer(freedom, freedom)
        price = np.log(np.maximum(n_rows, 1)) / 2 if self.criterion == "bic" else 1.0
        return np.round(n_rows * information - price * n_parameters, 6)


def _spanning_arcs(gains: np.ndarray, root: int) -> list[tuple[int, int]]:
    """Prim's algorithm, which points the arcs away from the root as it finds them."""
    outside = np.arange(len(gains)) != root
    nearest, best = np.full(len(gains), root), gains[root].copy()
    arcs = []
    while outside.any():
        child = int(np.where(outside, best, -np.inf).argmax())
        arcs.append((int(nearest[child]), child))
        outside[child] = False
        closer = gains[child] > best
        nearest[closer], best[closer] = child, gains[child, closer]
    return arcs


@dataclass(frozen=True)
class KDependenceLearner:
    """In order of relevance, each feature takes the k earlier ones on which it depends most, strongest first."""

    k: int

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return all_subsets(schema.features, self.k + 1)

    def __call__(self, statistics: Statistics) -> Structure:
        if self.k == 0:
            return Structure.naive(statistics.features)
        counts = statistics.count(all_subsets(statistics.features, 2))
        order = rank_features(counts, statistics.features)
        gains = pair_information(counts, order)
        parents = {}
        for position, name in enumerate(order):
            strongest = np.argsort(-gains[position, :position], kind="stable")[: self.k]
            parents[name] = [order[earlier] for earlier in strongest]
        return Structure(parents)


@dataclass(frozen=True)
class OneDependenceLearner:
    """One network for each feature or each pair, which is a parent of all the others."""

    min_support: float
    n_parents: int = 1
    weighting: str = "equal"

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        if self.n_parents == 2 and len(schema.features) > MAX_A2DE_FEATURES:
            raise StructureError(
                f"With n_parents=2 there is a network for each pair of features, and {len(schema.features):,} features "
                f"are past the limit of {MAX_A2DE_FEATURES}. Use fewer features, or n_parents=1."
            )
        return all_subsets(schema.features, self.n_parents + 1)

    def learn(self, fitting: Fitting) -> Ensemble:
        features = fitting.schema.features
        counts = fitting.need(self.possible_scopes(fitting.schema))
        aode = JointPool(fitting.network(Structure.naive(features)), self.min_support, self.weighting)
        pool = PairPool(aode) if self.n_parents == 2 and len(features) > 1 else aode
        for network in pool.networks:
            network.check_mode()
        return Ensemble(counts, (pool,))
