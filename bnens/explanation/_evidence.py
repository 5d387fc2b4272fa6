"""Weights of evidence, which are what hiding each feature does to the odds of a class, as numbers and in words."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit, softmax

from bnens._basics.arguments import TableLike, check_integer
from bnens._basics.labels import factorize, find_class, format_number, label_array
from bnens._basics.limits import MAX_REASONS
from bnens._core.counts.counts import covers, lacking_states, stored_summaries
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import align_to, feature_cells, hide, input_names, is_of_matrix, position_of, unknown_rows
from bnens._core.data.sparse import canonical
from bnens._core.data.table import Table
from bnens._core.data.threads import split_rows
from bnens._core.families.categorical.states import pick_states
from bnens._core.families.draws import safe_log
from bnens._core.families.registry import summarizing_family
from bnens._core.families.words.statistics import WordCounts
from bnens._core.networks.scores import normalize
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import (
    Model,
    apply_to_rows,
    class_proportions,
    decision_rule,
    fitted_network_model,
    positive_class,
)
from bnens._estimators.base import decide
from bnens.exceptions import ParameterError, UnseenCategoryWarning
from bnens.explanation._values import cell_text
from bnens.explanation._words import word_phrases

# The scores that are held at once, with each feature hidden.
_WORKING_CELLS = 4_000_000
# A smaller weight of evidence multiplies the odds by what would be written as 1.
LEAST_WEIGHT = 0.0051
_LARGEST_FACTOR = 1e6

_NO_FEATURE = -1

# How many typical rows are simulated, to explain a decision against.
_N_ROWS = 2000
_MOST_WORDS = 200
# If fewer rows than this get an answer, those that come nearest to it stand in.
_LEAST_ROWS = 20


def explain(model: Model, X: TableLike, *, label: Any = None) -> Any:
    """Explain predictions by each feature's weight of evidence for a class, in each row.

    A weight is the natural log of the odds of that class, minus the same with the feature hidden. So 0.7 means that the
    feature doubles the odds, and a negative weight speaks against the class. For two-class naive Bayes a row's
    weights sum to the posterior log odds minus the prior's. Features that stand in for each other each get little.

    It shows what the model does, not what causes the class.

    Parameters
    ----------
    model : fitted network model, or Network
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features)
        The rows to explain.
    label : label, default=None
        The class that the evidence is for. By default it is each row's predicted class.

    Returns
    -------
    DataFrame of shape (n_rows, n_features)
        The weights, with the index of X if it has one. A model of a matrix of counts gives one for each column, and
        for a sparse X a sparse array, with an entry wherever X has one.

    See Also
    --------
    reasons : The strongest of these weights, in words.
    effects : Their mean for each value of a feature.
    bnens.plots.plot_explanation : Draws one row's weights.

    References
    ----------
    Good (1950). Probability and the Weighing of Evidence. Griffin.

    Robnik-Šikonja and Kononenko (2008). Explaining classifications for individual instances. IEEE Transactions on
    Knowledge and Data Engineering 20.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.explain(model, X.iloc[[0, 7]], label="flu").round(2)
       fever  cough
    0   1.72   0.34
    7  -1.46  -0.36
    """
    weigher = Weigher(model, named_class(model, label))
    if sparse.issparse(X) and is_of_matrix(fitted_network_model(model).schema):
        return count_weights(weigher, X)
    return evidence_frame(weigher, X)


def named_class(model: Model, label: Any) -> int | None:
    """The position of the class that `label` names, if it is given."""
    if label is None:
        return None
    return find_class("label", label, fitted_network_model(model).schema.classes)


class Evidence(NamedTuple):
    """For each row, the position of the class explained, its log odds, the weights, and the model's answer.

    `weights` is (n_rows, n_features), and the others are (n_rows,).
    """

    classes: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray
    answers: np.ndarray


@dataclass(frozen=True)
class Weigher:
    """Called on a block of rows, it gives their evidence.

    Attributes
    ----------
    position : of the class to explain; None for each row's predicted one
    unknown : the features that are hidden in every row
    """

    model: Any
    position: int | None
    unknown: tuple[str, ...] = ()

    def __call__(self, encoded: Encoded) -> Evidence:
        fitted = fitted_network_model(self.model)
        schema = fitted.schema
        if self.unknown:
            encoded = hide(schema, encoded, self.unknown)
        runs = runs_to_explain(fitted, len(encoded))
        if len(runs) == 1:
            return self._weigh(fitted, encoded)
        parts = [self._weigh(fitted, encoded.take(run)) for run in runs]
        return Evidence(*map(np.concatenate, zip(*parts, strict=True)))

    def _weigh(self, fitted: FittedModel, encoded: Encoded) -> Evidence:
        """weight = log odds(class | row) - log odds(class | row without the feature), for each feature."""
        schema = fitted.schema
        answers = fitted.without_each(encoded)
        known_logs, hidden_logs = answers.logs()
        no_row_is_impossible = np.ones(len(schema.classes))
        decided = decide(self.model, normalize(known_logs, no_row_is_impossible))
        classes = decided if self.position is None else np.full(len(decided), self.position)
        known = log_odds_of(known_logs, classes)
        weights = np.zeros((len(schema.columns), len(encoded)))
        for name, scores in zip(answers.features, hidden_logs, strict=True):
            if name in self.unknown:
                continue
            hidden = log_odds_of(scores, classes)
            matters = known != hidden  # both may be infinite
            if encoded.raw is None:  # a missing value has no weight, not even from rounding
                matters &= ~schema[name].is_unobserved(feature_cells(schema, encoded, name))
            np.subtract(known, hidden, out=weights[position_of(schema, name)], where=matters)
        return Evidence(classes, known, weights.T, decided)


def runs_to_explain(fitted: FittedModel, n_rows: int) -> list[slice]:
    """Runs of rows that are short enough to be scored with each feature hidden in turn."""
    return split_rows(slice(0, n_rows), max(1, _WORKING_CELLS // fitted.width_without_each))


def evidence_frame(weigher: Weigher, X: TableLike) -> pd.DataFrame:
    schema = fitted_network_model(weigher.model).schema
    features = list(input_names(schema))
    if is_of_matrix(schema):
        return pd.DataFrame(count_weights(weigher, X).toarray(), index=index_of(X), columns=features)
    weights = apply_to_rows(weigher.model, lambda encoded: weigher(encoded).weights, X, (len(features),))
    return pd.DataFrame(weights, index=index_of(X), columns=features)


def count_weights(weigher: Weigher, X: TableLike) -> sparse.csr_array:
    """For each count of a matrix, its row's log odds less those with that count at zero: (n_rows, n_columns)."""
    fitted = fitted_network_model(weigher.model)
    (name,), n_classes = fitted.schema.features, len(fitted.schema.classes)
    table, parts = align_to(fitted.schema, X), []
    encoded, matrix = fitted.encode(table), canonical(table.columns[0][:])
    n_entries = max(1, matrix.nnz)
    for run in split_rows(slice(0, len(encoded)), max(1, len(encoded) * _WORKING_CELLS // (n_entries * n_classes))):
        block = encoded.take(run)
        bag, classes, logs = matrix[run], weigher(block).classes, fitted.log_proba(block)
        rows = np.arange(len(block)).repeat(np.diff(bag.indptr))
        hidden = log_odds_of(logs[rows] - fitted.word_logs(name, bag), classes[rows])
        parts.append(sparse.csr_array((log_odds_of(logs, classes)[rows] - hidden, bag.indices, bag.indptr), bag.shape))
    return sparse.vstack(parts, format="csr")


def index_of(X: TableLike) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def log_odds_of(logs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From log scores (n_rows, n_classes), each row's log odds of its class in `classes` against the rest."""
    if logs.shape[1] == 2:
        return (logs[:, 1] - logs[:, 0]) * (2.0 * classes - 1)
    by_class = np.array(logs.T, order="C")  # NumPy reduces a short last axis slowly
    rows = np.arange(len(logs))
    chosen = by_class[classes, rows]
    by_class[classes, rows] = -np.inf
    largest = np.nan_to_num(by_class.max(axis=0), neginf=0.0)
    by_class -= largest
    return chosen - largest - safe_log(np.exp(by_class, out=by_class).sum(axis=0))


def factor_texts(weights: np.ndarray) -> np.ndarray:
    """What each weight of evidence multiplies the odds by, such as "6.2", "1.04" or "0.31"."""
    limit = np.log(10 * _LARGEST_FACTOR)
    factors = np.exp(np.clip(weights, -limit, limit))
    decimals = 1 - np.floor(np.log10(factors))
    decimals[(factors > 1) & (factors < 1.1)] = 2
    rounded = np.round(factors * 10**decimals) / 10**decimals
    positions, distinct = pd.factorize(rounded)
    return np.array([_factor_text(factor) for factor in distinct], dtype=object)[positions]


def _factor_text(factor: float) -> str:
    if factor > _LARGEST_FACTOR:
        return f"over {format_number(_LARGEST_FACTOR)}"
    if factor < 1 / _LARGEST_FACTOR:
        return f"under {format_number(1 / _LARGEST_FACTOR)}"
    return format_number(factor, 3)


def percent_text(probability: float) -> str:
    """Such as "82%", "3.4%" or "99.7%". It never rounds to certainty."""
    if probability < 0.0001:
        return "under 0.01%"
    if probability > 0.9999:
        return "over 99.99%"
    if probability > 0.99:
        return f"{format_number(100 - float(format_number(100 * (1 - probability), 1)))}%"
    return f"{format_number(100 * probability, 2)}%"


# Each row's strongest evidence, in words


def reasons(model: Model, X: TableLike, n: int = 3, *, label: Any = None) -> pd.DataFrame:
    """Give each row's main reasons in words, such as "poutcome is success (odds x 6.2)".

    A reason is a feature's value, and the factor by which it multiplies the odds of the class; see `explain`. A row
    above the class's base rate gets first what raises it, and a row below gets first what lowers it, strongest first.
    Evidence the other way fills any places that are left. A feature with no weight is never a reason.

    Under costs or a threshold, a row gets what counts most toward the answer that it was given, and the factors are
    against a typical row with the other answer. So does any row that is given the class though it is below the base
    rate.

    A text column is one reason, which names up to three of its words: 'review has "crash", "refund" (odds x 6.2)'.

    Parameters
    ----------
    model : fitted network model, or Network
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features)
        The rows to give reasons for.
    n : int, default=3
        The number of reasons for a row.
    label : label, default=None
        The class that the odds are of. By default it is the model's positive class, which of two is the rarer unless
        the model names it. If there is none, it is each row's predicted class.

    Returns
    -------
    DataFrame of shape (n_rows, 1 + n)
        The class in `reasons_for`, then `reason_1` to `reason_n`, which are missing where a row has fewer reasons.
        With the index of X, if it has one.

    See Also
    --------
    explain : The weight of evidence of every feature, as numbers.
    effects : What each value of a feature does, over all the rows.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.reasons(model, X.iloc[[0, 7]], n=1)
      reasons_for                   reason_1
    0         flu  fever is yes (odds x 5.6)
    7         flu  fever is no (odds x 0.23)
    """
    return reasons_frame(Weigher(model, positive_class(model, label, "label")), X, check_reasons("n", n))


def check_reasons(name: str, n: Any) -> int:
    if check_integer(name, n, 1) > MAX_REASONS:
        raise ParameterError(f"{name} is {n:,}, past the limit of {MAX_REASONS:,} reasons for a row. Ask for fewer.")
    return int(n)


def base_log_odds(model: Model) -> np.ndarray:
    """The log odds (n_classes,) of each class before any feature is seen."""
    fitted_network_model(model)  # a model of networks always has class proportions
    return logit(class_proportions(model))


def reasons_frame(weigher: Weigher, X: TableLike, n: int) -> pd.DataFrame:
    fitted = fitted_network_model(weigher.model)
    schema = fitted.schema
    table = align_to(schema, X)
    n_ranked = min(n, len(schema.columns))
    ranked = apply_to_rows(
        weigher.model, partial(_rank, weigher, _TypicalEvidence(weigher), n_ranked), table, (3, n_ranked)
    )
    classes, features, weights = ranked.swapaxes(0, 1)

    result = {"reasons_for": label_array(schema.classes)[classes[:, 0].astype(int)]}
    for place in range(n):
        texts = np.full(table.n_rows, None, dtype=object)
        if place < n_ranked:
            _write_reasons(
                fitted, table, classes[:, 0].astype(int), features[:, place].astype(int), weights[:, place], texts
            )
        result[f"reason_{place + 1}"] = texts
    return pd.DataFrame(result, index=index_of(X))


def _rank(weigher: Weigher, typical: "_TypicalEvidence", n: int, encoded: Encoded) -> np.ndarray:
    """(n_rows, 3, n): the class, the feature's position and its weight, for each of a row's reasons."""
    classes, log_odds, weights, answers = weigher(encoded)
    is_given, is_above_base = answers == classes, log_odds >= base_log_odds(weigher.model)[classes]
    rule = decision_rule(weigher.model)
    has_rule = rule is not None and (rule.costs is not None or rule.threshold is not None)
    # Against the base rate, a row that is refused at a low threshold can have every feature in its favor.
    is_decision = has_rule | (is_given & ~is_above_base)
    for position in np.unique(classes[is_decision]).tolist():
        rows = is_decision & (classes == position)
        weights[rows] -= typical.for_class(position)[1 - is_given[rows]]
    wants_raising = np.where(is_decision, is_given, is_above_base)
    has_no_weight = np.abs(weights) < LEAST_WEIGHT
    is_contrary = (weights > 0) != wants_raising[:, None]
    order = np.lexsort((-np.abs(weights), is_contrary, has_no_weight), axis=1)[:, :n]  # the last key decides first

    features = np.where(np.take_along_axis(has_no_weight, order, axis=1), _NO_FEATURE, order)
    repeated_classes = np.broadcast_to(classes[:, None], order.shape)
    return np.stack([repeated_classes, features, np.take_along_axis(weights, order, axis=1)], axis=1)


def _write_reasons(
    fitted: FittedModel, table: Table, classes: np.ndarray, features: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Write one reason for each row into `out`. Each distinct value is put into words once."""
    factors = factor_texts(weights)
    for position in np.unique(features[features != _NO_FEATURE]):
        column = fitted.schema.columns[position]
        rows = np.flatnonzero(features == position)
        if column.kind == "words":
            phrases = word_phrases(fitted, table.take(rows), column.name, classes[rows], weights[rows])
            out[rows] = [f"{column.name} {own} (odds x {by})" for own, by in zip(phrases, factors[rows], strict=True)]
            continue
        codes, distinct = factorize(table.columns[position][rows])
        values = [*(cell_text(column, value) for value in distinct), "missing"]
        openings = np.array([f"{column.name} is {value} (odds x " for value in values], dtype=object)
        out[rows] = openings[codes] + factors[rows] + ")"


class _TypicalEvidence:
    """The mean weights of evidence of the rows with each answer, against which a decision is explained.

    A model keeps no rows, so some are simulated: a class by its base rate, and each feature by its distribution in that
    class. The result depends on the model alone, and not on which rows are explained together.
    """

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
        if is_of_matrix(schema):  # as with text, a row of counts is explained against one that has none
            return unknown_rows(schema, _N_ROWS)
        labels = random.choice(len(schema.classes), _N_ROWS, p=class_proportions(self._weigher.model))
        columns = tuple(_draw_values(fitted, name, labels, random) for name in schema.features)
        # The members of an ensemble can differ in their levels.
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            return fitted.encode(Table(schema.features, columns, schema.naming, _N_ROWS))


def _draw_values(fitted: FittedModel, name: str, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(n_rows,): from the feature's counts, or from the tables of a network that has none."""
    if fitted.schema[name].kind == "words":
        return _draw_texts(fitted, name, labels, random)
    networks = [network for network in fitted.networks if name in network.structure.features]
    for counts in (fitted.counts, *(network.counts for network in networks)):
        if not covers(counts, [name]):
            continue
        if lacking_states(counts.schema, [name]):
            return summarizing_family(counts.schema, [name]).draw_given_class(counts, name, labels, random)
        column = counts.schema[name]
        table = counts.table(name) + 1e-9  # a class may have no rows
        return _state_values(column)[pick_states(table / table.sum(axis=1, keepdims=True), (labels,), random)]
    if not networks or lacking_states(networks[0].schema, [name]):
        return np.full(len(labels), np.nan)
    network = min(networks, key=lambda network: len(network.structure.features))
    column = network.schema[name]
    states = unknown_rows(network.schema, column.n_states)
    feature_cells(network.schema, states, name)[:] = np.arange(column.n_states)
    return _state_values(column)[pick_states(softmax(network.log_joint(states), axis=0).T, (labels,), random)]


def _draw_texts(fitted: FittedModel, name: str, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Texts of about the usual length, whose words are drawn by their counts in the class. Missing if none are kept."""
    texts = np.full(len(labels), None, dtype=object)
    counts = next(
        (own for own in (fitted.counts, *(net.counts for net in fitted.networks)) if covers(own, [name])), None
    )
    if counts is None or counts.schema[name].kind != "words" or counts.schema.classes != fitted.schema.classes:
        return texts
    seen = cast(WordCounts, stored_summaries(counts)[name,])
    # A pair is counted beside its two words, so drawing pairs too would count those twice.
    vocabulary = np.array(counts.schema[name].vocabulary, dtype=object)
    of_words = seen.counts * [" " not in word for word in vocabulary]
    for label in np.flatnonzero(of_words.any(axis=1)):
        rows, total = np.flatnonzero(labels == label), of_words[label].sum()
        length = min(math.ceil(total / seen.weight[label]), _MOST_WORDS)
        drawn = random.choice(vocabulary, (len(rows), length), p=of_words[label] / total)
        texts[rows] = [" ".join(words) for words in drawn]
    return texts


def _state_values(column: Column) -> np.ndarray:
    """A value in each state, and then missing ones."""
    if column.kind == "categorical":
        return np.array([*column.levels, None, None], dtype=object)
    cuts = np.array(column.cuts or (0.0,))
    middles = [cuts[0], *(cuts[:-1] + cuts[1:]) / 2, np.nextafter(cuts[-1], np.inf)]
    return np.array([*middles[: len(column.cuts) + 1], np.nan, np.nan])
