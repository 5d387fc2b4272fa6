"""Save a small model of each kind that needs format 2, with its probabilities. A model that is here already stays."""

import json
from pathlib import Path

import numpy as np

import bnens
from bnens.io import read_table

FOLDER = Path(__file__).parent
X = read_table(FOLDER.parent / "format_1/table.csv", missing=-999)
y = X.pop("outcome")
NUMBERS = list(X.select_dtypes("number"))
SHARES = np.random.default_rng(0).dirichlet(np.full(y.nunique(), 5))


def card(name, **overrides):
    return lambda: bnens.from_card(name, **overrides).fit(X, y)


def expert_prior():
    prior = bnens.Prior.from_network(bnens.NaiveBayesClassifier().fit(X[::2], y[::2]).network_, 10)
    return bnens.NaiveBayesClassifier(prior=prior).fit(X, y)


def posterior_draws():
    model = bnens.TANClassifier().fit(X, y)
    return bnens.bayes.from_posterior(model, bnens.bayes.sample_posterior(model, draws=5, random_state=0))


MODELS = {
    "a2de": card("a2de"),
    "bayesian_tan": card("bayesian_tan", n_estimators=4, random_state=0),
    "boosted_forest": card("boosted_forest", n_estimators=5, max_rounds=10, random_state=0),
    "class_weights": lambda: bnens.TANClassifier().fit(X, y, np.where(y == y[0], 7.5, 1)),
    "decision": lambda: bnens.DecisionClassifier("nb", costs={(y[0], y[0]): 0.5}, class_prior=SHARES).fit(X, y),
    "expert_prior": expert_prior,
    "gaussian_tan": card("gaussian_tan"),
    "hill_climbing": card("hill_climbing"),
    "own_cuts": card("nb", numeric={NUMBERS[0]: [0.5, 1.5], NUMBERS[1]: "gaussian"}),
    "own_models": lambda: bnens.EnsembleClassifier(["nb", "gaussian_nb"], weights=[1, 2]).fit(X, y),
    "own_structures": lambda: bnens.EnsembleClassifier([{0: [1]}, {2: [0]}], combiner="stacked").fit(X, y),
    "posterior_draws": posterior_draws,
    "predictive": card("gaussian_tan", estimate="predictive"),
    "scorecard": card("scorecard", n_pairs=1, random_state=0),
    "selection_function": card("irsade", n_estimators=2, selection=lambda statistics, features: "fork", random_state=0),
    "weighted_aode": card("weighted_aode"),
}

if __name__ == "__main__":
    index = FOLDER / "probabilities.json"
    expected = json.loads(index.read_text("utf-8")) if index.exists() else {}
    for name, fit in MODELS.items():
        if name not in expected:
            model = fit()
            bnens.save(model, FOLDER / f"{name}.bnens")
            expected[name] = model.predict_proba(X[:4]).tolist()
    lines = [f"{json.dumps(name)}: {json.dumps(rows)}" for name, rows in sorted(expected.items())]
    index.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
