"""What Shapley values cost, in predictions, and how far they are from those of many random orders.

python benchmarks/jobs/shapley.py TABLE.parquet ... [--cards boosted_forest tan] [--rows 4000]

The model is fitted on a sample of the rows. The error is the sum of the absolute differences over the sum of the
absolute values, for the predicted class of 12 rows. The reference scores 4,096 coalitions, so it has some error itself.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import cpu_seconds

import bnens
from bnens._core.learners.shapley import log_odds
from bnens._core.networks.scores import Scores
from bnens._core.nodes.coalitions import about, copies
from bnens._estimators.access import fitted_model

_TIMED_ROWS, _CHECKED_ROWS, _COALITIONS = 1000, 12, 4096


def error_of(model: object, X: pd.DataFrame) -> float:
    fitted = fitted_model(model)
    features = fitted.used_features
    coalitions = about(_COALITIONS, len(features), seed=1)
    logs = fitted.log_proba(copies(fitted.schema, fitted.encode(X), features, coalitions.masks))
    worths = log_odds(Scores.of_logs(logs.reshape(len(coalitions.masks), len(X), -1)))
    reference = coalitions.values(worths[:, np.arange(len(X)), worths[-1].argmax(axis=1)]).T
    return np.abs(bnens.explain(model, X)[list(features)].to_numpy() - reference).sum() / np.abs(reference).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--cards", nargs="+", default=["boosted_forest"])
    parser.add_argument("--rows", type=int, default=4000)
    arguments = parser.parse_args()
    print("| Table | Model | Milliseconds a row | Predictions | Error |\n|---|---|---|---|---|")
    for path in arguments.tables:
        table = pd.read_parquet(path)
        table = table.sample(min(len(table), 2 * arguments.rows), random_state=0)
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
        rows = X.sample(_TIMED_ROWS, replace=True, random_state=0)
        for card in arguments.cards:
            model = bnens.from_card(card)
            model.set_params(**{key: 0 for key in model.get_params() if key == "random_state"})
            model.fit(X[: arguments.rows], y[: arguments.rows])
            seconds = cpu_seconds(partial(bnens.explain, model, rows), repeats=2)
            ratio = seconds / cpu_seconds(partial(model.predict_proba, rows))
            error = error_of(model, rows[:_CHECKED_ROWS])
            cells = path.stem, card, f"{1000 * seconds / _TIMED_ROWS:.2f}", f"{ratio:.0f}", f"{error:.1%}"
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
