"""The coverage and the size of prediction sets on the working suite, beside MAPIE's around CatBoost, on one thread.

Usage: python benchmarks/sets.py FOLDER [NAME ...] [--tables TABLE ...] [--rows N] [--out FILE.csv]

MAPIE's are split conformal sets with the LAC score. It needs: pip install ".[benchmarks]"
"""

import argparse
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import bnens

sys.path.insert(0, str(Path(__file__).parent / "accuracy"))

from contenders import catboost, seeded_card, with_text
from measuring import split_off_class, stratified_sample
from printing import print_figures, print_table
from working import BOTH_FOLDS_BELOW, TABLES, halves, read_parquet

LEVELS = [0.8, 0.9, 0.95]
SHOWN_LEVEL = 0.9
PEER = "mapie"
# The share of the training rows from which MAPIE takes its quantile, and which CatBoost does not learn from.
CALIBRATION_SHARE = 0.2


class CatBoost(ClassifierMixin, BaseEstimator):
    """MAPIE would try CatBoost itself on an array of zeros, which one with categorical columns refuses."""

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "CatBoost":
        self.model_ = catboost(X).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.model_.predict_proba(X)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def sets_of_peer(X: pd.DataFrame, y: pd.Series, new_X: pd.DataFrame) -> np.ndarray:
    """(n_rows, n_classes, n_levels)"""
    from mapie.classification import SplitConformalClassifier

    parts = train_test_split(with_text(X), y, test_size=CALIBRATION_SHARE, stratify=y, random_state=0)
    fit_X, held_X, fit_y, held_y = parts
    conformal = SplitConformalClassifier(CatBoost().fit(fit_X, fit_y), LEVELS, conformity_score="lac", prefit=True)
    return conformal.conformalize(held_X, held_y).predict_set(with_text(new_X))[1]


def sets_of_card(name: str, X: pd.DataFrame, y: pd.Series, new_X: pd.DataFrame) -> np.ndarray:
    """(n_rows, n_classes, n_levels)"""
    model = bnens.DecisionClassifier(seeded_card(name, X), coverage=SHOWN_LEVEL, random_state=0).fit(X, y)
    at_levels = [bnens.DecisionClassifier.from_fitted(model, coverage=level) for level in LEVELS]
    return np.stack([own.predict_set(new_X) for own in at_levels], axis=-1)


def measure(name: str, table: str, arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """A record for each split and level."""
    X, y = split_off_class(read_parquet(arguments.folder, table))
    records = []
    for train, test in halves(y, BOTH_FOLDS_BELOW):
        kept = stratified_sample(train, y, arguments.rows)
        rows = X.iloc[kept], y.iloc[kept], X.iloc[test]
        started = time.process_time()
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            sets = sets_of_peer(*rows) if name == PEER else sets_of_card(name, *rows)
        about = {"table": table, "model": name, "seconds": time.process_time() - started}
        coverages, sizes = sets[np.arange(len(test)), y.iloc[test]].mean(axis=0), sets.sum(axis=1).mean(axis=0)
        figures = zip(LEVELS, coverages, sizes, strict=True)
        records += [about | {"level": level, "coverage": coverage, "size": size} for level, coverage, size in figures]
    return records


def print_results(records: pd.DataFrame) -> None:
    means = records.groupby(["level", "table", "model"], sort=False).mean().unstack()
    rows = []
    for level in LEVELS:
        coverages, sizes = 100 * means.loc[level, "coverage"], means.loc[level, "size"]
        for name in coverages:
            misses = (coverages[name] - 100 * level).abs()
            ratio = f"{np.exp(np.log(sizes[name] / sizes[PEER]).mean()):.3f}" if PEER in sizes else ""
            worst = f"{coverages[name][misses.idxmax()]:.1f} ({misses.idxmax()})"
            within = f"{(misses <= 2).sum()} of {len(misses)}"
            rows.append([f"{level:.0%}", name, f"{coverages[name].mean():.1f}", within, worst, ratio])
    print_table(["Level", "Model", "Mean coverage", "Within two points", "Furthest", "Size over MAPIE's"], rows)
    print_figures(f"Coverage at {SHOWN_LEVEL:.0%}", 100 * means.loc[SHOWN_LEVEL, "coverage"], 1)
    print_figures(f"Classes in a set at {SHOWN_LEVEL:.0%}", means.loc[SHOWN_LEVEL, "size"], 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["boosted_forest", "tan", PEER], help=f"cards, and {PEER}")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, metavar="TABLE", help="of %(choices)s")
    parser.add_argument("--rows", type=int, default=5000, help="train on at most this many rows (default: 5,000)")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="keep the raw figures, and reuse those it has")
    arguments = parser.parse_args()
    records = pd.read_csv(arguments.out).to_dict("records") if arguments.out and arguments.out.exists() else []
    for table in arguments.tables:
        for name in arguments.names:
            if not any((record["table"], record["model"]) == (table, name) for record in records):
                records += measure(name, table, arguments)
                print(f"{table}, {name}: {records[-1]['seconds']:.1f} s", file=sys.stderr)
            if arguments.out:
                pd.DataFrame(records).to_csv(arguments.out, index=False)
    frame = pd.DataFrame(records)
    print_results(frame[frame["table"].isin(arguments.tables) & frame["model"].isin(arguments.names)])


if __name__ == "__main__":
    main()
