"""Results on standard output; notes and progress on standard error. Users' text is never read as markup."""

import json
import math
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress, TaskID
from rich.table import Table
from rich.text import Text

from bnens._basics.hooks import Item, showing
from bnens._basics.labels import printable

# A cell that is empty or starts with a number. A column of them is aligned to the right.
_FIGURE = re.compile(r"[-+<]?[\d.,]+(e[-+]\d+)?%?( .*\d.*)?|")
_QUIET_SECONDS = 1.0


def _console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else 120)


def note(message: str) -> None:
    """Print a line on standard error."""
    print(printable(message), file=sys.stderr)


def say(message: str = "", style: str = "") -> None:
    """Print a line of the result."""
    _console().print(Text(printable(message), style), soft_wrap=not sys.stdout.isatty())


def show_table(title: str, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        is_numeric = all(_FIGURE.fullmatch(row[position]) for row in cells)
        table.add_column(Text(printable(name)), justify="right" if is_numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    say(title, "bold")
    _console().print(table)
    say()


def show_json(result: Any) -> None:
    print(json.dumps(_json_ready(result), indent=1, allow_nan=False, default=str))


def _json_ready(value: Any) -> Any:
    """Frames become lists of rows, and what is not finite becomes null."""
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


@contextmanager
def progress_bars() -> Iterator[None]:
    """On a terminal, a bar for each loop that lasts more than a moment."""
    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, redirect_stdout=False)

    def display(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
        started = time.monotonic()
        task: TaskID | None = None
        try:
            for done, item in enumerate(items, start=1):
                yield item
                if task is not None:
                    progress.advance(task)
                elif console.is_terminal and time.monotonic() - started > _QUIET_SECONDS:
                    progress.start()
                    task = progress.add_task(description, total=total, completed=done)
        finally:
            if task is not None:
                progress.remove_task(task)
                if not progress.tasks:
                    progress.stop()

    try:
        with showing(display):
            yield
    finally:
        if progress.live.is_started:
            progress.stop()


@contextmanager
def compile_notice() -> Iterator[None]:
    """Say once that a wait is for the compiler."""
    from numba.core import event

    class Notice(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                note("note: Compiling kernels for this machine. They are kept, so later runs start faster.")

        def on_end(self, _: Any) -> None:
            """Numba requires this method. There is nothing to do."""

    with event.install_listener("numba:compile", Notice()):
        yield
