"""The accuracy of bnens and its peers on the same rows, on one thread, as Markdown tables.

Usage: python benchmarks/accuracy/run.py {working,second,aside,classic,large} FOLDER [NAME ...] [--tables TABLE ...]

The peers need: pip install ".[benchmarks]"
"""

import argparse
from pathlib import Path
from types import ModuleType

import aside
import classic
import large
import pandas as pd
import second
import working
from contenders import PEERS, contender
from measuring import Results

from bnens.cards import list_cards


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_suite(commands: argparse._SubParsersAction, suite: ModuleType, names: list[str]) -> argparse.ArgumentParser:
    parser = commands.add_parser(suite.__name__, help=suite.__doc__, description=suite.__doc__)
    parser.add_argument("folder", type=Path)
    about_names = f"cards, with any settings as in scorecard:n_pairs=20, and peers: {', '.join(PEERS)}"
    parser.add_argument("names", nargs="*", default=names, help=about_names)
    parser.add_argument(
        "--tables", nargs="+", choices=suite.TABLES, default=suite.TABLES, metavar="TABLE", help="of %(choices)s"
    )
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="write the raw figures as they arrive")
    parser.set_defaults(run=suite.run)
    return parser


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    add_suite(commands, working, [*working.CARDS, *working.PEERS])
    add_suite(commands, second, second.NAMES)
    add_suite(commands, aside, second.NAMES)
    classic_parser = add_suite(commands, classic, [*(card.name for card in list_cards()), *PEERS])
    classic_parser.add_argument("--repeats", type=count, help="default: 5 up to 1,000 rows, 2 up to 5,000, and then 1")
    classic_parser.add_argument("--folds", type=count, default=2, help="default: 2")
    large_parser = add_suite(commands, large, large.NAMES)
    for suite_parser in (classic_parser, large_parser):
        suite_parser.add_argument("--rows", type=count, help="train on a stratified sample of at most this many rows")
    return parser


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    arguments.names = list(dict.fromkeys(arguments.names))
    arguments.tables = list(dict.fromkeys(arguments.tables))
    for name in arguments.names:  # a wrong name or an absent peer should not wait for the work on the others
        try:
            contender(name).make(pd.DataFrame())
        except ImportError as error:
            parser.error(f'{name} needs {error.name}. Run: pip install ".[benchmarks]"')
        except (ValueError, SyntaxError) as error:
            parser.error(f"{name}: {error}")
    arguments.run(arguments, Results(arguments.out))


if __name__ == "__main__":
    main()
