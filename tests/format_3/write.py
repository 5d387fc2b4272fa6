"""Save a small model of each kind that the earlier folders lack, with its probabilities. One that is here stays."""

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


MODELS = {
    "boosted_rare_level": on_interacting_rows(bnens.BoostedForestClassifier(5, max_rounds=20, random_state=0)),
    "forest_per_state": lambda: bnens.BayesForestClassifier(2, random_state=0).fit(X, y),
    "product_priors": lambda: bnens.EnsembleClassifier([{0: [1]}, {2: [0]}], combiner="product").fit(X, y),
    "scorecard_unknown": lambda: bnens.ScorecardClassifier(random_state=0).fit(X, y),
    "set_aside": lambda: bnens.TANClassifier().fit(X.assign(color=[f"user{row}@example.org" for row in X.index]), y),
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
