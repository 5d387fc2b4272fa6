"""Conjugate priors over a network's parameters."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_number
from bnens._core.counts.counts import present
from bnens._core.parameters.expert_tables import ExpertTable, expert_table
from bnens._core.parameters.network_priors import expected_tables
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


_LAPLACE = Dirichlet()


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """The priors of a network's three kinds of parameter.

    Parameters
    ----------
    tables : Dirichlet, BDeu, BackOff, a pseudo-count, or {feature: pseudo-counts}
        For the discrete features. A feature's own pseudo-counts are shaped as `Network.table`: a frame, which is
        matched by its labels, or numbers in the schema's order. One row stands for every row, and one number for every
        cell.
    classes : Dirichlet, BDeu, a pseudo-count, or one for each class
        For the class. None follows `tables`, or with tables by feature, `default`.
    gaussians : NormalGamma or KnownVariance
        For the Gaussian features. None is NormalGamma().
    default : Dirichlet, BDeu, BackOff or a pseudo-count, default=1.0
        With tables by feature, the prior of the features that have none.
    """

    tables: TablePrior | Mapping[str, ExpertTable | Dirichlet | BDeu]
    classes: Dirichlet | BDeu | ExpertTable | None
    gaussians: GaussianPrior
    default: TablePrior = _LAPLACE

    def __init__(
        self,
        tables: TablePrior | float | Mapping[Any, Any] = 1.0,
        classes: Any = None,
        gaussians: GaussianPrior | None = None,
        *,
        default: TablePrior | float = 1.0,
    ) -> None:
        object.__setattr__(self, "default", _checked_kind("default", default, TablePrior))
        if isinstance(tables, Mapping):
            tables = {str(name): _own_prior(str(name), table) for name, table in tables.items()}
        elif self.default != _LAPLACE:
            raise ParameterError("A prior's `default` goes with tables by feature. Give this one as `tables` instead.")
        else:
            tables = _checked_kind("tables", tables, TablePrior)
        if isinstance(classes, ExpertTable) or pd.api.types.is_list_like(classes):
            classes = expert_table("classes", classes)
        else:
            classes = _checked_kind("classes", classes, Dirichlet | BDeu | None)
        gaussians = NormalGamma() if gaussians is None else gaussians
        object.__setattr__(self, "tables", tables)
        object.__setattr__(self, "classes", classes)
        object.__setattr__(self, "gaussians", _checked_kind("gaussians", gaussians, GaussianPrior))

    @classmethod
    def from_network(cls, network: Any, equivalent_sample_size: float, *, target: Any = None) -> "Prior":
        """The prior whose mean is a network's tables, and which is worth so many rows.

        A cell's pseudo-count is `equivalent_sample_size` times P(class, parents, feature). A probability of zero counts
        as one in a million, so that rows can overrule it. Naive Bayes and `ANBClassifier` take the network's levels and
        cuts when they are fitted under this prior.

        Parameters
        ----------
        network : a discrete Network, a fitted model of one, or a pgmpy DiscreteBayesianNetwork
        equivalent_sample_size : float
        target : str, default=None
            The class variable of a pgmpy network that has several roots.

        Returns
        -------
        Prior
        """
        n_rows = check_number("equivalent_sample_size", equivalent_sample_size, 0)
        classes, tables = expected_tables(network, n_rows, target)
        return cls(tables, classes)

    def __repr__(self) -> str:
        default = f", default={self.default!r}" if isinstance(self.tables, Mapping) else ""
        return f"Prior(tables={self.tables!r}, classes={self.classes!r}, gaussians={self.gaussians!r}{default})"


def _checked_kind(name: str, value: Any, kinds: Any) -> Any:
    """The value, with a number as a Dirichlet where that is one of the kinds."""
    if _is_number(value) and Dirichlet in get_args(kinds):
        return Dirichlet(value)
    if not isinstance(value, kinds):
        names = " or ".join(kind.__name__ for kind in get_args(kinds) if kind is not type(None))
        raise ParameterError(f"A prior for {name} must be a {names}, not {value!r}.")
    return value


def _own_prior(name: str, value: Any) -> ExpertTable | Dirichlet | BDeu:
    if isinstance(value, Dirichlet | BDeu):
        return value
    if _is_number(value):
        return Dirichlet(check_number(f"The pseudo-count of {name!r}", value, 0))
    return expert_table(name, value)


def own_tables(prior: Prior) -> Mapping[str, ExpertTable | Dirichlet | BDeu]:
    """The priors that were given by feature."""
    return prior.tables if isinstance(prior.tables, Mapping) else {}


def general_prior(prior: Prior) -> TablePrior:
    """The prior of the tables that have none of their own."""
    return prior.default if isinstance(prior.tables, Mapping) else prior.tables


def class_prior(prior: Prior, target: str) -> ExpertTable | Dirichlet | BDeu | None:
    """The class's own prior, if it has one."""
    return own_tables(prior).get(target, prior.classes)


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
    return isinstance(general_prior(prior), BackOff)
