"""Compare models by 5x2 cross-validation."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnens.cli._options import add_model_choice, add_training_data

if TYPE_CHECKING:
    import pandas as pd

    from bnens.evaluation import Evaluation

_SIGNIFICANCE = 0.05


def add_arguments(parser: ArgumentParser) -> None:
    add_training_data(parser)
    add_model_choice(parser, several=True)
    parser.add_argument("--repeats", metavar="N", type=int, default=5, help="times to split the rows (default: 5)")
    parser.add_argument("--folds", metavar="N", type=int, default=2, help="folds in a split (default: 2)")


def run(arguments: Namespace) -> None:
    from bnens.cli._inputs import chosen_models, seed_of, training_data
    from bnens.cli._output import say, show_json
    from bnens.evaluation import compare_models

    models = chosen_models(arguments)
    X, y, weights = training_data(arguments)
    result = compare_models(
        models, X, y, weights, n_repeats=arguments.repeats, n_folds=arguments.folds, random_state=seed_of(arguments)
    )
    if arguments.json:
        about = {"target": y.name, "rows": len(X), "repeats": arguments.repeats, "folds": arguments.folds}
        show_json({**about, "summary": result.summary.reset_index(), "comparisons": result.comparisons})
        return
    say(f"{len(X):,} rows, {X.shape[1]:,} features, {len(result.classes)} classes of {y.name!r}\n")
    _show_summary(result, f"{arguments.repeats}x{arguments.folds} cross-validation: mean (95% interval)")
    _show_tests(result)
    _show_constant_models(result)


def _show_summary(result: "Evaluation", title: str) -> None:
    from bnens.cli._output import show_table

    rows = []
    for name, scores in result.summary.sort_values("error", kind="stable").iterrows():
        percentages = [_as_percentage(scores, metric) for metric in ("error", "balanced_accuracy")]
        losses = [_as_decimal(scores, metric) for metric in ("log_loss", "brier")]
        rows.append([name, *percentages, *losses])
    show_table(title, ["model", "error", "balanced accuracy", "log loss", "Brier score"], rows)


def _as_percentage(scores: "pd.Series", metric: str) -> str:
    mean, low, high = 100 * scores[[metric, f"{metric}_low", f"{metric}_high"]]
    return f"{mean:.1f}% ({low:.1f}-{high:.1f})"


def _as_decimal(scores: "pd.Series", metric: str) -> str:
    mean, low, high = scores[[metric, f"{metric}_low", f"{metric}_high"]]
    return f"{mean:.3f} ({low:.2f}-{high:.2f})"


def _show_tests(result: "Evaluation") -> None:
    from bnens.cli._output import show_table

    best = result.summary["error"].idxmin()
    rows = []
    for test in result.comparisons.query("metric == 'error'").sort_values("difference", key=abs).itertuples():
        if best not in (test.model, test.other):
            continue
        rival = test.other if test.model == best else test.model
        p_value = "<0.001" if test.p_value < 0.001 else f"{test.p_value:.3f}"
        verdict = "worse" if test.p_value < _SIGNIFICANCE else "no clear difference"
        rows.append((rival, f"{100 * abs(test.difference):+.1f}", p_value, verdict))
    title = f"Paired tests against {best}, which has the lowest error"
    show_table(title, ["model", "points of error", "p", "verdict"], rows)


def _show_constant_models(result: "Evaluation") -> None:
    from bnens.cli._output import say
    from bnens.evaluation import BASELINE

    for name, probabilities in result.probabilities.items():
        predicted = probabilities.argmax(axis=2)
        first = predicted.flat[0]
        if name != BASELINE and (predicted == first).mean() > 0.999:
            say(f"{name} nearly always predicts {str(result.classes[first])!r}, whatever the row.")
