"""bnens against its peers on the same tables, in CPU time on one thread, as a Markdown table.

Usage: python benchmarks/speed/run.py [--rows N] [--no-peers] [CASE ...]
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from cases import CASES, Case, make_case
from peers import Rates, absent_peers, peer_rates
from threadpoolctl import threadpool_limits

import bnens


def our_rates(card: str, case: Case, n_jobs: int = 1, clock: Callable[[], float] = time.process_time) -> Rates:
    """The public fit and predict_proba on all the rows, with checks and encoding: the best of up to five runs."""
    options = {"n_jobs": n_jobs, "categorical_features": "auto" if case.kind == "numbers" else "all"}
    bnens.from_card(card, **options).fit(case.X[:20_000], case.y[:20_000]).predict_proba(case.X[:20_000])  # compile
    times: list[Rates] = []
    while len(times) < 5 and sum(map(sum, times)) < 2:
        started = clock()
        model = bnens.from_card(card, **options).fit(case.X, case.y)
        fitted = clock()
        model.predict_proba(case.X)
        times.append((fitted - started, clock() - fitted))
    return len(case.y) / min(fit for fit, _ in times), len(case.y) / min(predict for _, predict in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--no-peers", action="store_true")
    arguments, absent = parser.parse_args(), absent_peers()
    for peer, how in absent.items():
        print(f"{peer} is absent. To add it: {how}")
    print("| Case | Model | Fit, rows/s | Against | Predict, rows/s | Against |\n|---|---|---|---|---|---|")
    for name in arguments.cases:
        case = make_case(name, arguments.rows)
        with tempfile.TemporaryDirectory() as scratch:
            peers = [] if arguments.no_peers else list(peer_rates(case, Path(scratch), absent))
        for card in ["nb", "tan", "aode", "irsade", *["gaussian_nb"] * (case.kind == "numbers")]:
            # No peer has irsADE, so its yardstick is scikit-learn's naive Bayes.
            rivals = (
                [(peer, rates) for model, peer, rates in peers if (model, peer) == ("nb", "scikit-learn")]
                if card == "irsade"
                else [(peer, rates) for model, peer, rates in peers if model == card]
            )
            cells = []
            for task, rate in enumerate(our_rates(card, case)):
                best, peer = max(((rates[task], peer) for peer, rates in rivals), default=(0.0, ""))
                cells += [f"{rate / 1e6:.3g}M", f"{rate / best:.1f}x {peer}" if best else ""]
            print(f"| {name} | {card} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
