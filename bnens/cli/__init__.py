"""The command line. Its verbs import the library only when they run, so that --help answers at once."""

import argparse
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bnens import __version__
from bnens.cli import (
    diversity,
    effects,
    evaluate,
    export,
    fit,
    inspect,
    models,
    posterior,
    predict,
    query,
    report,
    simulate,
    study,
)
from bnens.cli._flags import Flags
from bnens.cli._signals import Terminated, raising_on_termination
from bnens.exceptions import BnensError, ReadingWarning, UnseenCategoryWarning

_VERBS = (
    models,
    fit,
    predict,
    effects,
    query,
    simulate,
    evaluate,
    report,
    inspect,
    export,
    posterior,
    diversity,
    study,
)
# A shell reports a process that a signal ended as this plus the signal's number.
_SIGNALED = 128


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
        with raising_on_termination():
            _run(arguments)
    except BrokenPipeError:  # the reader has seen enough, as head does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Terminated as termination:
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
        arguments.run(arguments)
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
    for verb in _VERBS:
        name = verb.__name__.rpartition(".")[2]
        verb_parser = verbs.add_parser(name, help=verb.__doc__, description=verb.__doc__, allow_abbrev=False)
        verb.add_arguments(verb_parser)
        verb_parser.add_argument("--json", action="store_true", help="print the result as JSON")
        verb_parser.add_argument("--debug", action="store_true", help="show a traceback on an error")
        verb_parser.set_defaults(run=verb.run)
    parser.set_defaults(flags=Flags(verbs.choices.values()))
    return parser
