"""Running a study, and writing what it finds."""

import importlib
from pathlib import Path
from typing import Any

import pandas as pd

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.atomic import PathLike, atomic_path
from bnens._core.data.threads import count_threads
from bnens.exceptions import DataError, ParameterError
from bnens.studies._settings import Results, Settings

STUDIES = (
    "negative-correlation",
    "naive-bayes-ensembles",
    "interaction-orders",
    "sign-rule",
    "irsade",
    "diversity-measures",
    "searched-ensembles",
)


def run_study(
    name: str,
    output: PathLike,
    *,
    data: PathLike | None = None,
    quick: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> dict[str, pd.DataFrame]:
    """Repeat a published experiment, and write its tables and figures into a folder.

    Each table is a CSV file and each figure a PNG file, and `NAME.md` shows them. A full run takes from under a minute
    to about 25 minutes on two cores.

    Parameters
    ----------
    name : str
        One of `STUDIES`:

        - "negative-correlation": negative correlation learning (the thesis's section 2.5)
        - "naive-bayes-ensembles": bagging and subspaces of naive Bayes, with unlabeled rows (chapter 4)
        - "interaction-orders": the orders of interaction information in simulated ensembles (chapter 5)
        - "sign-rule": whether the sign of interaction information picks the better shape (chapter 6)
        - "irsade": irsADE against rsADE (chapter 6)
        - "diversity-measures": whether diversity predicts an ensemble's gain (the slides)
        - "searched-ensembles": searched networks, pruned by information (the proposal of section 7.2.2)
    output : str or path-like
        The folder to write into. It is made if need be, and files of the same names are replaced.
    data : str or path-like, default=None
        A folder with `NAME.arff` or `NAME.csv` for each public data set. None downloads them from OpenML.
        "interaction-orders" and "diversity-measures" need none.
    quick : bool, default=False
        Make a small run that only shows that the study works. Its figures are not to be compared with the paper's.
    random_state : int, default=0
        Seeds the folds, the models and the simulations.
    n_jobs : int, default=None
        The number of processes. None means one, and -1 every core.

    Returns
    -------
    dict of DataFrame
        Each table, by the name of its file without ".csv".

    Raises
    ------
    DataError
        If a data set cannot be found or has the wrong size. The message says what to download.

    References
    ----------
    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.

    Kuncheva (2002). Measures of Diversity in Combining Classifiers. Slides, part 2.

    Examples
    --------
    >>> from bnens.studies import run_study
    >>> tables = run_study("interaction-orders", "orders", quick=True, n_jobs=1)
    >>> sorted(tables)
    ['by-ensemble-accuracy', 'by-member-accuracy']
    >>> tables["by-member-accuracy"].columns[:4].tolist()
    ['member accuracy (%)', 'relevancy', 'second order', 'third order']
    """
    check_choice("study", name, STUDIES)
    if check_integer("random_state", random_state, 0) >= 2**32:
        raise ParameterError(f"random_state must be below 2**32, not {random_state}.")
    data_folder = None if data is None else Path(data)
    if data_folder is not None and not data_folder.is_dir():
        raise DataError(f"There is no folder {data}. Check the path.")
    settings = Settings(data_folder, quick, random_state, count_threads(n_jobs))
    folder = Path(output)
    folder.mkdir(parents=True, exist_ok=True)  # before the work, so that none is lost
    experiment = importlib.import_module(f"bnens.studies._experiments.{name.replace('-', '_')}")
    results = experiment.run(settings)

    tables = {key: frame for key, (_, frame) in results.tables.items()}
    tables.update(results.details)
    for key, frame in tables.items():
        with atomic_path(folder / f"{key}.csv") as temporary:
            frame.to_csv(temporary, index=False)
    _save_charts(results, folder)
    with atomic_path(folder / f"{name}.md") as temporary:
        temporary.write_text(_markdown_page(name, results, settings), encoding="utf-8")
    return tables


def _save_charts(results: Results, folder: Path) -> None:
    from bnens.studies._charts import save_chart  # late, since it imports matplotlib

    for key, chart in results.charts.items():
        save_chart(chart, folder / f"{key}.png")


def _markdown_page(name: str, results: Results, settings: Settings) -> str:
    about_run = f"The seed was {settings.seed}."
    if settings.quick:
        about_run += " This was a quick run, so its figures are not to be compared with the paper's."
    parts = [f"# {name}", results.method, about_run]
    parts += [f"## {title}\n\n{_markdown_table(frame)}" for title, frame in results.tables.values()]
    parts += [f"![{chart.title}]({key}.png)" for key, chart in results.charts.items()]
    return "\n\n".join(parts) + "\n"


def _markdown_table(frame: pd.DataFrame) -> str:
    rows = [list(frame.columns), ["---"] * frame.shape[1]]
    for row in frame.itertuples(index=False):
        rows.append([_cell_text(cell) for cell in row])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    decimals = 3 if abs(value) < 1 else 2
    return f"{round(value, decimals):zg}"
