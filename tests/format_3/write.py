"""Save a small model of each kind, with its probabilities. One that is here already stays as it is."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import bnens
from bnens.io import read_table

FOLDER = Path(__file__).parent
X = read_table(FOLDER.parent / "format_1/table.csv", missing=-999)
y = X.pop("outcome")


def on_interacting_rows(model):
    """Fitted on rows whose class depends on two columns together, and of which two have a rare color."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: column.iloc[random.integers(len(X), size=600)].array for name, column in X.items()})
    rows["color"] = rows["color"].astype(object).mask(rows["color"] == X["color"][0], "other")
    rows.loc[:1, "color"] = X["color"][0]
    score = 2.0 * ((rows["height"] > 0) == (rows["color"] == "other")) + random.normal(0, 0.7, len(rows))
    return lambda: model.fit(rows, (score > 1).rename("outcome"))


def on_table(model, sample_weight=None):
    return lambda: model.fit(X, y, sample_weight)


def on_rings(model):
    """Fitted on rows whose class is a ring in the plane of two numbers, which Gaussian members see best."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: column.iloc[random.integers(len(X), size=200)].array for name, column in X.items()})
    numbers = rows.select_dtypes("number").columns[:2]
    rows[numbers] = random.normal(size=(len(rows), len(numbers))).round(1)
    return lambda: model.fit(rows, (np.linalg.norm(rows[numbers], axis=1) // 0.8 % 2).astype(int))


def on_weekends(model):
    """Fitted with dates for heights, of which weekends have one class. Later heights count as seconds since 1970."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: column.iloc[random.integers(len(X), size=300)].array for name, column in X.items()})
    rows["height"] = pd.date_range("1969-12-01", "1970-02-01", periods=len(rows), tz="America/New_York")
    return lambda: model.fit(rows, (rows["height"].dt.day_of_week >= 5) ^ (random.random(len(rows)) < 0.1))


def on_messages(model):
    """Fitted on rows whose color is a short text."""
    return lambda: model.fit(X.assign(color=X["color"].astype(str) + " and " + y.astype(str)), y)


def with_draws(model):
    def fit():
        model.fit(X, y)
        posterior = bnens.bayes.sample_posterior(model, draws=4, chains=2, random_state=0)
        return bnens.bayes.from_posterior(model, posterior)

    return fit


def converted(name):
    """A model of the earlier folder, where making it again would take NUTS or pgmpy."""
    return lambda: bnens.load(FOLDER.parent / f"format_2/{name}.bnens")


MODELS = {
    "a2de": on_table(bnens.AODEClassifier(n_parents=2, weighting="information")),
    "ade": on_table(bnens.ADEClassifier()),
    "bagged": on_table(bnens.BootstrapEnsembleClassifier("tan", 2, combiner="bks", random_state=0)),
    "bayesian_tan": on_table(bnens.BayesianTANClassifier(4, random_state=0)),
    "boosted_calendar": on_weekends(bnens.BoostedForestClassifier(5, max_rounds=5, random_state=0)),
    "boosted_intervals": on_table(bnens.BoostedForestClassifier(5, max_rounds=5, random_state=0)),
    "boosted_words": on_messages(
        bnens.BoostedForestClassifier(5, max_rounds=5, text_features=["color"], random_state=0)
    ),
    "boosted_rare_level": on_interacting_rows(bnens.BoostedForestClassifier(5, max_rounds=20, random_state=0)),
    "decision": on_table(bnens.DecisionClassifier("aode", class_prior=dict.fromkeys(y.unique(), 1 / y.nunique()))),
    "diverse": on_table(bnens.DiverseNetworksClassifier(3, random_state=0)),
    "draws": with_draws(bnens.TANClassifier(numeric="gaussian")),
    "evidence": on_table(bnens.EnsembleClassifier([{0: [1]}, {2: []}], combiner="evidence", missing="category")),
    "forest": on_table(bnens.BayesForestClassifier(2, random_state=0)),
    "gaussian_network": on_table(bnens.GaussianNetworkClassifier()),
    "gaussian_mixture": on_rings(bnens.from_card("gaussian_mixture").set_params(n_estimators=5, random_state=0)),
    "geometric": on_table(bnens.EnsembleClassifier([{0: [1]}, {2: [0]}], combiner="geometric", weights=[1, 3])),
    "greedy_ade": on_interacting_rows(bnens.from_card("greedy_ade", n_estimators=4, random_state=0)),
    "grouped": converted("grouped_posterior"),
    "hill_climbing": on_table(bnens.HillClimbingClassifier()),
    "imported": converted("imported"),
    "kdb_weighted": on_table(bnens.KDBClassifier(), 1 + np.arange(len(y)) % 3 / 2),
    "latent": on_table(bnens.NetworkClassifier(latent={"z": 2}, random_state=0)),
    "local": on_table(bnens.SubspaceADEClassifier(2, combiner="local", random_state=0)),
    "multinomial_nb": on_messages(bnens.from_card("multinomial_nb", text_features=["color"])),
    "network": on_table(bnens.NetworkClassifier(required=[("color", "outcome")], random_state=0)),
    "own_models": on_table(bnens.EnsembleClassifier(["nb", "gaussian_nb"], weights=[1, 3])),
    "own_structure": on_table(bnens.ANBClassifier({0: [1]})),
    "perceptrons": on_table(bnens.NegativeCorrelationClassifier(2, max_iter=5, random_state=0)),
    "product_priors": on_table(bnens.EnsembleClassifier([{0: [1]}, {2: [0]}], combiner="product")),
    "pruned": on_table(bnens.PrunedEnsembleClassifier(bnens.SubspaceADEClassifier(3), 2, random_state=0)),
    "scorecard": on_table(bnens.ScorecardClassifier(random_state=0)),
    "scorecard_scaled": on_interacting_rows(
        bnens.ScorecardClassifier(scale=(600, 50, 20), n_pairs=1, special_values={"height": [0]}, random_state=0)
    ),
    "semi_supervised": lambda: bnens.SemiSupervisedClassifier().fit(X, y.astype(object).mask(X.index % 3 == 0)),
    "sets": on_table(bnens.DecisionClassifier("nb", abstain=0.3, coverage=0.8, by_class=True)),
    "set_aside": lambda: bnens.TANClassifier().fit(X.assign(color=[f"user{row}@example.org" for row in X.index]), y),
    "stacked": on_table(bnens.SubspaceADEClassifier(2, combiner="stacked", random_state=0)),
    "subspaces": on_table(bnens.SubspaceEnsembleClassifier(n_estimators=2, random_state=0)),
}

if __name__ == "__main__":
    index = FOLDER / "probabilities.json"
    probabilities = json.loads(index.read_text("utf-8")) if index.exists() else {}
    for name, fit in MODELS.items():
        if name not in probabilities:
            model = fit()
            bnens.save(model, FOLDER / f"{name}.bnens")
            probabilities[name] = model.predict_proba(X[:8]).tolist()
    lines = [f"{json.dumps(name)}: {json.dumps(rows)}" for name, rows in sorted(probabilities.items())]
    index.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
