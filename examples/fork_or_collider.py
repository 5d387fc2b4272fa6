"""From a fork and a collider, through posterior predictive checks, to a choice and its uncertainty.

The patients are made up. Flu and a cold strike independently. Either gives the frail a fever, and it takes both to
give one to the robust.
"""

import arviz as az
import numpy as np
import pandas as pd

import bnens
from bnens import bayes

random = np.random.default_rng(0)
frail = random.random(2000) < 0.4
flu = random.random(2000) < np.where(frail, 0.5, 0.3)
cold = random.random(2000) < 0.45
fever = random.random(2000) < np.where(np.where(frail, flu | cold, flu & cold), 0.9, 0.1)
X = pd.DataFrame({"fever": fever, "flu": flu, "cold": cold})
y = pd.Series(np.where(frail, "frail", "robust"), name="health")

models = {
    "naive": bnens.NaiveBayesClassifier().fit(X, y),
    "fork": bnens.ANBClassifier("fork", features=["fever", "flu", "cold"]).fit(X, y),
    "collider": bnens.ANBClassifier("collider", features=["fever", "flu", "cold"]).fit(X, y),
}

for name, model in models.items():
    flagged = bayes.check(model, X, y, random_state=0).query("flagged")
    print(f"\nWhat the {name} network cannot reproduce:")
    print(flagged[["features", "observed", "expected", "advice"]].round(3).to_string() if len(flagged) else "nothing")

ranking = bayes.compare(models, X, y)
print(f"\nLeave-one-out log p(health | symptoms):\n{ranking.round(1)}")

chosen = models[ranking.index[0]]
posterior = bayes.sample_posterior(chosen, random_state=0)
print(f"\n{az.summary(posterior, var_names=['p_flu'])[['mean', 'sd']]}")

patient = pd.DataFrame({"fever": [False], "flu": [True], "cold": [None]})
lower, upper = bayes.predict_interval(chosen, patient, random_state=0)
print(f"\nFlu without fever: P(frail) = {chosen.predict_proba(patient)[0, 0]:.2f}", end=" ")
print(f"(90% interval {lower[0, 0]:.2f} to {upper[0, 0]:.2f})")
