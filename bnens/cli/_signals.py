"""Stopping on a signal as on Ctrl-C, so that temporary files are removed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# Windows has no SIGHUP.
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    """The process was asked to stop by the signal `number`."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def raising_on_termination() -> Iterator[None]:
    """Raise Terminated on a signal that would otherwise end the process at once. An ignored one stays ignored."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set handlers
            for number in _SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, _raise_terminated)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _raise_terminated(number: int, frame: FrameType | None) -> None:
    raise Terminated(number)
