"""Progress of long loops. The library is silent until the command line installs a display."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Display(Protocol):
    def __call__(self, items: Iterable[Item], description: str, total: int | None) -> Iterable[Item]: ...


_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    display = _display.get()
    return items if display is None else display(items, description, total)


@contextmanager
def showing(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
