"""The data of the thesis's chapter 6, prepared as it was there."""

import numpy as np
import pandas as pd

import bnens
from bnens.studies._settings import Settings

NAMES = ("vote", "glass", "hypothyroid", "magic", "mushroom", "segment", "sick")
PROTOCOL = (
    "As in the thesis: 5x2 cross-validation, Laplace smoothing, missing as a category, and MDL cuts from the whole "
    "file. Such cuts have seen the test labels, so the errors are optimistic. The thesis calls vote Congress."
)


def load(settings: Settings) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Each table with its labels. The thesis leaves out mushroom's constant column."""
    sets = {}
    for name in NAMES:
        X, y = settings.load(name)
        sets[name] = (X.drop(columns="veil-type", errors="ignore"), y)
    return sets


def as_categories(X: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """Each column as the codes of its states, with every state declared."""
    schema = bnens.Schema.learn(X, y, numeric="mdl", missing="category")
    pairs = zip(schema.columns, schema.encode(X).codes, strict=True)
    return pd.DataFrame({column.name: pd.Categorical(codes, range(column.n_states)) for column, codes in pairs})
