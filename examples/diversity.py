"""A random forest and irsADE side by side: how their members differ, and what that buys."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import bnens
from bnens import diversity
from bnens.datasets import load_sample
from bnens.members import member_predictions, member_probabilities

X = load_sample("breast_cancer")
y = X.pop("class")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)

measures, losses = {}, {}
for name, model in {
    "random forest": RandomForestClassifier(50, random_state=0),
    "irsADE": bnens.from_card("irsade", random_state=0),
}.items():
    model.fit(X_train, y_train)
    summary = diversity.summary(y_test, member_predictions(model, X_test))
    measures[name] = summary["value"]
    losses[name] = diversity.ambiguity_decomposition(y_test, member_probabilities(model, X_test))._asdict()

print(pd.DataFrame(measures).round(3).join(summary["more_diverse"]))
print("\nThe ensemble's Brier score is its members' mean score, less their ambiguity:")
print(pd.DataFrame(losses).round(3))
