"""Weights of evidence, which are each feature's part in the odds of a class, as numbers and in words."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from bnens._basics.arguments import TableLike, check_choice, check_integer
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
from bnens._core.learners.shapley import FEW_FEATURES, runs_of_rows, shapley_values
from bnens._core.nodes.coalitions import PATH_POINTS, PATH_WEIGHTS, every_coalition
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
from bnens.explanation._words import word_phrases, word_shares

METHODS = ("shapley", "hide")
# The scores that are held at once, with each feature hidden.
_WORKING_CELLS = 4_000_000
# A smaller weight of evidence multiplies the odds by what would be written as 1.
LEAST_WEIGHT = 0.0051
_LARGEST_FACTOR = 1e6

_NO_FEATURE = -1

# How many typical rows are simulated, to explain a decision against.
_N_ROWS = 2000
# Of those with each answer, so many are explained.
_EXPLAINED_ROWS = 200
_MOST_WORDS = 200
# If fewer rows than this get an answer, those that come nearest to it stand in.
_LEAST_ROWS = 20


def explain(model: Model, X: TableLike, *, label: Any = None, method: str = "shapley") -> Any:
    """Explain predictions by each feature's weight of evidence for a class, in each row.

    A weight is what the feature adds to the natural log of the odds of that class. So 0.7 means that it doubles the
    odds, and a negative weight speaks against the class. What a feature adds depends on which others are known, and its
    Shapley value is the mean over all the orders in which they could become known. A row's values add up to its log
    odds, less those with nothing known. Features that stand in for each other share their credit.

    The values are exact for any model of up to six features, and for two classes wherever the log odds are a sum of
    small tables, as in naive Bayes and the scorecard. Otherwise they are approximate, and still add up.

    It shows what the model does, not what causes the class.

    Parameters
    ----------
    model : fitted network model, or Network
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features)
        The rows to explain.
    label : label, default=None
        The class that the evidence is for. By default it is each row's predicted class.
    method : {"shapley", "hide"}, default="shapley"
        With "hide", a weight is what the feature adds when all the others are known: the log odds, minus the same with
        it hidden. That is faster, but the weights do not add up, and features that repeat each other each get little.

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
    weigher = Weigher(model, named_class(model, label), method=check_choice("method", method, METHODS))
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

    `weights` is (n_rows, n_features), and the others are (n_rows,). `base` is the log odds with nothing observed.
    """

    classes: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray
    answers: np.ndarray
    base: np.ndarray


@dataclass(frozen=True)
class Weigher:
    """Called on a block of rows, it gives their evidence.

    Attributes
    ----------
    position : of the class to explain; None for each row's predicted one
    unknown : the features that are hidden in every row
    method : as in `explain`
    """

    model: Any
    position: int | None
    unknown: tuple[str, ...] = ()
    method: str = "shapley"

    def __call__(self, encoded: Encoded) -> Evidence:
        fitted = fitted_network_model(self.model)
        encoded = self.as_asked(encoded)
        classes, log_odds, answers = self.predicted(encoded)
        weights = np.zeros((len(fitted.schema.columns), len(encoded)))
        used = np.array([position_of(fitted.schema, name) for name in fitted.used_features], dtype=np.intp)
        if self.method == "shapley":
            for run in runs_of_rows(fitted, len(encoded)):
                values = shapley_values(fitted, encoded.take(run)).values
                weights[used, run] = values[:, np.arange(values.shape[1]), classes[run]]
        else:
            for run in split_rows(slice(0, len(encoded)), max(1, _WORKING_CELLS // fitted.width_without_each)):
                weights[used, run] = self._hiding_each(fitted, encoded.take(run), classes[run])
        nothing = _logs_of_nothing(fitted, encoded)
        base = log_odds_of(nothing.repeat(nothing.size, axis=0), np.arange(nothing.size))
        return Evidence(classes, log_odds, weights.T, answers, base[classes])

    def as_asked(self, encoded: Encoded) -> Encoded:
        return hide(fitted_network_model(self.model).schema, encoded, self.unknown) if self.unknown else encoded

    def predicted(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row, the position of the class to explain, its log odds, and the model's answer."""
        logs = fitted_network_model(self.model).log_proba(encoded)
        answers = decide(self.model, np.exp(logs))
        classes = answers if self.position is None else np.full(len(answers), self.position)
        return classes, log_odds_of(logs, classes), answers

    def _hiding_each(self, fitted: FittedModel, encoded: Encoded, classes: np.ndarray) -> np.ndarray:
        """log odds(class | row) - log odds(class | row without the feature), for each used feature."""
        logs = fitted.without_each(encoded).over(fitted.used_features).possible_logs()
        known, weights = log_odds_of(logs[-1], classes), np.zeros((len(logs) - 1, len(encoded)))
        for name, scores, out in zip(fitted.used_features, logs, weights, strict=False):
            if name in self.unknown:
                continue
            hidden = log_odds_of(scores, classes)
            matters = known != hidden  # both may be infinite
            if encoded.raw is None:  # a missing value has no weight, not even from rounding
                matters &= ~fitted.schema[name].is_unobserved(feature_cells(fitted.schema, encoded, name))
            np.subtract(known, hidden, out=out, where=matters)
        return weights


def _logs_of_nothing(fitted: FittedModel, encoded: Encoded) -> np.ndarray:
    """The log probabilities (1, n_classes) of a row like these with no feature observed."""
    return fitted.log_proba(hide(fitted.schema, encoded.take(slice(0, 1)), fitted.schema.features))


def evidence_frame(weigher: Weigher, X: TableLike) -> pd.DataFrame:
    schema = fitted_network_model(weigher.model).schema
    features = list(input_names(schema))
    if is_of_matrix(schema):
        return pd.DataFrame(count_weights(weigher, X).toarray(), index=index_of(X), columns=features)
    weights = apply_to_rows(weigher.model, lambda encoded: weigher(encoded).weights, X, (len(features),))
    return pd.DataFrame(weights, index=index_of(X), columns=features)


def count_weights(weigher: Weigher, X: TableLike) -> sparse.csr_array:
    """The weight of each count of a matrix, which is left out by setting it to zero: (n_rows, n_columns)."""
    fitted = fitted_network_model(weigher.model)
    (name,), n_classes = fitted.schema.features, len(fitted.schema.classes)
    table, parts = align_to(fitted.schema, X), []
    encoded, matrix = fitted.encode(table), canonical(table.columns[0][:])
    n_entries = max(1, matrix.nnz)
    for run in split_rows(slice(0, len(encoded)), max(1, len(encoded) * _WORKING_CELLS // (n_entries * n_classes))):
        block, bag = encoded.take(run), matrix[run]
        evidence, rows = weigher(block), np.arange(len(block)).repeat(np.diff(bag.indptr))
        if weigher.method == "hide":
            hidden = log_odds_of(fitted.log_proba(block)[rows] - fitted.word_logs(name, bag), evidence.classes[rows])
            weights = evidence.log_odds[rows] - hidden
        elif bag.shape[1] <= FEW_FEATURES and not fitted.reads_raw_cells:
            weights = _enumerated_counts(fitted, block, evidence.classes)[bag.indices, rows]
        else:
            weights = word_shares(bag, _count_terms(fitted, block, bag, evidence.classes), evidence.weights[:, 0])
        parts.append(sparse.csr_array((weights, bag.indices, bag.indptr), bag.shape))
    return sparse.vstack(parts, format="csr")


def _count_terms(fitted: FittedModel, encoded: Encoded, bag: sparse.csr_array, classes: np.ndarray) -> np.ndarray:
    """What each count adds to its row's class, less its rivals by their parts on the way from no counts to the row."""
    logs, rows = fitted.word_logs(fitted.schema.features[0], bag), np.arange(len(classes))
    summing = sparse.csr_array((np.ones(bag.nnz), np.arange(bag.nnz), bag.indptr), (len(rows), bag.nnz))
    start = np.tile(_logs_of_nothing(fitted, encoded), (len(rows), 1))
    start[rows, classes] = -np.inf
    parts = -np.tensordot(PATH_WEIGHTS, softmax(start + PATH_POINTS[:, None, None] * (summing @ logs), axis=2), axes=1)
    parts[rows, classes] = 1.0
    return np.einsum("ek,ek->e", logs, parts[rows.repeat(np.diff(bag.indptr))])


def _enumerated_counts(fitted: FittedModel, encoded: Encoded, classes: np.ndarray) -> np.ndarray:
    """The exact Shapley values (n_columns, n_rows) of a matrix of few columns."""
    (bag,) = encoded.bags
    coalitions = every_coalition(bag.shape[1])
    bags = (sparse.csr_array(bag.toarray() * mask) for mask in coalitions.masks)
    logs = (fitted.log_proba(replace(encoded, bags=(own,))) for own in bags)
    return coalitions.values(np.array([log_odds_of(own, classes) for own in logs]))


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


def reasons(model: Model, X: TableLike, n: int = 3, *, label: Any = None, method: str = "shapley") -> pd.DataFrame:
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
    method : {"shapley", "hide"}, default="shapley"
        How the weights are found; see `explain`.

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
    weigher = Weigher(model, positive_class(model, label, "label"), method=check_choice("method", method, METHODS))
    return reasons_frame(weigher, X, check_reasons("n", n))


def check_reasons(name: str, n: Any) -> int:
    if check_integer(name, n, 1) > MAX_REASONS:
        raise ParameterError(f"{name} is {n:,}, past the limit of {MAX_REASONS:,} reasons for a row. Ask for fewer.")
    return int(n)


def reasons_frame(weigher: Weigher, X: TableLike, n: int, *, of_decisions: bool = True) -> pd.DataFrame:
    """Without `of_decisions` every factor is against the base rate, as in a waterfall."""
    fitted = fitted_network_model(weigher.model)
    schema = fitted.schema
    table = align_to(schema, X)
    n_ranked = min(n, len(schema.columns))
    typical = _TypicalEvidence(weigher) if of_decisions else None
    ranked = apply_to_rows(weigher.model, partial(_rank, weigher, typical, n_ranked), table, (3, n_ranked))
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


def _rank(weigher: Weigher, typical: "_TypicalEvidence | None", n: int, encoded: Encoded) -> np.ndarray:
    """(n_rows, 3, n): the class, the feature's position and its weight, for each of a row's reasons."""
    classes, log_odds, weights, answers, base = weigher(encoded)
    is_given, is_above_base = answers == classes, log_odds >= base
    rule = decision_rule(weigher.model)
    has_rule = rule is not None and (rule.costs is not None or rule.threshold is not None)
    # Against the base rate, a row that is refused at a low threshold can have every feature in its favor.
    is_decision = has_rule | (is_given & ~is_above_base)
    wants_raising = is_above_base
    if typical is not None:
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
            weigher, means = replace(self._weigher, position=position), []
            _, log_odds, answers = weigher.predicted(weigher.as_asked(self._rows))
            is_given, order = answers == position, np.argsort(log_odds, kind="stable")
            for is_own, nearest in (~is_given, order[:_LEAST_ROWS]), (is_given, order[-_LEAST_ROWS:]):
                rows = order[is_own[order]] if is_own.sum() >= _LEAST_ROWS else nearest
                size = min(len(rows), _EXPLAINED_ROWS)  # evenly along their predictions
                weights = weigher(self._rows.take(rows[(2 * np.arange(size) + 1) * len(rows) // (2 * size)])).weights
                means.append(np.where(np.isfinite(weights), weights, 0.0).mean(axis=0))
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
