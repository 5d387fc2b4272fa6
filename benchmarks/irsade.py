"""irsADE beside rsADE and AODE on the seven data sets of the thesis's chapter 6, as a Markdown table.

Usage: python benchmarks/irsade.py FOLDER_WITH_THE_FILES
"""

import sys
from pathlib import Path

import pandas as pd

import bnens
from bnens.evaluation import compare_models
from bnens.io import read_table

FILES = ["vote.arff", "glass.arff", "hypothyroid.arff", "magic.csv", "mushroom.arff", "segment.arff", "sick.arff"]
MODELS = ["irsade", "rsade", "aode"]

print("| Data | irsADE | rsADE | AODE | Majority | Ties | rsADE time / irsADE time |\n|---|---|---|---|---|---|---|")
for file in FILES:
    X = read_table(Path(sys.argv[1]) / file)
    y = X.pop(X.columns[-1])
    decisions = bnens.from_card("rsade", n_estimators=500, random_state=0).fit(X, y).decisions_
    ties = (decisions["fork_accuracy"] == decisions["collider_accuracy"]).mean()
    folds = pd.concat(compare_models(MODELS, X, y, random_state=seed).folds for seed in range(5)).groupby("model")
    errors = " | ".join(f"{error:.1%}" for error in folds["error"].mean()[[*MODELS, "majority"]])
    seconds = folds["seconds"].median()
    print(f"| {Path(file).stem} | {errors} | {ties:.0%} | {seconds['rsade'] / seconds['irsade']:.1f} |")
