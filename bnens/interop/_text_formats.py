"""Reading BIF and Hugin's NET, which are both blocks of statements: ``header { statement; statement; }``.

pgmpy's readers are not used for these. Its BIF reader takes a `default` row for a whole table, and lets a repeated row
overwrite the first. Its NET reader splits a state at a space, and reads the numbers in comments.
"""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnens.interop._network_file import MalformedError, NetworkFile, check_size, read_numbers

_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_C_COMMENT = r"/\*.*?(?:\*/|\Z)|//[^\n]*"
# A body may hold one more pair of braces, around a variable's states.
_BLOCK = re.compile(r"[\s;]*+([^{}]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}")
_STATEMENT = re.compile(r"[^;\s][^;]*")


class _Piece(NamedTuple):
    """Some of a file's text, and where it starts."""

    text: str
    start: int


class _Source:
    """A file's text with its lines in place, but no comments, and a numbered mark for each string in quotes."""

    def __init__(self, content: bytes, comment: str) -> None:
        import chardet

        found = chardet.detect(content, include_encodings=["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        text = re.sub(r"\r\n?", "\n", content.decode(found["encoding"] or "utf-8"))
        self._strings: list[str] = []
        self.text = re.sub(f"{_QUOTED}|{comment}", self._mark, text, flags=re.DOTALL)

    def _mark(self, match: re.Match[str]) -> str:
        line_ends = "\n" * match[0].count("\n")
        if match[1] is None:
            return f" {line_ends}"
        self._strings.append(re.sub(r'\\(["\\])', r"\1", match[1]))
        return f' "{len(self._strings) - 1}" {line_ends}'

    def name(self, text: str) -> str:
        return (
            re.sub(r'"(\d+)"', lambda mark: self._strings[int(mark[1])], text.strip()) if '"' in text else text.strip()
        )

    def names(self, text: str, known: Collection[str] = ()) -> list[str]:
        """Commas part them, or else spaces do, unless the whole is one of the `known` names."""
        if self.name(text) in known:
            return [self.name(text)]
        return [self.name(part) for part in (text.split(",") if "," in text else text.split()) if part.strip()]

    def blocks(self) -> Iterator[tuple[_Piece, list[_Piece]]]:
        """Each one's header and statements."""
        position = 0
        while block := _BLOCK.match(self.text, position):
            statements = _STATEMENT.finditer(self.text, *block.span(2))
            yield _Piece(block[1].strip(), block.start(1)), [_Piece(own[0].strip(), own.start()) for own in statements]
            position = block.end()
        if rest := _STATEMENT.search(self.text, position):
            with self.at(_Piece(rest[0], rest.start())):
                raise MalformedError(f"{self.opening(rest[0])} starts no whole block. A brace may be missing")

    def opening(self, text: str) -> str:
        return repr(" ".join(self.name(text.partition("{")[0]).split())[:40])

    @contextmanager
    def at(self, piece: _Piece) -> Iterator[None]:
        """Put the line of this piece before any fault that is found in it."""
        try:
            yield
        except MalformedError as error:
            line = 1 + self.text.count("\n", 0, piece.start)
            raise MalformedError(f"on line {line}, {error}") from None

    def family(self, text: str, declared: Collection[str]) -> list[str]:
        """From ``child | parent, parent``, whose bar is optional. A name may be in another case than was declared."""
        child, _, parents = text.partition("|")
        names = [*self.names(child, declared), *self.names(parents, declared)]
        if not names or ("|" in text and len(self.names(child, declared)) != 1):
            raise MalformedError("a table must be for one variable")
        for position, name in enumerate(names):
            if name not in declared and len(alike := [own for own in declared if own.lower() == name.lower()]) == 1:
                names[position] = alike[0]
        return names

    def numbers(self, text: str, place: str) -> np.ndarray:
        return read_numbers(self.name(text).replace(",", " ").split(), place)


# BIF


def read_bif(content: bytes) -> NetworkFile:
    source, network, tables = _Source(content, _C_COMMENT), NetworkFile(), []
    for header, every_statement in source.blocks():
        statements = [own for own in every_statement if not own.text.startswith("property")]
        with source.at(header):
            if match := re.fullmatch(r"variable\s([^;]+)", header.text):
                name = source.name(match[1])
                network.declare(name, _bif_states(source, name, statements))
            elif match := re.fullmatch(r"probability\s*\((.*)\)", header.text, re.DOTALL):
                tables.append((_Piece(match[1], header.start), statements))
            elif not re.match(r"network\b", header.text):
                raise MalformedError(f"{source.opening(header.text)} is not a network, variable or probability block")
    for header, statements in tables:
        _add_bif_table(source, network, header, statements)
    return network


def _bif_states(source: _Source, name: str, statements: list[_Piece]) -> list[str]:
    match = re.fullmatch(
        r"type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*\{([^{}]*)\}", ";".join(own.text for own in statements)
    )
    if match is None:
        raise MalformedError(f"{name!r} needs its states once, as in: type discrete [ 2 ] {{ yes, no }};")
    states = source.names(match[2])
    if len(states) != int(match[1]):
        raise MalformedError(f"{name!r} is said to have {match[1]} states, but lists {len(states)}")
    return states


def _add_bif_table(source: _Source, network: NetworkFile, header: _Piece, statements: list[_Piece]) -> None:
    """A table is given whole, or row by row with perhaps a default for the rest."""
    with source.at(header):
        child, *parents = source.family(header.text, network.states)
        *of_parents, n_states = network.shape_of(child, parents)
    rows, default = np.full((math.prod(of_parents), n_states), np.nan), None
    for statement in statements:
        with source.at(statement):
            match = re.fullmatch(r"(table|default|\(((?:[^()]|\([^()]*\))*+)\))(.*)", statement.text, re.DOTALL)
            if match is None:
                raise MalformedError(f"{source.opening(statement.text)} is no row of the table of {child!r}")
            place = f"the table of {child!r}" if match[1] == "table" else f"a row of {child!r}"
            values = source.numbers(match[3], place)
            check_size(values, rows.size if match[1] == "table" else n_states, place)
            if match[1] == "default":
                if default is not None:
                    raise MalformedError(f"{child!r} has two default rows")
                default = values
                continue
            first = 0 if match[1] == "table" else _row_number(source, network, match[2], child, parents)
            given = rows[first : first + values.size // n_states]
            if not (is_new := np.isnan(given[:, 0])).all():
                raise MalformedError(f"{network.row_name(child, parents, first + int(is_new.argmin()))} is given twice")
            given[:] = values.reshape(n_states, -1).T  # in a whole table, the child's state changes slowest
    with source.at(header):
        if (is_absent := np.isnan(rows[:, 0])).any() and default is None:
            raise MalformedError(f"{network.row_name(child, parents, int(is_absent.argmax()))} is not given")
        rows[is_absent] = default
        network.add_table(child, parents, rows)


def _row_number(source: _Source, network: NetworkFile, text: str, child: str, parents: list[str]) -> int:
    labels, number = source.names(text, network.states[parents[0]] if len(parents) == 1 else ()), 0
    if len(labels) != len(parents):
        raise MalformedError(f"a row of {child!r} must name a state for each of its parents {parents}")
    for parent, label in zip(parents, labels, strict=True):
        states = network.states[parent]
        if label not in states:
            raise MalformedError(f"a row of {child!r} names {label!r}, which is no state of {parent!r}")
        number = number * len(states) + states.index(label)
    return number


# Hugin's NET


def read_net(content: bytes) -> NetworkFile:
    source, network, tables = _Source(content, rf"%[^\n]*|{_C_COMMENT}"), NetworkFile(), []
    # Newer files hold everything in one class, which has attributes of its own between the blocks.
    if wrapper := re.fullmatch(r"(\s*class\s[^{}]*\{)(.*)\}\s*", source.text, re.DOTALL):
        source.text = "\n" * wrapper[1].count("\n") + wrapper[2].rstrip() + " net {}"
    for whole_header, statements in source.blocks():
        text = whole_header.text.rpartition(";")[2].lstrip()
        header = _Piece(text, whole_header.start + len(whole_header.text) - len(text))
        with source.at(header):
            attributes = _net_attributes(source, statements)
            if match := re.fullmatch(r"(?:discrete\s+)?node\s(.+)", text, re.DOTALL):
                network.declare(source.name(match[1]), _net_states(source, attributes))
            elif match := re.fullmatch(r"potential\s*\((.*)\)", text, re.DOTALL):
                tables.append((_Piece(match[1], header.start), attributes))
            elif text != "net":
                raise MalformedError(f"{source.opening(text)} is not a net, a discrete chance node or a potential")
    for header, attributes in tables:
        with source.at(header):
            child, *parents = source.family(header.text, network.states)
            if "data" not in attributes:
                raise MalformedError(f"the potential of {child!r} has no data. An expression must be saved as a table")
            network.add_table(child, parents, source.numbers(attributes["data"], f"the table of {child!r}"))
    return network


def _net_attributes(source: _Source, statements: list[_Piece]) -> dict[str, str]:
    """Each ``name = value``. Parentheses only group what the order says already, so they become spaces."""
    attributes: dict[str, str] = {}
    for statement in statements:
        name, equals, value = (part.strip() for part in statement.text.partition("="))
        if not equals or (name in ("states", "data") and (name in attributes or "=" in value)):
            raise MalformedError(f"{source.opening(statement.text)} must be there once, as: name = value;")
        attributes[name] = value.replace("(", " ").replace(")", " ")
    return attributes


def _net_states(source: _Source, attributes: dict[str, str]) -> list[str]:
    """A node of numbers or of intervals may leave its states' labels empty."""
    states, values = (source.names(attributes.get(name, "")) for name in ("states", "state_values"))
    if any(states):
        return states
    if attributes.get("subtype") == "interval":
        return [f"[{low}, {high})".replace("infinity", "inf") for low, high in pairwise(values)]
    return ["false", "true"] if attributes.get("subtype") == "boolean" else values
