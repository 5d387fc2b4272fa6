"""The names of a network's parameters and their dimensions, the same in PyMC and in exact draws."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bnens._basics.labels import Label
from bnens._core.model.network import Network
from bnens._core.parameters.gaussian import Regression, RegressionPosterior
from bnens.bayes._draws import Draws, Posterior

_RESERVED = ("chain", "draw", "sample", "row", "joint", "concentration", "unlabeled")
# ArviZ 1 makes dimensions of these names when it summarizes or plots.
_RESERVED_DIMENSIONS = ("label", "variable", "summary", "column", "group", "model", "stats")
_PREFIXES = ("p", "intercept", "slope", "variance", "parent", "counts", "coefficients", "noise")


def _escape(text: str) -> str:
    """Matplotlib reads what is between two dollar signs as a formula, and shows an escaped one as typed."""
    return text.replace("$", r"\$")


def _coordinate(labels: Sequence[Label]) -> list[Any]:
    """netCDF stores numbers or text, but neither booleans nor a mixture."""
    if {type(label) for label in labels} <= {int, float}:
        return list(labels)
    texts = [_escape(str(label)) for label in labels]
    return texts if len(set(texts)) == len(texts) else [_escape(repr(label)) for label in labels]


class Names:
    """A variable x has the table p_x, or intercept_x, slope_x and variance_x. Dimensions are named as variables."""

    def __init__(self, network: Network, posteriors: Mapping[str, Posterior]) -> None:
        self.of: dict[str, str] = {}
        taken = set(_RESERVED)
        for name in posteriors:
            # PyMC and netCDF keep slashes and double colons for groups, and a closing "__" for internals.
            safe = _escape(name).replace("/", "_").replace("::", "_").rstrip("_") or "x"
            while taken & (family := {safe, *(f"{prefix}_{safe}" for prefix in _PREFIXES)}):
                safe += "'"
            taken |= family
            self.of[name] = safe
        dim = {name: own + "_" * (own in _RESERVED_DIMENSIONS) for name, own in self.of.items()}
        schema, target = network.schema, dim[network.target]
        self.coords: dict[str, list[Any]] = {target: _coordinate(schema.classes)}
        self.dims: dict[str, tuple[str, ...]] = {f"p_{self.of[network.target]}": (target,)}
        self._posteriors = posteriors
        for name in network.structure.features:
            own, parents = self.of[name], [dim[parent] for parent in network.structure.parents[name]]
            posterior = posteriors[name]
            gaussian = isinstance(posterior, RegressionPosterior)
            width = len(posterior.weight if isinstance(posterior, RegressionPosterior) else posterior.counts)
            by_class = (target,) if width > 1 else ()
            if not gaussian:
                self.coords[dim[name]] = _coordinate(schema[name].states)
                self.dims[f"p_{own}"] = (*by_class, *parents, dim[name])
                continue
            self.dims |= {f"intercept_{own}": by_class, f"variance_{own}": by_class}
            if parents:
                self.coords[f"parent_{own}"] = parents
                self.dims[f"slope_{own}"] = (*by_class, f"parent_{own}")

    def shape(self, variable: str) -> tuple[int, ...]:
        return tuple(len(self.coords[dim]) for dim in self.dims[variable])

    def variables(self, name: str, part: Any) -> Iterator[tuple[str, Any]]:
        """The named variables of a table or a regression."""
        own = self.of[name]
        if not isinstance(part, Regression):
            yield f"p_{own}", part
            return
        named = zip((f"intercept_{own}", f"slope_{own}", f"variance_{own}"), part, strict=True)
        yield from ((variable, value) for variable, value in named if variable in self.dims)

    def to_dataset(self, draws: Draws, chains: int) -> Any:
        arrays = {
            variable: (self.dims[variable], value.reshape(len(value), *self.shape(variable)))
            for name, part in draws.items()
            for variable, value in self.variables(name, part)
        }
        return by_chain(arrays, chains, self.coords)

    def from_dataset(self, dataset: Any) -> Draws:
        size = dataset.sizes["chain"] * dataset.sizes["draw"]

        def values(variable: str, *shape: int) -> np.ndarray:
            return dataset[variable].to_numpy().reshape(size, *shape) if all(shape) else np.empty((size, *shape))

        draws: dict[str, Any] = {}
        for name, posterior in self._posteriors.items():
            own = self.of[name]
            if isinstance(posterior, RegressionPosterior):
                width = len(posterior.weight)
                slopes = values(f"slope_{own}", width, len(posterior.center) - 1)
                draws[name] = Regression(values(f"intercept_{own}", width), slopes, values(f"variance_{own}", width))
            else:
                draws[name] = values(f"p_{own}", *posterior.counts.shape)
        return draws


def by_chain(arrays: Mapping[str, tuple[tuple[str, ...], np.ndarray]], chains: int, coords: Mapping[str, Any]) -> Any:
    """A Dataset of arrays whose first axis is the draw, dealt into chains. Each comes with its other dimensions."""
    import xarray

    variables = {
        name: (("chain", "draw", *dims), array.reshape(chains, -1, *array.shape[1:]))
        for name, (dims, array) in arrays.items()
    }
    dataset = xarray.Dataset(variables, coords=dict(coords))
    return dataset.assign_coords(chain=np.arange(chains), draw=np.arange(dataset.sizes["draw"]))
