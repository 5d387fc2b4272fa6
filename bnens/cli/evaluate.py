"""`bnens evaluate`: held-out scores, of cards or of a saved model, as text or as JSON."""

import shlex
import textwrap
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.labels import format_number, plain
from bnens._core.data.dataset import Dataset
from bnens._core.data.keys import keys_phrase
from bnens._core.data.schema import input_names
from bnens._core.data.splitting import N_FOLDS, N_REPEATS
from bnens._storage.archive import is_archive
from bnens.cli._arguments import refuse_flags
from bnens.cli._models import chosen_metric, chosen_models, saved_model, with_rule_fitted
from bnens.cli._output import note, say, show_json, show_table
from bnens.cli._tables import read_split, saved_model_groups, weighted_data
from bnens.evaluation import BASELINE, METRICS, Evaluation, compare_models, gains_table, score_fitted, threshold_table
from bnens.evaluation._arguments import Settings, any_takes_unlabeled, read_test_rows
from bnens.evaluation._fitted import training_share
from bnens.evaluation._metrics import (
    ABSTAINING_FIGURES,
    DESCRIPTIONS,
    PERCENTAGE_METRICS,
    RANKING_METRICS,
    SET_FIGURES,
    coverage_by_class,
)
from bnens.evaluation._models import Comparison
from bnens.evaluation._result import can_rank, ranked_names, splitting_of, tested_rows, training_rows_sentence
from bnens.exceptions import GroupWarning, ParameterError

_SIGNIFICANCE = 0.05
_WIDTH = 100
_NAME_WIDTH = 20
_TOP_SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)
_BASIC_METRICS = ("log_loss", "error", "balanced_accuracy", "brier")


class Subject(NamedTuple):
    """What was evaluated.

    Attributes
    ----------
    column : that of the groups or the times, as it was read
    threshold : the one that the models were given
    training_share : the share of the rows that a saved model learned from. If any, its settings were cross-validated
    """

    data: Dataset
    column: pd.Series | None
    threshold: float | None
    training_share: float = 0.0


def run(arguments: Namespace) -> None:
    with warnings.catch_warnings(action="ignore", category=GroupWarning):  # the output has the scores for new keys
        result, subject = _score_saved(arguments) if is_archive(arguments.data[0]) else _compare(arguments)
    if arguments.json:
        show_json(_scores_record(result, subject))
    else:
        _show_scores(result, subject)


def _compare(arguments: Namespace) -> tuple[Evaluation, Subject]:
    if arguments.test:
        refuse_flags(arguments, ("repeats", "folds"), "With --test the rows are not split.")
    elif arguments.time is not None or arguments.ordered:
        way = "--ordered" if arguments.ordered else "--time"
        refuse_flags(arguments, ("repeats",), f"With {way} there is only one way to split the rows.")
    models = chosen_models(arguments)
    settings = Settings.of(models.values(), chosen_metric(arguments))
    data, splitting, reading = read_split(
        arguments,
        models.values(),
        unlabeled=any_takes_unlabeled(models.values()),
        n_folds=N_FOLDS if arguments.folds is None else arguments.folds,
        n_repeats=N_REPEATS if arguments.repeats is None else arguments.repeats,
    )
    result = Comparison.of(models, data, settings, arguments.positive).run(splitting)
    if result.training_share:
        which = "names" if result.training_share == 1 else "has many of"
        raise ParameterError(f"--test {which} the training rows, on which any model looks good. Give other rows.")
    if any(getattr(model, "class_prior", None) is not None for model in models.values()):
        note(
            "note: The probabilities are for the shares in --class-prior, but the test rows are scored with the "
            "shares that they have. Only ROC AUC is the same for both."
        )
    return result, Subject(data, reading.column, arguments.threshold)


def _score_saved(arguments: Namespace) -> tuple[Evaluation, Subject]:
    file, *paths = arguments.data
    fitting = ("model", "set", "ignore", "categorical", "numeric", "text", "not_missing", "weight_kind")
    refuse_flags(arguments, fitting, "A saved model has been fitted already, and knows its columns.")
    splitting = ("time", "ordered", "test", "repeats", "folds")
    refuse_flags(arguments, splitting, "A saved model is scored on all the rows that follow it.")
    refuse_flags(arguments, ("seed",), "Nothing is random in scoring a saved model.")
    if not paths:
        raise ParameterError(f"Give the rows to score it on after the model: bnens evaluate {file} DATA.")
    model = with_rule_fitted(saved_model(Namespace(file=file, network_target=arguments.target)), arguments)
    models = {Path(file).name: model}
    metric = chosen_metric(arguments)
    schema = model.schema_
    unlabeled = any_takes_unlabeled([model])
    frame, y, weights = weighted_data(paths, schema, arguments, arguments.weight, unlabeled=unlabeled)
    X = frame[list(input_names(schema))]
    data = read_test_rows(X, y, weights, classes=schema.classes, unlabeled=unlabeled)
    share = training_share(model, data)
    groups = saved_model_groups(arguments, frame, weights, schema, lambda: share > 0)
    score = compare_models if share else score_fitted
    result = score(models, X, y, weights, groups=groups, metric=metric, positive=arguments.positive)
    return result, Subject(data, groups, getattr(model, "threshold_", None), share)


# Showing the result


def _scores_record(result: Evaluation, subject: Subject) -> dict[str, Any]:
    splitting = splitting_of(result)
    new_keys = result.new_keys
    return {
        "training_share": subject.training_share,
        "target": subject.data.target,
        "rows": subject.data.given.n_given,
        "repeats": splitting.n_repeats,
        "folds": splitting.n_folds,
        "summary": result.summary.reset_index(),
        "comparisons": result.comparisons,
        "splitting": result.splitting,
        "tested_rows": len(np.unique(result.held_out().rows)),
        "metric": result.metric,
        "best": result.best,
        "positive": result.positive,
        "fold_scores": result.folds.drop(columns="seconds"),
        "gains": gains_table(result) if can_rank(result) else None,
        "thresholds": threshold_table(result) if can_rank(result) else None,
        "key": result.key,
        "new_keys": None if new_keys is None else _scores_record(new_keys, subject),
    }


def _show_scores(result: Evaluation, subject: Subject) -> None:
    if subject.training_share:
        warning = training_rows_sentence(subject.training_share)
        _paragraph(f"{warning} So its settings are cross-validated on them instead.")
    data = subject.data
    about = f"{data.given.n_given:,} rows, {len(data.table.names):,} features, {len(result.classes)} classes"
    _say(f"{about} of {data.target!r}")
    if tested_rows(result).has_copies:
        _say("Some rows are copies of others. Copies are never split, and count as one observation.")
    say()
    if result.new_keys is not None:
        _show_keys(result, result.new_keys)
    column = "" if subject.column is None else repr(subject.column.name)
    title = splitting_of(result).title(len(result.held_out().rows), column)
    _show_summary(result, _BASIC_METRICS, f"{title} (95% interval)")
    _show_rankings(result)
    _show_uncertainty(result)
    if result.splitting == "times":
        _show_periods(result, subject)
    for metric in dict.fromkeys([result.metric] if result.costs is None else [result.metric, "cost"]):
        _show_tests(result, metric)
    if can_rank(result):
        _show_gains(result)
        if "abstained" not in result.summary:  # no one threshold is such a model's rule
            _show_thresholds(result, subject.threshold)
    _show_constant_models(result)


def _say(text: str) -> None:
    say(textwrap.fill(text, _WIDTH))


def _paragraph(text: str) -> None:
    _say(text)
    say()


def _show_table(title: str, header: list[str], rows: list[list[Any]]) -> None:
    show_table(textwrap.fill(title, _WIDTH), header, rows)


# The scores


def _show_summary(result: Evaluation, metrics: tuple[str, ...], title: str) -> None:
    rows = []
    for name in ranked_names(result.summary, result.metric):
        figures = [_with_interval(result.summary.loc[name], metric) for metric in metrics]
        if any(figures) or metrics[0] in METRICS:
            rows.append([textwrap.fill(name, _NAME_WIDTH), *figures])
    _show_table(title, ["model", *(DESCRIPTIONS[metric].words for metric in metrics)], rows)


def _show_keys(known: Evaluation, new: Evaluation) -> None:
    keys = keys_phrase(known.key)
    metrics = list(dict.fromkeys([known.metric, "error", "roc_auc"]))
    rows = []
    for name in ranked_names(known.summary, known.metric):
        for which, result in (("known", known), ("new", new)):
            figures = [_with_interval(result.summary.loc[name], metric) for metric in metrics]
            rows.append([textwrap.fill(name, _NAME_WIDTH), which, *figures])
    title = f"Some rows belong together, so the scores depend on whether the model will meet known or new {keys}"
    _show_table(title, ["model", "for", *(DESCRIPTIONS[metric].words for metric in metrics)], rows)
    advice = "add a column that names the groups, and give it as --group"
    if known.key is not None:
        advice = f"give --group {shlex.quote(known.key)}"
    _paragraph(f"All that follows is for known ones. For new ones, {advice}.")


def _with_interval(scores: pd.Series, metric: str) -> str:
    mean, low, high = scores[[metric, f"{metric}_low", f"{metric}_high"]]
    if np.isnan(low):
        return _figure(mean, metric)
    if metric in PERCENTAGE_METRICS:
        interval = f"{100 * low:.1f}-{100 * high:.1f}"
    elif metric == "cost":
        interval = f"{format_number(low, 3)} to {format_number(high, 3)}"
    else:
        interval = f"{low:.2f}-{high:.2f}"
    return f"{_figure(mean, metric)} ({interval})"


def _figure(value: float, metric: str) -> str:
    if np.isnan(value):
        return ""
    if metric in PERCENTAGE_METRICS:
        return f"{value:.1%}"
    return format_number(value, 3) if metric == "cost" else f"{value:.3f}"


def _show_rankings(result: Evaluation) -> None:
    if result.positive is None:
        title = "Ranking: the mean of each class against the rest. To name one, give --positive"
    else:
        title = f"Ranking, with {result.positive!r} as the positive class"
    if "cost" in result.summary:
        _show_summary(result, (*RANKING_METRICS, "cost"), f"{title}; and cost, where a gain is negative")
    else:
        _show_summary(result, RANKING_METRICS, title)
    if result.costs is not None:
        answer = [*(f"answers {plain(label)!r}" for label in result.classes), "always abstains"]
        does = answer[result.held_out(BASELINE).answers[0]]
        _paragraph(f"Under these costs the baseline, {BASELINE}, {does}: the cheapest constant answer.")
    areas = result.folds.loc[result.folds["model"] == BASELINE, "roc_auc"]
    n_undefined = int(areas.isna().sum())
    if n_undefined == len(areas):
        _paragraph("ROC AUC and average precision are not defined, as the test rows lack a class.")
    elif n_undefined:
        folds = f"{n_undefined} of {len(areas)} folds"
        _paragraph(f"ROC AUC and average precision leave out the {folds} that lack a class.")


def _show_uncertainty(result: Evaluation) -> None:
    title = "Calibration: the mean gap between stated probabilities and what happened, less what chance gives"
    _show_summary(result, ("calibration_error",), title)
    if "abstained" in result.summary:
        title = "Abstaining. The error and the balanced accuracy above count a row with no answer as wrong"
        _show_summary(result, ABSTAINING_FIGURES, title)
    if "coverage" in result.summary:
        _show_summary(result, SET_FIGURES, "Prediction sets: how often they hold the true class")
    if result.held_out().sets is not None:
        by_class = coverage_by_class(result.held_out()).itertuples()
        rows = [
            [label, f"{n_rows:,.0f}", f"{coverage:.1%}", f"{size:.2f}"] for label, n_rows, coverage, size in by_class
        ]
        header = ["class", "rows", *(DESCRIPTIONS[figure].words for figure in SET_FIGURES)]
        _show_table(f"The sets of {result.best}, by the true class", header, rows)


def _show_periods(result: Evaluation, subject: Subject) -> None:
    held_out = result.held_out()
    metrics = list(dict.fromkeys(["roc_auc", result.metric]))
    header = ["rows" if subject.column is None else str(subject.column.name), "trained on", "tested on"]
    if result.positive is not None:
        header.append(f"share of {_positive_words(result)}")
    rows = []
    for fold in result.folds[result.folds["model"] == result.best].to_dict("records"):
        is_tested = held_out.folds == fold["fold"]
        row = [_span(subject, held_out.rows[is_tested]), f"{fold['train_rows']:,}", f"{fold['test_rows']:,}"]
        if result.positive is not None:
            is_positive = result.classes[held_out.labels[is_tested]] == result.positive
            row.append(f"{np.average(is_positive, weights=held_out.weights[is_tested]):.1%}")
        rows.append([*row, *(_figure(fold[metric], metric) for metric in metrics)])
    title = f"{result.best} in each period. The intervals above do not allow for change between periods"
    _show_table(title, [*header, *(DESCRIPTIONS[metric].words for metric in metrics)], rows)


def _span(subject: Subject, rows: np.ndarray) -> str:
    """The first and the last time of these rows."""
    data = subject.data
    if subject.column is None or data.times is None:
        return f"{rows.min() + 1:,} to {rows.max() + 1:,}"
    in_order = rows[data.times[np.searchsorted(data.given.positions, rows)].argsort()]
    first, last = (str(time).removesuffix(" 00:00:00") for time in subject.column.iloc[in_order[[0, -1]]])
    return f"{first} to {last}"


def _show_tests(result: Evaluation, metric: str) -> None:
    description = DESCRIPTIONS[metric]
    leader = ranked_names(result.summary, metric)[0]
    sign = -1 if description.higher_is_better else 1
    tests = result.comparisons[result.comparisons["metric"] == metric]
    rows = []
    for test in tests.sort_values("difference", key=abs).itertuples():
        if leader not in (test.model, test.other):
            continue
        rival = test.other if test.model == leader else test.model
        rows.append([rival, _difference(sign * abs(test.difference), metric), *_verdict(test.p_value)])
    extreme = "highest" if description.higher_is_better else "lowest"
    title = f"Paired tests against {leader}, which has the {extreme} {description.words}"
    unit = f"points of {description.words}" if metric in PERCENTAGE_METRICS else description.words
    _show_table(title, ["model", unit, "p", "verdict"], rows)


def _difference(value: float, metric: str) -> str:
    if metric in PERCENTAGE_METRICS:
        return f"{100 * value:+.1f}"
    return f"+{format_number(value, 3)}" if metric == "cost" else f"{value:+.3f}"


def _verdict(p_value: float) -> tuple[str, str]:
    if np.isnan(p_value):
        return "", "too little to test"
    shown = "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
    return shown, "worse" if p_value < _SIGNIFICANCE else "no clear difference"


def _show_constant_models(result: Evaluation) -> None:
    n_repeats = splitting_of(result).n_repeats
    for name in result.ranking:
        repeats = [result.held_out(name, repeat) for repeat in range(n_repeats)]
        totals = np.sum([np.bincount(one.answers, one.weights, len(result.classes) + 1) for one in repeats], axis=0)
        shares = totals / totals.sum()
        if shares[-1] > 0.999:
            _say(f"{name} nearly always abstains, whatever the row.")
        elif shares.max() > 0.999:
            _say(f"{name} nearly always predicts {str(result.classes[shares.argmax()])!r}, whatever the row.")


# Acting on the best model


def _positive_words(result: Evaluation) -> str:
    """A bare 1 beside other figures would read as one of them."""
    return repr(result.positive) if isinstance(result.positive, str) else f"class {result.positive}"


def _show_gains(result: Evaluation) -> None:
    table = gains_table(result, shares=_TOP_SHARES)
    base_rate = gains_table(result, shares=[1])["precision"].iloc[0]
    n_tested = max(len(result.held_out().rows), tested_rows(result).n_observations)
    rows = []
    for top in table.itertuples():
        if top.share * n_tested >= 1:
            figures = f"{top.threshold:.3g}", f"{top.recall:.1%}", f"{top.precision:.1%}", f"{top.lift:.2f}"
            rows.append([f"{top.share:.0%}", f"{top.rows:,.0f}", *figures])
    within = " of each period" if result.splitting == "times" else ""
    positive = _positive_words(result)
    title = f"Lift of {result.best}: the top rows{within}, against {base_rate:.1%} {positive} among all tested"
    threshold = "latest threshold" if result.splitting == "times" else "threshold"
    _show_table(title, ["top", "rows", threshold, f"{positive} caught", "precision", "lift"], rows)


def _show_thresholds(result: Evaluation, threshold: float | None) -> None:
    usual = threshold_table(result)
    has_gains = "gain" in usual and bool(usual["implied"].any())
    if has_gains:
        threshold = float(usual.loc[usual["implied"], "threshold"].iloc[0])
    if threshold is None:
        return
    cut = format_number(threshold, 4)
    policies = {f"from {cut}": threshold, "from 0.5": 0.5, "everyone": 0.0}
    table = threshold_table(result, thresholds=policies.values())
    rows = []
    for policy, outcome in zip(policies, table.itertuples(), strict=True):
        precision = "" if np.isnan(outcome.precision) else f"{outcome.precision:.1%}"
        row = [policy, f"{outcome.share:.1%}", f"{outcome.recall:.1%}", precision]
        if has_gains:
            row += [format_number(outcome.gain, 3), format_number(outcome.gain * table["rows"].iloc[-1], 3)]
        rows.append(row)
    header = ["act on", "rows", f"{_positive_words(result)} caught", "precision"]
    title = f"Acting on {result.best}'s probability of {_positive_words(result)}"
    if has_gains:
        header += ["gain per row", "gain on the tested rows"]
        rows.append(["no one", "0.0%", "0.0%", "", "0", "0"])
        title += f". The costs imply a threshold of {cut}"
    _show_table(title, header, rows)
    if has_gains:
        _say("A gain is what is earned or saved, against acting on no one.")
    if has_gains and table["gain"].iloc[0] < max(table["gain"].iloc[-1], 0):
        better = "everyone" if table["gain"].iloc[-1] > 0 else "no one"
        _say(f"On these rows, acting on {better} earns more than the model does at that threshold.")
