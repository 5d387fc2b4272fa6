"""The card multinomial_nb beside scikit-learn's MultinomialNB, on a million rows of word counts.

Usage: python benchmarks/counts.py
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB

import bnens

N_ROWS, WORDS_IN_A_ROW, N_RUNS = 1_000_000, 20, 3
# The number of columns and of classes.
SHAPES = [(100_000, 2), (100_000, 20), (2**20, 5)]


def corpus(n_words: int, n_classes: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Words follow Zipf's law, in an order that shifts with the class."""
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=N_ROWS)
    ranks = (n_words ** random.random((N_ROWS, WORDS_IN_A_ROW), dtype=np.float32)).astype(np.int32)
    words = ((ranks + y[:, None]) % n_words).astype(np.int32).ravel()
    starts = np.arange(0, len(words) + 1, WORDS_IN_A_ROW, dtype=np.int32)
    X = sparse.csr_array((np.ones(len(words), dtype=np.int64), words, starts), shape=(N_ROWS, n_words))
    X.sum_duplicates()
    return X, y


def seconds(job: Callable[[], object]) -> float:
    """The least processor time of some runs, so that the first one's compiling does not count."""
    times = []
    for _ in range(N_RUNS):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    print(f"{'columns':>10} {'classes':>7} {'step':>13} {'bnens':>7} {'sklearn':>7} {'ratio':>5}")
    for n_words, n_classes in SHAPES:
        X, y = corpus(n_words, n_classes)
        laplace = (np.bincount(y) + 1) / (N_ROWS + n_classes)
        models = bnens.from_card("multinomial_nb"), MultinomialNB(class_prior=laplace)
        for step, arguments in {"fit": (X, y), "predict": (X,), "predict_proba": (X,)}.items():
            ours, theirs = (seconds(partial(getattr(model, step), *arguments)) for model in models)
            print(f"{n_words:10,} {n_classes:7} {step:>13} {ours:6.2f}s {theirs:6.2f}s {ours / theirs:5.2f}")
        gap = np.abs(np.subtract(*(model.predict_proba(X[:10_000]) for model in models))).max()
        print(f"{'':18} the probabilities differ by at most {gap:.0e}")


if __name__ == "__main__":
    main()
