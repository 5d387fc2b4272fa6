"""Fit irsADE to the wine data, look at its sign decisions, and compare it with other models."""

import bnens
from bnens.datasets import load_sample
from bnens.evaluation import compare_models

X = load_sample("wine")
y = X.pop("class")

model = bnens.from_card("irsade", random_state=0).fit(X, y)
print("The triples with the most synergy and the most redundancy:")
print(model.decisions_.sort_values("interaction_information").iloc[[-1, -2, 1, 0]].to_string())

print("\n5x2 cross-validation:")
print(compare_models(["irsade", "rsade", "nb", "aode"], X, y))
