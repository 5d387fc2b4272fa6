"""The way back: from the draws of any posterior to a classifier. They are matched to a model by names and labels."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np

from bnens._basics.arguments import listing
from bnens._core.counts.counts import origin_of
from bnens._core.data.columns import Column
from bnens._core.data.schema import latent_names
from bnens._core.families.parameters import Draws
from bnens._core.families.registry import fault_of
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.public import Network
from bnens._estimators.access import Model, decision_rule, fitted_network_model, install, only_network, without_rule
from bnens._estimators.augmented import ANBClassifier
from bnens._estimators.base import TableClassifier
from bnens._estimators.decision import DecisionClassifier
from bnens._estimators.sampled import GroupDraws, PosteriorClassifier, posterior_classifier
from bnens.bayes._groups import GROUPED_BY, POOLING, GroupNames, draw_group_tables
from bnens.bayes._names import Names, dataset
from bnens.exceptions import ParameterError

_SAMPLE_DIMENSIONS = ("chain", "draw")


def from_posterior(model: Model, posterior: Any) -> PosteriorClassifier | DecisionClassifier:
    """Make a fitted classifier that predicts with the draws of a posterior.

    This is the way back from PyMC, after NUTS or after you have changed the model. The classifier gives the posterior
    predictive of the class: each network's joint p(features, class) is averaged over the draws, and then normalized.
    The networks are combined as in `model`.

    Parameters
    ----------
    model : fitted network model, or Network
        The one that was given to `sample_posterior` or `to_pymc`. It is not changed.
    posterior : InferenceData, DataTree, xarray.Dataset, or path of a netCDF file
        It must have the variables that `to_pymc` names, and may have others. Dimensions and labels are matched by
        name, in any order. If it was sampled with `groups`, the classifier reads that column too.

    Returns
    -------
    PosteriorClassifier or DecisionClassifier
        It can be saved, explained and drawn, and `predict_interval` and `predict_draws` use its draws, as do
        `compare` and `check`. For a `DecisionClassifier` it is the ``estimator_`` of a new one, with the same rule.

    See Also
    --------
    sample_posterior : Draws a posterior.
    to_pymc : Gives a model to change and to sample yourself.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> posterior = bnens.bayes.sample_posterior(model, random_state=0)
    >>> classifier = bnens.bayes.from_posterior(model, posterior)
    >>> classifier.predict(X[2:4]).tolist()
    ['flu', 'cold']
    """
    rule = decision_rule(model)
    if rule is not None:
        return DecisionClassifier.from_fitted(from_posterior(without_rule(model), posterior), **rule.as_arguments())
    fitted = fitted_network_model(model)
    # Unlabeled rows and latent variables leave no closed form, but NUTS and data augmentation give draws.
    has_latent = len(fitted.networks) == 1 and bool(latent_names(fitted.networks[0].schema))
    if origin_of(fitted.counts) != "expected" and not has_latent:
        fitted.check_posterior()
    found = _read_posterior(posterior)
    if GROUPED_BY in found.dims:
        draws, groups = _grouped_draws(only_network(model), found)
    else:
        names = Names(fitted)
        draws, groups = _checked(names.from_dataset(_matched(found, names))), None
        _check_no_other_parents(found, names)
    if isinstance(model, Network):
        model = install(ANBClassifier(model.structure, prior=model.prior, estimate=model.estimate), fitted)
    return posterior_classifier(cast(TableClassifier, model), draws, found.sizes["chain"], groups)


def _read_posterior(posterior: Any) -> Any:
    """The draws in a container of either generation of ArviZ, in a Dataset or in a netCDF file, as a Dataset."""
    import xarray

    if isinstance(posterior, str | os.PathLike):
        posterior = _read_file(Path(posterior))
    if isinstance(posterior, xarray.DataTree) and not posterior.children:
        posterior = posterior.to_dataset()
    if isinstance(posterior, xarray.Dataset):
        return posterior
    if not isinstance(posterior, Mapping):
        raise ParameterError(
            "`posterior` must be what sample_posterior or pymc.sample returns, an xarray Dataset or the path of a "
            f"netCDF file, not a {type(posterior).__name__}."
        )
    if "posterior" not in posterior:
        raise ParameterError(
            f"`posterior` has no group named posterior, only {listing(list(posterior))}. To use the draws of one "
            "of those, pass that group itself."
        )
    return dataset(posterior, "posterior")


def _read_file(path: Path) -> Any:
    import xarray

    if not path.is_file():
        raise ParameterError(f"There is no file {path}. Give the path of a posterior that to_netcdf wrote.")
    try:
        with xarray.open_datatree(path) as tree:
            return tree.children.get("posterior", tree).load()
    except (OSError, ValueError) as error:
        raise ParameterError(f"{path} is not a netCDF file, or is damaged. Write it again with to_netcdf.") from error


def _grouped_draws(network: FittedNetwork, found: Any) -> tuple[list[Draws], GroupDraws]:
    """The population's draws, and the groups': those of the known groups, and of a new one, which are drawn here."""
    names = _group_names(network, found)
    values = _matched(found, names)
    (population,) = _checked(names.population.from_dataset(values))
    pooling = values[POOLING].to_numpy().reshape(-1, len(names.tables))
    if not (pooling > 0).all():
        raise ParameterError("The posterior cannot be used: pooling is not always positive. Check its prior.")
    random = np.random.default_rng(0)  # one posterior always gives the same classifier
    tables = {}
    for position, (name, parameter) in enumerate(names.group_tables.items()):
        center = np.asarray(population[name])
        known = values[parameter].to_numpy().reshape(len(center), -1, *center.shape[1:])
        new = draw_group_tables(center, pooling[:, position], np.zeros_like(center[:1]), random)
        tables[name] = np.concatenate([known, new], axis=1)
    _checked([tables])
    return [population], GroupDraws(names.column, tables)


def _group_names(network: FittedNetwork, found: Any) -> GroupNames:
    """With the column and the groups that the Dataset `found` has."""
    name = str(found[GROUPED_BY].to_numpy()[0])
    group_dim = GroupNames(network, Column(name, "categorical", ("any",))).group_dim
    if group_dim not in found.coords:
        _refuse_mismatch(f"it has no dimension {group_dim!r} with the groups as its labels")
    labels = np.unique(found[group_dim].to_numpy()).tolist()
    # Dollar signs were escaped for matplotlib.
    levels = [label.replace(r"\$", "$") if isinstance(label, str) else label for label in labels]
    return GroupNames(network, Column(name, "categorical", tuple(levels)))


def _matched(found: Any, names: Names | GroupNames) -> Any:
    """The parameters that `names` has, taken from the Dataset `found`, with axes and labels in the model's order."""
    import xarray

    dims, coords = names.dims, names.coords
    if not all(found.sizes.get(dim) for dim in _SAMPLE_DIMENSIONS):
        raise ParameterError(
            "The posterior needs the dimensions chain and draw, with at least one of each. If arviz.extract stacked "
            'them, undo that with .unstack("sample").'
        )
    _check_variables(found, dims)
    for dim in dict.fromkeys(dim for own_dims in dims.values() for dim in own_dims):
        _check_labels(found, dim, coords[dim])
    variables = {}
    for name, own_dims in dims.items():
        selected = found[name].sel({dim: list(coords[dim]) for dim in own_dims})
        in_order = selected.transpose(*_SAMPLE_DIMENSIONS, *own_dims)
        variables[name] = (in_order.dims, in_order.to_numpy().astype(float, copy=False))
    return xarray.Dataset(variables)


def _check_variables(found: Any, dims: Mapping[str, Sequence[str]]) -> None:
    absent = [name for name in dims if name not in found.data_vars]
    if absent:
        _refuse_mismatch(f"it lacks {listing(absent)}")
    for name, own_dims in dims.items():
        wanted = (*_SAMPLE_DIMENSIONS, *own_dims)
        if set(found[name].dims) != set(wanted):
            _refuse_mismatch(f"{name} has the dimensions {found[name].dims}, where the model has {wanted}")


def _check_labels(found: Any, dim: str, wanted: Sequence[Any]) -> None:
    if dim not in found.coords:
        _refuse_mismatch(f"its dimension {dim!r} has no labels")
    labels = found[dim].to_numpy().tolist()
    if len(labels) != len(wanted) or set(labels) != set(wanted):
        _refuse_mismatch(f"its {dim!r} has the labels {listing(labels)}, where the model has {listing(wanted)}")


def _check_no_other_parents(found: Any, names: Names) -> None:
    for parameter in (parameter for form in names.all_forms for parameter in form.absent_parameters()):
        if parameter in found.data_vars:
            _refuse_mismatch(f"it has {parameter}, for a parent that the model does not have")


def _refuse_mismatch(problem: str) -> NoReturn:
    raise ParameterError(
        f"The posterior does not match the model: {problem}. Give the fitted model from which sample_posterior or "
        "to_pymc made it."
    )


def _checked(draws: list[Draws]) -> list[Draws]:
    """Each network's draws, if all their values can be parameters."""
    for own_draws in draws:
        fault = fault_of(own_draws)
        if fault is not None:
            raise ParameterError(f"The posterior cannot be used: {fault}. Check the model that was sampled.")
    return draws
