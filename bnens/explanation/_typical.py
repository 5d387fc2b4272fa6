"""The evidence of a typical row with each answer, against which a decision is explained.

A model keeps no rows, so some are simulated: a class by its base rate, and each feature by its distribution in that
class. The result depends on the model alone, and not on which rows are explained together.
"""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bnens._core.counts.counts import covers
from bnens._core.data.cells import feature_cells, unknown_rows
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.table import Table
from bnens._core.networks.picking import pick_states
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import class_proportions, fitted_network_model
from bnens.exceptions import UnseenCategoryWarning
from bnens.explanation._evidence import Weigher

_N_ROWS = 2000
# If fewer rows than this get an answer, those that come nearest to it stand in.
_LEAST_ROWS = 20


class TypicalEvidence:
    """Mean weights of evidence, computed when they are first needed."""

    def __init__(self, weigher: Weigher) -> None:
        self._weigher = weigher
        self._means: dict[int, np.ndarray] = {}

    def for_class(self, position: int) -> np.ndarray:
        """(2, n_features): among the rows that do not get this class as their answer, and among those that do."""
        if position not in self._means:
            evidence = replace(self._weigher, position=position)(self._rows)
            weights = np.where(np.isfinite(evidence.weights), evidence.weights, 0.0)
            is_given, order = evidence.answers == position, np.argsort(evidence.log_odds)
            sides = (~is_given, order[:_LEAST_ROWS]), (is_given, order[-_LEAST_ROWS:])
            means = [weights[rows if rows.sum() >= _LEAST_ROWS else nearest].mean(axis=0) for rows, nearest in sides]
            self._means[position] = np.array(means)
        return self._means[position]

    @cached_property
    def _rows(self) -> Encoded:
        fitted, random = fitted_network_model(self._weigher.model), np.random.default_rng(0)
        schema = fitted.schema
        labels = random.choice(len(schema.classes), _N_ROWS, p=class_proportions(self._weigher.model))
        columns = tuple(_draw_values(fitted, name, labels, random) for name in schema.features)
        # The members of an ensemble can differ in their levels.
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            return fitted.encode(Table(schema.features, columns, schema.naming, _N_ROWS))


def _draw_values(fitted: FittedModel, name: str, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(n_rows,): from the feature's counts, or from the tables of a network that has none."""
    networks = [network for network in fitted.networks if name in network.structure.features]
    for counts in (fitted.counts, *(network.counts for network in networks)):
        if not covers(counts, [name]):
            continue
        column = counts.schema[name]
        if not column.is_discrete:
            moments = counts.moments(name)
            variance = moments.scatter[:, 0, 0] / np.maximum(moments.weight, 1)
            return random.normal(moments.mean[labels, 0], np.sqrt(variance)[labels])
        table = counts.table(name) + 1e-9  # a class may have no rows
        return _state_values(column)[pick_states(table / table.sum(axis=1, keepdims=True), (labels,), random)]
    if not networks or not networks[0].schema[name].is_discrete:
        return np.full(len(labels), np.nan)
    network = min(networks, key=lambda network: len(network.structure.features))
    column = network.schema[name]
    states = unknown_rows(network.schema, column.n_states)
    feature_cells(network.schema, states, name)[:] = np.arange(column.n_states)
    return _state_values(column)[pick_states(softmax(network.log_joint(states), axis=0).T, (labels,), random)]


def _state_values(column: Column) -> np.ndarray:
    """A value in each state, and then missing ones."""
    if column.kind == "categorical":
        return np.array([*column.levels, None, None], dtype=object)
    cuts = np.array(column.cuts or (0.0,))
    middles = [cuts[0], *(cuts[:-1] + cuts[1:]) / 2, np.nextafter(cuts[-1], np.inf)]
    return np.array([*middles[: len(column.cuts) + 1], np.nan, np.nan])
