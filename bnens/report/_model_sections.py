"""The sections of a report that open the models up: families, structures, sign decisions, diversity and uncertainty."""

import math
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from bnens import BoostedForestClassifier, ScorecardClassifier, bayes, diversity, plots
from bnens._basics.arguments import Classifier, counted
from bnens._basics.labels import most_probable
from bnens._core.data.dataset import Dataset
from bnens._core.data.sampling import uniform_sample
from bnens._core.learners.scorecard.points import card_frame
from bnens._core.networks.public import Network
from bnens._estimators.access import count_members, fitted_model, only_network, without_rule
from bnens._estimators.forest import FAMILIES_NOTE, family_rows
from bnens.bayes._intervals import needs_rows
from bnens.diversity._structural import structural_summary
from bnens.exceptions import BnensError, ParameterError
from bnens.interop._graphs import drawn_graph, used_arcs
from bnens.members import member_predictions
from bnens.report._analysis import Analysis
from bnens.report._html import Section, join, parts, percent, quoted, table
from bnens.report._pictures import diagram, figure

_MEASURES = ["disagreement", "double_fault", "q_statistic", "interrater_kappa", "strength"]
_DIVERSITY_CAPTIONS = {
    "matrix": "The share of rows on which just one of two members is right.",
    "kappa_error": "Pairs toward the lower left are both diverse and accurate.",
    "difficulty": "A majority of the members is right on the rows past the dashed line.",
}
_MOST_LEVELS = 6
_MOST_TABLE_ROWS = 24
_MOST_TABLE_COLUMNS = 12
_MOST_UNCOUNTED_NETWORKS = 50
_MOST_DIVERSITY_ROWS = 5000
_LEAST_RESAMPLED_ROWS = 10_000

_CHECK_DRAWS = 200
_MOST_CHECKED_FEATURES = 100
_MOST_MISFITS = 5
_INTERVAL_ROWS = 6


def n_networks(model: Classifier) -> int:
    return len(getattr(model, "networks_", ()))


def why_no_posterior(model: Classifier) -> str | None:
    """The reason that one of the model's networks has no posterior, or None if each has one.

    Other class priors are no reason: the draws are those of the trained networks, shifted.
    """
    try:
        for network in fitted_model(model).as_trained.networks:
            network.check_posterior()
    except ParameterError as error:
        return str(error)
    return None


def _can_be_drawn(model: Classifier) -> bool:
    """Boosting adds hundreds of small networks. Each only corrects the others, so their graphs say little."""
    return n_networks(model) <= _MOST_UNCOUNTED_NETWORKS or why_no_posterior(model) is None


def _is_scorecard(model: Classifier) -> bool:
    return isinstance(without_rule(model), ScorecardClassifier)


def _why_not_drawn(model: Classifier) -> str:
    return f"adds up {n_networks(model):,} networks" if n_networks(model) else "is not made of networks"


def _has_feature_arcs(network: Network) -> bool:
    """Whether any feature that the network uses depends on another."""
    return any(parent != network.target for parent, _ in used_arcs(only_network(network)))


# Families


def families(analysis: Analysis) -> Section | None:
    """Those of the best boosted forest."""
    name = analysis.best_with(lambda model: family_rows(without_rule(model)))
    if name is None:
        return None
    subject = analysis.subject(name, "is no boosted forest")
    return Section("Families", subject, weighed_families(name, analysis.models[name]), is_folded=True)


def weighed_families(name: str, model: Classifier) -> Markup:
    """What each family of networks contributes to a boosted forest; nothing for any other model."""
    estimator = without_rule(model)
    rows = family_rows(estimator)
    if not rows:
        return Markup()
    about = f"{name} adds up networks of these families. {FAMILIES_NOTE}"
    if estimator.n_rounds_:
        about += f" Boosting then corrects the sum, in {counted(estimator.n_rounds_, 'round')}."
    return join(parts.paragraph(about), table(["Family", "Weight", "What it is"], rows))


# The scorecard


def scorecard(analysis: Analysis) -> Section | None:
    """The card of the best scorecard of two classes."""
    name = analysis.best_with(lambda model: getattr(model, "card_", None) is not None)
    if name is None:
        return None
    subject = analysis.subject(name, "is no scorecard")
    return Section("Scorecard", subject, printed_card(analysis.models[name]), is_folded=True)


def printed_card(model: Classifier) -> Markup:
    """The tables that have any points as printed; nothing for any other model."""
    if getattr(model, "card_", None) is None:
        return Markup()
    lines = card_frame(fitted_model(model), _MOST_LEVELS)
    lines = lines[lines["points"].abs().groupby(lines["table"]).transform("max").round(2) > 0]
    label, is_scaled = quoted(without_rule(model).points_["class"].iloc[0]), lines["points"].dtype.kind != "f"
    total = f"score, which falls as {label} gets likelier" if is_scaled else f"natural log odds of {label}"
    about = f"Add one line of each table to the base. The total is a row's {total}. The rate is that of {label}."
    cells = [
        (
            f"{line.table}: {line.bin}" + ("" if pd.isna(line.second_bin) else f"; {line.second_bin}"),
            percent(line.share),
            "" if np.isnan(line.rate) else percent(line.rate),
            f"{line.points:+,}" if is_scaled else f"{line.points:+z.2f}",
        )
        for line in lines.itertuples()
    ]
    return join(parts.paragraph(about), table(["Table and bin", "Rows", "Rate", "Points"], cells, is_compact=True))


# Structure


def structure(analysis: Analysis) -> Section:
    """That of the best model that can be drawn. A scorecard's tables say more than its graph, so it gives way."""

    def has_graph(model: Classifier) -> bool:
        return n_networks(model) > 0 and _can_be_drawn(model) and not _is_scorecard(model)

    name = analysis.best_with(has_graph) or analysis.best
    why = "is a scorecard" if _is_scorecard(analysis.model) else _why_not_drawn(analysis.model)
    subject = analysis.subject(name, why)
    return Section("Structure", subject, drawn_structure(name, analysis.models[name]), is_folded=True)


def drawn_structure(name: str, model: Classifier) -> Markup:
    """The model's one network, or what its networks agree on."""
    model = without_rule(model)
    if not n_networks(model) or not _can_be_drawn(model):
        return parts.note(f"{name} is not drawn, since it {_why_not_drawn(model)}.")
    if n_networks(model) == 1:
        return _one_network(model.networks_[0])
    caption = "The arcs that are strongest and most used among its networks. Direction is not cause."
    return diagram(lambda: plots.plot_structure(model), caption)


def _one_network(network: Network) -> Markup:
    caption = "Each feature that is used depends on the class alone."
    if network.structure.class_parents:
        caption = "An arrow says that a variable's probabilities depend on another. Direction is not cause."
    elif _has_feature_arcs(network):
        caption = (
            "An arrow says that a feature's probabilities depend on another, within each class. Direction is not cause."
        )
    content = [diagram(lambda: plots.plot_structure(network), caption)]
    feature = _feature_with_small_table(network)
    if feature is not None:
        content.append(figure(plots.plot_table(network, feature), f"The table of “{feature}”. Each row sums to one."))
    return join(*content)


def _feature_with_small_table(network: Network) -> str | None:
    """The most informative feature whose table is small enough to draw."""
    schema = network.schema
    class_arcs = drawn_graph(network)[network.target]
    for feature in sorted(class_arcs, key=lambda name: -class_arcs[name]["information"]):
        parent_states = [schema[parent].n_states for parent in network.structure.parents[feature]]
        n_rows = len(schema.classes) * math.prod(parent_states)
        if 1 < schema[feature].n_states <= _MOST_TABLE_COLUMNS and n_rows <= _MOST_TABLE_ROWS:
            return feature
    return None


# Sign decisions


def sign_decisions(analysis: Analysis) -> Section | None:
    """Those of the best model that makes any."""
    name = analysis.best_with(_has_sign_decisions)
    if name is None:
        return None
    subject = analysis.subject(name, "makes none")
    return Section("Sign decisions", subject, drawn_decisions(name, analysis.models[name]), is_folded=True)


def _has_sign_decisions(model: Classifier) -> bool:
    return bool(fitted_model(model).decisions) and len(model.schema_.features) > 2 and _can_be_drawn(model)


def drawn_decisions(name: str, model: Classifier) -> Markup:
    """How an ensemble of triples shaped each; nothing for any other model."""
    if not _has_sign_decisions(model):
        return Markup()
    model = without_rule(model)
    about = "Where three features say more together than in pairs, their interaction information is positive. "
    unpruned = getattr(model, "ensemble_", model)
    if unpruned.selection == "interaction":
        about += f"Then {name} makes them a collider, and otherwise a fork."
    else:
        about += (
            f"The sign rule would then make them a collider, but {name} chooses by the rule “{unpruned.selection}”."
        )
    if unpruned is not model:
        about += f" Pruning kept {count_members(model):,} of {counted(count_members(unpruned), 'member')}."
    caption = "A member averages up to three such networks, one for each hub."
    picture = figure(plots.plot_decisions(model, max_members=20), caption)
    return join(parts.paragraph(about), _clear_signs(model), picture)


def _clear_signs(model: Classifier) -> Markup:
    try:
        clear = bayes.decision_posterior(model)["clear"]
    except BnensError as refusal:
        return parts.paragraph(f"The clear signs were not counted. {refusal}")
    return parts.paragraph(
        f"The sign is clear for {clear.sum():,} of {counted(len(clear), 'member')}. Unrelated features also give "
        "values away from zero, mostly positive ones, so a sign is clear only outside the gray range of chance, "
        "and with its interval on the same side of zero. P(collider) is the probability of a collider "
        "within each class, against a fork or fewer arcs. It may disagree with the sign."
    )


# Diversity


def member_diversity(analysis: Analysis) -> Section | None:
    """How the members of the best ensemble differ."""
    name = analysis.best_with(_has_voting_members)
    if name is None:
        return None
    model, rows = analysis.held_out(name)
    if not len(rows):
        return None
    model = without_rule(model)
    rows = rows.take(uniform_sample(len(rows), _MOST_DIVERSITY_ROWS, analysis.seed))
    rows = _resampled(rows)  # the measures of diversity take no weights
    truth = rows.y.to_numpy()
    predictions = member_predictions(model, rows.X)
    member_error = np.mean(predictions != truth[:, None])
    ensemble_error = np.mean(model.predict(rows.X) != truth)
    about = (
        f"On {analysis.splitting.tested_phrase}, a member of {name} is wrong on {member_error:.1%} on average, and the "
        f"{predictions.shape[1]} together on {ensemble_error:.1%}. "
        "An ensemble gains where its members make different mistakes."
    )
    curve = plots.plot_ensemble_curve(model, rows.X, rows.y)
    pictures = [figure(curve, "Members are added in the order in which they were built.")]
    for kind, caption in _DIVERSITY_CAPTIONS.items():
        pictures.append(figure(plots.plot_diversity(rows.y, predictions, kind), caption))
    cells = []
    for measure, row in diversity.summary(rows.y, predictions).loc[_MEASURES].iterrows():
        cells.append((measure.replace("_", " "), f"{row['value']:.3f}", row["more_diverse"], row["meaning"]))
    measures = table(["Measure", "Value", "More diverse", "Meaning"], cells)
    content = [parts.paragraph(about), parts.side_by_side(pictures), measures]
    if n_networks(model):
        content.append(_structural_diversity(model, rows.X, rows.y))
    subject = analysis.subject(name, "has no members that vote")
    return Section("Diversity", subject, join(*content), is_folded=True)


def _has_voting_members(model: Classifier) -> bool:
    """A boosted forest's last member only corrects the others, so its own mistakes say nothing."""
    is_boosted = isinstance(without_rule(model), BoostedForestClassifier)
    return count_members(model) > 1 and _can_be_drawn(model) and not is_boosted


def _resampled(rows: Dataset) -> Dataset:
    """Unweighted rows in which each of these occurs in proportion to its weight, by systematic resampling."""
    if rows.sample_weight is None:
        return rows
    size = max(len(rows), _LEAST_RESAMPLED_ROWS)
    ends = np.round(size * np.cumsum(rows.weights) / rows.weights.sum()).astype(int)
    return rows.take(np.repeat(np.arange(len(rows)), np.diff(ends, prepend=0)), np.ones(size))


def _structural_diversity(model: Classifier, X: pd.DataFrame, y: pd.Series) -> Markup:
    caption = "Where the line rises, members whose graphs differ more also make more different mistakes."
    picture = figure(plots.plot_structural_diversity(model, X, y), caption)
    cells = []
    for measure, *distances, meaning in structural_summary(model).itertuples(index=False):
        cells.append((measure, *(f"{distance:.1f}" for distance in distances), meaning))
    distances_table = table(["Distance", "Mean", "Smallest", "Largest", "It counts"], cells)
    return join(parts.heading("How the members' graphs differ"), picture, distances_table)


# Intervals and posterior predictive checks


def uncertainty(analysis: Analysis) -> Section:
    """Intervals of the best model, and checks of it. If it has no posterior, those are of the best network that has."""
    content = [_part_or_note(_intervals, analysis, analysis.model, analysis.best)]
    name: str | None = analysis.best
    if not _has_counted_networks(analysis.model):
        name = (
            analysis.best_with(lambda model: _is_one_counted_network(model) and _has_feature_arcs(model.networks_[0]))
            or analysis.best_with(_is_one_counted_network)
            or analysis.best_with(_has_counted_networks)
        )
    if name is not None:
        # The table has the class proportions of training, whatever the rule assumes.
        networks = without_rule(analysis.models[name]).networks_
        network_name = name if len(networks) == 1 else f"the first network of {name}"
        content.append(_part_or_note(_checks, analysis, networks[0], network_name))
    return Section("Uncertainty", f"of {analysis.best}", join(*content), is_folded=True)


def rows_for_intervals(analysis: Analysis, model: Classifier) -> tuple[Any, ...] | None:
    """The argument `train`. Any labeled rows show what a model misses, so they need not be its own."""
    rows = analysis.rows
    return (rows.X, rows.y, rows.sample_weight, rows.groups) if needs_rows(model) and analysis.is_scored else None


def _has_counted_networks(model: Classifier) -> bool:
    return n_networks(model) > 0 and why_no_posterior(model) is None


def _is_one_counted_network(model: Classifier) -> bool:
    return n_networks(model) == 1 and _has_counted_networks(model)


def _part_or_note(make_part: Any, analysis: Analysis, model: Classifier, name: str) -> Markup:
    try:
        return make_part(analysis, model, name)
    except BnensError as error:
        return parts.note(f"A part is left out. {error}")


def _intervals(analysis: Analysis, model: Classifier, name: str) -> Markup:
    rows = analysis.rows
    probabilities = model.predict_proba(rows.X)
    positions = _evenly_spread(probabilities.max(axis=1))
    train = rows_for_intervals(analysis, model)
    lower, upper = bayes.predict_interval(model, rows.X.iloc[positions], train=train, random_state=analysis.seed)
    cells = []
    for i, position in enumerate(positions):
        predicted = int(most_probable(probabilities[position]))
        interval = f"{100 * lower[i, predicted]:.1f} to {100 * upper[i, predicted]:.1f}"
        probability = f"{probabilities[position, predicted]:.1%} ({interval})"
        cells.append((str(rows.given.positions[position] + 1), analysis.schema.classes[predicted], probability))
    about = (
        f"The probabilities of {name} are estimates too. Here are some rows, from its surest to its least sure. "
        "A wide interval means that few training rows are like that one, or that the model is too simple for it."
    )
    return join(parts.paragraph(about), table(["Row", "Most probable", "Probability (90% interval)"], cells))


def _evenly_spread(confidence: np.ndarray) -> np.ndarray:
    """The positions of a few rows whose confidence falls in even steps from the highest to the lowest."""
    surest_first = np.argsort(-confidence, kind="stable")
    wanted = np.linspace(confidence.max(), confidence.min(), _INTERVAL_ROWS)
    ranks = np.searchsorted(-confidence[surest_first], -wanted)
    return surest_first[np.unique(np.minimum(ranks, len(confidence) - 1))]


def _checks(analysis: Analysis, network: Network, name: str) -> Markup:
    rows = analysis.rows
    if len(network.structure.features) > _MOST_CHECKED_FEATURES:
        return parts.note(f"Checks are left out past {_MOST_CHECKED_FEATURES} features. bayes.check runs them.")
    checks = bayes.check(
        network, rows.X, rows.y, draws=_CHECK_DRAWS, sample_weight=rows.sample_weight, random_state=analysis.seed
    )
    if checks.empty:
        return Markup()
    heading = parts.heading("Does the network fit?")
    about = (
        f"{_CHECK_DRAWS} tables were simulated from {name} and compared with the real one, "
        f"in {counted(len(checks), 'check')}."
    )
    flagged = checks[checks["flagged"]]
    if flagged.empty:
        return join(heading, parts.paragraph(f"{about} None finds a misfit."))
    cells = [
        (", ".join(check.features), f"{check.observed:.3f}", f"{check.expected:.3f}", check.advice)
        for check in flagged[:_MOST_MISFITS].itertuples()
    ]
    verdict = parts.paragraph(f"{about} The network leaves something out in {len(flagged):,}. The worst come first.")
    return join(heading, verdict, table(["Features", "Real", "Simulated", "What would help"], cells))
