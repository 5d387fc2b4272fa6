import numpy as np
import pandas as pd
import pytest
from pgmpy.structure_score import BDeu
from scipy import stats

import bnens
from bnens import bayes, interop
from bnens.exceptions import BnensError
from tests.helpers import discrete_table, numeric_table


@pytest.mark.parametrize("structure", [{"b": ["a", "c"], "d": ["b"]}, "[label][a][b|a:label]"])
def test_it_equals_pgmpys_bdeu_score(structure):
    X, y = discrete_table(0, 300, missing=0)
    model = bnens.ANBClassifier(structure, prior=bnens.BDeu(7)).fit(X, y)
    expected = BDeu(X.assign(label=y), equivalent_sample_size=7).score(interop.to_pgmpy(model))
    assert bayes.log_evidence(model) == pytest.approx(expected, abs=1e-8)


def test_it_equals_the_product_of_predictions_row_by_row():
    X, y = discrete_table(0, missing=0)
    classes = pd.Series([3.0, 1.0, 2.0], ["k0", "k1", "k2"])
    table = pd.crosstab(y, X["a"]) * 0 + np.arange(1.0, 4)[:, None] ** np.arange(X["a"].nunique())
    model = bnens.NaiveBayesClassifier(prior=bnens.Prior({"a": table}, classes)).fit(X[["a"]], y)
    expected = 0
    for label, state in zip(y, X["a"], strict=True):
        expected += np.log(classes[label] / classes.sum() * table.loc[label, state] / table.loc[label].sum())
        classes[label] += 1
        table.loc[label, state] += 1
    assert bayes.log_evidence(model.network_) == pytest.approx(expected)


def test_a_gaussian_feature_gives_a_multivariate_t():
    X, y = numeric_table(0, 30, missing=0)
    prior = bnens.NormalGamma(strength=0.5, shape=3, rate=2, center=0, scale=1)
    model = bnens.ANBClassifier([("n0", "n1")], prior=prior, numeric="gaussian").fit(X, y)
    counts = y.value_counts().to_numpy()
    expected = stats.dirichlet_multinomial.logpmf(counts, np.ones(3), 30)
    expected -= stats.multinomial.logpmf(counts, 30, np.ones(3) / 3) + 30 * np.log(3)  # the rows have one order
    for _, rows in X.assign(one=1.0).groupby(y):
        for child, parents in (("n0", ["one"]), ("n1", ["one", "n0"])):
            design = rows[parents].to_numpy()
            shape = 2 / 3 * (np.eye(len(rows)) + design @ design.T / 0.5)
            expected += stats.multivariate_t.logpdf(rows[child], shape=shape, df=6)
    assert bayes.log_evidence(model) == pytest.approx(expected)


def test_what_has_no_evidence_is_refused():
    X, y = discrete_table(0)
    cases = {
        r"networks_\[0\]": bnens.AODEClassifier().fit(X, y),
        "BackOff": bnens.TANClassifier(prior=bnens.BackOff()).fit(X, y),
        "given, not learned": interop.from_pgmpy(interop.to_pgmpy(bnens.TANClassifier().fit(X, y)), "label"),
        "unlabeled": bnens.SemiSupervisedClassifier().fit(X, y.where(y.index % 4 > 0)),
    }
    for message, model in cases.items():
        with pytest.raises(BnensError, match=message):
            bayes.log_evidence(model)
