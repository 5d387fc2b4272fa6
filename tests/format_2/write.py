"""Save a small model of each kind that `format_1` lacks, with its probabilities. A model that is here already stays."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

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


def grouped_posterior():
    """Draws from the prior have the form of a posterior, and need no sampler."""
    import pymc as pm

    model = bnens.NaiveBayesClassifier().fit(X[["color", "member"]], y)
    with bnens.bayes.to_pymc(model, X[["color", "member", "grade"]], y, groups="grade"):
        draws = pm.sample_prior_predictive(4, random_seed=0)
    return bnens.bayes.from_posterior(model, draws.prior)


def gaussian_draws():
    model = card("gaussian_tan")()
    return bnens.bayes.from_posterior(model, bnens.bayes.sample_posterior(model, draws=2, random_state=0))


def ensemble_draws():
    model = card("irsade", n_estimators=2, random_state=0)()
    posterior = bnens.bayes.sample_posterior(model, X, y, draws=2, predictive=None, random_state=0)
    return bnens.bayes.from_posterior(model, posterior)


def imported():
    return bnens.interop.from_pgmpy(bnens.interop.to_pgmpy(bnens.TANClassifier().fit(X, y)), "outcome")


def on_interacting_rows(model, n_classes=2):
    """Fitted on rows whose class depends on two columns together, so that pairs and boosted tables are worth adding."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: column.iloc[random.integers(len(X), size=600)].array for name, column in X.items()})
    score = 2.0 * ((rows["height"] > 0) == rows["member"]) + (rows["weight"] - 8) / 2 + random.normal(0, 0.3, len(rows))
    labels = pd.qcut(score.fillna(0), n_classes, labels=False).rename("outcome")
    return lambda: model.fit(rows, labels)


def boosted(**arguments):
    return bnens.BoostedForestClassifier(n_estimators=5, max_rounds=30, random_state=0, **arguments)


def bagged(estimator):
    """A wrapper keeps its estimator's arguments in the form in which they were given."""
    return lambda: bnens.BootstrapEnsembleClassifier(estimator, 2, random_state=0).fit(X, y)


def combined(combiner, **arguments):
    return lambda: bnens.EnsembleClassifier([{0: [1]}, {2: [0]}], combiner=combiner, **arguments).fit(X, y)


def decided(estimator, **rule):
    return lambda: bnens.DecisionClassifier(estimator, **rule).fit(X, y)


def own_learner(statistics):
    return bnens.Structure.fork(*statistics.features[:3])


MODELS = {
    "a2de": card("a2de"),
    "arc_constraints": card("tan", required=[("size", "color")], forbidden=[("weight", "size")]),
    "arc_list": bagged(bnens.ANBClassifier([("size", "color")])),
    "bayesian_tan": card("bayesian_tan", n_estimators=4, random_state=0),
    "boosted_forest": card("boosted_forest", n_estimators=5, max_rounds=10, random_state=0),
    "boosted_monotone": on_interacting_rows(boosted(monotone={"weight": 1})),
    "boosted_three_classes": on_interacting_rows(boosted(), n_classes=3),
    "class_weights": lambda: bnens.TANClassifier().fit(X, y, np.where(y == y[0], 7.5, 1)),
    "decision": lambda: bnens.DecisionClassifier("nb", costs={(y[0], y[0]): 0.5}, class_prior=SHARES).fit(X, y),
    "decision_gain": on_interacting_rows(bnens.DecisionClassifier("tan", costs={"gain": 10, "cost": 1}, positive=1)),
    "decision_shifted_forest": decided(bnens.BayesForestClassifier(2, random_state=0), class_prior=SHARES),
    "decision_threshold": decided("nb", threshold=0.001, positive="high"),
    "ensemble_draws": ensemble_draws,
    "expert_prior": expert_prior,
    "frequencies": lambda: bnens.TANClassifier(weight_kind="frequency").fit(X, y, 1 + np.arange(len(X)) % 3),
    "gaussian_draws": gaussian_draws,
    "gaussian_tan": card("gaussian_tan"),
    "graph": lambda: bnens.EnsembleClassifier([nx.DiGraph([("size", "color")]), {2: [0]}]).fit(X, y),
    "grouped_posterior": grouped_posterior,
    "hill_climbing": card("hill_climbing"),
    "importances": lambda: bnens.BayesForestClassifier(2, random_state=0).fit(X, y, 10 + 7.5 * (np.arange(len(X)) % 4)),
    "imported": imported,
    "max_rule": combined("max"),
    "missing_category": card("nb", missing="category", numeric={"size": bnens.Discretizer("quantile", n_bins=3)}),
    "mixed_ade": card("gaussian_irsade", n_estimators=4, random_state=0),
    "model_string": bagged(bnens.ANBClassifier("[outcome][size][color|size:outcome]")),
    "own_cuts": card("nb", numeric={NUMBERS[0]: [0.5, 1.5], NUMBERS[1]: "gaussian"}),
    "own_learner": lambda: bnens.EnsembleClassifier([own_learner, {2: [0]}]).fit(X, y),
    "own_models": lambda: bnens.EnsembleClassifier(["nb", "gaussian_nb"], weights=[1, 2]).fit(X, y),
    "own_structures": lambda: bnens.EnsembleClassifier([{0: [1]}, {2: [0]}], combiner="stacked").fit(X, y),
    "posterior_draws": posterior_draws,
    "predictive": card("gaussian_tan", estimate="predictive"),
    "product_rule": combined("product", weights=[1, 3]),
    "scorecard": card("scorecard", n_pairs=1, random_state=0),
    "scorecard_monotone": on_interacting_rows(bnens.ScorecardClassifier(monotone={"weight": 1}, random_state=0)),
    "scorecard_pairs": on_interacting_rows(bnens.ScorecardClassifier(n_pairs=2, random_state=0)),
    "selection_function": card("irsade", n_estimators=2, selection=lambda statistics, features: "fork", random_state=0),
    "shared_schema": lambda: bnens.EnsembleClassifier(["nb", "tan"]).fit(X, y),
    "superparent_tan": card("superparent_tan"),
    "vote_rule": combined("vote"),
    "weighted_a2de": card("a2de", weighting="information"),
    "weighted_aode": card("weighted_aode"),
}


def read_index(path):
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def write_index(path, entries):
    lines = [f"{json.dumps(name)}: {json.dumps(rows)}" for name, rows in sorted(entries.items())]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    probabilities, answers = read_index(FOLDER / "probabilities.json"), read_index(FOLDER / "answers.json")
    for name, fit in MODELS.items():
        if name not in probabilities:
            model = fit()
            bnens.save(model, FOLDER / f"{name}.bnens")
            probabilities[name] = model.predict_proba(X[:4]).tolist()
            if isinstance(model, bnens.DecisionClassifier):  # its rule shows only in its answers
                answers[name] = model.predict(X).tolist()
            write_index(FOLDER / "probabilities.json", probabilities)
            write_index(FOLDER / "answers.json", answers)
