"""The command line. A verb's module, and the library with it, is imported only when that verb runs."""

import argparse
import os
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import FrameType
from typing import Any

from bnens import __version__
from bnens.cli._arguments import VERBS, Flags
from bnens.exceptions import BnensError, ReadingWarning, UnseenCategoryWarning

# A shell reports a process that a signal ended as this plus the signal's number.
_SIGNALED = 128
# Windows has no SIGHUP.
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one verb.

    Parameters
    ----------
    argv : list of str, optional
        The verb and its arguments; by default, those of the process.

    Returns
    -------
    int
        The exit status: 0 on success, 2 for bad input, 1 for a fault of bnens, 130 after Ctrl-C and 143 after SIGTERM.
    """
    arguments = _parser().parse_args(argv)
    arguments.command = shlex.join(["bnens", *(sys.argv[1:] if argv is None else argv)])
    try:
        with _raising_on_termination():
            _run(arguments)
    except BrokenPipeError:  # the reader has seen enough, as head does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except _Terminated as termination:
        return _SIGNALED + termination.number
    except KeyboardInterrupt:
        return _SIGNALED + signal.SIGINT
    except Exception as error:
        if arguments.debug:
            raise
        from bnens.cli._output import note

        note(f"bnens: error: {arguments.flags.reword(_explain(error))}")
        return 2 if isinstance(error, BnensError | OSError) else 1
    return 0


def _run(arguments: argparse.Namespace) -> None:
    from bnens.cli._output import compile_notice, progress_bars

    with _warnings_as_notes(arguments.flags), progress_bars(), compile_notice():
        import_module(f"bnens.cli.{arguments.verb}").run(arguments)
    sys.stdout.flush()


@contextmanager
def _warnings_as_notes(flags: Flags) -> Iterator[None]:
    """Print each warning once, in one line."""
    from bnens.cli._output import note

    shown: set[object] = set()

    def show_warning(message: Warning | str, category: type[Warning], *details: Any) -> None:
        key = category if category is UnseenCategoryWarning else str(message)  # each chunk has other examples
        if key not in shown:
            shown.add(key)
            level = "note" if category is ReadingWarning else "warning"
            note(f"{level}: {flags.reword(str(message))}")

    with warnings.catch_warnings(action="always", category=ReadingWarning):
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, BnensError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}. Run again with --debug to see where."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bnens",
        description="Bayesian-network classifiers and their ensembles.",
        epilog="Try: bnens evaluate sample:wine --model nb --model tan",
    )
    parser.add_argument("--version", action="version", version=f"bnens {__version__}")
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", required=True)
    for add_flags in VERBS:
        name, about = add_flags.__name__.removeprefix("_"), add_flags.__doc__
        verb_parser = verbs.add_parser(name, help=about, description=about, allow_abbrev=False)
        add_flags(verb_parser)
        verb_parser.add_argument("--json", action="store_true", help="print the result as JSON")
        verb_parser.add_argument("--debug", action="store_true", help="show a traceback on an error")
        verb_parser.set_defaults(verb=name)
    parser.set_defaults(flags=Flags(verbs.choices.values()))
    return parser


# Stopping on a signal as on Ctrl-C, so that temporary files are removed


class _Terminated(KeyboardInterrupt):
    """The process was asked to stop by the signal `number`."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def _raising_on_termination() -> Iterator[None]:
    """Raise _Terminated on a signal that would otherwise end the process at once. An ignored one stays ignored."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set handlers
            for number in _SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, _raise_terminated)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _raise_terminated(number: int, frame: FrameType | None) -> None:
    raise _Terminated(number)
