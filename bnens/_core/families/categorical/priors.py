"""The Dirichlet priors of tables, and which of them a model's `Prior` gives to each variable."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnens._basics.arguments import check_number
from bnens._core.counts.counts import present
from bnens._core.families.categorical.expert_tables import ExpertTable

if TYPE_CHECKING:
    from bnens._core.families.priors import Prior


DEFAULT_STRENGTH = 2.0
# The `per_state` of the models that choose their own smoothing.
USUAL_PER_STATE = 2.5
# A context with this many rows for each state gets half of `per_state`, so that a small one is not swamped by it.
HALF_ROWS_PER_STATE = 64.0


@dataclass(frozen=True)
class Dirichlet:
    """The prior that adds the same pseudo-count to every cell of a table: additive smoothing.

    A state that has n of its context's N rows gets the probability ``(n + alpha) / (N + alpha * n_states)``. Wherever a
    prior is asked for, a plain number stands for this one.

    Parameters
    ----------
    alpha : float, default=1.0
        The pseudo-count, above zero. 1 is Laplace smoothing, and more draws the table further toward uniform.

    See Also
    --------
    BDeu : The same total of pseudo-counts in every table, whatever its size.
    BackOff : Smoothing toward a table with fewer parents.

    Examples
    --------
    >>> import bnens
    >>> model = bnens.NaiveBayesClassifier(prior=bnens.Dirichlet(0.5))
    >>> model = model.fit({"sky": ["sun", "sun", "sun", "rain"]}, ["go", "go", "go", "stay"])
    >>> print(model.network_.table("sky").round(3))
    sky     rain    sun
    class
    go     0.125  0.875
    stay   0.750  0.250
    """

    alpha: float = 1.0

    def __post_init__(self) -> None:
        check_number("A prior's pseudo-count", self.alpha, 0)

    def _concentration(self, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None) -> np.ndarray:
        return np.full(shape, float(self.alpha))


@dataclass(frozen=True)
class BDeu:
    """The prior that spreads a number of imagined rows evenly over each table.

    Networks that encode the same independences then give the same probabilities, and have the same marginal
    likelihood, which is the BDeu (Bayesian Dirichlet equivalent uniform) score. So use it to compare structures.

    Parameters
    ----------
    equivalent_sample_size : float, default=1.0
        The number of imagined rows, above zero. A cell's pseudo-count is this over the number of cells in its table.

    References
    ----------
    Heckerman, Geiger and Chickering (1995), Learning Bayesian networks: the combination of knowledge and statistical
    data, Machine Learning.

    Examples
    --------
    An arc has the same evidence in either direction:

    >>> import bnens
    >>> X, y = {"a": list("uuvvw"), "b": list("uvuvv")}, [0, 1, 1, 0, 0]
    >>> for arc in [("a", "b"), ("b", "a")]:
    ...     model = bnens.ANBClassifier([arc], prior=bnens.BDeu(4)).fit(X, y)
    ...     print(round(bnens.bayes.log_evidence(model), 3))
    -14.306
    -14.306
    """

    equivalent_sample_size: float = 1.0

    def __post_init__(self) -> None:
        check_number("equivalent_sample_size", self.equivalent_sample_size, 0)

    def _concentration(self, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None) -> np.ndarray:
        return np.full(shape, self.equivalent_sample_size / math.prod(shape))


@dataclass(frozen=True)
class BackOff:
    """The prior that smooths each table toward the table with its last parent dropped.

    For a cell with n of its context's N rows::

        P(x | y, p1..pd) = (n + strength * P(x | y, p1..pd-1)) / (N + strength)

    and so on down to P(x | y), and then a Laplace-smoothed P(x). A rare context falls back on a coarser one instead of
    on a uniform table, so list a feature's strongest parent first. The class has Laplace smoothing. The pseudo-counts
    come from the training rows, so `bayes.log_evidence` refuses this prior.

    `strength` is spread over the states as they occur, so a rare state gets next to none of it, and its one row would
    rule out every other class. `per_state` adds pseudo-counts to each state, shared among the classes in proportion
    to their rows. They say that a rare state has the base rate until its rows show otherwise.

    Parameters
    ----------
    strength : float or dict of {feature: float}, default=2.0
        How many rows the coarser table is worth in each context, above zero. It is 2 for the features that a dict does
        not name.
    per_state : float, default=0.0
        The pseudo-counts of each state, over all classes together. Among M rows that have the parents' values, a class
        with N of them gets ``per_state * N / (M + 64 * n_states)``. The forests and hill climbing use 2.5.

    Examples
    --------
    No row of class 1 has a = "v". There, b follows the rest of that class, where Laplace smoothing gives a half:

    >>> import bnens
    >>> X, y = {"a": list("uvuuuu"), "b": list("ppqqqq")}, [0, 0, 1, 1, 1, 1]
    >>> model = bnens.ANBClassifier({"b": ["a"]}, prior=bnens.BackOff()).fit(X, y)
    >>> model.network_.table("b").loc[(1, "v")].round(3).to_dict()
    {'p': 0.125, 'q': 0.875}
    """

    strength: float | Mapping[str, float] = DEFAULT_STRENGTH
    per_state: float = 0.0

    def __post_init__(self) -> None:
        for strength in self.strength.values() if isinstance(self.strength, Mapping) else [self.strength]:
            check_number("strength", strength, 0)
        if self.per_state != 0:
            check_number("per_state", self.per_state, 0)

    def _strength_of(self, feature: str | None) -> float:
        if isinstance(self.strength, Mapping):
            by_name = {str(name): strength for name, strength in self.strength.items()}
            return float(by_name.get(feature, DEFAULT_STRENGTH))  # type: ignore[arg-type]
        return float(self.strength)

    def _concentration(self, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None) -> np.ndarray:
        overall, *levels = back_off_levels(counts)
        lower = (overall + 1) / (overall.sum() + len(overall))
        strength = self._strength_of(feature)
        for level in levels[:-1]:
            smoothed = level + back_off_alpha(
                level.sum(axis=-1, keepdims=True), lower, strength, self.per_state, shape[-1]
            )
            lower = (smoothed / smoothed.sum(axis=-1, keepdims=True))[..., None, :]  # an axis for the next parent
        totals = levels[-1].sum(axis=-1, keepdims=True)
        return np.broadcast_to(back_off_alpha(totals, lower, strength, self.per_state, shape[-1]), shape)


TablePrior = Dirichlet | BDeu | BackOff


def concentration(
    prior: TablePrior, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None
) -> np.ndarray:
    """The pseudo-counts of a table of this `shape`, whose `counts` still have their slots for missing cells."""
    return prior._concentration(counts, shape, feature)


def back_off_strength(prior: BackOff, feature: str) -> float:
    return prior._strength_of(feature)


def back_off_alpha(totals: np.ndarray, lower: Any, strength: float, per_state: float, n_states: int) -> np.ndarray:
    """strength * lower + totals * state_floor: the pseudo-counts in contexts of `totals` (n_classes, ...).

    `lower` is the state's probability in the table with one parent fewer.
    """
    return strength * lower + totals * state_floor(totals.sum(axis=0), per_state, n_states)


def state_floor(context_rows: Any, per_state: float, n_states: int) -> Any:
    """The pseudo-count that each state gets for every row of a class, in a context of so many rows in all."""
    return per_state / (context_rows + HALF_ROWS_PER_STATE * n_states)


def back_off_levels(counts: np.ndarray) -> list[np.ndarray]:
    """From the table (class, p1, ..., pd, child): those of (child), (class, child), (class, p1, child), and so on."""
    levels = [counts]
    while levels[0].ndim > 2:
        levels.insert(0, levels[0].sum(axis=-2))
    return [levels[0].sum(axis=0)[:-1], *map(present, levels)]


def own_tables(prior: Prior) -> Mapping[str, ExpertTable | Dirichlet | BDeu]:
    """The priors that were given by feature."""
    return prior.tables if isinstance(prior.tables, dict) else {}


def general_prior(prior: Prior) -> TablePrior:
    """The prior of the tables that have none of their own."""
    return prior.default if isinstance(prior.tables, dict) else prior.tables


def class_prior(prior: Prior, target: str) -> ExpertTable | Dirichlet | BDeu | None:
    """The class's own prior, if it has one."""
    return own_tables(prior).get(target, prior.classes)


def is_learned_from_rows(prior: Prior) -> bool:
    """Whether its pseudo-counts come from the training rows, as in empirical Bayes."""
    return isinstance(general_prior(prior), BackOff)
