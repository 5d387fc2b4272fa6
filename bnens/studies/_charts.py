"""Drawing a study's figures."""

import math
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bnens.plots._files import save_figure
from bnens.plots._style import SERIES, styled
from bnens.studies._settings import Chart

_SLANTED_LABELS = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
# The share of the space between two ticks that a group of bars fills.
_GROUP_WIDTH = 0.8
_FEW_POINTS = 50


@styled()
def save_chart(chart: Chart, path: Path) -> None:
    panels = list(chart.frame.groupby(chart.panel, sort=False)) if chart.panel else [("", chart.frame)]
    n_columns = min(chart.columns, len(panels))
    n_rows = math.ceil(len(panels) / n_columns)
    panel_height = 2.5 if n_rows > 1 else 3.3
    figure = Figure((max(3.3 * n_columns, 7), panel_height * n_rows + 0.8), layout="constrained")
    styles = dict(zip(chart.frame[chart.series].unique(), cycle(SERIES)))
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
    save_figure(figure, path)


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
