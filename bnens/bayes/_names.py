"""The names of a model's parameters and their dimensions, the same in PyMC and in exact draws."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bnens._basics.labels import Label
from bnens._core.families.posteriors import Draws, Posterior
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens.bayes._forms import Naming, form_of

_RESERVED = ("chain", "draw", "sample", "row", "joint", "concentration", "unlabeled")
# ArviZ 1 makes dimensions of these names when it summarizes or plots.
_RESERVED_DIMENSIONS = ("label", "variable", "summary", "column", "group", "model", "stats")
_PREFIXES = ("p", "intercept", "slope", "variance", "parent", "counts", "coefficients", "noise")
# How the variables of an ensemble begin.
_NETWORK_PREFIX = re.compile(r"(member|network|tables|counts)_\d+_")

# Each array's first axis is the draw. It comes with the names of its other dimensions.
NamedArrays = dict[str, tuple[tuple[str, ...], np.ndarray]]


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


def _dimension(own: str) -> str:
    return f"{own}_" if own in _RESERVED_DIMENSIONS else own


class Names:
    """The parameters of one network. Dimensions are named as the variables whose states they run over.

    Attributes
    ----------
    of : each variable's name in those of its parameters
    forms : each variable's PyMC form
    coords : the labels of each dimension
    dims : the dimensions of each parameter
    """

    def __init__(
        self,
        posteriors: Mapping[str, Posterior],
        prefix: str = "",
        of: Mapping[str, str] | None = None,
        dims: Mapping[str, str] | None = None,
    ) -> None:
        """In an ensemble, the variables' names `of` and their dimensions `dims` are chosen for all its networks."""
        self.of = of or _safe_names(posteriors)
        dims = dims or {name: _dimension(own) for name, own in self.of.items()}
        self.forms = {name: form_of(part, Naming(self.of[name], dims, prefix)) for name, part in posteriors.items()}
        self.coords: dict[str, list[Any]] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        for form in self.forms.values():
            self.coords |= {dim: _coordinate(labels) for dim, labels in form.coordinates().items()}
            self.dims |= form.dimensions()

    def to_dataset(self, draws: Draws, chains: int) -> Any:
        return by_chain(self.arrays(draws), chains, self.coords)

    def arrays(self, draws: Draws) -> NamedArrays:
        arrays = {}
        for name, conditional in draws.items():
            for parameter, value in self.forms[name].named(conditional):
                dims = self.dims[parameter]
                arrays[parameter] = (dims, value.reshape(len(value), *(len(self.coords[dim]) for dim in dims)))
        return arrays

    def from_dataset(self, dataset: Any) -> Draws:
        values = {parameter: dataset[parameter].to_numpy() for parameter in self.dims}
        n_draws = dataset.sizes["chain"] * dataset.sizes["draw"]
        return {name: form.from_named(values, n_draws) for name, form in self.forms.items()}


class ModelNames:
    """The parameters of all the networks of a model. A model of one network has the plain names of `Names`.

    Otherwise each name starts with `member_3_` if there are several members, and then with `network_1_` if that member
    has several networks. Networks share a variable's dimension, unless they have bins or levels of their own.

    Attributes
    ----------
    networks : the `Names` of each of `fitted.networks`
    prefixes : what the names of each one's parameters start with
    of, coords, dims : as in `Names`
    """

    def __init__(self, fitted: FittedModel) -> None:
        self.prefixes = network_prefixes(fitted)
        if len(fitted.networks) == 1:
            self.networks = [Names(fitted.networks[0].posteriors())]
        else:
            self.networks = _name_together(fitted, self.prefixes)
        self.of = self.networks[0].of
        self.coords: dict[str, list[Any]] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        for names in self.networks:
            self.coords |= names.coords
            self.dims |= names.dims

    def to_dataset(self, draws: Sequence[Draws], chains: int) -> Any:
        """`draws` has an entry for each network."""
        arrays: NamedArrays = {}
        for names, own_draws in zip(self.networks, draws, strict=True):
            arrays |= names.arrays(own_draws)
        return by_chain(arrays, chains, self.coords)

    def from_dataset(self, dataset: Any) -> list[Draws]:
        return [names.from_dataset(dataset) for names in self.networks]


def network_prefixes(fitted: FittedModel) -> list[str]:
    """What the names of each network's parameters start with."""
    prefixes = []
    for position, member in enumerate(fitted.members):
        of_member = f"member_{position}_" if len(fitted.members) > 1 else ""
        if len(member.networks) == 1:
            prefixes.append(of_member)
        else:
            prefixes += [f"{of_member}network_{number}_" for number in range(len(member.networks))]
    return prefixes


def _name_together(fitted: FittedModel, prefixes: Sequence[str]) -> list[Names]:
    states = [_states(network) for network in fitted.networks]
    variables = [fitted.schema.target, *(name for own_states in states for name in own_states)]
    of = _safe_names(dict.fromkeys(variables))
    first_states: dict[str, tuple[Label, ...]] = {}
    differing = set()
    for own_states in states:
        for name, labels in own_states.items():
            if first_states.setdefault(name, labels) != labels:
                differing.add(name)
    names = []
    for network, own_states, prefix in zip(fitted.networks, states, prefixes, strict=True):
        dims = {}
        for name in own_states:
            if name in differing:
                dims[name] = prefix + of[name]
            elif _NETWORK_PREFIX.match(of[name]):  # no parameter's name ends in an underscore
                dims[name] = f"{of[name]}_"
            else:
                dims[name] = _dimension(of[name])
        names.append(Names(network.posteriors(), prefix, of, dims))
    return names


def _states(network: FittedNetwork) -> dict[str, tuple[Label, ...]]:
    """The labels of each variable's states. A Gaussian one has none."""
    schema = network.schema
    states = {network.target: tuple(schema.classes)}
    for name in network.structure.features:
        states[name] = tuple(schema[name].states) if schema[name].is_discrete else ()
    return states


def by_chain(arrays: Mapping[str, tuple[tuple[str, ...], np.ndarray]], chains: int, coords: Mapping[str, Any]) -> Any:
    """A Dataset of arrays whose first axis is the draw, dealt into chains. Each comes with its other dimensions."""
    import xarray

    variables = {
        name: (("chain", "draw", *dims), array.reshape(chains, -1, *array.shape[1:]))
        for name, (dims, array) in arrays.items()
    }
    dataset = xarray.Dataset(variables, coords=dict(coords))
    return dataset.assign_coords(chain=np.arange(chains), draw=np.arange(dataset.sizes["draw"]))
