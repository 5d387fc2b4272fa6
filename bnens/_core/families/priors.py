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
from bnens._core.families.expert_tables import ExpertTable, expert_table
from bnens._core.families.gaussian_priors import KnownVariance, NormalGamma
from bnens._core.networks.network_priors import expected_tables
from bnens.exceptions import ParameterError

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
        if len(shape) == 1:
            return np.ones(shape)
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


def back_off_alpha(totals: np.ndarray, lower: Any, strength: float, per_state: float, n_states: int) -> np.ndarray:
    """The pseudo-counts of cells whose contexts have `totals` (n_classes, ...), and the `lower` order's probability."""
    return strength * lower + totals * state_floor(totals.sum(axis=0), per_state, n_states)


def state_floor(context_rows: Any, per_state: float, n_states: int) -> Any:
    """The pseudo-count that each state gets for every row of a class, in a context of so many rows in all."""
    return per_state / (context_rows + HALF_ROWS_PER_STATE * n_states)


def back_off_levels(counts: np.ndarray) -> list[np.ndarray]:
    """From a family's table: the counts of the child alone, then with the class, then with each next parent."""
    levels = [counts]
    while levels[0].ndim > 2:
        levels.insert(0, levels[0].sum(axis=-2))
    return [levels[0].sum(axis=0)[:-1], *map(present, levels)]


TablePrior = Dirichlet | BDeu | BackOff
GaussianPrior = NormalGamma | KnownVariance


_LAPLACE = Dirichlet()


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """The priors of a network's parameters: its features' tables, its class's table and its Gaussian features.

    A classifier's `prior` takes a number or one prior such as `BDeu` directly. Use this class to set several at once,
    or to give an expert's pseudo-counts. A pseudo-count is an imagined row, and must be above zero.

    Parameters
    ----------
    tables : Dirichlet, BDeu, BackOff, float or dict of {feature: pseudo-counts}, default=1.0
        For the discrete features. A feature's own pseudo-counts are shaped as `Network.table`: a frame, which is
        matched by its labels, or numbers in the schema's order. One row stands for every row, and one number for every
        cell.
    classes : Dirichlet, BDeu, float or array-like of shape (n_classes,), default=None
        For the class. None follows `tables`, or with tables by feature, `default`.
    gaussians : NormalGamma or KnownVariance, default=None
        For the Gaussian features. None is ``NormalGamma()``.
    default : Dirichlet, BDeu, BackOff or float, default=1.0
        With tables by feature, the prior of the features that have none.

    Examples
    --------
    An expert imagines ten rows of each class, and four real ones update them:

    >>> import bnens
    >>> import pandas as pd
    >>> sky = pd.DataFrame({"rain": [1, 7], "sun": [9, 3]}, index=["go", "stay"])
    >>> model = bnens.NaiveBayesClassifier(prior=bnens.Prior({"sky": sky}, classes=[10, 10]))
    >>> model = model.fit({"sky": ["sun", "rain", "rain", "rain"]}, ["go", "go", "stay", "stay"])
    >>> print(model.network_.table("sky").round(2))
    sky    rain   sun
    class
    go     0.17  0.83
    stay   0.75  0.25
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
        """Build the prior whose mean is a network's tables, and which is worth so many rows.

        A cell's pseudo-count is `equivalent_sample_size` times P(class, parents, feature). A probability of zero counts
        as one in a million, so that rows can overrule it. Naive Bayes and `ANBClassifier` take the network's levels and
        cuts when they are fitted under this prior.

        Parameters
        ----------
        network : Network, fitted model of one network, or pgmpy DiscreteBayesianNetwork
            What is believed before the new rows. Its features must be discrete.
        equivalent_sample_size : float
            How many rows that belief is worth, above zero.
        target : str, default=None
            The class variable of a pgmpy network that has several roots.

        Returns
        -------
        Prior
            With pseudo-counts for the class and for each of the network's features.

        Examples
        --------
        >>> import bnens
        >>> earlier = bnens.NaiveBayesClassifier().fit({"sky": ["sun", "rain"]}, ["go", "stay"])
        >>> prior = bnens.Prior.from_network(earlier, 6)
        >>> updated = bnens.NaiveBayesClassifier(prior=prior).fit({"sky": ["sun", "sun"]}, ["go", "stay"])
        >>> print(updated.network_.table("sky").round(2))
        sky    rain   sun
        class
        go     0.25  0.75
        stay   0.50  0.50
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
