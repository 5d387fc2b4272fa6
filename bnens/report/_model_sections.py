"""The parts of a report that open the models up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnens import bayes, diversity, plots
from bnens._basics.arguments import counted
from bnens._basics.labels import class_positions, most_probable
from bnens._core.model.public import Network
from bnens._estimators.access import count_members
from bnens.exceptions import BnensError
from bnens.interop import to_networkx
from bnens.members import member_predictions
from bnens.report._analysis import Analysis
from bnens.report._html import Html, figure, join, paragraph, side_by_side, table, tag

_MEASURES = ("disagreement", "double_fault", "q_statistic", "interrater_kappa", "strength")
_DRAWS, _MOST_CHECKED, _INTERVAL_ROWS = 200, 100, 6


def _n_networks(model: Any) -> int:
    return len(getattr(model, "networks_", ()))


def structures(models: Mapping[str, Any]) -> Html:
    """The first model of each kind: one network, with arcs if any has them; a consensus; and sign decisions."""
    deciding = [name for name, model in models.items() if hasattr(model, "decisions_")]
    single = [name for name, model in models.items() if _n_networks(model) == 1]
    several = [name for name, model in models.items() if _n_networks(model) > 1 and name not in deciding]
    single.sort(key=lambda name: not models[name].networks_[0].structure.arcs)
    return join(
        *(_one_network(name, models[name].networks_[0]) for name in single[:1]),
        *(_consensus(name, models[name]) for name in several[:1]),
        *(_decisions(name, models[name]) for name in deciding[:1] if len(models[name].schema_.features) > 2),
    )


def _consensus(name: str, model: Any) -> Html:
    caption = "The arcs that are strongest and most used among its networks. Direction is not cause."
    return join(tag("h3", f"What the networks of {name} agree on"), figure(plots.plot_structure(model), caption))


def _decisions(name: str, model: Any) -> Html:
    about = "Where three features say more together than in pairs, their interaction information is positive. "
    if model.selection == "interaction":
        about += f"Then {name} makes them a collider, and otherwise a fork."
    else:
        about += f"The sign rule would then make them a collider, but {name} chooses by the rule “{model.selection}”."
    picture = figure(
        plots.plot_decisions(model, max_members=20), "A member averages three such networks, one for each hub."
    )
    return join(tag("h3", f"The sign decisions of {name}"), paragraph(about), picture)


def _one_network(name: str, network: Network) -> Html:
    caption = (
        "An arrow says that a feature's probabilities depend on another, within each class. Direction is not cause."
    )
    caption = caption if network.structure.arcs else "Each feature depends on the class alone."
    parts = [tag("h3", f"The network of {name}"), figure(plots.plot_structure(network), caption)]
    graph, schema = to_networkx(network), network.schema
    for feature in sorted(graph[network.target], key=lambda name: -graph[network.target][name]["information"]):
        n_rows = len(schema.classes) * np.prod(
            [schema[parent].n_states for parent in network.structure.parents[feature]]
        )
        if 1 < schema[feature].n_states <= 12 and n_rows <= 24:
            return join(
                *parts, figure(plots.plot_table(network, feature), f"The table of “{feature}”. Each row sums to one.")
            )
    return join(*parts)


def posterior(analysis: Analysis) -> Html:
    name = analysis.best_with(lambda model: _n_networks(model) == 1 and model.networks_[0].structure.arcs)
    name = name or analysis.best_with(lambda model: _n_networks(model) == 1) or analysis.best_with(_n_networks)
    if name is None:
        return Html()
    model, parts = analysis.models[name], []
    # Without its training rows, an ensemble has intervals only network by network.
    whole = _n_networks(model) == 1 or not (analysis.is_saved or len(analysis.y) < model.counts_.table().sum())
    first = name if _n_networks(model) == 1 else f"the first network of {name}"
    for section, subject, label in (
        (_intervals, model if whole else model.networks_[0], name if whole else first),
        (_checks, model.networks_[0], first),
    ):
        try:
            parts.append(section(analysis, subject, label))
        except BnensError as error:
            parts.append(paragraph(f"A part is left out. {error}", quiet=True))
    return join(*parts)


def _intervals(analysis: Analysis, model: Any, label: str) -> Html:
    probabilities = model.predict_proba(analysis.X)
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    sureness = probabilities.max(axis=1)[order]
    steps = np.searchsorted(-sureness, -np.linspace(sureness[0], sureness[-1], _INTERVAL_ROWS))
    rows = order[np.unique(np.minimum(steps, len(order) - 1))]
    train = (analysis.X, analysis.y) if _n_networks(model) > 1 else None
    lower, upper = bayes.predict_interval(
        model, analysis.X.iloc[rows], train=train, draws=500, random_state=analysis.seed
    )
    cells = [
        (
            str(analysis.X.index[row] + 1),
            analysis.schema.classes[k],
            f"{probabilities[row, k]:.1%} ({100 * lower[i, k]:.1f} to {100 * upper[i, k]:.1f})",
        )
        for i, (row, k) in enumerate(zip(rows, most_probable(probabilities[rows]), strict=True))
    ]
    about = (
        f"The probabilities of {label} are estimates too. Here are some rows, from its surest to its least sure. "
        "A wide interval means that few training rows are like that one."
    )
    return join(paragraph(about), table(["Row", "Prediction", "Probability (90% interval)"], cells))


def _checks(analysis: Analysis, network: Network, label: str) -> Html:
    if len(network.structure.features) > _MOST_CHECKED:
        return paragraph(
            f"Checks are left out past {_MOST_CHECKED} features. Run `bnens posterior` for them.", quiet=True
        )
    checks = bayes.check(network, analysis.X, analysis.y, draws=_DRAWS, random_state=analysis.seed)
    if checks.empty:
        return Html()
    flagged = checks[checks["flagged"]]
    about = f"{_DRAWS} tables were simulated from {label} and compared with the real one, "
    about += f"in {counted(len(checks), 'check')}. "
    if flagged.empty:
        return join(tag("h3", "Does the network fit?"), paragraph(about, "None finds a misfit."))
    rows = [
        (", ".join(row.features), f"{row.observed:.3f}", f"{row.expected:.3f}", row.advice)
        for row in flagged[:5].itertuples()
    ]
    verdict = f"The network leaves something out in {len(flagged):,}. The worst come first."
    return join(
        tag("h3", "Does the network fit?"),
        paragraph(about, verdict),
        table(["Features", "Real", "Simulated", "What would help"], rows),
    )


def ensemble(analysis: Analysis) -> Html:
    name = analysis.best_with(lambda model: count_members(model) > 1)
    if name is None:
        return Html()
    model, rows = analysis.held_out(name)
    X, y = analysis.X.iloc[rows], analysis.y.iloc[rows]
    predictions = member_predictions(model, X)
    alone, together = np.mean(predictions != y.to_numpy()[:, None]), 1 - np.mean(model.predict(X) == y.to_numpy())
    about = (
        f"On {analysis.test_rows}, a member of {name} is wrong on {alone:.1%} on average, and the "
        f"{predictions.shape[1]} together on {together:.1%}. "
        "An ensemble gains where its members make different mistakes."
    )
    summary = diversity.summary(y, predictions)
    measures = [
        (key.replace("_", " "), f"{row['value']:.3f}", row["more_diverse"], row["meaning"])
        for key, row in summary.loc[list(_MEASURES)].iterrows()
    ]
    captions = {
        "matrix": "The share of rows on which just one of two members is right.",
        "kappa_error": "Pairs toward the lower left are both diverse and accurate.",
        "difficulty": "A majority of the members is right on the rows past the dashed line.",
    }
    pictures = [figure(plots.plot_diversity(y, predictions, kind), caption) for kind, caption in captions.items()]
    curve = figure(plots.plot_ensemble_curve(model, X, y), "Members are added in the order in which they were built.")
    return join(
        paragraph(about),
        side_by_side(curve, *pictures),
        table(["Measure", "Value", "More diverse", "Meaning"], measures),
    )


def explained_rows(analysis: Analysis) -> Html:
    name = analysis.best_with(_n_networks)
    if name is None:
        return Html()
    model, rows = analysis.held_out(name)
    X, y = analysis.X.iloc[rows], analysis.y.iloc[rows]
    probabilities = model.predict_proba(X)
    sureness, right = (
        pd.Series(probabilities.max(axis=1)),
        most_probable(probabilities) == class_positions(y, model.classes_),
    )
    ranked = {
        "A typical right answer": sureness[right].sort_values(kind="stable").index[right.sum() // 2 :],
        "The closest call": sureness.sort_values(kind="stable").index,
        "The surest mistake": sureness[~right].sort_values(ascending=False, kind="stable").index,
    }
    chosen = {int(order[0]): why for why, order in ranked.items() if len(order)}
    about = (
        f"How each feature moved the answer of {name}, for {analysis.test_rows}. "
        "A weight of +0.7 doubles the odds of the answer, and -0.7 halves them. Rows count from 1, among those "
        "that have a label."
    )
    pictures = [
        figure(
            plots.plot_explanation(model, X, row, max_features=8),
            f"{why}: row {X.index[row] + 1:,}, which is truly “{y.iloc[row]}”.",
        )
        for row, why in chosen.items()
    ]
    return join(paragraph(about), *pictures)
