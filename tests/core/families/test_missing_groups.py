"""Mixed networks against enumerating the discrete states, each with its multivariate normal density."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bnens import ANBClassifier, Structure
from bnens._core.families.gaussian import missing_groups
from bnens._core.networks.public import fitted_network
from bnens.exceptions import DataError
from tests.helpers import discrete_table, numeric_table

WORDS, NUMBERS = ["a", "b", "c"], ["n0", "n1", "n2", "n3"]


def table(seed, missing):
    words, y = discrete_table(seed, 120, len(WORDS), missing=missing)
    return words.join(numeric_table(seed, 120, missing=missing)[0]), y


def random_structure(random):
    order = [*random.permutation(WORDS).tolist(), *random.permutation(NUMBERS).tolist()]
    parents = {name: [other for other in order[:i] if random.random() < 0.45] for i, name in enumerate(order)}
    shuffled = {name: random.permutation(listed).tolist() for name, listed in parents.items()}
    return Structure(shuffled, classless=[name for name in order if random.random() < 0.15])


def enumerated_joint(network, X, label):
    """p(observed cells, label) of each row, from the tables that users see."""
    tables = {name: network.table(name) for name in ["label", *X]}
    total = np.zeros(len(X))
    for states in product(*(network.schema[name].states for name in WORDS)):
        given = dict(zip(WORDS, states, strict=True))
        lines = {}
        for name in X:
            key = (label, *(given[parent] for parent in network.structure.parents[name] if parent in given))
            lines[name] = tables[name].loc[key if len(key) > 1 else label]
        weight = tables["label"].loc[0, label] * np.prod([lines[name][given[name]] for name in WORDS])
        slopes = np.array([[lines[name].get(f"slope on {other}", 0) for other in NUMBERS] for name in NUMBERS])
        spread = np.linalg.inv(np.eye(len(NUMBERS)) - slopes)
        mean = spread @ [lines[name]["intercept"] for name in NUMBERS]
        covariance = spread @ np.diag([lines[name]["variance"] for name in NUMBERS]) @ spread.T
        agrees = (X[WORDS].isna() | (X[WORDS] == pd.Series(given))).all(axis=1)
        for row, values in zip(np.flatnonzero(agrees), X[NUMBERS].to_numpy()[agrees], strict=True):
            seen = ~np.isnan(values)
            density = 1.0
            if seen.any():
                density = stats.multivariate_normal.pdf(values[seen], mean[seen], covariance[np.ix_(seen, seen)])
            total[row] += weight * density
    return total


@pytest.mark.parametrize("seed", range(8))
def test_equals_enumeration(seed, monkeypatch):
    monkeypatch.setattr(missing_groups, "_WORKING_CELLS", 200)
    structure = random_structure(np.random.default_rng(seed))
    estimate = "map" if seed % 2 else "mean"
    network = ANBClassifier(structure, numeric="gaussian", estimate=estimate).fit(*table(seed, 0.1)).network_
    X = table(seed + 1, 0.4)[0][:30]
    X = X.assign(**{name: X[name].where(X[name].isin(network.schema[name].states)) for name in WORDS})
    expected = np.column_stack([enumerated_joint(network, X, label) for label in network.schema.classes])
    found = np.exp(fitted_network(network).log_joint(network.schema.encode(X)))
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_too_many_hidden_states_are_refused():
    random = np.random.default_rng(0)
    words = {f"w{i}": random.choice(list("abcdefghij"), 200) for i in range(7)}
    X = pd.DataFrame(words | {f"n{i}": random.normal(size=200) for i in range(7)})
    chain = {f"n{i}": [f"w{i}", f"n{i - 1}"] for i in range(1, 7)}
    model = ANBClassifier({"n0": ["w0"], **chain}, numeric="gaussian").fit(X, np.arange(200) % 2)
    assert np.isfinite(model.predict_proba(X[:1].assign(**dict.fromkeys(words)))).all()
    with pytest.raises(DataError, match="ties them together"):
        model.predict_proba(X[:1].assign(**dict.fromkeys(X.columns[:-1], np.nan)))
