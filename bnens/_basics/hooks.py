"""What the lower layers have to show, and cannot show themselves: the progress of a loop, and a notebook's picture.

Each is a hook that a higher layer fills, so that no import goes upward. An empty hook shows nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")


class Display(Protocol):
    """A progress bar. It yields the items that it is given, and counts them as they pass."""

    def __call__(self, items: Iterable[Item], description: str, total: int | None) -> Iterable[Item]: ...


_display: ContextVar[Display | None] = ContextVar("display", default=None)
_draw_svg: Callable[[Any], str | None] | None = None


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """The items, through the progress display if there is one."""
    display = _display.get()
    return items if display is None else display(items, description, total)


@contextmanager
def showing(display: Display) -> Iterator[None]:
    """Show the progress of every `track` inside the block. The command line does this."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def notebook_picture(subject: Any) -> str | None:
    """The SVG that a notebook shows for a `Network` or a `Structure`, or None for its text alone."""
    return None if _draw_svg is None else _draw_svg(subject)


def set_notebook_drawing(draw_svg: Callable[[Any], str | None]) -> None:
    """Say what draws each `notebook_picture`. Importing bnens does this."""
    global _draw_svg
    _draw_svg = draw_svg
