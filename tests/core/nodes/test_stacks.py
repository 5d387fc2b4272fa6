"""The kernels that score a pool's children together, against the plain recursion and against the normal density."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import bnens
from bnens._core.data.encoding import Encoded
from bnens._core.learners.mixtures.components import Components
from bnens._core.learners.mixtures.numbers import Numbers
from bnens._core.learners.mixtures.stack import MixtureStack
from bnens._core.nodes.pools import Blend, Mean
from bnens._core.nodes.scoring import Scoring
from bnens._estimators.access import fitted_model
from tests.helpers import mixed_table


@pytest.mark.parametrize("n_rows", [1, 4, 5, 900])
def test_a_forests_stack_equals_its_networks(n_rows):
    X, y = mixed_table(0, 900, missing=0.2)
    fitted = fitted_model(bnens.BayesForestClassifier(6, random_state=0).fit(X[:400], y[:400]))
    assert any(member.child.schema != fitted.schema for member in fitted.members)
    rows = fitted.encode(X[-n_rows:])
    for pool in (Mean(fitted.members), Blend(fitted.members, np.array([0.3, 0.6]))):
        assert pool._stack is not None
        plain = pool.combine(child.scores(Scoring(rows)) for child in pool.children)
        np.testing.assert_allclose(pool.proba(rows), plain.probabilities, rtol=1e-13)


@pytest.mark.parametrize(("n_classes", "is_stacked"), [(32, True), (33, False)])
def test_one_row_of_a_forest_of_many_classes(n_classes, is_stacked):
    y = np.arange(600) % n_classes
    X = pd.DataFrame(np.random.default_rng(0).normal(y[:, None], 6.0, (600, 3)), columns=list("abc"))
    model = bnens.BayesForestClassifier(3, random_state=0).fit(X, y)
    assert (fitted_model(model).child._stack is not None) == is_stacked
    np.testing.assert_allclose(model.predict_proba(X.iloc[0].to_dict()), model.predict_proba(X)[:1], rtol=1e-13)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("n_rows", [4, 5])
def test_stacked_mixtures_give_the_normal_density_of_what_is_observed(n_rows, is_shared):
    random, size, n_bins = np.random.default_rng(0), 4, 5
    numbers, mixtures = [], []
    for positions, labels in [((0, 1, 2, 3), [0, 0, 1, 2, 2, 2]), ((1, 2, 4, 5), [0, 1, 1, 2])]:
        numbers.append(Numbers(positions, tuple(random.normal(size=(size, n_bins)))))
        spreads = random.normal(size=(1 if is_shared else len(labels), size, 2 * size))
        weights, means = random.uniform(1, 2, len(labels)), random.normal(size=(len(labels), size))
        covariances = spreads @ spreads.swapaxes(1, 2) / size
        mixtures.append(Components.of(np.array(labels), weights, means, covariances, np.array([0.2, 0.3, 0.5])))
    # From a row that has every number to one that has none. Both codes past the bins are of no number.
    is_missing = random.random((6, n_rows)) < np.linspace(0, 1, n_rows)
    codes = np.where(
        is_missing, n_bins + random.integers(2, size=(6, n_rows)), random.integers(n_bins, size=(6, n_rows))
    )
    rows = Encoded(codes.astype(np.uint8), np.empty((0, n_rows)))
    logs = np.concatenate(list(MixtureStack(numbers, mixtures)(rows)))
    for own, mixture, found in zip(numbers, mixtures, logs, strict=True):
        covariances = np.linalg.inv(mixture.roots.swapaxes(1, 2) @ mixture.roots)
        for row in range(n_rows):
            seen = np.flatnonzero(~is_missing[own.positions, row])
            values = [own.values[j][codes[own.positions[j], row]] for j in seen]
            terms = np.log(mixture.weights)
            for k in range(len(terms) if len(seen) else 0):
                terms[k] += multivariate_normal.logpdf(
                    values, mixture.means[k, seen], covariances[k % len(covariances)][np.ix_(seen, seen)]
                )
            expected = [logsumexp(terms[mixture.labels == label]) for label in range(3)]
            np.testing.assert_allclose(found[row], expected, rtol=1e-11)
