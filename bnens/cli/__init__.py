"""The command line. Its verbs import the library only when they run, so that --help answers at once."""

import argparse
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from bnens import __version__
from bnens.cli import diversity, evaluate, export, fit, inspect, models, posterior, predict, report, study
from bnens.exceptions import BnensError, ReadingWarning, UnseenCategoryWarning

_VERBS = (models, fit, predict, evaluate, report, inspect, export, posterior, diversity, study)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one verb. The exit status is 0 on success, 2 for bad input and 1 for a fault of bnens."""
    arguments = _parser().parse_args(argv)
    arguments.command = shlex.join(["bnens", *(sys.argv[1:] if argv is None else argv)])
    from bnens.cli._output import compile_notice, note, progress_bars

    said: set[object] = set()

    def show_warning(message: Warning | str, category: type[Warning], *details: Any) -> None:
        key = category if category is UnseenCategoryWarning else str(message)  # each chunk has other examples
        if key not in said:
            note(f"{'note' if category is ReadingWarning else 'warning'}: {message}")
        said.add(key)

    try:
        with warnings.catch_warnings(), progress_bars(), compile_notice():
            warnings.simplefilter("always", ReadingWarning)
            warnings.showwarning = show_warning  # type: ignore[assignment]
            arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, as head does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if arguments.debug:
            raise
        note(f"bnens: error: {_explain(error)}")
        return 2 if isinstance(error, BnensError | OSError) else 1
    return 0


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
        own = verbs.add_parser(
            verb.__name__.rpartition(".")[2], help=verb.__doc__, description=verb.__doc__, allow_abbrev=False
        )
        verb.add_arguments(own)
        own.add_argument("--json", action="store_true", help="print the result as JSON")
        own.add_argument("--debug", action="store_true", help="show a traceback on an error")
        own.set_defaults(run=verb.run)
    return parser
