"""A model as ONNX: the size of its file, and onnxruntime's processor time on one thread beside bnens's own.

Usage: python benchmarks/jobs/onnx_export.py TABLE.parquet [--card NAME]. The last column is the target.

The model learns from the whole table. The batch is 10,000 of its rows, and is timed again with a tenth of its values
missing. onnxruntime's inputs are made beforehand, and each time is the least of three turns.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import bnens

BATCH_ROWS, MISSING_SHARE, N_TURNS = 10_000, 0.1, 3


def seconds(work: Callable[[], object], n_calls: int = 1) -> float:
    times = []
    for _ in range(N_TURNS):
        started = time.process_time()
        for _ in range(n_calls):
            work()
        times.append((time.process_time() - started) / n_calls)
    return min(times)


def feed(session: onnxruntime.InferenceSession, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    return {
        own.name: frame[columns[own.name]].astype("string").to_numpy(object)
        if own.type == "tensor(string)"
        else frame[columns[own.name]].to_numpy(float, na_value=np.nan)
        for own in session.get_inputs()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--card", default="boosted_forest")
    arguments = parser.parse_args()
    X = pd.read_parquet(arguments.table)
    y = X.pop(X.columns[-1])
    model = bnens.cards.from_card(arguments.card)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    model.fit(X, y)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        writing = seconds(partial(bnens.interop.export, model, path))
        loading = seconds(partial(onnxruntime.InferenceSession, path, options))
        session = onnxruntime.InferenceSession(path, options)
        print(f"{path.stat().st_size / 1e6:.1f} MB, written in {writing:.1f} s and loaded in {loading:.2f} s")

    batch = X.sample(min(len(X), BATCH_ROWS), random_state=0)
    with_gaps = batch.mask(np.random.default_rng(0).random(batch.shape) < MISSING_SHARE)
    for name, rows, n_calls in ("one row", batch[:1], 100), ("batch", batch, 1), ("with gaps", with_gaps, 1):
        run = partial(session.run, ["probabilities"], feed(session, rows))
        exported, own = seconds(run, n_calls), seconds(partial(model.predict_proba, rows), n_calls)
        error = np.abs(run()[0] - model.predict_proba(rows)).max()
        print(f"{name:10} {exported * 1e3:9.2f} ms, {exported / own:5.2f} times a frame's in bnens; off by {error:.0e}")


if __name__ == "__main__":
    main()
