"""Time and peak memory of exact draws for a 50-member irsADE: python benchmarks/posterior.py vote.arff"""

import resource
import sys
import time

import numpy as np

import bnens
from bnens import bayes
from bnens.io import read_table

X = read_table(sys.argv[1])
y = X.pop(X.columns[-1])
model = bnens.SubspaceADEClassifier(n_estimators=50, random_state=0).fit(X, y)
bayes.sample_posterior(model, X, y, draws=2)  # imports ArviZ and loads the kernels

for predictive in (None, "conditional"):
    started = time.process_time()
    data = bayes.sample_posterior(model, X, y, predictive=predictive, random_state=0)
    ours, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    n_numbers = sum(variable.size for variable in data["posterior"].data_vars.values())
    del data
    started = time.process_time()
    np.random.default_rng(0).dirichlet([2, 3], n_numbers // 2)
    ratio = ours / (time.process_time() - started)
    print(
        f"predictive={predictive}: {ours:.1f} s, {ratio:.1f} times NumPy's Dirichlet draws; peak memory {peak:.2f} GB"
    )
