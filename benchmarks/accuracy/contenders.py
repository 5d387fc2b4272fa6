"""The models that are compared: our cards, and other libraries' classifiers at their defaults on one thread."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bnens

MOST_ONE_HOT_COLUMNS = 100
MOST_EXPLAINABLE_LEVELS = 200
N_PERCEPTRONS = 4


def categorical_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes(exclude="number").columns)


def unchanged(X: pd.DataFrame) -> pd.DataFrame:
    return X


def with_text(X: pd.DataFrame) -> pd.DataFrame:
    """Categories as text, with a level for missing cells."""
    text = {name: X[name].astype("string").fillna("(missing)").astype(object) for name in categorical_columns(X)}
    return X.assign(**text)


def with_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Categories as pandas's, and columns by number, since LightGBM refuses punctuation in their names."""
    categories = X.astype(dict.fromkeys(categorical_columns(X), "category"))
    return categories.set_axis(range(X.shape[1]), axis="columns")


def one_hot(X: pd.DataFrame) -> pd.DataFrame:
    """A column for each level. The rarest levels of a large category share one."""
    encoder = OneHotEncoder(sparse_output=False, max_categories=MOST_ONE_HOT_COLUMNS)
    transformer = make_column_transformer((encoder, categorical_columns(X)), remainder="passthrough")
    return pd.DataFrame(transformer.fit_transform(with_text(X)))


@dataclass(frozen=True)
class Contender:
    """A model, and how a table is given to it.

    Attributes
    ----------
    make : gives an unfitted classifier for a prepared table
    prepare : recodes a whole table, without its labels. It is not timed.
    most_levels : a table with a larger category is left out
    compiles : whether it needs a first fit that is not timed
    """

    make: Callable[[pd.DataFrame], Any]
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = unchanged
    most_levels: float = float("inf")
    compiles: bool = False


# The optional peers are imported late, so that a run needs only those that it names.
def catboost(X: pd.DataFrame) -> Any:
    from catboost import CatBoostClassifier

    return CatBoostClassifier(cat_features=categorical_columns(X), thread_count=1, allow_writing_files=False, verbose=0)


def lightgbm(X: pd.DataFrame) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=1, random_state=0, verbose=-1)


def explainable_boosting(X: pd.DataFrame) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, random_state=0)


def logistic_regression(X: pd.DataFrame) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((levels, categorical_columns(X)), remainder=numbers)
    return make_pipeline(columns, LogisticRegression(max_iter=1000))


class Blend(ClassifierMixin, BaseEstimator):
    """The mean probabilities of CatBoost, LightGBM and some perceptrons, which together count as the third."""

    def fit(self, X: pd.DataFrame, y: Any) -> "Blend":
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.catboost_ = catboost(X).fit(with_text(X), labels)
        self.lightgbm_ = lightgbm(X).fit(with_categories(X), labels)
        numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=MOST_ONE_HOT_COLUMNS)
        self.columns_ = make_column_transformer((levels, categorical_columns(X)), remainder=numbers)
        inputs = self.columns_.fit_transform(with_text(X))
        # Early stopping splits the rows by class, which takes two of each, and a held-out row for each.
        stops = bool(np.bincount(labels).min() > 1 and len(X) >= 10 * len(self.classes_))
        # With the default batches of 200, a small table has too few steps in an epoch, and stops before it has learned.
        options = {"early_stopping": stops, "batch_size": min(32, len(X) // 2), "n_iter_no_change": 20}
        self.perceptrons_ = [
            MLPClassifier(random_state=seed, **options).fit(inputs, labels) for seed in range(N_PERCEPTRONS)
        ]
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        inputs = self.columns_.transform(with_text(X))
        perceptrons = np.mean([own.predict_proba(inputs) for own in self.perceptrons_], axis=0)
        trees = self.catboost_.predict_proba(with_text(X)) + self.lightgbm_.predict_proba(with_categories(X))
        return (trees + perceptrons) / 3

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


PEERS = {
    "catboost": Contender(catboost, with_text),
    "lightgbm": Contender(lightgbm, with_categories),
    "blend": Contender(lambda X: Blend()),
    "explainable_boosting": Contender(explainable_boosting, with_text, most_levels=MOST_EXPLAINABLE_LEVELS),
    "random_forest": Contender(lambda X: RandomForestClassifier(random_state=0), one_hot),
    "logistic_regression": Contender(logistic_regression, with_text),
    "gradient_boosting": Contender(lambda X: HistGradientBoostingClassifier(random_state=0), one_hot),
    "majority": Contender(lambda X: DummyClassifier()),
}


def seeded_card(name: str, X: pd.DataFrame) -> Any:
    """`name` is a card, with any settings after colons: scorecard:n_pairs=20."""
    card, *settings = name.split(":")
    model = bnens.from_card(card)
    options = {key: 0 for key in model.get_params() if key.endswith("random_state")}
    for setting in settings:
        key, _, value = setting.partition("=")
        options[key] = ast.literal_eval(value)
    return model.set_params(**options)


def contender(name: str) -> Contender:
    if name in PEERS:
        return PEERS[name]
    return Contender(partial(seeded_card, name), compiles=True)
