"""A query of a 30-feature TAN beside pgmpy's, and `log_density` beside a prediction. It fails if a target is missed.

Usage: python benchmarks/queries.py
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from pgmpy.inference import VariableElimination

import bnens
from bnens import queries

N_FEATURES = 30
N_ROWS = 200_000
MOST_QUERY_SECONDS = 0.005
MOST_DENSITY_RATIO = 2.0


def chained_table() -> tuple[pd.DataFrame, pd.Series]:
    """Features of five levels, each of which depends on the class and on the one before."""
    random = np.random.default_rng(0)
    y = random.integers(4, size=N_ROWS)
    columns, previous = {}, y
    for position in range(N_FEATURES):
        previous = np.where(random.random(N_ROWS) < 0.4, random.integers(5, size=N_ROWS), (previous + y) % 5)
        columns[f"f{position}"] = pd.Categorical.from_codes(previous, list("abcde"))
    return pd.DataFrame(columns), pd.Series(y, name="label")


def seconds(call: Callable[[], object], repeats: int = 21) -> float:
    """The median processor time, after a first call that is not timed."""
    call()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return float(np.median(times))


def main() -> int:
    X, y = chained_table()
    model = bnens.TANClassifier().fit(X, y)
    peer = VariableElimination(bnens.interop.to_pgmpy(model))
    slowest = 0.0
    print("| Query | Given | bnens | pgmpy | pgmpy's time over ours |\n|---|---|---|---|---|")
    for variable, step in [("label", 6), ("f15", 6), ("f15", 2), ("f15", 1)]:
        given = {name: X.loc[0, name] for name in X.columns[::step] if name != variable}
        ours = partial(queries.query, model, variable, given)
        theirs = partial(peer.query, [variable], given, show_progress=False)
        np.testing.assert_allclose(ours(), theirs().values, rtol=0, atol=1e-9)
        our_time, their_time = seconds(ours), seconds(theirs)
        slowest = max(slowest, our_time)
        figures = f"{1000 * our_time:.2f} ms | {1000 * their_time:.2f} ms | {their_time / our_time:.1f}x"
        print(f"| {variable} | {len(given)} | {figures} |")

    print(f"\nnext_question with nothing given: {1000 * seconds(partial(queries.next_question, model)):.1f} ms")
    ratio = seconds(partial(queries.log_density, model, X), 7) / seconds(partial(model.predict_proba, X), 7)
    print(f"log_density of {N_ROWS:,} rows: {ratio:.2f} times predict_proba's time")
    return int(slowest > MOST_QUERY_SECONDS or ratio > MOST_DENSITY_RATIO)


if __name__ == "__main__":
    sys.exit(main())
