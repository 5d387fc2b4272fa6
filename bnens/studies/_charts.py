"""Drawing a study's figures."""

from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bnens.plots._files import save_figure
from bnens.plots._style import SERIES, styled
from bnens.studies._setting import Chart


@styled()
def save_chart(chart: Chart, path: Path) -> None:
    panels = list(chart.frame.groupby(chart.panel, sort=False)) if chart.panel else [("", chart.frame)]
    columns = min(chart.columns, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure((max(3.3 * columns, 7), (2.5 if rows > 1 else 3.3) * rows + 0.8), layout="constrained")
    looks, keys = dict(zip(chart.frame[chart.series].unique(), cycle(SERIES))), {}
    for number, (title, frame) in enumerate(panels, start=1):
        ax = figure.add_subplot(rows, columns, number, xlabel=chart.x, ylabel=chart.y)
        ax.set_title(str(title), weight="normal", size=9)
        for position, (name, part) in enumerate(frame.groupby(chart.series, sort=False)):
            keys[str(name)] = _draw(ax, chart, part, (position + 0.5) / len(looks) - 0.5, len(looks), *looks[name])
        ax.grid(axis="y")
    figure.suptitle(chart.title, weight="bold", size=10)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=min(len(keys), 5))
    save_figure(figure, path)


def _draw(ax: Any, chart: Chart, part: pd.DataFrame, offset: float, n_series: int, color: str, marker: str) -> Any:
    x, y, spread = part[chart.x], part[chart.y], part[chart.spread].fillna(0) if chart.spread else None
    if chart.kind == "bars":
        slant = {} if x.dtype.kind == "i" else {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(x)), map(str, x), **slant)
        return ax.bar(
            np.arange(len(x)) + 0.8 * offset, y, 0.8 / n_series, yerr=spread, color=color, error_kw={"linewidth": 0.8}
        )
    if chart.kind == "points":
        return ax.scatter(x, y, s=8, color=color, marker=marker, alpha=0.4, linewidth=0)
    ax.locator_params(axis="x", integer=True, nbins=6)
    if spread is not None:
        ax.fill_between(x, y - spread, y + spread, color=color, alpha=0.15, linewidth=0)
    return ax.plot(x, y, color=color, marker=marker, markersize=3.5, markevery=max(1, len(x) // 8), linewidth=1.3)[0]
