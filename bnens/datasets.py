"""Small real data sets that need no download, and generators. Each has its labels in a last column, "class"."""

import math

import numpy as np
import pandas as pd
from sklearn import datasets

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.types import Seed
from bnens._estimators.randomness import random_generator

__all__ = ["SAMPLES", "load_sample", "make_bananas", "make_ringnorm", "make_uniringnorm"]

SAMPLES = ("breast_cancer", "digits", "iris", "wine")
_RING_FEATURES = 20


def load_sample(name: str) -> pd.DataFrame:
    """One of the small real data sets that scikit-learn ships.

    Parameters
    ----------
    name : str
        One of `SAMPLES`.

    Returns
    -------
    DataFrame
        The features, and then the labels in the column "class".
    """
    bunch = getattr(datasets, f"load_{check_choice('sample', name, SAMPLES)}")(as_frame=True)
    return bunch.data.assign(**{"class": bunch.target_names[bunch.target]})


def make_uniringnorm(n_rows: int = 10_000, *, random_state: Seed = None) -> pd.DataFrame:
    """20 features: N(0, I) in class 1, and N(a, I) with a = 2 / sqrt(20) in class 2. The Bayes error is 15.87%.

    Parameters
    ----------
    n_rows : int
    random_state : int, RandomState or None, default=None

    Returns
    -------
    DataFrame
        The features, and then the labels in the column "class".
    """
    return _two_normals(n_rows, 1.0, random_state)


def make_ringnorm(n_rows: int = 7_400, *, random_state: Seed = None) -> pd.DataFrame:
    """As `make_uniringnorm`, but class 1 is N(0, 4 I).

    Parameters
    ----------
    n_rows : int
    random_state : int, RandomState or None, default=None

    Returns
    -------
    DataFrame
        The features, and then the labels in the column "class".
    """
    return _two_normals(n_rows, 2.0, random_state)


def make_bananas(n_rows: int = 600, *, random_state: Seed = None) -> pd.DataFrame:
    """Two features: interlocking half circles of radius 5, with noise of unit variance.

    Parameters
    ----------
    n_rows : int
    random_state : int, RandomState or None, default=None

    Returns
    -------
    DataFrame
        The features, and then the labels in the column "class".
    """
    seed = random_generator(random_state)
    points, labels = datasets.make_moons(check_integer("n_rows", n_rows, 2), noise=0.2, random_state=seed)
    return _frame(5 * points, labels)


def _two_normals(n_rows: int, first_deviation: float, random_state: Seed) -> pd.DataFrame:
    random = random_generator(random_state)
    labels = random.permutation(np.arange(check_integer("n_rows", n_rows, 2)) % 2)
    noise = random.normal(size=(n_rows, _RING_FEATURES))
    return _frame(np.where(labels[:, None], noise + 2 / math.sqrt(_RING_FEATURES), first_deviation * noise), labels)


def _frame(values: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("x").assign(**{"class": labels + 1})
