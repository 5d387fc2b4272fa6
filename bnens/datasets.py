"""Small real data sets that need no download."""

import pandas as pd
from sklearn import datasets

from bnens._arguments import check_choice

__all__ = ["SAMPLES", "load_sample"]

SAMPLES = ("breast_cancer", "digits", "iris", "wine")


def load_sample(name: str) -> pd.DataFrame:
    """One of `SAMPLES`, the sets that scikit-learn ships, with its labels in a last column named "class"."""
    bunch = getattr(datasets, f"load_{check_choice('sample', name, SAMPLES)}")(as_frame=True)
    return bunch.data.assign(**{"class": bunch.target_names[bunch.target]})
