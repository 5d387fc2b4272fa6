"""The names of a network's parameters and their dimensions, the same in PyMC and in exact draws."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bnens._basics.labels import Label
from bnens._core.parameters.posteriors import Draws, Posterior
from bnens.bayes._forms import Naming, form_of

_RESERVED = ("chain", "draw", "sample", "row", "joint", "concentration", "unlabeled")
# ArviZ 1 makes dimensions of these names when it summarizes or plots.
_RESERVED_DIMENSIONS = ("label", "variable", "summary", "column", "group", "model", "stats")
_PREFIXES = ("p", "intercept", "slope", "variance", "parent", "counts", "coefficients", "noise")


def _escape(text: str) -> str:
    """Matplotlib reads what is between two dollar signs as a formula, and shows an escaped one as typed."""
    return re.sub(r"(?<!\\)\$", r"\\$", text)


def _coordinate(labels: Sequence[Label]) -> list[Any]:
    """netCDF stores numbers or text, but neither booleans nor a mixture."""
    if {type(label) for label in labels} <= {int, float}:
        return list(labels)
    texts = [_escape(str(label)) for label in labels]
    return texts if len(set(texts)) == len(texts) else [_escape(repr(label)) for label in labels]


def _safe_names(names: Iterable[str]) -> dict[str, str]:
    """A name for each variable that PyMC and netCDF accept, and whose parameters' names clash with no other's."""
    safe_names, taken = {}, set(_RESERVED)
    for name in names:
        # PyMC and netCDF keep slashes and double colons for groups, and a closing "__" for internals.
        safe = _escape(name).replace("/", "_").replace("::", "_").rstrip("_") or "x"
        while taken & (derived := {safe, *(f"{prefix}_{safe}" for prefix in _PREFIXES)}):
            safe += "'"
        taken |= derived
        safe_names[name] = safe
    return safe_names


class Names:
    """The parameters of one network. Dimensions are named as the variables whose states they run over.

    Attributes
    ----------
    of : each variable's name in those of its parameters
    forms : each variable's PyMC form
    coords : the labels of each dimension
    dims : the dimensions of each parameter
    """

    def __init__(self, posteriors: Mapping[str, Posterior]) -> None:
        self.of = _safe_names(posteriors)
        dims = {name: f"{own}_" if own in _RESERVED_DIMENSIONS else own for name, own in self.of.items()}
        self.forms = {name: form_of(part, Naming(self.of[name], dims)) for name, part in posteriors.items()}
        self.coords: dict[str, list[Any]] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        for form in self.forms.values():
            self.coords |= {dim: _coordinate(labels) for dim, labels in form.coordinates().items()}
            self.dims |= form.dimensions()

    def to_dataset(self, draws: Draws, chains: int) -> Any:
        arrays = {}
        for name, conditional in draws.items():
            for parameter, value in self.forms[name].named(conditional):
                dims = self.dims[parameter]
                arrays[parameter] = (dims, value.reshape(len(value), *(len(self.coords[dim]) for dim in dims)))
        return by_chain(arrays, chains, self.coords)

    def from_dataset(self, dataset: Any) -> Draws:
        values = {parameter: dataset[parameter].to_numpy() for parameter in self.dims}
        n_draws = dataset.sizes["chain"] * dataset.sizes["draw"]
        return {name: form.from_named(values, n_draws) for name, form in self.forms.items()}


def by_chain(arrays: Mapping[str, tuple[tuple[str, ...], np.ndarray]], chains: int, coords: Mapping[str, Any]) -> Any:
    """A Dataset of arrays whose first axis is the draw, dealt into chains. Each comes with its other dimensions."""
    import xarray

    variables = {
        name: (("chain", "draw", *dims), array.reshape(chains, -1, *array.shape[1:]))
        for name, (dims, array) in arrays.items()
    }
    dataset = xarray.Dataset(variables, coords=dict(coords))
    return dataset.assign_coords(chain=np.arange(chains), draw=np.arange(dataset.sizes["draw"]))
