"""The checks behind the warnings and the verdict, each on tables that have the fault and on tables that do not."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens._estimators.access import class_proportions
from bnens.evaluation._arguments import read_test_rows
from bnens.report._analysis import fit_copy
from bnens.report._drift_section import find_drift
from bnens.report._score_sections import judge_calibration

pytestmark = pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")


def draw_rows(random, n_rows, *, rate=0.2, shift=0.0):
    y = np.where(random.random(n_rows) < rate, "yes", "no")
    X = pd.DataFrame(
        {
            "size": random.normal(shift, 1, n_rows),
            "signal": random.normal(y == "yes", 1.5),
            "town": random.zipf(1.3, n_rows).clip(max=2000).astype(str),
            "color": random.choice(["red", "blue", None], n_rows),
        }
    )
    return read_test_rows(X, y, classes=("no", "yes"))


def drift_between(train, new, numeric="quantile"):
    model = fit_copy(bnens.NaiveBayesClassifier(numeric=numeric), train, 0)
    drift = find_drift(model, new, class_proportions(model))
    return [change.name for change in drift.classes] + drift.drifted


@pytest.mark.parametrize(("n_train", "n_new"), [(25, 25), (150, 150), (3000, 12), (40, 3000), (10_000, 10_000)])
def test_like_rows_have_not_drifted(n_train, n_new):
    for seed in range(8):
        random = np.random.default_rng(seed)
        assert not drift_between(draw_rows(random, n_train), draw_rows(random, n_new)), seed


@pytest.mark.parametrize("numeric", ["quantile", "gaussian"])
def test_drift_must_be_large_as_well_as_significant(numeric):
    random = np.random.default_rng(0)
    train = draw_rows(random, 20_000)
    assert not drift_between(train, draw_rows(random, 20_000, rate=0.23, shift=0.12), numeric)
    assert set(drift_between(train, draw_rows(random, 400, shift=0.8), numeric)) == {"size"}
    assert set(drift_between(train, draw_rows(random, 2000, rate=0.12), numeric)) == {"yes"}


def test_a_class_that_training_lacked_has_drifted():
    random = np.random.default_rng(0)
    train, new = draw_rows(random, 600), draw_rows(random, 600)
    new.y.loc[:29] = "maybe"
    assert set(drift_between(train, new)) == {"maybe"}


@pytest.mark.parametrize(
    ("n_rows", "distort", "holds", "words"),
    [
        (5000, lambda p: p, True, "can be taken at face value"),
        (5000, lambda p: p / 2, False, "too low"),
        (5000, lambda p: p**3 / (p**3 + (1 - p) ** 3), False, "Do not take them at face value"),
        (30, lambda p: p, None, "too few"),
    ],
)
def test_calibration_is_judged(n_rows, distort, holds, words):
    random = np.random.default_rng(0)
    truth = random.random(n_rows)
    verdict = judge_calibration(distort(truth), random.random(n_rows) < truth, np.ones(n_rows), n_rows, "yes")
    assert verdict.holds is holds
    assert words in verdict.sentence
