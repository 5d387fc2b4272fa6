"""How often 90% intervals hold the true probability, and how wide they are, on truths that chose no setting.

    python benchmarks/intervals.py                        # every truth, size and model
    python benchmarks/intervals.py --rows 300 --cards tan --without-rows
    python benchmarks/intervals.py --cost                 # the boosted forest's intervals, in predictions

Each cell is the mean over the classes, 1,000 new rows and the seeds, of which small tables get more.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import bnens
from bnens import bayes, interop, queries

N_NEW = 1000
SEEDS = {300: 4, 3000: 2}

# Some rows, and the true probabilities (n_rows, n_classes) of the classes 0, 1, ...
Truth = Callable[[int, np.random.Generator], tuple[pd.DataFrame, np.ndarray]]


def binary(X: pd.DataFrame, log_odds: pd.Series) -> tuple[pd.DataFrame, np.ndarray]:
    p = expit(np.asarray(log_odds, dtype=float))
    return X, np.column_stack([1 - p, p])


def normals(n: int, names: str, random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(n, len(names))), columns=list(names))


def logistic(n: int, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    X = normals(n, "abcdef", random)
    return binary(X, X @ [1.0, -0.8, 0.6, 0.4, -0.2, 0.0])


def curved(n: int, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    X = normals(n, "abcde", random)
    return binary(X, 1.2 * np.cos(1.5 * X.a) + 0.7 * X.b * X.c + 0.8 * np.abs(X.d) - 1)


def steps(n: int, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame(random.uniform(size=(n, 5)), columns=list("abcde"))
    return binary(X, 1.8 * (X.a > 0.6) - 1.4 * (X.b > 0.3) * (X.c < 0.7) + 0.4 * np.floor(3 * X.d) - 0.5)


def categories(n: int, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Three classes, with an interaction of two columns."""
    fixed, codes = np.random.default_rng(1), random.integers([3, 4, 5, 2, 8, 3], size=(n, 6))
    logs = sum(0.5 * fixed.normal(size=(8, 3))[own] for own in codes.T[:5])
    logs += 0.8 * fixed.normal(size=(3, 4, 3))[codes[:, 0], codes[:, 1]]
    return pd.DataFrame(codes, columns=list("abcdef")).astype(str), softmax(logs, axis=1)


def lending(n: int, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """A rare class, skewed amounts, and regions of very different sizes."""
    sizes = 1 / np.arange(1, 26)
    region, income = random.choice(25, n, p=sizes / sizes.sum()), random.lognormal(10, 0.6, n)
    X = pd.DataFrame({"region": region.astype(str), "income": income, "debt": income * random.gamma(2, 0.2, n)})
    X["age"] = random.integers(18, 80, n)
    effect = np.random.default_rng(2).normal(0, 0.5, 25)[region]
    return binary(X, 2.2 * X.debt / X.income + effect + 0.9 * (X.age < 27) - 3)


def published(name: str, target: str) -> Truth:
    def truth(n: int, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        network = interop.read(str(files("pgmpy") / f"utils/example_models/{name}.bif.gz"), target=target)
        X = queries.simulate(network, n, random_state=int(random.integers(2**31))).drop(columns=target)
        return X, network.predict_proba(X)

    return truth


TRUTHS: dict[str, Truth] = {
    "logistic": logistic,
    "curved": curved,
    "steps": steps,
    "categories": categories,
    "lending": lending,
    "child": published("child", "Disease"),
    "insurance": published("insurance", "Age"),
    "hailfinder": published("hailfinder", "InsInMt"),
}


def draw(truth: Truth, n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]:
    """Training rows with their labels, and new rows with their true probabilities."""
    random = np.random.default_rng([n_rows, seed, 1])
    X, p = truth(n_rows + N_NEW, random)
    y = (random.random((len(p), 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return X[:n_rows], y[:n_rows], X[n_rows:], p[n_rows:]


def fitted(card: str, X: pd.DataFrame, y: np.ndarray) -> object:
    model = bnens.from_card(card)
    return model.set_params(**{name: 0 for name in model.get_params() if name == "random_state"}).fit(X, y)


def coverage(arguments: argparse.Namespace) -> None:
    results = []
    for name, n_rows in ((name, n_rows) for name in TRUTHS for n_rows in arguments.rows):
        for seed in range(SEEDS.get(n_rows, 1)):
            X, y, new, p = draw(TRUTHS[name], n_rows, seed)
            options = {"train": None if arguments.without_rows else (X, y), "fixed_structure": arguments.fixed}
            for card in arguments.cards:
                lower, upper = bayes.predict_interval(fitted(card, X, y), new, random_state=0, **options)
                results.append((name, n_rows, card, ((lower <= p) & (p <= upper)).mean(), (upper - lower).mean()))
    table = pd.DataFrame(results, columns=["truth", "rows", "card", "coverage", "width"])
    cells = table.groupby(["truth", "rows", "card"], sort=False).mean()
    print(cells.unstack("card").round(2).to_string())
    print(cells.groupby(["rows", "card"], sort=False).mean().unstack("card").round(3).to_string())
    print(cells.groupby("card", sort=False)["coverage"].agg(["mean", "min"]).round(3).to_string())


def cost() -> None:
    for name, truth in TRUTHS.items():
        X, y, _, _ = draw(truth, 20_000, 0)
        model, seconds = fitted("boosted_forest", X[:3000], y[:3000]), []
        for work in (type(model).predict_proba, type(model).predict_proba, bayes.predict_interval):
            start = time.process_time()
            work(model, X)
            seconds.append(time.process_time() - start)
        print(f"{name}: {seconds[2] / seconds[1]:.1f} predictions")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 3000, 20_000])
    parser.add_argument("--cards", nargs="+", default=["boosted_forest", "forest", "tan", "irsade"])
    parser.add_argument("--without-rows", action="store_true", help="give no `train`")
    parser.add_argument("--fixed", action="store_true", help="give fixed_structure=True")
    parser.add_argument("--cost", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    cost() if given.cost else coverage(given)
