"""Chapter 5 of the thesis: the orders of interaction in simulated ensembles of three."""

from itertools import permutations

import numpy as np
import pandas as pd

from bnens import diversity
from bnens.studies._setting import Chart, Results, Setting

_TRUTH = np.repeat([0, 1], 5)
_ORDERS = ["relevancy", "second order", "third order"]
_PARTS = ["redundancy", "conditional redundancy"]


def run(setting: Setting) -> Results:
    count = 40 if setting.quick else 100_000
    seeds = np.random.default_rng(setting.seed).spawn(5)
    runs = setting.gather(
        _simulate, [(n_right, count, seed) for n_right, seed in zip(range(5, 10), seeds, strict=True)]
    )
    results = Results(
        f"{len(runs):,} ensembles of three members on ten rows, five of each class. Each member is right on a random "
        "set of rows, equally many for all three. Information is in bits, and bars show one standard deviation."
    )
    for by, numbers in (("member accuracy (%)", ("5.1", "5.2")), ("ensemble accuracy (%)", ("5.3", "5.4"))):
        groups = runs.groupby(by)[_ORDERS + _PARTS]
        table = groups.mean().assign(**{"third order, sd": groups.std()["third order"], "ensembles": groups.size()})
        results.tables[f"by-{by.split()[0]}-accuracy"] = (f"Means by {by}", table.reset_index())
        long = runs.melt(by, _ORDERS + _PARTS, "term", "bits").groupby([by, "term"])["bits"].agg(bits="mean", sd="std")
        for number, terms in zip(numbers, (_ORDERS, _PARTS), strict=True):
            own = pd.concat([long.xs(term, level="term", drop_level=False) for term in terms]).reset_index()
            results.charts[f"figure-{number}"] = Chart(
                f"Figure {number}", own, by, "bits", "term", spread="sd", kind="bars"
            )
    return results


def _simulate(n_right: int, count: int, random: np.random.Generator) -> pd.DataFrame:
    right = random.permuted(np.tile(np.arange(len(_TRUTH)) < n_right, (count, 3, 1)), axis=2)
    answers = np.where(right, _TRUTH, 1 - _TRUTH)
    # The terms do not depend on the order of the rows or of the members, so each pattern is worked out once.
    keys = np.min(
        [(11 ** (8 * _TRUTH + np.tensordot(answers, bits, (1, 0)))).sum(axis=1) for bits in permutations((1, 2, 4))],
        axis=0,
    )
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    terms = []
    for position in first:
        orders = diversity.information_decomposition(_TRUTH, answers[position].T)
        terms.append([*orders["total"], *orders.loc[2, ["redundancy", "conditional_redundancy"]]])
    accuracies = {
        "member accuracy (%)": 10 * n_right,
        "ensemble accuracy (%)": 10 * (right.sum(axis=1) >= 2).sum(axis=1),
    }
    return pd.DataFrame(np.array(terms)[inverse], columns=_ORDERS + _PARTS).assign(**accuracies)
