"""Each card as SQL in four databases: the largest error of a probability, the query's size, and its wall time.

Usage: python -m benchmarks.jobs.sql TABLE.parquet [--card NAME] [--train N] [--score N]. The last column is the target.

A tenth of the scored rows are scored once more with a third of their values missing. PostgreSQL and MariaDB are started
as for the tests.
"""

import argparse
import tempfile
import time
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

import bnens
from bnens.exceptions import StructureError
from tests.databases import DIALECTS, Database, opened


def measure(model: object, database: Database, path: Path, expected: np.ndarray) -> str:
    try:
        bnens.interop.export(model, path, dialect=database.dialect, keep=["position"])
    except StructureError:
        return "refused"
    started = time.perf_counter()
    result = database.query(path.read_text(encoding="utf-8"))
    seconds = time.perf_counter() - started
    error = np.abs(result.sort_values("position").filter(regex="^p_").to_numpy(float) - expected).max()
    return f"{error:.0e}, {path.stat().st_size / 1000:,.0f} kB, {seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--card", action="append", help="may be repeated (default: every card)")
    parser.add_argument("--train", type=int, help="the rows to learn from (default: all)")
    parser.add_argument("--score", type=int, help="the rows to score (default: all)")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    X = pd.read_parquet(arguments.table).sample(frac=1, random_state=0, ignore_index=True)
    y = X.pop(X.columns[-1])
    rows = X[::-1][: arguments.score]
    again = rows[: len(rows) // 10]
    rows = pd.concat([rows, again.mask(np.random.default_rng(0).random(again.shape) < 1 / 3)])
    print("| Card |", " | ".join(DIALECTS), "|\n" + "|---" * (1 + len(DIALECTS)) + "|")
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "score.sql"
        databases = [stack.enter_context(opened(dialect)) for dialect in DIALECTS]
        for database in databases:
            database.load(rows.assign(position=range(len(rows))))
        for card in arguments.card or [card.name for card in bnens.cards.list_cards()]:
            model = bnens.from_card(card)
            if "random_state" in model.get_params():
                model.set_params(random_state=0)
            expected = model.fit(X[: arguments.train], y[: arguments.train]).predict_proba(rows)
            print(f"| {card} |", " | ".join(measure(model, own, path, expected) for own in databases), "|", flush=True)


if __name__ == "__main__":
    main()
