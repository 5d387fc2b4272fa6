"""TAN, kDB and AODE: the learners that count every pair of features."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import Fitting, Scope, all_subsets
from bnens._core.learners.scores import pair_information, rank_features
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.members import JointPool
from bnens._core.model.network import check_mode
from bnens._core.parameters.structure import Structure

CRITERIA = ("loglik", "bic", "aic")


@dataclass(frozen=True)
class TreeLearner:
    """Chow and Liu's maximum spanning tree. BIC and AIC keep only the arcs that pay for their parameters."""

    root: str | None
    criterion: str

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return all_subsets(schema.features, 2)

    def learn(self, fitting: Fitting) -> Ensemble:
        schema, features = fitting.schema, fitting.schema.features
        counts = fitting.need(self.possible_scopes(schema))
        gains, weights = pair_information(counts, features)
        if self.criterion != "loglik":
            freedom = np.array([column.n_states - 1 for column in schema.columns])
            price = np.log(np.maximum(weights, 1)) / 2 if self.criterion == "bic" else 1.0
            gains = np.round(weights * gains - price * len(schema.classes) * np.outer(freedom, freedom), 6)
        root = rank_features(counts, features)[0] if self.root is None else self.root
        parents: dict[str, list[str]] = {name: [] for name in features}
        for parent, child in _spanning_arcs(gains, features.index(root)):
            if self.criterion == "loglik" or gains[parent, child] > 0:
                parents[features[child]].append(features[parent])
        return fitting.single(Structure(parents))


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

    def learn(self, fitting: Fitting) -> Ensemble:
        if self.k == 0:
            return fitting.single(Structure.naive(fitting.schema.features))
        counts = fitting.need(all_subsets(fitting.schema.features, 2))
        order = rank_features(counts, fitting.schema.features)
        gains, _ = pair_information(counts, order)
        parents = {
            name: [order[j] for j in np.argsort(-gains[i, :i], kind="stable")[: self.k]] for i, name in enumerate(order)
        }
        return fitting.single(Structure(parents))


@dataclass(frozen=True)
class OneDependenceLearner:
    """One network for each feature, with that feature as a parent of all the others."""

    min_support: float

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return all_subsets(schema.features, 2)

    def learn(self, fitting: Fitting) -> Ensemble:
        counts = fitting.need(self.possible_scopes(fitting.schema))
        naive = fitting.network(Structure.naive(fitting.schema.features))
        pool = JointPool(naive, self.min_support)
        for network in pool.networks:
            check_mode(network)
        return Ensemble(counts, (pool,))
