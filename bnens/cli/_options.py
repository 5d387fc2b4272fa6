"""The options that several verbs share."""

from argparse import ArgumentParser, Namespace
from typing import Any

from bnens.cli._decision import add_decision

DEFAULT_MODEL = "boosted_forest"
_READING = ("missing", "case", "decimal", "dates", "delimiter", "encoding", "header", "sheet")
_READING_TO_TRAIN = ("categorical", "numeric", "not_missing")


def add_data(parser: ArgumentParser) -> None:
    about = "files, folders or globs: CSV, Excel, ODS, JSON, ARFF, Parquet or Feather; "
    about += "- for standard input; or sample:NAME"
    parser.add_argument("data", metavar="DATA", nargs="+", help=about)
    add_reading(parser)


def add_reading(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "Each is found from the file unless it is given.")
    add_spellings(group)
    group.add_argument("--delimiter", metavar="CHAR", help="what parts the fields: a character, tab or space")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8, utf-16 or cp1252")
    header = group.add_mutually_exclusive_group()
    header.add_argument("--header", metavar="LINE", type=int, help="the line that holds the names, from 1")
    header.add_argument("--no-header", dest="header", action="store_const", const=False, help="no line holds names")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--case", choices=("merge", "keep"), help="for levels that differ only by case or spaces")


def add_spellings(group: Any) -> None:
    add_list(group, "--missing", "WORD", "a spelling of a missing cell")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    group.add_argument("--dates", choices=("day-first", "month-first"), help="the order in 01/02/2024")


def add_training_data(parser: ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--target", metavar="COL", help="the column to predict (default: the last)")
    parser.add_argument("--weight", metavar="COL", help="a column of row weights (default: an ARFF file's own)")
    parser.add_argument(
        "--weight-kind",
        choices=("frequency", "importance"),
        help="whether a weight is a number of repeated rows, or how much one row matters (default: told from them)",
    )
    add_list(parser, "--ignore", "COL", "drop a column")
    add_list(parser, "--categorical", "COL", "read a column as categories")
    add_list(parser, "--numeric", "COL", "read a column as numbers")
    add_list(parser, "--not-missing", "WORD", "a real value, though it looks missing")


def add_list(parser: Any, flag: str, metavar: str, about: str) -> None:
    parser.add_argument(flag, metavar=metavar, action="append", default=[], help=f"{about}; may be repeated")


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords of `read_table` that the arguments give."""
    return {name: getattr(arguments, name, None) for name in _READING + _READING_TO_TRAIN}


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="work on the Dask cluster of this scheduler")


def add_model_choice(parser: ArgumentParser, *, several: bool = False, default: str = DEFAULT_MODEL) -> None:
    about = f"a name from `bnens models` or a card file (default: {default})"
    if several:
        about += "; may be repeated"
    parser.add_argument("--model", metavar="CARD", action="append", help=about)
    add_list(parser, "--set", "KEY=VALUE", "an estimator argument")
    add_seed(parser)
    add_decision(parser)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="N", type=int, help="the random seed (default: 0)")


def add_model_file(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a model that `bnens fit` saved, or a BIF or XMLBIF network")
    parser.add_argument("--target", dest="network_target", metavar="COL", help="the class of a BIF or XMLBIF network")


def add_network(parser: ArgumentParser) -> None:
    parser.add_argument("--network", metavar="N", type=int, help="one network of a model that has several, from 0")
