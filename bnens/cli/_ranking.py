"""Sorting the rows to predict by the positive class's probability: --rank and --top."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from bnens.exceptions import DataError, ParameterError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

# Sorted rows go on in blocks of this size, so that their other columns take bounded memory.
_BLOCK_ROWS = 20_000
_OWN_COLUMNS = ("rank", "row")


def add_ranking(parser: ArgumentParser) -> None:
    parser.add_argument("--rank", action="store_true", help="sort by the positive class's probability, highest first")
    parser.add_argument("--top", metavar="N", type=int, help="rank, and keep only the first N rows")


class _Scored(NamedTuple):
    """Rows as the model reads them, their cells of --keep, their numbers in the input, and their log odds."""

    X: "pd.DataFrame"
    kept: "pd.DataFrame"
    numbers: "np.ndarray"
    scores: "np.ndarray"

    def take(self, rows: "np.ndarray | slice") -> "_Scored":
        X, kept = (frame.iloc[rows].reset_index(drop=True) for frame in (self.X, self.kept))
        return _Scored(X, kept, self.numbers[rows], self.scores[rows])

    def best(self, top: int | None) -> "_Scored":
        """The first `top` in order of rank. Equal scores stay in the order of the input."""
        import numpy as np

        return self.take(np.lexsort((self.numbers, -self.scores))[:top])

    @classmethod
    def joined(cls, parts: list["_Scored"]) -> "_Scored":
        import numpy as np
        import pandas as pd

        from bnens.io._reader import join_frames

        X, kept, numbers, scores = zip(*parts, strict=True)
        # To join two types of number, pandas would round a long key.
        has_one_type = all(frame.dtypes.equals(kept[0].dtypes) for frame in kept)
        kept_cells = pd.concat([frame if has_one_type else frame.astype(object) for frame in kept], ignore_index=True)
        return cls(join_frames(list(X)), kept_cells, np.concatenate(numbers), np.concatenate(scores))


@dataclass(frozen=True)
class Ranking:
    """The order of rows by the log odds of the class at `positive`, with the features in `unknown` hidden.

    It is the order of their probabilities, and goes on where those round to 1 or 0.
    """

    model: Any
    positive: int
    unknown: tuple[str, ...]
    top: int | None

    @classmethod
    def of(cls, model: Any, unknown: tuple[str, ...], arguments: Namespace) -> "Ranking | None":
        """None if the flags ask for no ranking."""
        from bnens._basics.arguments import check_integer
        from bnens._core.decisions import need_positive
        from bnens._estimators.access import positive_class

        if not arguments.rank and arguments.top is None:
            return None
        top = None if arguments.top is None else check_integer("--top", arguments.top, 1)
        if any(f"input_{name}" in arguments.keep and name in arguments.keep for name in _OWN_COLUMNS):
            raise ParameterError("A kept column rank or row is written as input_rank or input_row, which is kept too.")
        return cls(model, need_positive("A ranking", positive_class(model), model.schema_.classes), unknown, top)

    def sort(self, blocks: Iterable[Any], client: Any) -> Iterator[tuple["pd.DataFrame", "pd.DataFrame"]]:
        """Blocks in order of rank: the rows, and their `rank`, `row` and kept cells."""
        import numpy as np

        ranked = self._best(blocks, client)
        if ranked is None:
            return
        for start in range(0, len(ranked.scores), _BLOCK_ROWS):
            part = ranked.take(slice(start, start + _BLOCK_ROWS))
            kept = part.kept.rename(columns={name: f"input_{name}" for name in _OWN_COLUMNS})
            kept.insert(0, "row", part.numbers)
            kept.insert(0, "rank", start + 1 + np.arange(len(kept)))
            yield part.X, kept

    def _best(self, blocks: Iterable[Any], client: Any) -> _Scored | None:
        from bnens._basics.limits import MAX_FRAME_CELLS
        from bnens.scale._cluster import map_cluster

        numbered = _numbered(blocks)
        parts: list[_Scored] = []
        for part in map(self._score, numbered) if client is None else map_cluster(client, self._score, numbered):
            parts.append(part)
            n_rows = sum(len(held.scores) for held in parts)
            if self.top is not None and n_rows > 2 * self.top:
                parts, n_rows = [_Scored.joined(parts).best(self.top)], self.top
            if n_rows * (part.X.shape[1] + part.kept.shape[1]) > MAX_FRAME_CELLS:
                raise DataError(
                    f"Ranking holds its rows in memory, and these are past the limit of {MAX_FRAME_CELLS:,} cells. "
                    "Keep fewer of them with --top N."
                )
        return _Scored.joined(parts).best(self.top) if parts else None

    def _score(self, numbered: tuple["pd.DataFrame", "pd.DataFrame", "np.ndarray"]) -> _Scored:
        from bnens.cli._unknown import log_odds_without

        X, kept, numbers = numbered
        scores = log_odds_without(self.model, X, self.unknown)[:, self.positive]
        return _Scored(X, kept, numbers, scores).best(self.top)


def _numbered(blocks: Iterable[Any]) -> Iterator[tuple["pd.DataFrame", "pd.DataFrame", "np.ndarray"]]:
    """Rows count from 1, through all the files."""
    import numpy as np

    first = 1
    for block in blocks:
        yield block.X, block.kept, first + np.arange(len(block.X))
        first += len(block.X)
