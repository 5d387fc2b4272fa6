"""`Prior`, which holds the prior of each family, and its checks against a model's schema."""

import numbers
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import pandas as pd

from bnens._basics.arguments import check_number, listing, suggestion
from bnens._core.counts.counts import lacking_states
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.expert_tables import (
    ExpertTable,
    check_row_count,
    class_pseudo_counts,
    expert_table,
    feature_pseudo_counts,
    without_parents,
)
from bnens._core.families.categorical.network_priors import expected_tables
from bnens._core.families.categorical.priors import (
    BackOff,
    BDeu,
    Dirichlet,
    TablePrior,
    class_prior,
    general_prior,
    own_tables,
)
from bnens._core.families.gaussian.priors import GaussianPrior, NormalGamma
from bnens._core.families.registry import family_of
from bnens._core.graphs.structure import Structure
from bnens.exceptions import FittingWarning, ParameterError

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
        For the class. If that has parents, it may also be shaped as its `Network.table`. None follows `tables`, or with
        tables by feature, `default`.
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

    tables: TablePrior | dict[str, ExpertTable | Dirichlet | BDeu]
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
        as one in a million, so that rows can overrule it. Naive Bayes, `ANBClassifier` and `NetworkClassifier` take
        the network's levels and cuts when they are fitted under this prior.

        Parameters
        ----------
        network : Network, fitted model of one network, or pgmpy DiscreteBayesianNetwork
            What is believed before the new rows. Its features must be discrete.
        equivalent_sample_size : float
            How many rows that belief is worth, above zero.
        target : str, default=None
            The class variable of a pgmpy network, which may be any of them. None is its only root.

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


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real)


def as_prior(prior: Any) -> Prior:
    """An estimator's `prior` argument as a Prior."""
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, GaussianPrior):
        return Prior(gaussians=prior)
    if _is_number(prior) or isinstance(prior, TablePrior):
        return Prior(tables=prior)
    raise ParameterError(f"prior must be a positive pseudo-count or a Prior, not {prior!r}.")


# A prior that names features, beside the schema of the rows that update it


def checked_prior(given: Any, schema: Schema, structure: Structure | None = None) -> Prior:
    """An estimator's `prior`, if all that it names is in the schema. `structure` is the model's, if that is fixed."""
    prior = as_prior(given)
    general = general_prior(prior)
    if isinstance(general, BackOff) and isinstance(general.strength, Mapping):
        for name in general.strength:
            _check_feature(schema, str(name), "BackOff's strength")
    centered = prior.gaussians.center if isinstance(prior.gaussians.center, Mapping) else {}
    if strangers := [name for name in centered if name not in schema.features]:
        message = f"The prior's center names {listing(strangers)}, which the table lacks, so that is not used."
        warnings.warn(f"{message} {suggestion(strangers[0], schema.features)}", FittingWarning, stacklevel=2)
    if schema.target in own_tables(prior) and prior.classes is not None:
        raise ParameterError(f"The prior has the class {schema.target!r} in both `tables` and `classes`. Keep one.")
    classes = class_prior(prior, schema.target)
    if isinstance(classes, ExpertTable):
        class_pseudo_counts(classes, schema, () if structure is None else structure.class_parents)
    for name, table in own_tables(prior).items():
        if name == schema.target:
            continue
        _check_feature(schema, name, "The prior's `tables`")
        own = family_of(schema, name)
        if lacking_states(schema, [name]) and (isinstance(table, ExpertTable) or not own.takes_pseudo_counts):
            fix = "Give it one pseudo-count" if own.takes_pseudo_counts else "Bin it"
            raise ParameterError(f"The prior has a table for {name!r}, which is {own.name}. {fix}, or drop the table.")
        if isinstance(table, ExpertTable):
            family = structure.family(name) if structure is not None and name in structure.parents else (name,)
            check_row_count(table, schema, family)
            feature_pseudo_counts(table, schema, family, by_class=True)
    return prior


def _check_feature(schema: Schema, name: Any, argument: str) -> None:
    if name not in schema.features:
        raise ParameterError(f"{argument} names {name!r}, which is not a feature. {suggestion(name, schema.features)}")


def prior_columns(prior: Any) -> tuple[Column, ...]:
    """For an estimator's `prior`, the levels and cuts of the network that it came from, if any."""
    tables = own_tables(prior) if isinstance(prior, Prior) else {}
    elicited = {name: table.column for name, table in tables.items() if isinstance(table, ExpertTable)}
    return tuple(replace(column, name=name) for name, column in elicited.items() if column is not None)


def without_features(prior: Any, dropped: set[str]) -> Any:
    """An estimator's `prior`, for a member that does not see these features."""
    if isinstance(prior, Prior):
        if isinstance(prior.tables, Mapping):
            tables: Any = _without_keys(prior.tables, dropped)
            for name, table in tables.items():
                if isinstance(table, ExpertTable):
                    tables[name] = without_parents(table, dropped)
        else:
            tables = without_features(prior.tables, dropped)
        default, gaussians = without_features(prior.default, dropped), without_features(prior.gaussians, dropped)
        classes = without_parents(prior.classes, dropped) if isinstance(prior.classes, ExpertTable) else prior.classes
        return replace(prior, tables=tables, classes=classes, default=default, gaussians=gaussians)
    for field in ("strength", "center"):
        if isinstance(getattr(prior, field, None), Mapping):
            return replace(prior, **{field: _without_keys(getattr(prior, field), dropped)})
    return prior


def _without_keys(by_feature: Mapping[Any, Any], dropped: set[str]) -> dict[Any, Any]:
    return {name: value for name, value in by_feature.items() if str(name) not in dropped}
