"""Compare models by 5x2 cross-validation."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnens.cli._options import add_model_choice, add_training_data

if TYPE_CHECKING:
    from bnens.evaluation import Evaluation

_LEVEL = 0.05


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


def _show_summary(result: "Evaluation", title: str) -> None:
    from bnens.cli._output import show_table
    from bnens.evaluation import METRICS

    rows = []
    for name, row in result.summary.sort_values("error", kind="stable").iterrows():
        figures = [row[[metric, f"{metric}_low", f"{metric}_high"]] for metric in METRICS]
        percents = ["{:.1f}% ({:.1f}-{:.1f})".format(*100 * part) for part in figures[:2]]
        rows.append([name, *percents, *("{:.3f} ({:.2f}-{:.2f})".format(*part) for part in figures[2:])])
    show_table(title, ["model", "error", "balanced accuracy", "log loss", "Brier score"], rows)


def _show_tests(result: "Evaluation") -> None:
    from bnens.cli._output import say, show_table
    from bnens.evaluation import BASELINE

    best = result.summary["error"].idxmin()
    rows = []
    for test in result.comparisons.query("metric == 'error'").sort_values("difference", key=abs).itertuples():
        if best in (test.model, test.other):
            p_value = "<0.001" if test.p_value < 0.001 else f"{test.p_value:.3f}"
            verdict = "worse" if test.p_value < _LEVEL else "no clear difference"
            rows.append(
                (
                    test.other if test.model == best else test.model,
                    f"{100 * abs(test.difference):+.1f}",
                    p_value,
                    verdict,
                )
            )
    show_table(
        f"Paired tests against {best}, which has the lowest error", ["model", "points of error", "p", "verdict"], rows
    )
    for name, probabilities in result.probabilities.items():
        predicted = probabilities.argmax(axis=2)
        if name != BASELINE and (predicted == predicted.flat[0]).mean() > 0.999:
            say(f"{name} nearly always predicts {str(result.classes[predicted.flat[0]])!r}, whatever the row.")
