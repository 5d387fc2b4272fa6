import json
from math import log

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bnens
from bnens._basics.log_loss import split_log_loss
from bnens.diversity import decompose
from bnens.exceptions import DataError, ParameterError
from tests.helpers import mixed_table, numeric_table


def divergence(p, q):
    return p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))


def test_a_worked_case():
    """Two members give the true class the odds 9 and 1 in one fit, and 4 and 16 in another.

    A normalized geometric mean is that of the odds: 6 and 4 for the members, and 3 and 8 for the fits.
    """
    of_truth = np.array([[9 / 10, 1 / 2], [4 / 5, 16 / 17]])
    terms = split_log_loss(np.stack([of_truth, 1 - of_truth], axis=-1)[:, None], np.array([0]))
    variance = np.mean([*map(divergence, [6 / 7, 4 / 5, 6 / 7, 4 / 5], of_truth.ravel())])
    diversity = np.mean([*map(divergence, [3 / 4, 3 / 4, 8 / 9, 8 / 9], of_truth.ravel())])
    assert terms == pytest.approx((-log(6 / 7 * 4 / 5) / 2, variance, diversity, -log(3 / 4 * 8 / 9) / 2))


class Constant(ClassifierMixin, BaseEstimator):
    """Gives the first class the probability `p`, and notes the rows that it meets."""

    calls = None

    def __init__(self, p=0.5):
        self.p = p

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        self._seen = set(np.asarray(X)[:, 0])
        return self

    def predict_proba(self, X):
        if self.calls is not None:
            self.calls.append((self._seen, set(np.asarray(X)[:, 0])))
        return np.tile([self.p, 1 - self.p], (len(X), 1))


def voting(**options):
    return ensemble.VotingClassifier([("a", Constant(0.9)), ("b", Constant(0.5))], voting="soft", **options)


def test_members_that_never_change_have_no_variance():
    terms = decompose(voting(), np.arange(16.0)[:, None], [0, 1] * 8, random_state=0)
    spread = (divergence(0.75, 0.9) + divergence(0.75, 0.5)) / 2
    expected = {"bias": -log(0.9 * 0.1 * 0.25) / 4, "variance": 0, "diversity": spread, "log_loss": -log(3 / 16) / 2}
    assert terms.to_dict() == pytest.approx(expected)
    assert terms.attrs["model_log_loss"] == pytest.approx(-log(0.7 * 0.3) / 2)
    only_second = decompose(voting(weights=[0, 1]), np.arange(16.0)[:, None], [0, 1] * 8, random_state=0)
    assert only_second.tolist() == pytest.approx([log(2), 0, 0, log(2)])


@pytest.mark.parametrize("as_groups", [True, False])
def test_no_group_and_no_copy_is_on_both_sides(as_groups, monkeypatch):
    monkeypatch.setattr(Constant, "calls", [])
    units = np.repeat(np.arange(60), 3)
    noise = np.random.default_rng(0).normal(size=(180, 3))
    X = np.column_stack([units, noise if as_groups else noise[units]])
    decompose(voting(), X, units % 2, groups=units if as_groups else None, n_repeats=4, random_state=0)
    assert not any(seen & scored for seen, scored in Constant.calls)
    assert len({frozenset(seen) for seen, _ in Constant.calls}) == 4


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(4),
        ensemble.AdaBoostClassifier(n_estimators=4),
        make_pipeline(StandardScaler(), ensemble.BaggingClassifier(GaussianNB(), 3, max_features=2)),
        bnens.SubspaceADEClassifier(3, combiner="stacked"),
    ],
)
def test_it_adds_up_with_zeros_and_a_class_that_resamples_lack(model):
    X, y = numeric_table(0, missing=0)
    y = pd.Series(y, dtype=object).mask(np.arange(len(y)) < 2, "a rare one")
    terms = decompose(model, X, y, n_repeats=3, random_state=0)
    assert (terms > 0).all()
    assert terms.bias + terms.variance - terms.diversity == pytest.approx(terms.log_loss, abs=1e-12)
    assert not hasattr(model, "classes_")


def test_under_the_geometric_mean_the_loss_is_the_models_own():
    X, y = mixed_table(0)
    model = bnens.EnsembleClassifier(["nb", "tan"], combiner="geometric", weights=[1, 3])
    terms = decompose(model, X, y, n_repeats=2, random_state=0, sample_weight=1 + np.arange(len(y)) % 3)
    assert terms.log_loss == pytest.approx(terms.attrs["model_log_loss"])


def test_bad_input():
    X, y = numeric_table(0, missing=0)
    with pytest.raises(ParameterError, match="n_repeats"):
        decompose("irsade", X, y, n_repeats=1)
    with pytest.raises(ParameterError, match="no members"):
        decompose(GaussianNB(), X, y)
    with pytest.raises(DataError, match="too few groups"):
        decompose("irsade", X, y, groups=np.arange(len(y)) % 2, random_state=0)


def test_the_command_prints_the_terms(run, tmp_path):
    X, y = mixed_table(0, n_rows=240)
    paths = str(tmp_path / "model"), str(tmp_path / "rows.csv")
    bnens.save(bnens.SubspaceADEClassifier(3, random_state=0).fit(X[:120], y[:120]), paths[0])
    X.assign(**{bnens.load(paths[0]).schema_.target: y})[120:].to_csv(paths[1], index=False)
    terms = json.loads(run("diversity", *paths, "--repeats", "2", "--json").out)["decomposition"]
    assert terms["bias"] + terms["variance"] - terms["diversity"] == pytest.approx(terms["log_loss"])
    assert f"{terms['bias']:.4f}" in run("diversity", *paths, "--repeats", "2").out
    assert "bias" not in run("diversity", *paths, "--repeats", "0").out
