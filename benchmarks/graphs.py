"""How near each program comes to the true graph of published networks, and how long it takes.

    python benchmarks/graphs.py                      # the six networks on which the defaults were chosen
    python benchmarks/graphs.py --others --rows 1000 # networks that chose nothing
    python benchmarks/graphs.py --large              # 200 variables on 100,000 rows

Every program gets the same sample, with its columns shuffled. The distance is the structural Hamming distance between
equivalence classes, and times are CPU seconds of the search alone. bnlearn needs `Rscript` on the path.
"""

import argparse
import resource
import shutil
import subprocess
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from bnens import graphs, interop, queries

USUAL = ("child", "insurance", "alarm", "hailfinder", "hepar2", "win95pts")
OTHERS = ("sachs", "water", "mildew", "barley", "pathfinder", "andes")
BNLEARN = """
library(bnlearn)
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[1], colClasses = "factor", check.names = FALSE, na.strings = "")
seconds <- system.time(found <- get(arguments[2])(rows))
write.csv(arcs(found), arguments[3], row.names = FALSE)
cat(seconds[["user.self"]] + seconds[["sys.self"]])
"""

Found = tuple[nx.DiGraph, float]


def sample(name: str, n_rows: int, seed: int) -> tuple[pd.DataFrame, nx.DiGraph]:
    """Rows of a network that pgmpy ships, and its graph. The peers refuse a constant column, so those are left out."""
    path = Path(str(files("pgmpy") / f"utils/example_models/{name}.bif.gz"))
    truth = graphs.cpdag(path)
    rows = queries.simulate(interop.read(path, target=next(iter(truth))), n_rows, random_state=seed)
    rows = rows.loc[:, rows.nunique() > 1].apply(lambda column: pd.factorize(column)[0]).map("s{}".format)
    return rows.sample(frac=1, axis=1, random_state=seed).astype("category"), truth


def ours(rows: pd.DataFrame, **options: str) -> Found:
    start = time.process_time()
    return graphs.learn(rows, random_state=0, **options), time.process_time() - start


def bnlearn(rows: pd.DataFrame, search: str) -> Found:
    with tempfile.TemporaryDirectory() as folder:
        script, data, arcs = (Path(folder, name) for name in ("learn.R", "rows.csv", "arcs.csv"))
        script.write_text(BNLEARN, encoding="utf-8")
        rows.to_csv(data, index=False)
        seconds = subprocess.run(["Rscript", script, data, search, arcs], capture_output=True, text=True, check=True)
        return nx.DiGraph(pd.read_csv(arcs, dtype=str).to_numpy().tolist()), float(seconds.stdout)


def miic(rows: pd.DataFrame) -> Found:
    import pyagrum

    learner = pyagrum.BNLearner(rows.astype(str))
    learner.useMIIC()
    learner.setNumberOfThreads(1)
    start = time.process_time()
    arcs = learner.learnDAG().arcs()
    return nx.DiGraph([tuple(map(learner.nameFromId, arc)) for arc in arcs]), time.process_time() - start


def compare(names: tuple[str, ...], n_rows: int, seed: int) -> None:
    programs = {"bnens": ours, "bnens, tabu": lambda rows: ours(rows, search="tabu"), "pyAgrum MIIC": miic}
    if shutil.which("Rscript"):
        programs |= {
            f"bnlearn {search}": lambda rows, search=search: bnlearn(rows, search) for search in ("hc", "tabu")
        }
    ours(sample("asia", 100, seed)[0])  # compiles the kernels
    distances, seconds = pd.DataFrame(0, index=list(programs), columns=list(names)), dict.fromkeys(programs, 0.0)
    for name in names:
        rows, truth = sample(name, n_rows, seed)
        for program, learn in programs.items():
            graph, taken = learn(rows)
            graph.add_nodes_from(truth)
            distances.loc[program, name] = graphs.compare(graph, truth)["shd"]
            seconds[program] += taken
    print(distances.assign(sum=distances.sum(axis=1), seconds=pd.Series(seconds).round(1)).to_string())
    peers = distances.sum(axis=1).iloc[2:]
    print(f"Distance over the best peer's: {distances.loc['bnens'].sum() / peers.min():.2f}")
    if "bnlearn tabu" in seconds:
        print(f"Time over bnlearn's tabu search: {seconds['bnens'] / seconds['bnlearn tabu']:.2f}")


def large(seed: int, n_variables: int = 200, n_rows: int = 100_000) -> None:
    """A random graph of variables with two to four states, and up to three parents each."""
    random, truth, codes = np.random.default_rng(seed), nx.empty_graph(0, nx.DiGraph), []
    sizes = random.integers(2, 5, n_variables)
    for child in range(n_variables):
        parents = random.choice(child, min(child, random.integers(4)), replace=False) if child else np.empty(0, int)
        table = random.dirichlet(np.full(sizes[child], 0.5), sizes[parents].tolist())
        cumulative = table.cumsum(axis=-1)[tuple(codes[parent] for parent in parents)][..., :-1]
        codes.append((cumulative < random.random((n_rows, 1))).sum(axis=1).astype(np.uint8))
        truth.add_node(f"v{child}")
        truth.add_edges_from((f"v{parent}", f"v{child}") for parent in parents)
    rows = pd.DataFrame({f"v{child}": codes[child] for child in random.permutation(n_variables)})
    graph, seconds = ours(rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{seconds:.0f} s, {peak:.2f} GB, distance {graphs.compare(graph, truth)['shd']} of {len(truth.edges)} arcs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--others", action="store_true")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.large:
        large(arguments.seed)
    else:
        compare(OTHERS if arguments.others else USUAL, arguments.rows, arguments.seed)
