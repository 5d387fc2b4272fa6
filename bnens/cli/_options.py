"""The options that several verbs share."""

from argparse import ArgumentParser

DEFAULT_MODEL = "forest"


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a CSV, TSV, ARFF or Parquet file, or sample:NAME")


def add_training_data(parser: ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--target", metavar="COL", help="the column to predict (default: the last)")
    parser.add_argument("--ignore", metavar="COL", action="append", default=[], help="drop a column; may be repeated")
    parser.add_argument(
        "--categorical", metavar="COL", action="append", default=[], help="read numbers as categories; may be repeated"
    )


def add_model_choice(parser: ArgumentParser, *, several: bool = False) -> None:
    parser.add_argument(
        "--model",
        metavar="CARD",
        action="append",
        help=f"a name from `bnens models` or a card file (default: {DEFAULT_MODEL})" + "; may be repeated" * several,
    )
    parser.add_argument(
        "--set", metavar="KEY=VALUE", action="append", default=[], help="an estimator argument; may be repeated"
    )
    add_seed(parser)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="N", type=int, help="the random seed (default: 0)")


def add_model_file(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a model that `bnens fit` saved")


def add_network(parser: ArgumentParser) -> None:
    parser.add_argument("--network", metavar="N", type=int, help="one network of a model that has several, from 0")
