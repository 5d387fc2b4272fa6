"""The parts of a saved model: its nodes, and what several nodes share, such as a schema or counts.

The manifest has them as one list, in which a part refers to earlier ones by position. So whatever is shared is stored
once, and is shared again when it is read.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from bnens._core.data.schema import Schema
from bnens._core.nodes.node import Node, require
from bnens._storage.archive import Arrays
from bnens.exceptions import ModelFileError

# What JSON can hold.
State = dict[str, Any]
Part = TypeVar("Part")


class Form(NamedTuple):
    """How a class is written and read, if not field by field."""

    write: Callable[[Any, "Store"], State]
    read: Callable[[State, "Store"], Any]


class Store(Arrays):
    """The parts and the arrays of one file, as it is written or read.

    Parameters
    ----------
    kinds : the classes that a file may hold, by the name that it has for each. A subclass of one is not allowed
    forms : for those of them that have one. Any other is a dataclass, and is stored field by field
    """

    def __init__(
        self, kinds: Mapping[str, type], forms: Mapping[type, Form], entries: dict[str, bytes] | None = None
    ) -> None:
        super().__init__(entries)
        self._kinds, self._forms = kinds, forms
        self._name_of = {kind: name for name, kind in kinds.items()}
        self._position_of: dict[int, int] = {}
        self.parts: list[Any] = []
        self.states: list[State] = []
        # The schemas that were written in full, by their features. A later one may refer to one of them.
        self.schemas: dict[tuple[str, ...], list[Schema]] = defaultdict(list)

    def write(self, part: Any) -> int:
        """Store a part unless it is there already, and give its position."""
        if id(part) not in self._position_of:
            kind = type(part)
            if kind not in self._name_of:
                raise _cannot_save(f"a {kind.__name__} is no kind of node that a file can hold")
            state = self._forms[kind].write(part, self) if kind in self._forms else self._write_fields(part)
            self._position_of[id(part)] = len(self.parts)
            self.parts.append(part)
            self.states.append({"part": self._name_of[kind], **state})
        return self._position_of[id(part)]

    def read_all(self, states: list[State]) -> None:
        for state in states:
            require(state["part"] in self._kinds, "a part is of no known kind")
            kind = self._kinds[state["part"]]
            part = self._forms[kind].read(state, self) if kind in self._forms else self._read_fields(kind, state)
            if isinstance(part, Node):
                part.check_fields()
            self.parts.append(part)

    def read(self, position: Any, kind: type[Part]) -> Part:
        """The part that `write` put at this position, which must be of this kind."""
        is_there = type(position) is int and 0 <= position < len(self.parts)
        require(is_there and isinstance(self.parts[position], kind), f"a {kind.__name__} is absent")
        return self.parts[position]

    def write_array(self, array: np.ndarray) -> State:
        """An array whose shape does not follow from the rest of the manifest."""
        dtype = "<i8" if array.dtype.kind in "iu" else "<f8"
        return {"array": self.put([array], dtype), "shape": array.shape, "dtype": dtype}

    def read_array(self, state: State, *, is_finite: bool = True) -> np.ndarray:
        require(state["dtype"] in ("<i8", "<f8"), "an array has no known type")
        return self.get(state["array"], [tuple(state["shape"])], state["dtype"], is_finite=is_finite)[0]

    # Field by field. The annotation of a field says how it is stored.

    def _write_fields(self, part: Any) -> State:
        return {name: self._write_value(getattr(part, name), hint) for name, hint in _fields(part.__class__).items()}

    def _read_fields(self, kind: type, state: State) -> Any:
        """A field that a later release added has its default in an earlier file."""
        hints = {name: hint for name, hint in _fields(kind).items() if name in state}
        return kind(**{name: self._read_value(state[name], hint) for name, hint in hints.items()})

    def _write_value(self, value: Any, hint: Any) -> Any:
        hint, origin, arguments = _without_none(hint)
        if value is None:
            return None
        if origin is tuple:
            return [self._write_value(item, arguments[0]) for item in value]
        if origin is Mapping:
            return {key: self._write_value(item, arguments[1]) for key, item in value.items()}
        if hint is np.ndarray:
            return self.write_array(value)
        if self._is_part(hint):
            return self.write(value)
        if dataclasses.is_dataclass(hint):
            if type(value) is not hint:
                raise _cannot_save(f"its {hint.__name__.lower()} is a function, and a saved model holds no code")  # type: ignore[union-attr]
            return self._write_fields(value)
        return value.item() if isinstance(value, np.generic) else value

    def _read_value(self, value: Any, hint: Any) -> Any:
        if value is None and NoneType in get_args(hint):
            return None
        hint, origin, arguments = _without_none(hint)
        if origin is tuple:
            return tuple(self._read_value(item, arguments[0]) for item in value)
        if origin is Mapping:
            return {key: self._read_value(item, arguments[1]) for key, item in value.items()}
        if hint is np.ndarray:
            return self.read_array(value)
        if self._is_part(hint):
            return self.read(value, hint)
        if dataclasses.is_dataclass(hint):
            return self._read_fields(hint, value)  # type: ignore[arg-type]
        if hint is Any:
            return tuple(value) if isinstance(value, list) else value
        require(isinstance(value, int | float if hint is float else hint), "a field has the wrong type")
        return value

    def _is_part(self, hint: Any) -> bool:
        return hint is Node or hint in self._name_of


@functools.cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _without_none(hint: Any) -> tuple[Any, Any, tuple[Any, ...]]:
    """For `X | None` or `X`: X itself, its container if it has one, and what that contains."""
    if get_origin(hint) is UnionType:
        (hint,) = set(get_args(hint)) - {NoneType}
    return hint, get_origin(hint), get_args(hint)


def _cannot_save(reason: str) -> ModelFileError:
    return ModelFileError(f"This model cannot be saved: {reason}. Store it with pickle instead.")
