"""Reading XMLBIF and GeNIe's XDSL with pgmpy's readers.

Those stop at a bad table without saying which, and pass over what they do not know. So each file is first checked,
and put in the one layout that they read.
"""

import math
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from bnens.interop._network_file import MalformedError, NetworkFile, check_size, read_numbers


def read_xmlbif(content: bytes) -> NetworkFile:
    from pgmpy.readwrite import XMLBIFReader

    root, network = _parse(content), NetworkFile()
    body = _only(root, "NETWORK", "it")
    ElementTree.SubElement(body, "NAME")  # which pgmpy demands
    for variable in body.findall("VARIABLE"):
        name = variable.findtext("NAME", "")
        if variable.get("TYPE", "nature") != "nature":
            raise MalformedError(f"{name!r} is a decision or a utility, and only chance nodes can be read")
        network.declare(name, [outcome.text or "" for outcome in variable.findall("OUTCOME")])
    children = set()
    for definition in body.findall("DEFINITION"):
        child = _only(definition, "FOR", "a DEFINITION").text or ""
        if child in children:
            raise MalformedError(f"{child!r} has two tables")
        children.add(child)
        parents = [parent.text or "" for parent in definition.findall("GIVEN")]
        _check_table(network, child, parents, _only(definition, "TABLE", f"the DEFINITION of {child!r}"))
    return _with_tables(network, XMLBIFReader(string=ElementTree.tostring(root, encoding="unicode")))


def read_xdsl(content: bytes) -> NetworkFile:
    from pgmpy.readwrite import XDSLReader

    root, network = _parse(content), NetworkFile()
    root.set("id", "network")  # which pgmpy demands
    nodes = _only(root, "nodes", "it")
    if root.find("dynamic") is not None:
        raise MalformedError("it is a dynamic network. Unroll it in GeNIe")
    for node in nodes:
        if node.tag not in ("cpt", "deterministic"):
            raise MalformedError(
                f"{node.get('id')!r} is a {node.tag} node. Only general chance nodes and deterministic ones can be "
                "read, so change its type in GeNIe"
            )
        network.declare(node.get("id", ""), [state.get("id", "") for state in node.findall("state")])
    # GeNIe's last parent changes fastest in a table. pyAgrum's first one does, and it signs its files.
    step = -1 if any(own.get("app", "").startswith("aGrUM") for own in root.iter("genie")) else 1
    for node in nodes:
        child, parents = node.attrib["id"], node.findtext("parents", "").split()[::step]
        for element in node.findall("parents"):
            element.text = " ".join(parents)
            if not parents:
                node.remove(element)
        if node.tag == "deterministic":
            _as_chance_node(node, network.states[child])
        _check_table(network, child, parents, _only(node, "probabilities", repr(child)))
    return _with_tables(network, XDSLReader(string=ElementTree.tostring(root, encoding="unicode")))


def _as_chance_node(node: Element, states: list[str]) -> None:
    """A deterministic node lists its state for each row of its table."""
    results = node.findtext("resultingstates", "").split()
    if strangers := [result for result in results if result not in states]:
        raise MalformedError(f"the table of {node.get('id')!r} has {strangers[0]!r}, which is none of its states")
    node.tag = "cpt"
    entries = (str(int(state == result)) for result in results for state in states)
    ElementTree.SubElement(node, "probabilities").text = " ".join(entries)


def _parse(content: bytes) -> Element:
    try:
        root = ElementTree.fromstring(content.lstrip(b"\r\n\t ") if content.lstrip().startswith(b"<?") else content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise MalformedError(f"it is not XML ({error})") from None
    for element in root.iter():
        element.tag, element.text = element.tag.rpartition("}")[2], (element.text or "").strip()  # no namespace
    return root


def _only(parent: Element, tag: str, owner: str) -> Element:
    found = parent.findall(tag)
    if len(found) != 1:
        raise MalformedError(f"{owner} needs one <{tag}>, but has {len(found)}")
    return found[0]


def _check_table(network: NetworkFile, child: str, parents: list[str], table: Element) -> None:
    words, place = (table.text or "").split(), f"the table of {child!r}"
    check_size(read_numbers(words, place), math.prod(network.shape_of(child, parents)), place)
    table.text = " ".join(words)


def _with_tables(network: NetworkFile, reader: Any) -> NetworkFile:
    for child, columns in reader.variable_CPD.items():
        network.add_table(child, reader.variable_parents[child], np.transpose(columns))
    return network
