"""Networks as XMLBIF and BIF, within what Weka, pyAgrum and pgmpy all read."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from bnens._basics.labels import Label
from bnens._core.families.categorical.family import discrete_network, variable_states
from bnens._core.networks.network import FittedNetwork
from bnens.interop._pgmpy import check_discrete

_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "+": "plus"}
# A hyphen that opens a word and stands before a number, "inf" or nothing.
_MINUS = re.compile(r"(?<![^(\[ ])-(?=\d|inf|$)")
# Readers find these words by pattern, even inside a name. In capitals they pass.
_KEYWORDS = re.compile("network|variable|probability|property|table|default|type|discrete")


def portable_network(network: FittedNetwork) -> tuple[Any, dict[str, Any]]:
    """A pgmpy network with plain identifiers and two states or more to a variable, and the map back to the names."""
    check_discrete(network)
    states = variable_states(network)
    identifiers = dict(zip(states, _identifiers(states, prefix="v"), strict=True))
    state_identifiers = {name: _identifiers(labels, prefix="s") for name, labels in states.items()}
    portable = discrete_network(network, identifiers, state_identifiers)
    portable.name = "bnens"

    name_map: dict[str, Any] = {}
    for name, labels in states.items():
        state_map: dict[str, Label | None] = dict(zip(state_identifiers[name], labels, strict=True))
        if len(labels) == 1:
            padded_states = _identifiers([*labels, "never"], prefix="s")
            _detach(portable, identifiers[name], padded_states)
            state_map[padded_states[1]] = None
        name_map[identifiers[name]] = {"name": name, "states": state_map}
        if name == network.target:
            name_map[identifiers[name]].update(features=list(network.schema.features), naming=network.schema.naming)
        elif network.schema[name].kind == "binned":  # the bins' labels round their cuts
            column = network.schema[name]
            name_map[identifiers[name]].update(cuts=list(column.cuts), is_date=column.is_date)
    return portable, name_map


def _detach(network: Any, variable: str, padded_states: list[str]) -> None:
    """Remove the arcs of a variable that has one state, and give it a second, as pyAgrum refuses it otherwise."""
    from pgmpy.factors.discrete import TabularCPD

    for child in network.get_children(variable):
        network.get_cpds(child).reduce([(variable, padded_states[0])])
    network.remove_edges_from([*network.in_edges(variable), *network.out_edges(variable)])
    network.remove_cpds(variable)
    network.add_cpds(TabularCPD(variable, 2, [[1.0], [0.0]], state_names={variable: padded_states}))


def as_bif(network: Any) -> str:
    """A network of `portable_network` as the text of a BIF file."""
    from pgmpy.readwrite import BIFWriter

    return str(BIFWriter(network))


def as_xmlbif(network: Any) -> str:
    """A network of `portable_network` as the text of an XMLBIF file."""
    from pgmpy.readwrite import XMLBIFWriter

    writer = XMLBIFWriter(network)
    # pgmpy gives each variable an empty property, on which Weka's reader fails.
    for variable in writer.xml.iter("VARIABLE"):
        for element in variable.findall("PROPERTY"):
            variable.remove(element)
    return str(writer)


def _identifiers(labels: Iterable[Label], prefix: str) -> list[str]:
    """Readable identifiers that start with a letter and differ by more than case."""
    chosen: dict[str, str] = {}
    for label in labels:
        stem = _ascii_words(label)
        if not stem[:1].isalpha():
            stem = prefix + stem
        identifier = stem
        number = len(chosen)
        while identifier.lower() in chosen:
            identifier = f"{stem}_{number}"
            number += 1
        chosen[identifier.lower()] = identifier
    return list(chosen.values())


def _ascii_words(label: Label) -> str:
    """A label's letters and digits, joined by underscores, with its signs spelled out."""
    text = unicodedata.normalize("NFKD", str(label)).encode("ascii", "ignore").decode()
    text = _MINUS.sub(" minus ", text)
    for sign, word in _SIGNS.items():
        text = text.replace(sign, f" {word} ")
    text = "_".join(re.findall("[A-Za-z0-9]+", text))
    return _KEYWORDS.sub(lambda match: match[0].capitalize(), text)
