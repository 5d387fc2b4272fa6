"""Reading a posterior that came from elsewhere, and matching it with a model by names and labels."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from bnens._basics.arguments import listing
from bnens.bayes._compat import dataset
from bnens.exceptions import ParameterError

_SAMPLE_DIMENSIONS = ("chain", "draw")


def posterior_dataset(posterior: Any) -> Any:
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


def matched(found: Any, dims: Mapping[str, Sequence[str]], coords: Mapping[str, Sequence[Any]]) -> Any:
    """The variables in `dims`, with their dimensions in that order and their labels in the order of `coords`."""
    import xarray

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


def refuse_mismatch(problem: str) -> NoReturn:
    raise ParameterError(
        f"The posterior does not match the model: {problem}. Give the fitted model from which sample_posterior or "
        "to_pymc made it."
    )


def _check_variables(found: Any, dims: Mapping[str, Sequence[str]]) -> None:
    absent = [name for name in dims if name not in found.data_vars]
    if absent:
        refuse_mismatch(f"it lacks {listing(absent)}")
    for name, own_dims in dims.items():
        wanted = (*_SAMPLE_DIMENSIONS, *own_dims)
        if set(found[name].dims) != set(wanted):
            refuse_mismatch(f"{name} has the dimensions {found[name].dims}, where the model has {wanted}")
        # An intercept has the same dimensions with Gaussian parents as without, but another meaning.
        slope = name.replace("intercept_", "slope_", 1)
        if slope in found.data_vars and slope not in dims:
            refuse_mismatch(f"it has {slope}, for a parent that the model does not have")


def _check_labels(found: Any, dim: str, wanted: Sequence[Any]) -> None:
    if dim not in found.coords:
        refuse_mismatch(f"its dimension {dim!r} has no labels")
    labels = found[dim].to_numpy().tolist()
    if len(labels) != len(wanted) or set(labels) != set(wanted):
        refuse_mismatch(f"its {dim!r} has the labels {listing(labels)}, where the model has {listing(wanted)}")
