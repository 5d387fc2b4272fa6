"""Time and peak memory of diversity.summary for 500 members on 100,000 rows, beside NumPy's correlation matrix."""

import resource
import time

import numpy as np

from bnens import diversity

random = np.random.default_rng(0)
y = random.integers(4, size=100_000)
predictions = np.empty((len(y), 500), dtype=np.int64)
for member in predictions.T:
    member[:] = np.where(random.random(len(y)) < 0.6, y, random.integers(4, size=len(y)))

started = time.perf_counter()
diversity.summary(y, predictions)
ours, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
started = time.perf_counter()
np.corrcoef((predictions == y[:, None]).T)
ratio = ours / (time.perf_counter() - started)
print(f"summary: {ours:.1f} s, {ratio:.1f} times np.corrcoef; peak memory {peak:.2f} GB with the 0.4 GB input")
