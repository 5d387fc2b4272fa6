"""The time of `queries.log_density` as a multiple of that of `predict_proba`, on 50,000 rows of 30 numbers."""

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import bnens
from bnens import queries


def best_time(function: Callable[[], object]) -> float:
    """The least processor time of four runs, of which the first also compiles."""
    times = []
    for _ in range(4):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def main() -> None:
    random = np.random.default_rng(0)
    y = random.integers(3, size=50_000)
    complete = pd.DataFrame(random.normal(size=(len(y), 30)) + y[:, None]).add_prefix("x")
    incomplete = complete.mask(random.random(complete.shape) < 0.01)
    warnings.filterwarnings("ignore", "Some rows have empty cells")
    for card in ("nb", "tan", "kdb", "aode", "gaussian_tan"):
        model = bnens.from_card(card).fit(complete[:2_000], y[:2_000])
        for name, X in (("complete", complete), ("1% hidden", incomplete)):
            ratio = best_time(partial(queries.log_density, model, X)) / best_time(partial(model.predict_proba, X))
            print(f"{card:14}{name:12}{ratio:.1f}", flush=True)


if __name__ == "__main__":
    main()
