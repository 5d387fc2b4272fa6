"""Run an experiment of Zanda's thesis or Kuncheva's slides, and write its tables and figures."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bnens.cli._options import add_seed

_NAMES = (
    "negative-correlation (needs phoneme, wine and heart.statlog); naive-bayes-ensembles (segment); sign-rule, irsade "
    "or searched-ensembles (vote, glass, hypothyroid, magic, mushroom, segment and sick); interaction-orders or "
    "diversity-measures (no data)"
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=_NAMES)
    parser.add_argument(
        "--data", metavar="DIR", help="a folder with NAME.arff or NAME.csv for each set (default: OpenML)"
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="the folder to write (default: the study's name)")
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    add_seed(parser)


def run(arguments: Namespace) -> None:
    from bnens.cli._inputs import seed_of
    from bnens.cli._output import say, show_json
    from bnens.studies import run_study

    folder = Path(arguments.output or arguments.name)
    n_jobs = 1 if arguments.quick else -1
    tables = run_study(
        arguments.name,
        folder,
        data=arguments.data,
        quick=arguments.quick,
        random_state=seed_of(arguments),
        n_jobs=n_jobs,
    )
    page = folder / f"{arguments.name}.md"
    if arguments.json:
        show_json({"page": str(page), "tables": [str(folder / f"{name}.csv") for name in tables]})
    else:
        before_figures, _, _ = page.read_text("utf-8").partition("\n![")
        say(before_figures)
        say(f"Wrote these tables and the figures to {folder}. Start with {page}.")
