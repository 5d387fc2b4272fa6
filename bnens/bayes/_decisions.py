"""How sure an ADE is of the sign of its features' interaction information, by which it chose colliders or forks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import Seed, check_integer, check_number
from bnens._basics.entropy import TOLERANCE
from bnens._basics.hooks import track
from bnens._basics.limits import MAX_DECISION_CELLS
from bnens._core.counts.counts import Counts, Scope
from bnens._core.data.schema import position_of
from bnens._core.families.family import Triple
from bnens._core.families.registry import family_over
from bnens._core.learners.shapes import shape_evidence
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model, without_rule
from bnens.bayes._draws import generator
from bnens.exceptions import ParameterError

PROB = 0.95
_DRAWS = 500
_CELLS_AT_ONCE = 2_000_000
_COLUMNS = ["features", "interaction_information", "lower", "upper", "chance", "clear", "p_collider"]


def decision_posterior(
    model: Model, *, prob: float = PROB, draws: int = _DRAWS, random_state: Seed = 0
) -> pd.DataFrame:
    """How sure each member of an ADE ensemble is of its choice between forks and colliders.

    By the sign rule, a member is made of colliders if the interaction information of its features is positive, and
    else of forks. This gives that figure a credible interval and the range that chance gives, and adds the collider's
    probability.

    Judge a sign by `clear`, and not by the interval alone. On independent discrete features the estimate
    is almost always positive, and the posterior adds that bias again.

    Parameters
    ----------
    model : fitted ADEClassifier or SubspaceADEClassifier
        It may be pruned.
    prob : float, default=0.95
        The probability of the credible interval, and of the range of chance.
    draws : int, default=500
        The number of draws for the interval, and for each simulation of chance.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws.

    Returns
    -------
    DataFrame
        A row for each member. Information is in bits, on the training rows that have the member's first three features.

        - `features`, `interaction_information`: as in ``decisions_``
        - `lower`, `upper`: the equal-tailed credible interval, under a prior that is worth about one row
        - `chance`: the range (lowest, highest) of the estimate if any one of the three were independent of the other
          two, which makes the true value zero. It always holds zero
        - `clear`: whether the estimate is outside that range, and the interval is on the same side of zero
        - `p_collider`: the posterior probability that the three form a collider within each class, against a fork, a
          single arc and none, where each arc halves the prior odds. Unlike the sign, it takes the class into account

    Raises
    ------
    ParameterError
        If the model makes no sign decisions.

    See Also
    --------
    bnens.plots.plot_decisions : Draws these figures.

    References
    ----------
    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Chapter 6 has the sign rule.

    Examples
    --------
    Three measurements of an iris repeat each other, so the sign is clearly negative.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.ADEClassifier().fit(X.drop(columns="sepal width (cm)"), y)
    >>> bnens.bayes.decision_posterior(model)[["interaction_information", "clear"]].round(2)
            interaction_information  clear
    member
    0                         -0.67   True
    """
    fitted = deciding_ensemble(model)
    prob, draws = check_number("prob", prob, 0, 1), check_integer("draws", draws, 2)
    return posterior_of_members(fitted, range(len(fitted.members)), prob, draws, random_state)


def deciding_ensemble(model: Model) -> FittedModel:
    """The model's ensemble, if its members are chosen between forks and colliders."""
    model = without_rule(model)
    fitted = fitted_network_model(model)
    if not fitted.decisions:
        raise ParameterError(f"This {type(model).__name__} makes no sign decisions. Fit an ADE model, such as irsade.")
    return fitted


def posterior_of_members(
    fitted: FittedModel, members: Sequence[int], prob: float = PROB, draws: int = _DRAWS, random_state: Seed = 0
) -> pd.DataFrame:
    """Some rows of `decision_posterior`. A row does not depend on which others are asked for."""
    fitted.check_posterior()
    # Members are judged on their first three features, which several may have in common.
    decisions = [fitted.decisions[member] for member in members]
    # A greedy member has bins, and so counts, of its own.
    networks = [fitted.members[member].networks[0] for member in members]
    keys = [(own.counts, decision["features"][:3]) for own, decision in zip(networks, decisions, strict=True)]
    priors = {key: network.prior for key, network in zip(keys, networks, strict=True)}
    triples = {
        (counts, scope): family_over(counts.schema, scope).triple(counts, scope)
        for counts, scope in priors
        if len(scope) == 3
    }
    _check_size(list(triples.values()), draws)
    seed = int(generator(random_state).integers(2**63))

    figures: dict[tuple[Counts, Scope], dict[str, Any]] = {}
    for key in track(priors, "Weighing signs", len(priors)):
        counts, scope = key
        interval = chance = (0.0, 0.0)
        if key in triples and triples[key].varies:
            # Seeded by its features, so that a triple's figures do not depend on the other members.
            random = np.random.default_rng([seed, *(position_of(counts.schema, name) for name in scope)])
            interval, chance = _interval_and_chance(triples[key], prob, draws, random)
        p_collider = shape_evidence(counts, priors[key], scope).p_collider
        figures[key] = {"lower": interval[0], "upper": interval[1], "chance": chance, "p_collider": p_collider}

    rows = []
    for decision, key in zip(decisions, keys, strict=True):
        row = {**decision, **figures[key]}
        row["clear"] = _is_clear(row["interaction_information"], row["lower"], row["upper"], row["chance"])
        rows.append(row)
    return pd.DataFrame(rows, index=pd.Index(members, name="member"), columns=_COLUMNS)


def _is_clear(estimate: float, lower: float, upper: float, chance: tuple[float, float]) -> bool:
    """Chance alone does not settle it: synergy and redundancy that nearly cancel vary more than noise does."""
    lowest, highest = chance
    if estimate > highest + TOLERANCE:
        return lower > 0
    if estimate < lowest - TOLERANCE:
        return upper < 0
    return False


def _check_size(triples: Sequence[Triple], draws: int) -> None:
    n_cells = sum(triple.size_of_a_draw for triple in triples)
    if n_cells * draws > MAX_DECISION_CELLS:
        raise ParameterError(
            f"Drawing the members' {n_cells:,} cells {draws:,} times is past the limit of {MAX_DECISION_CELLS:,} "
            "numbers. Use fewer members or levels, or call bayes.decision_posterior with fewer draws."
        )


def _interval_and_chance(
    triple: Triple, prob: float, draws: int, random: np.random.Generator
) -> tuple[tuple[float, float], tuple[float, float]]:
    """The ends of the credible interval and of the range of chance, in bits.

    The range holds zero, and the central estimates with each of the three features in turn independent of the others.
    """
    step = max(1, _CELLS_AT_ONCE // triple.size_of_a_draw)
    sizes = [min(step, draws - start) for start in range(0, draws, step)]

    def ends_of(runs: list[np.ndarray]) -> list[float]:
        bits = np.concatenate(runs) / math.log(2)
        return np.quantile(bits, [(1 - prob) / 2, (1 + prob) / 2]).tolist()

    lower, upper = ends_of([triple.draw_posterior(size, random) for size in sizes])
    # Keeping a pair's dependence matters: beside two copies of a column, chance gives negative values.
    chance_ends = [0.0]
    for unrelated in range(3):
        chance_ends += ends_of([triple.draw_chance(unrelated, size, random) for size in sizes])
    return (lower, upper), (min(chance_ends), max(chance_ends))
