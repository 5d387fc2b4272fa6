"""Data to try bnens on, with no download.

`load_sample` gives the small real data sets that `SAMPLES` names, and the `make_` functions draw synthetic ones of any
size. Each is one frame with its labels in a last column, so ``y = frame.pop("class")`` leaves the features.
"""

import math

import numpy as np
import pandas as pd
from sklearn import datasets

from bnens._basics.arguments import Seed, check_choice, check_integer
from bnens._estimators.training import random_generator

__all__ = ["SAMPLES", "load_sample", "make_bananas", "make_ringnorm", "make_uniringnorm"]

SAMPLES = ("breast_cancer", "digits", "iris", "wine")
_RING_FEATURES = 20


def load_sample(name: str) -> pd.DataFrame:
    """Load one of the small real data sets that scikit-learn ships.

    Parameters
    ----------
    name : {"breast_cancer", "digits", "iris", "wine"}
        The data set. All their features are numbers, and no cell is missing.

        - "breast_cancer": 569 tumors, 30 measures of their cell nuclei, 2 classes.
        - "digits": 1,797 handwritten digits, 64 pixels, 10 classes.
        - "iris": 150 flowers, 4 lengths, 3 species.
        - "wine": 178 wines, 13 chemical measures, 3 cultivars.

    Returns
    -------
    DataFrame
        The features, and then the labels in the column "class".

    Examples
    --------
    >>> from bnens.datasets import load_sample
    >>> X = load_sample("iris")
    >>> y = X.pop("class")
    >>> X.shape, y.unique().tolist()
    ((150, 4), ['setosa', 'versicolor', 'virginica'])
    """
    bunch = getattr(datasets, f"load_{check_choice('sample', name, SAMPLES)}")(as_frame=True)
    return bunch.data.assign(**{"class": bunch.target_names[bunch.target]})


def make_uniringnorm(n_rows: int = 10_000, *, random_state: Seed = None) -> pd.DataFrame:
    """Draw two normal classes in 20 dimensions that differ only in their means.

    Class 1 is N(0, I), and class 2 is N(a, I) with a = 2 / sqrt(20) in every feature. The features are independent
    given the class, so Gaussian naive Bayes is the true model. The Bayes error is 15.87%.

    Parameters
    ----------
    n_rows : int, default=10000
        The number of rows, half in each class.
    random_state : int, RandomState or None, default=None
        The seed. A number gives the same rows each time.

    Returns
    -------
    DataFrame
        The features "x0" to "x19", and then the labels 1 and 2 in the column "class".

    References
    ----------
    Zanda (2010), A Probabilistic Perspective on Ensemble Diversity, PhD thesis, University of Manchester.

    Examples
    --------
    >>> from bnens.datasets import make_uniringnorm
    >>> frame = make_uniringnorm(random_state=0)
    >>> frame.groupby("class")["x0"].std().round(1).to_dict()
    {1: 1.0, 2: 1.0}
    """
    return _two_normals(n_rows, 1.0, random_state)


def make_ringnorm(n_rows: int = 7_400, *, random_state: Seed = None) -> pd.DataFrame:
    """Draw two normal classes in 20 dimensions, one of which surrounds the other.

    Class 1 is N(0, 4 I), and class 2 is N(a, I) with a = 2 / sqrt(20) in every feature. So the best boundary between
    them is quadratic.

    Parameters
    ----------
    n_rows : int, default=7400
        The number of rows, half in each class.
    random_state : int, RandomState or None, default=None
        The seed. A number gives the same rows each time.

    Returns
    -------
    DataFrame
        The features "x0" to "x19", and then the labels 1 and 2 in the column "class".

    See Also
    --------
    make_uniringnorm : The same means, with equal variances.

    Examples
    --------
    >>> from bnens.datasets import make_ringnorm
    >>> frame = make_ringnorm(random_state=0)
    >>> frame.groupby("class")["x0"].std().round(1).to_dict()
    {1: 2.0, 2: 1.0}
    """
    return _two_normals(n_rows, 2.0, random_state)


def make_bananas(n_rows: int = 600, *, random_state: Seed = None) -> pd.DataFrame:
    """Draw two banana-shaped classes: interlocking half circles of radius 5, with noise of unit variance.

    Parameters
    ----------
    n_rows : int, default=600
        The number of rows, half in each class.
    random_state : int, RandomState or None, default=None
        The seed. A number gives the same rows each time.

    Returns
    -------
    DataFrame
        The features "x0" and "x1", and then the labels 1 and 2 in the column "class".

    Examples
    --------
    >>> from bnens.datasets import make_bananas
    >>> frame = make_bananas(100, random_state=0)
    >>> frame.columns.tolist(), len(frame)
    (['x0', 'x1', 'class'], 100)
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
