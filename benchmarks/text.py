"""The default model on tables with text, beside TF-IDF with logistic regression, on one thread.

Usage: python benchmarks/text.py FOLDER

FOLDER has Parquet files whose first column is text and whose last is the class. A simulated triage table is added.
The rival also gets each other column's levels, or its deciles. Its loss is the best of three penalties, chosen on the
test rows, and its time is that of one penalty: to vectorize, fit and predict.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import bnens

sys.path.insert(0, str(Path(__file__).parent / "accuracy"))

from printing import print_table

INVERSE_PENALTIES = (0.3, 1.0, 10.0)


def triage(n_rows: int = 8000) -> pd.DataFrame:
    """Tickets whose priority depends on the topic of the message, on the plan, and on both together."""
    random = np.random.default_rng(0)
    topic, is_paid, age = random.integers(4, size=n_rows), random.random(n_rows) < 0.4, random.exponential(20, n_rows)
    zipf = 1 / np.arange(1, 2001)
    filler = random.choice([f"w{_letters(word)}" for word in range(2000)], (n_rows, 14), p=zipf / zipf.sum())
    telling = random.choice(40, (n_rows, 2), p=zipf[:40] / zipf[:40].sum()) + 40 * topic[:, None]
    messages = [
        " ".join(random.permutation([*own[: random.integers(5, 15)], *(f"t{_letters(word)}" for word in words)]))
        for own, words in zip(filler, telling, strict=True)
    ]
    logs = np.array([[1.5, 0, -1.5], [0, 1, -1], [-1, 0, 1], [0.5, 0, 0]])[topic]
    logs[:, 2] += 3.0 * is_paid * (topic == 1) + 0.5 * is_paid + 1.5 * (age > 30) * (topic == 0)
    labels = (softmax(logs, axis=1).cumsum(axis=1) < random.random((n_rows, 1))).sum(axis=1)
    return pd.DataFrame({"message": messages, "plan": np.where(is_paid, "paid", "free"), "age": age, "class": labels})


def _letters(number: int) -> str:
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def as_levels(X: pd.DataFrame) -> pd.DataFrame:
    numbers = [name for name in X.select_dtypes(["number", "datetime"]) if X[name].nunique() > 20]
    return X.assign(**{name: pd.qcut(X[name].rank(), 10, labels=False) for name in numbers}).astype(str).fillna("")


def rival(X: pd.DataFrame, inverse_penalty: float) -> Any:
    columns = make_column_transformer(
        (TfidfVectorizer(sublinear_tf=True), X.columns[0]), (OneHotEncoder(handle_unknown="ignore"), X.columns[1:])
    )
    return make_pipeline(columns, LogisticRegression(C=inverse_penalty, max_iter=1000))


def measure(model: Any, X: pd.DataFrame, y: pd.Series, train: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """The log loss and the CPU seconds."""
    start = time.process_time()
    probabilities = model.fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])
    seconds = time.process_time() - start
    return log_loss(y.iloc[test], probabilities), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    tables = {path.stem: pd.read_parquet(path) for path in sorted(parser.parse_args().folder.glob("*.parquet"))}
    rows = []
    for name, table in (tables | {"triage": triage()}).items():
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
        bnens.BoostedForestClassifier(random_state=0).fit(X[:1000], y[:1000]).predict(X[:9])  # loads the kernels
        for fold, split in enumerate(StratifiedKFold(2, shuffle=True, random_state=0).split(y, y), start=1):
            loss, seconds = measure(bnens.BoostedForestClassifier(random_state=0), X, y, *split)
            theirs = np.array([measure(rival(X, own), as_levels(X), y, *split) for own in INVERSE_PENALTIES])
            best, usual = theirs[:, 0].min(), theirs[:, 1].mean()
            figures = f"{loss:.3f}", f"{best:.3f}", f"{seconds:.2f}", f"{usual:.2f}", f"{seconds / usual:.1f}"
            rows.append([f"{name}, fold {fold}", *figures])
    print_table(["Table", "Log loss", "TF-IDF's", "Seconds", "TF-IDF's", "Ratio of times"], rows)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
