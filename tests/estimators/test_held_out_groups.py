"""Ensembles that hold rows out or resample them keep groups whole, split frequencies, and pass both on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bnens
from bnens._core.data.weights import independent_weights
from bnens.exceptions import DataError


def visits(n_people, seed):
    """Eight visits each. The columns tell people apart, and say nothing of the class, which is the person's."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_people), 8)
    traits = random.normal(size=(n_people, 6))[person] + 0.02 * random.normal(size=(len(person), 6))
    return pd.DataFrame(traits, columns=list("abcdef")), random.integers(2, size=n_people)[person], person


QUANTILES = bnens.Discretizer("quantile", n_bins=8)
MEMORIZING = bnens.KDBClassifier(numeric=QUANTILES)
STACKED = {"combiner": "stacked", "random_state": 0}


@pytest.mark.parametrize(
    "model",
    [
        bnens.SubspaceADEClassifier(10, numeric=QUANTILES, **STACKED),
        bnens.EnsembleClassifier([{"a": ["b", "c"]}, {"d": ["e", "f"]}], numeric=QUANTILES, **STACKED),
        bnens.EnsembleClassifier([KNeighborsClassifier(), MEMORIZING], **STACKED),
        bnens.BootstrapEnsembleClassifier(MEMORIZING, 3, **STACKED),
        bnens.SubspaceEnsembleClassifier(KNeighborsClassifier(), 3, **STACKED),
        bnens.PrunedEnsembleClassifier(bnens.SubspaceADEClassifier(10, numeric=QUANTILES), 3, **STACKED),
        bnens.PrunedEnsembleClassifier(bnens.BayesForestClassifier(10), 3, **STACKED),
        bnens.PrunedEnsembleClassifier(bnens.BayesianTANClassifier(numeric=QUANTILES), 3, **STACKED),
        bnens.DecisionClassifier(bnens.SubspaceADEClassifier(10, numeric=QUANTILES, **STACKED)),
        bnens.EnsembleClassifier([bnens.SubspaceADEClassifier(10, numeric=QUANTILES, **STACKED)]),
        bnens.BootstrapEnsembleClassifier(
            bnens.SubspaceADEClassifier(5, numeric=QUANTILES, **STACKED), 3, random_state=0
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_a_trained_rule_does_not_trust_members_that_only_know_people(model):
    X, y, person = visits(150, 0)
    new, truth, _ = visits(300, 1)
    assert log_loss(truth, model.fit(X, y, groups=person).predict_proba(new)) < 0.73


class Recording(LogisticRegression):
    def fit(self, X, y, sample_weight=None, groups=None):
        self.groups_ = groups
        return super().fit(X, y, sample_weight)


def test_bagging_draws_whole_groups_and_hands_them_on():
    X, y, person = visits(40, 0)
    model = bnens.BootstrapEnsembleClassifier(Recording(), 3, random_state=0).fit(X, y, groups=person)
    for member in model.estimators_:
        drawn = np.bincount(member.groups_, minlength=40)
        assert set(drawn % 8) == {0}
        assert drawn.sum() == len(X)
        assert 0 < (drawn == 0).sum() < 25


def test_one_group_cannot_be_held_out():
    X, y, _ = visits(20, 0)
    with pytest.raises(DataError, match="two groups"):
        bnens.EnsembleClassifier(["nb", "tan"], combiner="stacked").fit(X, y, groups=np.zeros(len(y)))


COUNTED = pd.DataFrame({"test": ["+", "+", "-", "-"]}), np.array([1, 0, 1, 0]), np.array([900, 100, 200, 800])


@pytest.mark.parametrize(
    "model",
    [
        bnens.EnsembleClassifier(["nb", LogisticRegression()], **STACKED),
        bnens.BootstrapEnsembleClassifier(n_estimators=3, **STACKED),
        bnens.BootstrapEnsembleClassifier(LogisticRegression(), 3, random_state=0),
    ],
)
def test_a_table_of_counts_is_held_out_and_drawn_as_its_observations(model):
    np.testing.assert_allclose(model.fit(*COUNTED).predict_proba(COUNTED[0])[::2, 1], [0.9, 0.2], atol=0.02)


@pytest.mark.parametrize("wrap", [bnens.DecisionClassifier, lambda model: bnens.EnsembleClassifier([model])])
def test_the_last_step_of_a_pipeline_gets_the_weights(wrap):
    X, y, _ = visits(30, 0)
    weights = np.where(y, 4.5, 0.5)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = wrap(pipeline).fit(X, y, weights)
    expected = pipeline.fit(X, y, logisticregression__sample_weight=weights).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(("kept", "worth"), [(1.0, 1.0), (0.5, 8 / (1 + 7 * 0.25)), (0.0, 8.0)])
def test_a_group_is_worth_the_rows_of_kish_s_formula(kept, worth):
    """A visit has the person's class with the chance `kept`, so two visits have the correlation `kept` squared."""
    random, person = np.random.default_rng(0), np.repeat(np.arange(5000), 8)
    own, other = random.integers(3, size=5000)[person], random.integers(3, size=len(person))
    labels = np.where(random.random(len(person)) < kept, own, other)
    assert independent_weights(labels, np.ones(len(person)), person).sum() / 5000 == pytest.approx(worth, rel=0.05)
