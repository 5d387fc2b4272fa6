"""`bnens study`: one of the studies, with its tables and figures."""

from argparse import Namespace
from pathlib import Path

from bnens.cli._models import seed_of
from bnens.cli._output import say, show_json
from bnens.studies import run_study


def run(arguments: Namespace) -> None:
    name = arguments.name
    folder = Path(arguments.output or name)
    n_jobs = 1 if arguments.quick else -1
    seed = seed_of(arguments)
    tables = run_study(name, folder, data=arguments.data, quick=arguments.quick, random_state=seed, n_jobs=n_jobs)
    page = folder / f"{name}.md"
    if arguments.json:
        show_json({"page": str(page), "tables": [str(folder / f"{table}.csv") for table in tables]})
    else:
        before_figures, _, _ = page.read_text("utf-8").partition("\n![")
        say(before_figures)
        say(f"Wrote these tables and the figures to {folder}. Start with {page}.")
