"""Conjugate priors over a network's parameters."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from bnens._basics.arguments import check_number
from bnens._core.counts.counts import present
from bnens.exceptions import ParameterError

DEFAULT_STRENGTH = 2.0


@dataclass(frozen=True)
class Dirichlet:
    """The pseudo-count `alpha` in every cell of a table. 1 is Laplace smoothing."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        check_number("A prior's pseudo-count", self.alpha, 0)

    def _concentration(self, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None) -> np.ndarray:
        return np.full(shape, float(self.alpha))


@dataclass(frozen=True)
class BDeu:
    """`equivalent_sample_size` pseudo-rows spread evenly over each table.

    Networks that encode the same independences then give the same probabilities.
    """

    equivalent_sample_size: float = 1.0

    def __post_init__(self) -> None:
        check_number("equivalent_sample_size", self.equivalent_sample_size, 0)

    def _concentration(self, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None) -> np.ndarray:
        return np.full(shape, self.equivalent_sample_size / math.prod(shape))


@dataclass(frozen=True)
class BackOff:
    """Each table's prior is the table with its last parent dropped, worth `strength` rows in each context:

        P(x | y, p1..pd) = (n + strength * P(x | y, p1..pd-1)) / (n. + strength)

    down to P(x | y), and then a Laplace-smoothed P(x). A rare context falls back on a coarser one instead of on a
    uniform table, so list a feature's strongest parent first. The class has Laplace smoothing.

    `strength` may also be {feature: number}, and is then 2 for the features that it does not name.
    """

    strength: float | Mapping[str, float] = DEFAULT_STRENGTH

    def __post_init__(self) -> None:
        for strength in self.strength.values() if isinstance(self.strength, Mapping) else [self.strength]:
            check_number("strength", strength, 0)

    def _strength_of(self, feature: str | None) -> float:
        if isinstance(self.strength, Mapping):
            by_name = {str(name): strength for name, strength in self.strength.items()}
            return float(by_name.get(feature, DEFAULT_STRENGTH))  # type: ignore[arg-type]
        return float(self.strength)

    def _concentration(self, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None) -> np.ndarray:
        if len(shape) == 1:
            return np.ones(shape)
        overall, *levels = back_off_levels(counts)
        lower = (overall + 1) / (overall.sum() + len(overall))
        strength = self._strength_of(feature)
        for level in levels[:-1]:
            smoothed = back_off(level, level.sum(axis=-1, keepdims=True), lower, strength)
            lower = smoothed[..., None, :]  # an axis for the next parent
        return np.broadcast_to(strength * lower, shape)


def back_off(count: np.ndarray, total: np.ndarray, lower: np.ndarray, strength: float) -> np.ndarray:
    """One step of back-off smoothing: a cell's share of its context, drawn toward the `lower` order's probability."""
    return (count + strength * lower) / (total + strength)


def back_off_levels(counts: np.ndarray) -> list[np.ndarray]:
    """From a family's table: the counts of the child alone, then with the class, then with each next parent."""
    levels = [counts]
    while levels[0].ndim > 2:
        levels.insert(0, levels[0].sum(axis=-2))
    return [levels[0].sum(axis=0)[:-1], *map(present, levels)]


def _check_center(center: float | Mapping[str, float] | None) -> None:
    if isinstance(center, Mapping):
        for value in center.values():
            check_number("center", value)
    elif center is not None:
        check_number("center", center)


@dataclass(frozen=True)
class NormalGamma:
    """The prior of a Gaussian feature's regression on its parents, in each class.

    With each column standardized as (x - center) / scale:

        1 / variance ~ Gamma(shape, rate)
        intercept and each slope ~ Normal(0, variance / strength)

    `center` and `scale` default to each column's own mean and standard deviation, so units do not matter.
    `center` may also be {column: number}.
    """

    strength: float = 0.01
    shape: float = 2.0
    rate: float = 0.1
    center: float | Mapping[str, float] | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        check_number("strength", self.strength, 0)
        check_number("shape", self.shape, 1)  # or the variance has no mean
        check_number("rate", self.rate, 0)
        _check_center(self.center)
        if self.scale is not None:
            check_number("scale", self.scale, 0)


@dataclass(frozen=True)
class KnownVariance:
    """Gaussian features with a fixed `variance`, in the data's own units.

    The mean in each class is Normal(center, variance / strength), and each slope Normal(0, 1 / strength).
    `center` defaults to each column's mean over the labeled rows; it may be {column: number}.
    """

    variance: float = 1.0
    strength: float = 1.0
    center: float | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        check_number("variance", self.variance, 0)
        check_number("strength", self.strength, 0)
        _check_center(self.center)


TablePrior = Dirichlet | BDeu | BackOff
GaussianPrior = NormalGamma | KnownVariance


@dataclass(frozen=True, init=False)
class Prior:
    """The priors of a network's three kinds of parameter.

    Parameters
    ----------
    tables : Dirichlet, BDeu, BackOff or a pseudo-count, for the discrete features
    classes : Dirichlet, BDeu or a pseudo-count, for the class; None follows `tables`
    gaussians : NormalGamma or KnownVariance, for the Gaussian features; None is NormalGamma()
    """

    tables: TablePrior
    classes: Dirichlet | BDeu | None
    gaussians: GaussianPrior

    def __init__(
        self,
        tables: TablePrior | float = 1.0,
        classes: Dirichlet | BDeu | float | None = None,
        gaussians: GaussianPrior | None = None,
    ) -> None:
        tables = Dirichlet(tables) if _is_number(tables) else tables  # type: ignore[arg-type]
        classes = Dirichlet(classes) if _is_number(classes) else classes  # type: ignore[arg-type]
        for name, value, kinds in (
            ("tables", tables, TablePrior),
            ("classes", classes, Dirichlet | BDeu | None),
            ("gaussians", NormalGamma() if gaussians is None else gaussians, GaussianPrior),
        ):
            if not isinstance(value, kinds):
                names = " or ".join(kind.__name__ for kind in get_args(kinds) if kind is not type(None))
                raise ParameterError(f"A prior for {name} must be a {names}, not {value!r}.")
            object.__setattr__(self, name, value)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real)


def concentration(
    prior: TablePrior, counts: np.ndarray, shape: tuple[int, ...], feature: str | None = None
) -> np.ndarray:
    """The pseudo-counts of a table of this `shape`, whose `counts` still have their slots for missing cells."""
    return prior._concentration(counts, shape, feature)


def back_off_strength(prior: BackOff, feature: str) -> float:
    return prior._strength_of(feature)


def as_prior(prior: Any) -> Prior:
    """An estimator's `prior` argument as a Prior."""
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, GaussianPrior):
        return Prior(gaussians=prior)
    if _is_number(prior) or isinstance(prior, TablePrior):
        return Prior(tables=prior)
    raise ParameterError(f"prior must be a positive pseudo-count or a Prior, not {prior!r}.")


def is_learned_from_rows(prior: Prior) -> bool:
    """Whether its pseudo-counts come from the training rows, as in empirical Bayes."""
    return isinstance(prior.tables, BackOff)
