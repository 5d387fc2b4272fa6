"""Running a study, and writing what it finds: tables, figures, and a page that shows them."""

import math
import pkgutil
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.atomic import PathLike, atomic_path
from bnens._core.data.threads import count_threads
from bnens.exceptions import DataError, ParameterError
from bnens.studies._settings import Chart, Results, Settings

# The function of each study, as module:name. It is imported when it is run.
_EXPERIMENTS = {
    "negative-correlation": "negative_correlation:run",
    "naive-bayes-ensembles": "naive_bayes_ensembles:run",
    "interaction-orders": "interaction_orders:run",
    "sign-rule": "chapter_six:run_sign_rule",
    "irsade": "chapter_six:run_irsade",
    "diversity-measures": "diversity_measures:run",
    "searched-ensembles": "searched_ensembles:run",
}
STUDIES = tuple(_EXPERIMENTS)

_SLANTED_LABELS = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
# The share of the space between two ticks that a group of bars fills.
_GROUP_WIDTH = 0.8
_FEW_POINTS = 50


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
    results = pkgutil.resolve_name(f"bnens.studies._experiments.{_EXPERIMENTS[name]}")(settings)

    tables = {key: frame for key, (_, frame) in results.tables.items()}
    tables.update(results.details)
    for key, frame in tables.items():
        with atomic_path(folder / f"{key}.csv") as temporary:
            frame.to_csv(temporary, index=False)
    for key, chart in results.charts.items():
        _save_chart(chart, folder / f"{key}.png")
    with atomic_path(folder / f"{name}.md") as temporary:
        temporary.write_text(_markdown_page(name, results, settings), encoding="utf-8")
    return tables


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


def _save_chart(chart: Chart, path: Path) -> None:
    from bnens.plots._style import SERIES, save_figure, styled  # late, since it imports matplotlib

    with styled():
        save_figure(_draw_chart(chart, SERIES), path)


def _draw_chart(chart: Chart, colors_and_markers: Sequence[tuple[str, str]]) -> Any:
    from matplotlib.figure import Figure

    panels = list(chart.frame.groupby(chart.panel, sort=False)) if chart.panel else [("", chart.frame)]
    n_columns = min(chart.columns, len(panels))
    n_rows = math.ceil(len(panels) / n_columns)
    panel_height = 2.5 if n_rows > 1 else 3.3
    figure = Figure((max(3.3 * n_columns, 7), panel_height * n_rows + 0.8), layout="constrained")
    styles = dict(zip(chart.frame[chart.series].unique(), cycle(colors_and_markers)))
    legend = {}
    for number, (title, panel) in enumerate(panels, start=1):
        ax = figure.add_subplot(n_rows, n_columns, number, xlabel=chart.x, ylabel=chart.y)
        ax.set_title(str(title), weight="normal", size=9)
        for position, (name, series) in enumerate(panel.groupby(chart.series, sort=False)):
            color, marker = styles[name]
            if chart.kind == "bars":
                artist = _draw_bars(ax, chart, series, color, position, len(styles))
            elif chart.kind == "points":
                size, opacity = (24, 0.9) if len(series) < _FEW_POINTS else (8, 0.4)
                dots = {"s": size, "color": color, "marker": marker, "alpha": opacity, "linewidth": 0}
                artist = ax.scatter(series[chart.x], series[chart.y], **dots)
            else:
                artist = _draw_line(ax, chart, series, color, marker)
            legend[str(name)] = artist
        ax.grid(axis="y")
    figure.suptitle(chart.title, weight="bold", size=10)
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=min(len(legend), 5))
    return figure


def _draw_bars(ax: Any, chart: Chart, series: pd.DataFrame, color: str, position: int, n_series: int) -> Any:
    x = series[chart.x]
    label_style = {} if x.dtype.kind == "i" else _SLANTED_LABELS
    ax.set_xticks(range(len(x)), [str(value) for value in x], **label_style)
    offset = _GROUP_WIDTH * ((position + 0.5) / n_series - 0.5)
    spread = series[chart.spread].fillna(0) if chart.spread else None
    centers = np.arange(len(x)) + offset
    width = _GROUP_WIDTH / n_series
    return ax.bar(centers, series[chart.y], width, yerr=spread, color=color, error_kw={"linewidth": 0.8})


def _draw_line(ax: Any, chart: Chart, series: pd.DataFrame, color: str, marker: str) -> Any:
    x = series[chart.x]
    y = series[chart.y]
    ax.locator_params(axis="x", integer=True, nbins=6)
    if chart.spread:
        spread = series[chart.spread].fillna(0)
        ax.fill_between(x, y - spread, y + spread, color=color, alpha=0.15, linewidth=0)
    (line,) = ax.plot(x, y, color=color, marker=marker, markersize=3.5, markevery=max(1, len(x) // 8), linewidth=1.3)
    return line
