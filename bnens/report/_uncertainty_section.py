"""The section of a report on credible intervals and posterior predictive checks."""

from typing import Any

import numpy as np
from markupsafe import Markup

from bnens import bayes
from bnens._basics.arguments import Classifier, counted
from bnens._basics.labels import most_probable
from bnens._core.networks.public import Network
from bnens._estimators.access import without_rule
from bnens.exceptions import BnensError
from bnens.report._analysis import Analysis
from bnens.report._html import Section, join, parts, table
from bnens.report._model_sections import has_feature_arcs, n_networks, why_no_posterior

_CHECK_DRAWS = 200
_INTERVAL_DRAWS = 500
# Each draw of a model of several networks counts its training rows again.
_ENSEMBLE_DRAWS = 200
_MOST_CHECKED_FEATURES = 100
_MOST_MISFITS = 5
_INTERVAL_ROWS = 6


def uncertainty(analysis: Analysis) -> Section:
    """Intervals and checks of the best model. If it has no posterior, of a single network with arcs if there is one."""
    name: str | None = analysis.best
    content = []
    if not _has_counted_networks(analysis.model):
        reason = why_no_posterior(analysis.model) or "It is not made of networks."
        content.append(parts.note(f"{analysis.best} has no intervals. {reason}"))
        name = (
            analysis.best_with(lambda model: _is_one_counted_network(model) and has_feature_arcs(model.networks_[0]))
            or analysis.best_with(_is_one_counted_network)
            or analysis.best_with(_has_counted_networks)
        )
    if name is not None:
        content.append(_intervals_and_checks(analysis, name))
    subject = analysis.subject(name or analysis.best, "has no intervals")
    return Section("Uncertainty", subject, join(*content), is_folded=True)


def _has_counted_networks(model: Classifier) -> bool:
    return n_networks(model) > 0 and why_no_posterior(model) is None


def _is_one_counted_network(model: Classifier) -> bool:
    return n_networks(model) == 1 and _has_counted_networks(model)


def _intervals_and_checks(analysis: Analysis, name: str) -> Markup:
    model = analysis.models[name]
    network = model.networks_[0]
    network_name = name if n_networks(model) == 1 else f"the first network of {name}"
    # Without its training rows, an ensemble has intervals only network by network.
    if n_networks(model) == 1 or analysis.has_training_rows:
        intervals = _part_or_note(_intervals, analysis, model, name)
    else:
        intervals = _part_or_note(_intervals, analysis, network, network_name)
    # The table has the class shares of training, whatever the rule assumes.
    trained = without_rule(model).networks_[0]
    return join(intervals, _part_or_note(_checks, analysis, trained, network_name))


def _part_or_note(make_part: Any, analysis: Analysis, model: Classifier, name: str) -> Markup:
    try:
        return make_part(analysis, model, name)
    except BnensError as error:
        return parts.note(f"A part is left out. {error}")


def _intervals(analysis: Analysis, model: Classifier, name: str) -> Markup:
    rows = analysis.rows
    probabilities = model.predict_proba(rows.X)
    positions = _evenly_spread(probabilities.max(axis=1))
    train = (rows.X, rows.y, rows.sample_weight) if n_networks(model) > 1 else None
    draws = _INTERVAL_DRAWS if train is None else _ENSEMBLE_DRAWS
    lower, upper = bayes.predict_interval(
        model, rows.X.iloc[positions], train=train, draws=draws, random_state=analysis.seed
    )
    cells = []
    for i, position in enumerate(positions):
        predicted = int(most_probable(probabilities[position]))
        interval = f"{100 * lower[i, predicted]:.1f} to {100 * upper[i, predicted]:.1f}"
        probability = f"{probabilities[position, predicted]:.1%} ({interval})"
        cells.append((str(rows.X.index[position] + 1), analysis.schema.classes[predicted], probability))
    about = (
        f"The probabilities of {name} are estimates too. Here are some rows, from its surest to its least sure. "
        "A wide interval means that few training rows are like that one."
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
