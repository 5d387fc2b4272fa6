"""A classifier's docstring lists the attributes that fitting gives it, and no others."""

import inspect

import pytest
from numpydoc.docscrape import NumpyDocString

import bnens
from bnens._estimators.training import seeded
from tests.helpers import CARDS, table_for

CLASSIFIERS = [name for name in bnens.__all__ if name.endswith("Classifier")]


def fitted(model):
    return seeded(model, 0).fit(*table_for(model, 0))


def sampled(card):
    model = fitted(bnens.from_card(card))
    X, y = table_for(model, 0)
    posterior = bnens.bayes.sample_posterior(model, X, y, draws=4, chains=1, random_state=0)
    return bnens.bayes.from_posterior(model, posterior)


def fitted_models(name):
    """The class's cards. A class that has no card gets models that between them have all its attributes."""
    if name == "PosteriorClassifier":
        return [sampled("fork_ade")]
    if name == "DecisionClassifier":
        models = [bnens.DecisionClassifier(card) for card in ("scorecard", "bayesian_tan", "fork_ade")]
    elif name == "EnsembleClassifier":
        X, _ = table_for(bnens.NaiveBayesClassifier(), 0)
        models = [bnens.EnsembleClassifier(["nb"]), bnens.EnsembleClassifier([bnens.Structure.naive(X.columns)])]
    else:
        models = [model for model in map(bnens.from_card, CARDS) if type(model).__name__ == name]
    return [fitted(model) for model in models]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_listed_attributes_are_the_fitted_ones(name):
    listed = [entry.name for entry in NumpyDocString(inspect.getdoc(getattr(bnens, name)))["Attributes"]]
    found = {key for model in fitted_models(name) for key in dir(model) if key.endswith("_") and key[0] != "_"}
    assert sorted(listed) == sorted(found)
