"""Queries beside pgmpy's and pyAgrum's, and `log_density` beside a prediction. It fails if a target is missed.

Usage: python benchmarks/queries.py [NETWORK ...]

It times a TAN of 30 features, and then the discrete networks that pgmpy ships. Naming some times only those.
"""

import gzip
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum
from pgmpy.inference import VariableElimination

import bnens
from bnens import queries

N_FEATURES = 30
N_ROWS = 200_000
MOST_QUERY_SECONDS = 0.005
MOST_DENSITY_RATIO = 2.0
MOST_DIFFERENCE = 1e-6
MOST_PEER_SECONDS = 60
PUBLISHED = Path(str(files("pgmpy") / "utils" / "example_models"))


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


def tan_meets_its_targets() -> bool:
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
    return slowest <= MOST_QUERY_SECONDS and ratio <= MOST_DENSITY_RATIO


def plain_word(state: object) -> str:
    """A state's name in a form that pyAgrum reads, which "<5" is not."""
    return f"s{str(state).encode().hex()}"


def peer_network(name: str) -> pyagrum.BayesNet:
    """As pyAgrum itself reads the file, with each row of a table scaled to a sum of one, as bnens does."""
    text = gzip.decompress((PUBLISHED / f"{name}.bif.gz").read_bytes()).decode()
    lists_of_states = r"(?:(?<=\] \{)|(?<=\n  \())[^})]*"
    text = re.sub(lists_of_states, lambda found: ", ".join(map(plain_word, re.findall(r"[^\s,]+", found[0]))), text)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.bif")
        path.write_text(text)
        network = pyagrum.loadBN(str(path))
    for node in network.nodes():
        network.cpt(node).normalizeAsCPT()
    return network


def peer_answer(name: str, target: str, given: dict[str, str]) -> tuple[pd.Series, float]:
    network = peer_network(name)
    start = time.process_time()
    inference = pyagrum.LazyPropagation(network)
    inference.setNumberOfThreads(1)
    inference.setEvidence(given)
    inference.addTarget(target)
    answer = inference.posterior(target).tolist()
    return pd.Series(answer, network.variable(target).labels()), time.process_time() - start


def agrees_with_pyagrum(name: str) -> bool:
    """The target is the middle one of the variables that have parents and children. The evidence is a simulated row."""
    network = peer_network(name)
    variables = sorted(network.names())
    inner = [own for own in variables if network.parents(own) and network.children(own)]
    target, leaves = inner[len(inner) // 2], [own for own in variables if not network.children(own)]
    model = bnens.interop.read(PUBLISHED / f"{name}.bif.gz", target)
    row = queries.simulate(model, 1, random_state=0).iloc[0]
    agrees = True
    for observed in dict.fromkeys([tuple(leaves[:1]), tuple(leaves)]):
        given = {leaf: row[leaf] for leaf in observed}
        start = time.process_time()
        ours = queries.query(model, target, given)
        figures = f"| {name} | {len(variables)} | {len(given)} | {time.process_time() - start:.3f} s"
        with multiprocessing.Pool(1) as pool:  # so that it can be stopped
            pending = pool.apply_async(
                peer_answer, (name, target, {leaf: plain_word(own) for leaf, own in given.items()})
            )
            try:
                theirs, their_time = pending.get(MOST_PEER_SECONDS)
            except Exception as error:  # pyAgrum runs out of memory with a plain Exception
                print(f"{figures} | no answer: {str(error) or 'too slow'} | |", flush=True)
                continue
        difference = (ours.rename(plain_word) - theirs).abs().max(skipna=False)
        print(f"{figures} | {their_time:.3f} s | {difference:.0e} |", flush=True)
        agrees &= difference < MOST_DIFFERENCE
    return agrees


def main(names: list[str]) -> int:
    results = [] if names else [tan_meets_its_targets()]
    names = names or sorted(path.name.removesuffix(".bif.gz") for path in PUBLISHED.glob("*.bif.gz"))
    queries.query(bnens.interop.read(PUBLISHED / "asia.bif.gz", "lung"), "lung")  # so that no time is that of compiling
    print("\n| Network | Variables | Leaves given | bnens | pyAgrum | Largest difference |\n|---|---|---|---|---|---|")
    return int(not all([*results, *map(agrees_with_pyagrum, names)]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
