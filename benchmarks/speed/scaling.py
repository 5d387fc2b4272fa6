"""How bnens scales on the main case: threads, rows, memory, one row, and the command line's start."""

import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc

import numpy as np
import pandas as pd
from cases import make_case
from run import our_rates

import bnens

case, tenth = make_case("main", 1_000_000), make_case("main", 100_000)
print("| Model | Two threads over one: fit, predict | Time for 10x the rows: fit, predict | Extra memory / input |")
print("|---|---|---|---|")
for card in ("nb", "tan", "aode", "irsade", "forest"):
    runs = ((case, 1), (case, 2), (tenth, 1))
    # Threads save wall time, and no CPU time.
    one, two, small = (np.array(our_rates(card, *how, clock=time.perf_counter)) for how in runs)
    tracemalloc.start()
    output = bnens.from_card(card, categorical_features="all").fit(case.X, case.y).predict_proba(case.X)
    extra = (tracemalloc.get_traced_memory()[1] - output.nbytes) / case.X.nbytes
    tracemalloc.stop()
    print(
        "| {} | {:.2f}, {:.2f} | {:.1f}, {:.1f} | {:.2f} |".format(card, *two / one, *10 * small / one, extra),
        flush=True,
    )

frame = make_case("strings", 2000)
model, row = bnens.TANClassifier().fit(frame.X, frame.y), frame.X[:1]
print(f"\nOne row of strings by TAN: {min(timeit.repeat(lambda: model.predict_proba(row), number=100)) * 10:.2f} ms")
with tempfile.TemporaryDirectory() as folder:
    pd.DataFrame(frame.X).assign(y=frame.y).to_csv(f"{folder}/t.csv", index=False)
    for command in ("fit t.csv -o m", "--help", "predict m t.csv"):
        times = []
        for _ in range(2):
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "bnens", *command.split()], cwd=folder, check=True, capture_output=True
            )
            times.append(time.perf_counter() - started)
        print(f"bnens {command}: {min(times):.2f} s")
