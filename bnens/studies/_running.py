"""Running a study: it gets `Settings`, with folds and public data sets, and its `Results` become files and a page."""

import math
import pkgutil
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.hooks import track
from bnens._core.data.threads import count_threads
from bnens.exceptions import DataError, ParameterError
from bnens.io import read_table

_QUICK_ROWS = 300

# The function of each study, as module:name. It is imported when it is run.
_EXPERIMENTS = {
    "negative-correlation": "negative_correlation:run",
    "naive-bayes-ensembles": "naive_bayes_ensembles:run",
    "interaction-orders": "interaction_orders:run",
    "sign-rule": "chapter_six:run_sign_rule",
    "irsade": "chapter_six:run_irsade",
    "diversity-measures": "diversity_measures:run",
    "searched-ensembles": "searched_ensembles:run",
    "structural-diversity": "structural_diversity:run",
}
STUDIES = tuple(_EXPERIMENTS)

_SLANTED_LABELS = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
# The share of the space between two ticks that a group of bars fills.
_GROUP_WIDTH = 0.8
_FEW_POINTS = 50


# What a study is given, and what it gives back


class Fold(NamedTuple):
    """A whole data set, with the positions of one fold's training and test rows, and a seed for its models."""

    number: int
    seed: int
    X: pd.DataFrame
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Settings:
    """The options of one run. `folder` holds the public data sets; None gets them from OpenML."""

    folder: Path | None
    quick: bool
    seed: int
    n_jobs: int | None

    def load(self, name: str) -> tuple[pd.DataFrame, np.ndarray]:
        return load_public(name, self.folder)

    def folds(self, X: pd.DataFrame, y: np.ndarray) -> list[Fold]:
        """5x2 cross-validation; when quick, 1x2 with each half cut short."""
        n_repeats = 1 if self.quick else 5
        most_rows = _QUICK_ROWS if self.quick else None
        splitter = RepeatedStratifiedKFold(n_splits=2, n_repeats=n_repeats, random_state=self.seed)
        labels, _ = pd.factorize(y)
        random = np.random.default_rng(self.seed)
        folds = []
        for number, (train, test) in enumerate(splitter.split(X, labels)):
            seed = int(random.integers(2**31))
            train = random.permutation(train)[:most_rows]
            test = random.permutation(test)[:most_rows]
            folds.append(Fold(number, seed, X, y, train, test))
        return folds

    def run_tasks(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
        """The rows that `function` gives for each task's arguments, in order, from several processes."""
        jobs = [delayed(_quietly)(function, *task) for task in tasks]
        parallel = Parallel(self.n_jobs, return_as="generator", batch_size=1)
        parts = track(parallel(jobs), "Running", len(jobs))
        with warnings.catch_warnings():
            # joblib renews a worker whose memory grew; no task is lost.
            warnings.filterwarnings("ignore", "A worker stopped")
            return pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # EM has a fixed budget here
        return function(*arguments)


class PublicSet(NamedTuple):
    openml_name: str
    n_rows: int
    n_features: int


SETS = {
    "vote": PublicSet("vote", 435, 16),
    "glass": PublicSet("glass", 214, 9),
    "hypothyroid": PublicSet("hypothyroid", 3772, 29),
    "magic": PublicSet("MagicTelescope", 19020, 10),
    "mushroom": PublicSet("mushroom", 8124, 22),
    "segment": PublicSet("segment", 2310, 19),
    "sick": PublicSet("sick", 3772, 29),
    "phoneme": PublicSet("phoneme", 5404, 5),
    "wine": PublicSet("wine", 178, 13),
    "heart.statlog": PublicSet("heart-statlog", 270, 13),
}


def load_public(name: str, folder: Path | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The table and the labels, as text, of one of `SETS`."""
    X, y = _from_openml(name) if folder is None else _from_folder(name, folder)
    shape = (SETS[name].n_rows, SETS[name].n_features)
    if X.shape != shape:
        raise DataError(f"The data set {name} should have {shape} rows and features, not {X.shape}. {_advice(name)}")
    return X, y.astype(str).to_numpy(dtype=object)


def _from_folder(name: str, folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    frame = read_table(_find_file(name, folder)).drop(columns="ID", errors="ignore")
    named_class = [column for column in frame if column.lower() == "class"]
    target = named_class[0] if named_class else frame.columns[-1]
    y = frame.pop(target)
    return frame, y


def _find_file(name: str, folder: Path) -> Path:
    wanted = {_bare_name(name), _bare_name(SETS[name].openml_name)}
    for extension in ("arff", "csv"):
        for path in sorted(folder.glob(f"*.{extension}")):
            if _bare_name(path.stem) in wanted:
                return path
    raise DataError(f"{folder} has no {name}.arff or {name}.csv. {_advice(name)}")


def _bare_name(name: str) -> str:
    """A name in lower case, without punctuation or the prefix of OpenML's downloads, as in dataset_56_vote."""
    return re.sub(r"^dataset_\d+_|\W", "", name).lower()


def _from_openml(name: str) -> tuple[pd.DataFrame, pd.Series]:
    try:
        X, y = datasets.fetch_openml(SETS[name].openml_name, version=1, return_X_y=True, as_frame=True, n_retries=1)
    except (OSError, ValueError) as error:
        raise DataError(f"OpenML did not give the data set {name}: {error}. {_advice(name)}") from None
    return X.drop(columns="ID", errors="ignore"), y


def _advice(name: str) -> str:
    return (
        f"Download version 1 of {SETS[name].openml_name!r} from openml.org, save it as {name}.arff, and give its "
        "folder as the argument `data`."
    )


@dataclass(frozen=True)
class Chart:
    """A figure of the column `y` against the column `x` of a frame.

    It has a series for each value of the column `series`, and a panel for each value of `panel`, `columns` to a row.
    `kind` is "lines", "bars" or "points". `spread` is the column of the half widths of its intervals.
    """

    title: str
    frame: pd.DataFrame
    x: str
    y: str
    series: str
    panel: str | None = None
    spread: str | None = None
    kind: str = "lines"
    columns: int = 3


@dataclass
class Results:
    """What a study found, by file name. `tables` have titles and are shown; `details` hold the figures' numbers."""

    method: str
    tables: dict[str, tuple[str, pd.DataFrame]] = field(default_factory=dict)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)


def mean_and_margin(frame: pd.DataFrame, keys: list[str], value: str) -> pd.DataFrame:
    """The mean over folds, and 1.96 standard errors. Folds overlap, so the margin is only a guide."""
    groups = frame.groupby(keys, sort=False)[value]
    return pd.DataFrame({value: groups.mean(), "margin": 1.96 * groups.sem()}).reset_index()


# Running one, and writing what it finds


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
        - "structural-diversity": which structural diversity pays, and under which combiner (a study of our own)
    output : str or path-like
        The folder to write into. It is made if need be, and files of the same names are replaced.
    data : str or path-like, default=None
        A folder with `NAME.arff` or `NAME.csv` for each public data set. None downloads them from OpenML.
        "interaction-orders" and "diversity-measures" need none. "structural-diversity" takes every Parquet, CSV and
        ARFF table in the folder, with its last column as the class, and without a folder two of the samples.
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
    ax.locator_params(axis="x", integer=x.dtype.kind == "i" or x.max() > 1, nbins=6)
    if chart.spread:
        spread = series[chart.spread].fillna(0)
        ax.fill_between(x, y - spread, y + spread, color=color, alpha=0.15, linewidth=0)
    (line,) = ax.plot(x, y, color=color, marker=marker, markersize=3.5, markevery=max(1, len(x) // 8), linewidth=1.3)
    return line
