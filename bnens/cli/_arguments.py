"""Every verb's flags. This imports nothing heavy, so that --help answers at once.

A verb has a function here, whose docstring is its help, and a module of its name with `run(arguments)`.
"""

import ast
import re
import shlex
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from bnens.exceptions import ParameterError

DEFAULT_MODEL = "boosted_forest"
_READING = ("missing", "case", "decimal", "dates", "delimiter", "encoding", "header", "sheet")
_READING_TO_TRAIN = ("categorical", "numeric", "text", "not_missing")
_ARGUMENT = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")
_STUDIES = (
    "negative-correlation (needs phoneme, wine and heart.statlog); naive-bayes-ensembles (segment); sign-rule, irsade "
    "or searched-ensembles (vote, glass, hypothyroid, magic, mushroom, segment and sick); interaction-orders or "
    "diversity-measures (no data); structural-diversity (any tables whose last column is the class)"
)


def _models(parser: ArgumentParser) -> None:
    """List the catalogue of models, or show one card."""
    parser.add_argument("name", metavar="NAME", nargs="?", help="a built-in model or a card file")


def _fit(parser: ArgumentParser) -> None:
    """Fit a model to a table and save it."""
    _add_training_data(parser)
    parser.add_argument("--group", metavar="COL", help="the patient, site or the like of each row, to fit for new ones")
    _add_model_choice(parser)
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="where to save the model")
    _add_scheduler(parser)


def _predict(parser: ArgumentParser) -> None:
    """Predict the class of each row, with its probabilities, as CSV or Parquet."""
    _add_model_file(parser)
    _add_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the CSV or .parquet file to write (default: print CSV)")
    _add_list(parser, "--keep", "COL", "copy a column")
    parser.add_argument("--interval", metavar="P", type=float, help="add intervals for the probabilities, such as 0.9")
    _add_train(parser)
    parser.add_argument("--weight", metavar="COL", help="the column of row weights in --train, if the fit had one")
    parser.add_argument("--explain", action="store_true", help="add each feature's Shapley value of the log odds")
    parser.add_argument("--reasons", metavar="N", type=int, help="add each row's N main reasons, in words")
    parser.add_argument("--density", action="store_true", help="add log P(features), which is low for unusual rows")
    _add_list(parser, "--unknown", "COL", "a column that was not asked, which differs from one of empty cells")
    _add_seed(parser)
    _add_scheduler(parser)
    parser.add_argument("--rank", action="store_true", help="sort by the positive class's probability, highest first")
    parser.add_argument("--top", metavar="N", type=int, help="rank, and keep only the first N rows")
    _add_decision(parser)


def _effects(parser: ArgumentParser) -> None:
    """Show which values of each feature raise the probability of a class, and by how much."""
    _add_model_file(parser)
    _add_data(parser)
    _add_list(parser, "--feature", "COL", "a feature to show (default: all, the strongest first)")
    parser.add_argument("--positive", metavar="LABEL", help="the class (default: the rarer of two, or each of more)")
    parser.add_argument("--plot", metavar="OUT", help="draw each --feature, or the six strongest, as PNG or SVG")
    parser.add_argument("--interval", metavar="P", type=float, help="of the intervals (default: 0.9)")
    _add_train(parser)
    parser.add_argument("--weight", metavar="COL", help="a column of row weights, in DATA and in --train")
    parser.add_argument(
        "--max-values", metavar="N", type=int, default=20, help="the most values of one feature (default: 20)"
    )
    _add_seed(parser)


def _query(parser: ArgumentParser) -> None:
    """Give the distribution of the class or of a feature from the values that are known, or the next one to ask for."""
    _add_model_file(parser)
    _add_given(parser)
    _add_list(parser, "--of", "COL", "a column to ask about (default: the class), or with others their joint states")
    parser.add_argument(
        "--most-probable", action="store_true", help="give the most probable values of all unknown columns together"
    )
    parser.add_argument(
        "--sensitivity", metavar="N", type=int, help="list the N entries of the tables that move the answer most"
    )
    parser.add_argument("--next", action="store_true", help="rank the unknown features by what they tell of the class")


def _simulate(parser: ArgumentParser) -> None:
    """Draw new rows from a model, as CSV or Parquet."""
    _add_model_file(parser)
    parser.add_argument("-n", "--rows", dest="n_rows", metavar="ROWS", type=int, required=True, help="how many rows")
    _add_given(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the CSV or .parquet file to write (default: print CSV)")
    _add_seed(parser)


def _evaluate(parser: ArgumentParser) -> None:
    """Compare models on held-out rows, by default in 5x2 cross-validation. DATA may follow a saved model."""
    _add_training_data(parser)
    _add_model_choice(parser, several=True)
    parser.add_argument("--repeats", metavar="N", type=int, help="times to split the rows (default: 5)")
    parser.add_argument("--folds", metavar="N", type=int, help="folds in a split, or periods to test (default: 2)")
    _add_splits(parser)


def _report(parser: ArgumentParser) -> None:
    """Write one HTML page: how far to trust the best model, what to do with it, and why.

    DATA may follow a saved model, and then needs no labels: the page shows its drift and the predictions.
    """
    _add_training_data(parser)
    _add_model_choice(parser, several=True, default="boosted_forest, forest, scorecard, aode, tan, nb and irsade")
    _add_splits(parser)
    parser.add_argument("--folds", metavar="N", type=int, help="folds in a split, or periods to test (default: 2)")
    parser.add_argument("-o", "--output", metavar="OUT", default="report.html", help="default: report.html")


def _inspect(parser: ArgumentParser) -> None:
    """Show a saved model: its columns, its structure and its sign decisions."""
    _add_model_file(parser)
    _add_network(parser)
    parser.add_argument("--table", metavar="COL", help="print the probability table of a feature or of the target")
    parser.add_argument("--plot", metavar="OUT", help="draw it instead, to a .png or .svg file")
    parser.add_argument(
        "--view",
        choices=("structure", "decisions", "diversity"),
        help="what to draw; diversity is for diverse_networks (default: the sign decisions if it has any)",
    )


def _export(parser: ArgumentParser) -> None:
    """Write a saved model's network as XMLBIF or BIF, its graph as GraphML or DOT, or its scoring as ONNX or SQL."""
    _add_model_file(parser)
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True, help="ends in .xml, .bif, .graphml, .dot, .onnx or .sql"
    )
    _add_network(parser)
    parser.add_argument(
        "--dialect",
        choices=("sqlite", "duckdb", "postgres", "mysql"),
        help="the database that runs the SQL (default: SQL that both SQLite and DuckDB read)",
    )
    parser.add_argument("--table", metavar="NAME", help="the table that the SQL reads (default: input)")
    _add_list(parser, "--keep", "COL", "a column that the SQL copies, such as a key")


def _posterior(parser: ArgumentParser) -> None:
    """Draw a saved model's posterior, and check its networks against a table."""
    _add_model_file(parser)
    _add_data(parser)
    _add_network(parser)
    parser.add_argument("--method", choices=("exact", "nuts"), default="exact", help="how to draw (default: exact)")
    parser.add_argument("--draws", metavar="N", type=int, default=1000, help="draws in each chain (default: 1000)")
    parser.add_argument("--chains", metavar="N", type=int, default=4, help="the number of chains (default: 4)")
    parser.add_argument("--hierarchical", action="store_true", help="learn the prior's concentration; needs nuts")
    parser.add_argument("--weight", metavar="COL", help="the column of row weights, if the fit had one")
    parser.add_argument(
        "--predictive",
        choices=("joint", "conditional", "none"),
        help="what the saved draws simulate: whole rows, the class given the features, or nothing "
        "(default: joint for one network, conditional for several)",
    )
    parser.add_argument(
        "--log-likelihood",
        choices=("conditional", "joint"),
        default="conditional",
        help="what ArviZ scores in one network's saved draws: the class given the features, or whole rows "
        "(default: conditional)",
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="save the draws as netCDF, for ArviZ")
    _add_seed(parser)


def _diversity(parser: ArgumentParser) -> None:
    """Measure the diversity of a saved ensemble, or of a file of members' predictions."""
    parser.add_argument("file", metavar="FILE", help="a saved ensemble; or a table with a column for each member")
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?",
        help="for a saved ensemble: labeled rows that it has not seen (default: compare only its graphs)",
    )
    parser.add_argument(
        "--target", metavar="COL", help="in a table of predictions, the true labels (default: the last)"
    )
    about = "fit the model to N resamples of DATA, to split its log loss; 0 skips that (default: 10)"
    parser.add_argument("--repeats", metavar="N", type=int, help=about)
    _add_seed(parser)
    _add_list(parser, "--ignore", "COL", "drop a column")
    _add_reading(parser)


def _graph(parser: ArgumentParser) -> None:
    """Learn the graph of all a table's columns, with no class, and compare it with a known one."""
    _add_data(parser)
    parser.add_argument(
        "--against", metavar="FILE", help="compare with a network file, a GraphML file, a saved model or a model string"
    )
    parser.add_argument("--strength", action="store_true", help="add how often each arc is found in resampled rows")
    parser.add_argument("--resamples", metavar="N", type=int, help="the resamples of --strength (default: 100)")
    parser.add_argument("-o", "--output", metavar="OUT", help="draw it as .svg or .png, or write .graphml or .dot")
    parser.add_argument("--search", choices=("orders", "tabu"), default="orders", help="default: orders")
    parser.add_argument(
        "--criterion", choices=("qnml", "bic", "bdeu"), default="qnml", help="the score (default: qnml)"
    )
    # Under its own name, it would take the place of the estimators' `max_parents` in the messages of other verbs.
    parser.add_argument(
        "--max-parents",
        dest="most_parents",
        metavar="N",
        type=int,
        help="the most parents of a column (default: no limit)",
    )
    _add_list(parser, "--require", "PARENT:CHILD", "an arc that the graph must have")
    _add_list(parser, "--forbid", "PARENT:CHILD", "an arc that it must not have")
    _add_list(parser, "--tier", "COL,COL", "columns from which no arc leads to an earlier --tier")
    parser.add_argument("--bins", metavar="N", type=int, help="cut numbers into N quantiles (default: Gaussian)")
    _add_weight(parser)
    _add_column_choices(parser)
    _add_seed(parser)


def _study(parser: ArgumentParser) -> None:
    """Run an experiment of Zanda's thesis or Kuncheva's slides, and write its tables and figures."""
    parser.add_argument("name", metavar="NAME", help=_STUDIES)
    parser.add_argument(
        "--data", metavar="DIR", help="a folder with NAME.arff or NAME.csv for each set (default: OpenML)"
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="the folder to write (default: the study's name)")
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    _add_seed(parser)


# In the order of the help.
VERBS = (
    _models,
    _fit,
    _predict,
    _effects,
    _query,
    _simulate,
    _evaluate,
    _report,
    _inspect,
    _export,
    _posterior,
    _diversity,
    _graph,
    _study,
)


# The flags that several verbs share


def _add_data(parser: ArgumentParser) -> None:
    about = "files, folders or globs: CSV, Excel, ODS, JSON, ARFF, Parquet or Feather; "
    about += "- for standard input; or sample:NAME"
    parser.add_argument("data", metavar="DATA", nargs="+", help=about)
    _add_reading(parser)


def _add_reading(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "Each is found from the file unless it is given.")
    _add_spellings(group)
    group.add_argument("--delimiter", metavar="CHAR", help="what parts the fields: a character, tab or space")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8, utf-16 or cp1252")
    header = group.add_mutually_exclusive_group()
    header.add_argument("--header", metavar="LINE", type=int, help="the line that holds the names, from 1")
    header.add_argument("--no-header", dest="header", action="store_const", const=False, help="no line holds names")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--case", choices=("merge", "keep"), help="for levels that differ only by case or spaces")


def _add_spellings(group: Any) -> None:
    _add_list(group, "--missing", "WORD", "a spelling of a missing cell")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    group.add_argument("--dates", choices=("day-first", "month-first"), help="the order in 01/02/2024")


def _add_training_data(parser: ArgumentParser) -> None:
    _add_data(parser)
    parser.add_argument("--target", metavar="COL", help="the column to predict (default: the last)")
    _add_weight(parser)
    parser.add_argument(
        "--weight-kind",
        choices=("frequency", "importance"),
        help="whether a weight is a number of repeated rows, or how much one row matters (default: told from them)",
    )
    _add_column_choices(parser)
    _add_list(parser, "--text", "COL", "read a column as free text, and count its words")


def _add_weight(parser: ArgumentParser) -> None:
    parser.add_argument("--weight", metavar="COL", help="a column of row weights (default: an ARFF file's own)")


def _add_column_choices(parser: ArgumentParser) -> None:
    _add_list(parser, "--ignore", "COL", "drop a column")
    _add_list(parser, "--categorical", "COL", "read a column as categories")
    _add_list(parser, "--numeric", "COL", "read a column as numbers")
    _add_list(parser, "--not-missing", "WORD", "a real value, though it looks missing")


def _add_list(parser: Any, flag: str, metavar: str, about: str) -> None:
    parser.add_argument(flag, metavar=metavar, action="append", default=[], help=f"{about}; may be repeated")


def _add_train(parser: ArgumentParser) -> None:
    parser.add_argument("--train", metavar="DATA", help="the training rows, which most models' intervals need")
    parser.add_argument("--fixed-structure", action="store_true", help="intervals for the parameters alone")


def _add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="work on the Dask cluster of this scheduler")


def _add_model_choice(parser: ArgumentParser, *, several: bool = False, default: str = DEFAULT_MODEL) -> None:
    about = f"a name from `bnens models` or a card file (default: {default})"
    if several:
        about += "; may be repeated"
    parser.add_argument("--model", metavar="CARD", action="append", help=about)
    _add_list(parser, "--set", "KEY=VALUE", "an estimator argument")
    _add_seed(parser)
    _add_decision(parser)


def _add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="N", type=int, help="the random seed (default: 0)")


def _add_model_file(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a model that `bnens fit` saved, or a BIF, XMLBIF, Hugin or GeNIe file"
    )
    parser.add_argument("--target", dest="network_target", metavar="COL", help="the class of a network file")


def _add_network(parser: ArgumentParser) -> None:
    parser.add_argument("--network", metavar="N", type=int, help="one network of a model that has several, from 0")


def _add_given(parser: ArgumentParser) -> None:
    _add_list(parser, "--given", "COL=VALUE", "a value that is known, where COL= is an empty cell")
    _add_list(parser, "--one-of", "COL=VALUE", "a value that a column may have, which rules out those not listed")
    _add_list(parser, "--likelihood", "COL=VALUE:WEIGHT", "how probable uncertain evidence is under a column's value")
    _add_spellings(parser.add_argument_group("reading", "How the values of --given are written."))


def _add_decision(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("deciding", "By default the answer is the most probable class.")
    group.add_argument("--positive", metavar="LABEL", help="the class of interest (default: the rarer of two)")
    group.add_argument(
        "--costs",
        metavar="COSTS",
        action="append",
        help="answer at the least expected cost: TRUE:PREDICTED=COST items, a CSV file of the matrix, "
        "or gain=100,cost=10; may be repeated",
    )
    group.add_argument("--threshold", metavar="P", type=float, help="answer the positive class from this probability")
    group.add_argument(
        "--class-prior",
        metavar="LABEL=SHARE",
        action="append",
        help="the classes' shares where the model is used, such as yes=0.02,no=0.98; may be repeated",
    )
    group.add_argument(
        "--abstain",
        metavar="COST",
        type=float,
        help="the cost of giving no answer, where a mistake costs 1 or --costs: 0.2 answers from a probability of 0.8",
    )
    group.add_argument(
        "--coverage", metavar="P", type=float, help="give sets of classes that hold the true one so often, such as 0.9"
    )
    group.add_argument("--by-class", action="store_const", const=True, help="reach --coverage in each class")


def _add_splits(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("testing", "By default the rows are split at random.")
    group.add_argument(
        "--metric",
        metavar="NAME",
        help="what chooses the best model: error, balanced_accuracy, log_loss, brier, calibration_error, roc_auc, "
        "average_precision or cost (default: log_loss)",
    )
    way = group.add_mutually_exclusive_group()
    way.add_argument("--group", metavar="COL", help="keep the rows of one patient, site or the like on one side")
    way.add_argument("--time", metavar="COL", help="train on earlier rows and test on later ones, by dates or numbers")
    way.add_argument("--ordered", action="store_true", help="as --time, for rows that are in order, the earliest first")
    way.add_argument(
        "--test", metavar="DATA", action="append", help="train on all rows, test on these; may be repeated"
    )


# Reading the flags, and naming them in messages


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords of `read_table` that the arguments give."""
    return {name: getattr(arguments, name, None) for name in _READING + _READING_TO_TRAIN}


def refuse_flags(arguments: Namespace, names: tuple[str, ...], reason: str) -> None:
    """Refuse by name those of these flags that were given. `reason` is a sentence."""
    flags = []
    for name in names:
        value = getattr(arguments, name, None)
        if value is not None and value is not False and value != []:
            flags.append("--" + name.replace("_", "-"))
    if flags:
        raise ParameterError(f"{reason} Leave out {' and '.join(flags)}.")


class Flags:
    """Rewords the library's messages with the flags of some parsers.

    The library names an argument in backticks, as Python writes it. A flag of that name takes its place:

        `target`             --target
        `header=3`           --header 3
        `header=False`       --no-header
        `missing=['NA']`     --missing NA
        `categorical=[...]`  --categorical COL
    """

    def __init__(self, parsers: Iterable[ArgumentParser]) -> None:
        self._actions: dict[str, list[Action]] = {}
        for parser in parsers:
            for action in parser._actions:  # argparse has no public list of them
                if action.option_strings:
                    self._actions.setdefault(action.dest, []).append(action)
        if "group" in self._actions:  # the flag names one column, and the argument has a value for each row
            self._actions["groups"] = self._actions["group"]
        if "text" in self._actions:
            self._actions["text_features"] = self._actions["text"]

    def reword(self, message: str) -> str:
        return _ARGUMENT.sub(self._reword_argument, message)

    def _reword_argument(self, match: re.Match[str]) -> str:
        name, source = match.groups()
        if name not in self._actions:
            return match[0]
        actions = self._actions[name]
        if source is None:
            return _flag(actions[0])
        try:
            value = ast.literal_eval(source)
        except (ValueError, SyntaxError):  # a placeholder, such as (X, y)
            value = ...
        if value == [] and name == "text_features":  # --text only adds columns
            return "--set 'text_features=[]'"
        for action in actions:
            if action.nargs == 0 and action.const is value:
                return _flag(action)
        return _with_values(actions[0], value if isinstance(value, list) else [value])


def _flag(action: Action) -> str:
    return action.option_strings[-1]


def _with_values(action: Action, values: Sequence[object]) -> str:
    words = []
    for value in values:
        if value is ...:
            words.append(f"{_flag(action)} {action.metavar or '|'.join(action.choices or ['VALUE'])}")
        elif str(value).startswith("-"):  # after a space, argparse would take it for a flag
            words.append(f"{_flag(action)}={shlex.quote(str(value))}")
        else:
            words.append(f"{_flag(action)} {shlex.quote(str(value))}")
    return " ".join(words)
