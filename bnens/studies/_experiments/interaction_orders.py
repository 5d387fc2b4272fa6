"""Chapter 5 of the thesis: the orders of interaction in simulated ensembles of three."""

from itertools import permutations

import numpy as np
import pandas as pd

from bnens import diversity
from bnens.studies._running import Chart, Results, Settings

_TRUTH = np.repeat([0, 1], 5)
_ORDERS = ["relevancy", "second order", "third order"]
_PARTS = ["redundancy", "conditional redundancy"]
# For each way to group the ensembles, the thesis's figure of the orders and its figure of the parts.
_FIGURES = {"member": ("5.1", "5.2"), "ensemble": ("5.3", "5.4")}


def run(settings: Settings) -> Results:
    count = 40 if settings.quick else 100_000
    numbers_right = range(5, 10)
    generators = np.random.default_rng(settings.seed).spawn(len(numbers_right))
    tasks = [(n_right, count, random) for n_right, random in zip(numbers_right, generators, strict=True)]
    runs = settings.run_tasks(_simulate, tasks)
    results = Results(
        f"{len(runs):,} ensembles of three members on ten rows, five of each class. Each member is right on a random "
        "set of rows, equally many for all three. Information is in bits, and bars show one standard deviation."
    )
    for subject, figure_numbers in _FIGURES.items():
        accuracy = f"{subject} accuracy (%)"
        groups = runs.groupby(accuracy)[_ORDERS + _PARTS]
        table = groups.mean()
        table["third order, sd"] = groups.std()["third order"]
        table["ensembles"] = groups.size()
        results.tables[f"by-{subject}-accuracy"] = (f"Means by {accuracy}", table.reset_index())
        for number, terms in zip(figure_numbers, (_ORDERS, _PARTS), strict=True):
            results.charts[f"figure-{number}"] = _bar_chart(f"Figure {number}", runs, accuracy, terms)
    return results


def _bar_chart(title: str, runs: pd.DataFrame, accuracy: str, terms: list[str]) -> Chart:
    by_term = [runs.groupby(accuracy)[term].agg(bits="mean", sd="std").assign(term=term) for term in terms]
    bars = pd.concat(by_term).reset_index()
    return Chart(title, bars, x=accuracy, y="bits", series="term", spread="sd", kind="bars")


def _simulate(n_right: int, count: int, random: np.random.Generator) -> pd.DataFrame:
    """The information terms of `count` ensembles whose members are each right on `n_right` random rows."""
    first_rows = np.arange(len(_TRUTH)) < n_right
    is_right = random.permuted(np.tile(first_rows, (count, 3, 1)), axis=2)
    predictions = np.where(is_right, _TRUTH, 1 - _TRUTH)
    _, examples, pattern_of_ensemble = np.unique(_pattern_keys(predictions), return_index=True, return_inverse=True)
    terms = []
    for example in examples:
        orders = diversity.information_decomposition(_TRUTH, predictions[example].T)
        terms.append([*orders["total"], *orders.loc[2, ["redundancy", "conditional_redundancy"]]])
    frame = pd.DataFrame(np.array(terms)[pattern_of_ensemble], columns=_ORDERS + _PARTS)
    majority_is_right = is_right.sum(axis=1) >= 2
    frame["member accuracy (%)"] = 10 * n_right
    frame["ensemble accuracy (%)"] = 10 * majority_is_right.sum(axis=1)
    return frame


def _pattern_keys(predictions: np.ndarray) -> np.ndarray:
    """A number for each ensemble (n_ensembles, 3, n_rows) that ignores the order of its rows and of its members.

    The terms ignore those orders too, so each pattern is worked out once.
    """
    radix = len(_TRUTH) + 1
    keys = []
    for member_bits in permutations((1, 2, 4)):
        # The class and the three predictions put a row in one of 16 cells. Each cell's count is one digit of the key.
        cells = 8 * _TRUTH + np.tensordot(predictions, member_bits, axes=(1, 0))
        keys.append((radix**cells).sum(axis=1))
    return np.min(keys, axis=0)
