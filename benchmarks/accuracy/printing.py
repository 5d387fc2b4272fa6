"""Markdown tables."""

from collections.abc import Iterable, Sequence

import pandas as pd


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def print_figures(corner: str, figures: pd.DataFrame, digits: int) -> None:
    """A figure that was not measured is left blank."""
    shown = figures.map(lambda figure: "" if pd.isna(figure) else f"{figure:.{digits}f}")
    print_table([corner, *shown.columns], shown.itertuples())


def with_absences(model: str, measured: pd.Index, tables: pd.Index) -> str:
    """The model's name, and the tables that its figures leave out."""
    absent = tables.difference(measured)
    if absent.empty:
        return model
    return f"{model} (without {', '.join(absent)})"
