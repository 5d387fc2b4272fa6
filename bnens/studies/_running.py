"""Running a study, and writing what it finds."""

import importlib
from pathlib import Path
from typing import Any

import pandas as pd

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.atomic import PathLike, atomic_path
from bnens._core.data.threads import count_threads
from bnens.exceptions import DataError, ParameterError
from bnens.studies._setting import Results, Setting

STUDIES = (
    "negative-correlation",
    "naive-bayes-ensembles",
    "interaction-orders",
    "sign-rule",
    "irsade",
    "diversity-measures",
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
    """Run one of `STUDIES`. Returns its tables, and writes them and its figures into the folder `output`.

    Each table is a CSV file and each figure a PNG file, and `NAME.md` shows them all.

    Parameters
    ----------
    data : a folder with the public data sets; None gets them from OpenML
    quick : a small run that only shows that the study works
    n_jobs : processes; -1 uses every core
    """
    check_choice("study", name, STUDIES)
    if check_integer("random_state", random_state, 0) >= 2**32:
        raise ParameterError(f"random_state must be below 2**32, not {random_state}.")
    if data is not None and not Path(data).is_dir():
        raise DataError(f"There is no folder {data}. Check the path.")
    setting = Setting(None if data is None else Path(data), quick, random_state, count_threads(n_jobs))
    (folder := Path(output)).mkdir(parents=True, exist_ok=True)  # before the work, so that none is lost
    results = importlib.import_module(f"bnens.studies._experiments.{name.replace('-', '_')}").run(setting)
    tables = {key: frame for key, (_, frame) in results.tables.items()} | results.details
    for key, frame in tables.items():
        with atomic_path(folder / f"{key}.csv") as temporary:
            frame.to_csv(temporary, index=False)
    from bnens.studies._charts import save_chart

    for key, chart in results.charts.items():
        save_chart(chart, folder / f"{key}.png")
    with atomic_path(folder / f"{name}.md") as temporary:
        temporary.write_text(_page(name, results, setting), encoding="utf-8")
    return tables


def _page(name: str, results: Results, setting: Setting) -> str:
    caveat = " This was a quick run, so its figures are not to be compared with the paper's." * setting.quick
    parts = [f"# {name}", results.method, f"The seed was {setting.seed}.{caveat}"]
    parts += [f"## {title}\n\n{_markdown(frame)}" for title, frame in results.tables.values()]
    parts += [f"![{chart.title}]({key}.png)" for key, chart in results.charts.items()]
    return "\n\n".join(parts) + "\n"


def _markdown(frame: pd.DataFrame) -> str:
    def text(value: Any) -> str:
        return (
            ""
            if pd.isna(value)
            else f"{round(value, 3 if abs(value) < 1 else 2) + 0.0:g}"
            if isinstance(value, float)
            else str(value)
        )

    rows = [
        list(frame.columns),
        ["---"] * frame.shape[1],
        *([text(cell) for cell in row] for row in frame.itertuples(index=False)),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
