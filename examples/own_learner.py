"""A structure learner of your own, from public names only: each feature takes its best earlier parent, if any helps."""

import bnens
from bnens import bayes
from bnens.datasets import load_sample


def best_earlier_parent(statistics: bnens.Statistics) -> bnens.Structure:
    order = sorted(statistics.features, key=lambda name: -statistics.information(name, statistics.target))
    parents = {}
    for position, child in enumerate(order):
        candidates = [[], *([earlier] for earlier in order[:position])]
        scores = [statistics.log_evidence(child, candidate) for candidate in candidates]
        parents[child] = candidates[scores.index(max(scores))]
    return bnens.Structure(parents)


if __name__ == "__main__":
    X = load_sample("wine")
    y = X.pop("class")
    model = bnens.ANBClassifier(best_earlier_parent).fit(X, y)
    print(model.network_.structure.arcs)
    print(bnens.explain(model, X[:2]).round(2))
    print(bayes.predict_interval(model, X[:2], train=(X, y), random_state=0))
