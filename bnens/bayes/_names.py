"""A model's parameters as the variables of an xarray Dataset. PyMC and exact draws use the same names.

In a network with the class `illness` and the feature `fever`, the variable `p_fever` has the dimensions
(chain, draw, illness, fever), whose labels are the classes and the levels.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from bnens._basics.labels import Label
from bnens._core.families.parameters import Draws
from bnens._core.families.pymc_form import Form, Naming
from bnens._core.families.registry import FAMILIES, family_of
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens.exceptions import ParameterError

# What bnens and ArviZ call dimensions and variables of their own.
_RESERVED = ("chain", "draw", "sample", "row", "joint", "concentration", "unlabeled")
# ArviZ 1 makes dimensions of these names when it summarizes or plots.
_RESERVED_DIMENSIONS = ("label", "variable", "summary", "column", "group", "model", "stats")
# How the variables of an ensemble begin.
_NETWORK_PREFIX = re.compile(r"(member|network|tables|counts)_\d+_")

# For each variable of a Dataset, its dimensions after chain and draw, and an array whose first axis is the draw.
NamedArrays = dict[str, tuple[tuple[str, ...], np.ndarray]]


class Names:
    """The names of the parameters of all the networks of a model, and of their dimensions.

    A name starts with `member_3_` if there are several members, and then with `network_1_` if that member has several
    networks. A dimension is named as the variable over whose states it runs. Networks share it, unless they have bins
    or levels of their own.

    Attributes
    ----------
    of : what the class and each feature are called in those names, such as "km_h" for "km/h"
    forms : for each of `fitted.networks`, the form of each variable's posterior
    coords : the labels of each dimension
    dims : the dimensions of each parameter, after chain and draw
    """

    def __init__(self, fitted: FittedModel) -> None:
        states = [_states(network) for network in fitted.networks]
        self.of = safe_names([fitted.schema.target, *(name for own in states for name in own)])
        first_states = {name: labels for own in reversed(states) for name, labels in own.items()}
        differing = {name for own in states for name, labels in own.items() if labels != first_states[name]}

        def dimension_of(name: str, prefix: str) -> str:
            if name in differing:
                return prefix + self.of[name]
            if prefix and _NETWORK_PREFIX.match(self.of[name]):
                return f"{self.of[name]}_"  # it looks like a parameter's name, and none of those ends so
            return dimension(self.of[name])

        self.forms: list[dict[str, Form]] = []
        self.coords: dict[str, list[Any]] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        for network, prefix in zip(fitted.networks, _network_prefixes(fitted), strict=True):
            posteriors = network.posteriors()
            dims = {name: dimension_of(name, prefix) for name in posteriors}
            forms = {
                name: _form_of(network, name)(part, Naming(self.of[name], dims, prefix))
                for name, part in posteriors.items()
            }
            self.forms.append(forms)
            for form in forms.values():
                self.coords |= {dim: coordinate(labels) for dim, labels in form.coordinates().items()}
                self.dims |= form.dimensions()

    @property
    def all_forms(self) -> list[Form]:
        return [form for forms in self.forms for form in forms.values()]

    def to_dataset(self, draws: Sequence[Draws], chains: int) -> Any:
        """`draws` has an entry for each network."""
        arrays: NamedArrays = {}
        for forms, own_draws in zip(self.forms, draws, strict=True):
            for name, conditional in own_draws.items():
                for parameter, array in forms[name].named(conditional):
                    arrays[parameter] = (self.dims[parameter], array)
        return by_chain(arrays, chains, self.coords)

    def from_dataset(self, found: Any) -> list[Draws]:
        """The inverse of `to_dataset`, with the chains one after the other."""
        values = {parameter: found[parameter].to_numpy() for parameter in self.dims}
        n_draws = found.sizes["chain"] * found.sizes["draw"]
        return [{name: form.from_named(values, n_draws) for name, form in forms.items()} for forms in self.forms]


def _form_of(network: FittedNetwork, name: str) -> type[Form]:
    family = family_of(network.schema, name)
    if family.pymc_form is None:
        raise ParameterError(f"{name!r} is {family.name}, and such features have no PyMC form. Fit without it.")
    return family.pymc_form


def _network_prefixes(fitted: FittedModel) -> list[str]:
    """What the names of each network's parameters start with."""
    prefixes = []
    for position, member in enumerate(fitted.members):
        of_member = f"member_{position}_" if len(fitted.members) > 1 else ""
        if len(member.networks) == 1:
            prefixes.append(of_member)
        else:
            prefixes += [f"{of_member}network_{number}_" for number in range(len(member.networks))]
    return prefixes


def _states(network: FittedNetwork) -> dict[str, tuple[Label, ...]]:
    """The labels of each variable's states. A continuous one has none."""
    features = {name: network.schema[name].states for name in network.structure.features}
    return {network.target: network.schema.classes, **features}


def safe_names(names: Iterable[str]) -> dict[str, str]:
    """A name for each variable that PyMC and netCDF accept, and whose parameters' names clash with no other's."""
    parts = {part for family in FAMILIES.values() if family.pymc_form for part in family.pymc_form.parts}
    safe_name_of, taken = {}, set(_RESERVED)
    for name in dict.fromkeys(names):
        # PyMC and netCDF keep slashes and double colons for groups, and a closing "__" for internals.
        safe = _escape(name).replace("/", "_").replace("::", "_").rstrip("_") or "x"
        while taken & (derived := {safe, *(f"{part}_{safe}" for part in parts)}):
            safe += "'"
        taken |= derived
        safe_name_of[name] = safe
    return safe_name_of


def dimension(own: str) -> str:
    """The dimension of the variable whose safe name is `own`."""
    return f"{own}_" if own in _RESERVED_DIMENSIONS else own


def coordinate(labels: Sequence[Label]) -> list[Any]:
    """The labels of a dimension. netCDF stores numbers or text, but neither booleans nor a mixture."""
    if {type(label) for label in labels} <= {int, float}:
        return list(labels)
    texts = [_escape(str(label)) for label in labels]
    return texts if len(set(texts)) == len(texts) else [_escape(repr(label)) for label in labels]


def _escape(text: str) -> str:
    """Matplotlib reads what is between two dollar signs as a formula, and shows an escaped one as typed."""
    return re.sub(r"(?<!\\)\$", r"\\$", text)


# ArviZ's containers: an InferenceData in ArviZ 0, with PyMC 5, and a DataTree in ArviZ 1, with PyMC 6


def by_chain(arrays: NamedArrays, chains: int, coords: Mapping[str, Any]) -> Any:
    """A Dataset in which the draws are split into chains, and each array is reshaped to its dimensions."""
    import xarray

    variables = {}
    for name, (dims, array) in arrays.items():
        shape = (chains, len(array) // chains, *(len(coords[dim]) for dim in dims))
        variables[name] = (("chain", "draw", *dims), array.reshape(shape))
    result = xarray.Dataset(variables, coords=dict(coords))
    return result.assign_coords(chain=np.arange(chains), draw=np.arange(result.sizes["draw"]))


def is_arviz_0() -> bool:
    return version("arviz").startswith("0.")


def inference_data(groups: Mapping[str, Any]) -> Any:
    """Datasets as the container that the installed ArviZ reads."""
    if is_arviz_0():
        import arviz

        return arviz.InferenceData(**groups)
    import xarray

    return xarray.DataTree.from_dict(groups)


def dataset(data: Any, group: str) -> Any:
    """A group of either container as a plain Dataset."""
    found = data[group]
    return found.to_dataset() if hasattr(found, "to_dataset") else found
