"""A family that the package does not know, written against the interface alone, gets the package's tools."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens._core.data.schema import feature_cells
from bnens._core.families import registry
from bnens._core.families.family import DensityFamily
from bnens.exceptions import ParameterError, StructureError


class Totals(NamedTuple):
    """Each class's rows, and the sum of their values. It serves as the posterior too, under a Gamma(1, 1) prior."""

    weight: np.ndarray
    total: np.ndarray

    def __add__(self, other):
        return Totals(self.weight + other.weight, self.total + other.total)

    def narrowed(self, schema, held, wanted):
        return self

    def arrays(self):
        return tuple(self)

    def is_sound(self):
        return (self.weight >= 0).all()

    def point(self, estimate):
        return Rates((self.total + 1) / (self.weight + 1))


class Rates(NamedTuple):
    rate: np.ndarray


class PoissonDensity:
    has_parents = False

    def __init__(self, schema, rates):
        self._schema, self._rates = schema, rates

    def add(self, encoded, scores):
        for name in self._rates:
            scores -= self.change(encoded, name, scores.shape[1])

    def change(self, encoded, name, width):
        values = feature_cells(self._schema, encoded, name)[:, None]
        return -np.where(np.isnan(values), 0, stats.poisson.logpmf(values, self._rates[name].rate))


class Poisson(DensityFamily):
    name, conditional_type = "Poisson", Rates

    def summarize(self, schema, key, batch):
        values = feature_cells(schema, batch.encoded, *key)
        sums = (~np.isnan(values), np.nan_to_num(values))
        return Totals(*(np.bincount(batch.labels, batch.weights * part, len(schema.classes)) for part in sums))

    def summary_shapes(self, schema, key):
        return [(len(schema.classes),)] * 2

    def summary_of(self, arrays):
        return Totals(*arrays)

    def posterior(self, counts, prior, structure, feature):
        return counts.moments(feature)

    def n_rows(self, counts, features):
        return counts.moments(*features).weight.sum()

    def relevance(self, counts, feature):
        return counts.moments(feature).point("mean").rate.std()

    def n_parameters(self, schema, scope, *, only_free=False):
        return 1

    def headers(self, schema, scope):
        return pd.Index(["rate"])

    def fault(self, name, conditional):
        return None

    def draw_values(self, schema, scope, conditional, labels, values, random):
        return random.poisson(conditional.rate[labels])

    def density(self, schema, structure, parameters, features):
        return PoissonDensity(schema, {name: parameters.densities[name] for name in features})


@pytest.fixture
def table(monkeypatch):
    """Encoding a column is no part of a family, so this one borrows the columns that stay numbers."""
    monkeypatch.setitem(registry.FAMILIES, "gaussian", Poisson())
    X = pd.DataFrame({"calls": [0.0, 1, 2, np.nan, 5, 9], "plan": list("uuvvvv")})
    return X, pd.Series(list("aaabbb"))


def test_it_fits_adds_predicts_saves_and_simulates(table, tmp_path):
    X, y = table
    model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y)
    assert model.network_.table("calls")["rate"].tolist() == [1, 5]
    assert (model.counts_ + model.counts_).moments("calls").total.tolist() == [6, 28]

    rows = pd.DataFrame({"calls": [3, np.nan], "plan": ["u", "u"]})
    joint = np.array([stats.poisson.pmf(3, [1, 5]), [1, 1]]) * [3 / 5, 1 / 5]
    bnens.save(model, tmp_path / "model.bnens")
    for own in (model, bnens.load(tmp_path / "model.bnens")):
        np.testing.assert_allclose(own.predict_proba(rows), joint / joint.sum(axis=1, keepdims=True))
    simulated = bnens.queries.simulate(model, 4000, given={"class": "b"}, random_state=0)
    assert simulated["calls"].mean() == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize("card", ["tan", "kdb"])
def test_learners_give_it_no_arcs(table, card):
    X, y = table
    model = bnens.from_card(card, numeric="gaussian").fit(X.assign(copy=X["plan"]), y)
    assert [set(arc) for arc in model.network_.structure.arcs] == [{"plan", "copy"}]
    assert model.network_.table("calls")["rate"].tolist() == [1, 5]


def test_what_it_does_not_offer_is_refused_by_its_name(table):
    model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(*table)
    with pytest.raises(ParameterError, match="Poisson features, and cannot give their distribution"):
        bnens.queries.query(model, "calls")
    with pytest.raises(StructureError, match="'calls' is Poisson"):
        bnens.interop.to_pgmpy(model)
    with pytest.raises(StructureError, match="the parent of a Poisson one"):
        bnens.ANBClassifier({"calls": ["plan"]}, numeric="gaussian").fit(*table)
