"""Tables that are read at a row's codes, for all the members of an ensemble at once."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bnens._basics.limits import MAX_ONNX_NUMBERS
from bnens.exceptions import StructureError
from bnens.interop._onnx.inputs import NOTHING, Block, Feature
from bnens.interop._onnx.tensors import Tensor, take

Item = TypeVar("Item")


class Table(NamedTuple):
    """`values` are (n_states + 1, ..., width), with an axis for each of `features`, whose last slot is "unobserved"."""

    features: tuple[Feature, ...]
    values: np.ndarray


class Packed:
    """Tables end to end, as `lines` (n_lines, width). Equal tables share theirs.

    A row's line in table t is starts[t] + strides[:, t] @ the codes of its features.
    """

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables, self.depth = tables, max(1, *(len(table.features) for table in tables))
        self.starts = np.zeros(len(tables), dtype=np.int64)
        self.strides = np.zeros((self.depth, len(tables)), dtype=np.int64)
        parts, known, n_lines = [], {}, 0
        for position, (_, values) in enumerate(tables):
            key = hashlib.sha256(values.tobytes()).digest()
            if key not in known:
                known[key] = n_lines
                parts.append(values.reshape(-1, values.shape[-1]))
                n_lines += len(parts[-1])
            self.starts[position] = known[key]
            self.strides[: values.ndim - 1, position] = np.cumprod([1, *values.shape[-2:0:-1]])[::-1]
        check_size(n_lines * parts[0].shape[1])
        self.lines = np.concatenate(parts)

    def positions(self, block: Block) -> Tensor:
        """(n_tables, n_rows): each row's line in each table."""
        codes = block.codes(side_by_side([table.features for table in self.tables], NOTHING, self.depth))
        block.holds(len(self.tables) * self.lines.shape[1])
        steps = codes.reshape(self.depth, len(self.tables), -1) * self.strides[:, :, None]
        return (steps.sum(0) if self.depth > 1 else codes) + self.starts[:, None]


def check_size(n_numbers: int) -> None:
    if n_numbers > MAX_ONNX_NUMBERS:
        raise StructureError(
            f"As ONNX this model's tables would hold over {MAX_ONNX_NUMBERS:,} numbers, past the limit of one file. "
            "Merge rare levels, or fit with fewer features, members or parents."
        )


def side_by_side(lists: Sequence[Sequence[Item]], filler: Item, length: int = 1) -> list[Item]:
    """The first item of each list, then the second of each, and so on. All are filled up, at least to `length`."""
    length = max(length, *map(len, lists))
    return [own[position] if position < len(own) else filler for position in range(length) for own in lists]


def pack_members(tables: Sequence[Sequence[Table]], width: int) -> Packed:
    """For the `tables` of each member. Table t of member m is at t * n_members + m."""
    return Packed(side_by_side(tables, Table((), np.zeros(width))))


def total(block: Block, packed: Packed, n_members: int) -> Tensor:
    """The sum of each member's tables, of `pack_members`: (n_members, n_rows, width)."""
    positions = packed.positions(block).reshape(len(packed.tables) // n_members, n_members, -1)
    return take(packed.lines, positions).sum(0)
