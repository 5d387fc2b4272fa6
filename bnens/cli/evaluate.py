"""Compare models on held-out rows, by default in 5x2 cross-validation. DATA may follow a saved model."""

import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from bnens.cli._options import add_model_choice, add_training_data
from bnens.cli._splits import add_splits, check_saved_model_flags, chosen_way, refuse_flags, scoring_options
from bnens.exceptions import GroupWarning, ParameterError

if TYPE_CHECKING:
    from bnens.cli._scores import Subject
    from bnens.evaluation import Evaluation


def add_arguments(parser: ArgumentParser) -> None:
    add_training_data(parser)
    add_model_choice(parser, several=True)
    parser.add_argument("--repeats", metavar="N", type=int, help="times to split the rows (default: 5)")
    parser.add_argument("--folds", metavar="N", type=int, help="folds in a split, or periods to test (default: 2)")
    add_splits(parser)


def run(arguments: Namespace) -> None:
    from bnens._storage.archive import is_archive
    from bnens.cli._output import show_json
    from bnens.cli._scores import scores_record, show_scores

    with warnings.catch_warnings(action="ignore", category=GroupWarning):  # the output has the scores for new keys
        result, subject = _score_saved(arguments) if is_archive(arguments.data[0]) else _compare(arguments)
    if arguments.json:
        show_json(scores_record(result, subject))
    else:
        show_scores(result, subject)


def _compare(arguments: Namespace) -> tuple["Evaluation", "Subject"]:
    from bnens.cli._inputs import chosen_models, seed_of
    from bnens.cli._output import note
    from bnens.cli._scores import Subject
    from bnens.cli._split_data import split_data
    from bnens.evaluation import compare_models
    from bnens.evaluation._scoring import any_takes_unlabeled

    way = chosen_way(arguments)
    if way == "--test":
        refuse_flags(arguments, ("repeats", "folds"), "With --test the rows are not split.")
    elif way in ("--time", "--ordered"):
        refuse_flags(arguments, ("repeats",), f"With {way} there is only one way to split the rows.")
    models = chosen_models(arguments)
    options = scoring_options(arguments)
    if arguments.repeats is not None:
        options["n_repeats"] = arguments.repeats
    if arguments.folds is not None:
        options["n_folds"] = arguments.folds
    data = split_data(arguments, unlabeled=any_takes_unlabeled(models.values()))
    result = compare_models(
        models, data.X, data.y, data.weights, random_state=seed_of(arguments), **data.splits, **options
    )
    if result.training_share:
        which = "names" if result.training_share == 1 else "has many of"
        raise ParameterError(f"--test {which} the training rows, on which any model looks good. Give other rows.")
    if any(getattr(model, "class_prior", None) is not None for model in models.values()):
        note(
            "note: The probabilities are for the shares in --class-prior, but the test rows are scored with the "
            "shares that they have. Only ROC AUC is the same for both."
        )
    subject = Subject(
        str(data.y.name), len(data.X), data.X.shape[1], data.column, data.splits.get("times"), arguments.threshold
    )
    return result, subject


def _score_saved(arguments: Namespace) -> tuple["Evaluation", "Subject"]:
    from bnens.cli._decision import with_rule_fitted
    from bnens.cli._inputs import saved_model, weighted_data
    from bnens.cli._scores import Subject
    from bnens.cli._split_data import saved_model_groups
    from bnens.evaluation import compare_models, score_fitted
    from bnens.evaluation._rows import KeptRows
    from bnens.evaluation._scoring import any_takes_unlabeled
    from bnens.evaluation._training_rows import training_share

    file, *paths = arguments.data
    check_saved_model_flags(arguments)
    refuse_flags(arguments, ("seed",), "Nothing is random in scoring a saved model.")
    if not paths:
        raise ParameterError(f"Give the rows to score it on after the model: bnens evaluate {file} DATA.")
    model = with_rule_fitted(saved_model(Namespace(file=file, network_target=arguments.target)), arguments)
    models = {Path(file).name: model}
    options = scoring_options(arguments)
    schema = model.schema_
    unlabeled = any_takes_unlabeled([model])
    frame, y, weights = weighted_data(paths, schema, arguments, arguments.weight, unlabeled=unlabeled)
    X = frame[list(schema.features)]
    share = training_share(model, KeptRows.of(X, y, weights, classes=schema.classes, unlabeled=unlabeled))
    groups = saved_model_groups(arguments, frame, weights, schema, lambda: share > 0)
    subject = Subject(schema.target, len(frame), len(schema.features), groups, None, getattr(model, "threshold_", None))
    score = compare_models if share else score_fitted
    return score(models, X, y, weights, groups=groups, **options), subject._replace(training_share=share)
