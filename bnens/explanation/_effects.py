"""Effects: the mean weight of evidence over the rows that have each value of a feature, with intervals."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_integer, check_number, listing
from bnens._basics.hooks import track
from bnens._basics.labels import TIE_TOLERANCE, label_array, shown_order
from bnens._core.counts.counts import prior_factors
from bnens._core.data.dataset import check_weights
from bnens._core.data.schema import align_to, position_of, resolve_feature, table_schema
from bnens._core.data.table import Table
from bnens._core.data.threads import split_rows
from bnens._core.learners.boosting.errors import reach
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model, positive_class
from bnens.bayes._drawing import DEFAULT_DRAWS, Drawing
from bnens.bayes._draws import generator
from bnens.bayes._intervals import uncertainty_of, why_no_intervals
from bnens.bayes._reference import Reference, holding
from bnens.exceptions import DataError, ParameterError
from bnens.explanation._value_means import Groups, Means, WeightedRows
from bnens.explanation._values import Values, find_values

# Intervals score each row again for every draw, and the choice of ranges scores rows of every bin. They take fewer.
_FEW_ROWS = 8
_DRAWS = 500
# With the training rows, each draw counts all of those again.
_SHARED_DRAWS = 200


def effects(
    model: Model,
    X: TableLike,
    feature: Any = None,
    *,
    label: Any = None,
    sample_weight: ColumnLike = None,
    prob: float | None = 0.9,
    train: tuple[TableLike, ...] | None = None,
    fixed_structure: bool = False,
    max_values: int = 20,
    max_rows: int = 1000,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Find which values of a feature raise the probability of a class, and by how much.

    An effect is the mean of `explain`'s Shapley values over the rows of X that have the value. Unlike partial
    dependence, it makes up no row. It shows what the model does, and is not a causal effect.

    The values of a text column are its strongest words, for and against. A word's effect is its mean share of the
    column's weight in the rows that have it. Only the boosted forest gives words intervals.

    Parameters
    ----------
    model : fitted network model, or Network
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features)
        Rows like those that the model will meet. They need no labels.
    feature : str, int, or list of those, default=None
        The features, by name or position. By default every feature, the strongest first.
    label : label, default=None
        The class whose odds are meant. By default it is the model's positive class, which of two is the rarer unless
        the model names it; or else every class.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts in the means.
    prob : float or None, default=0.9
        The probability of the intervals, which have the same source as those of `bayes.predict_interval`. None leaves
        them out.
    train : tuple (X, y), (X, y, sample_weight) or (X, y, sample_weight, groups), default=None
        The training rows, with which the intervals allow for the model's bias. The boosted forest does not need them.
        Without them, one network has the intervals of its posterior, and any other model has none.
    fixed_structure : bool, default=False
        Take the cuts and the structure as true, so that the intervals are those of the parameters alone.
    max_values : int, default=20
        The most values of one feature, beside the missing one. Of more levels the commonest are kept, with a
        warning. Of more bins, neighbors with similar effects are joined.
    max_rows : int, default=1000
        The most rows that are scored for one value. Of more, a sample is drawn.
    random_state : int, Generator, RandomState or None, default=0
        Seeds that sample, and the draws of the intervals.

    Returns
    -------
    DataFrame
        A row for each feature, class and value.

        - `feature`, `class`, `value`: the value is in words
        - `rows`: the number or weight of the rows of X that have the value
        - `evidence`: their mean weight of evidence
        - `odds_factor`: its exponential, which is what the value multiplies the odds of the class by
        - `lower`, `upper`: the interval of that factor, or NaN where there is none
        - `probability`: their mean prediction
        - `change`: the feature's part of the way from the base rate to that, in proportion to its evidence
        - `strength`: the mean size of the feature's weight of evidence in all the rows, which is its importance

    See Also
    --------
    bnens.plots.plot_effect : Draws one feature's effects.
    explain : The weights of evidence of single rows.

    References
    ----------
    Robnik-Šikonja and Kononenko (2008). Explaining classifications for individual instances. IEEE Transactions on
    Knowledge and Data Engineering 20.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.effects(model, X, "fever")[["class", "value", "rows", "odds_factor", "probability"]].round(2)
      class value  rows  odds_factor  probability
    0   flu    no   5.0         0.23         0.13
    1   flu   yes   3.0         5.60         0.80
    """
    found = find_effects(
        model, X, feature, label, sample_weight, prob, train, max_values, random_state, max_rows, fixed_structure
    )
    if shortened := why_shortened(found):
        warnings.warn(shortened, stacklevel=2)
    return joined(found)


@dataclass(frozen=True)
class Effect:
    """One feature's `values`, and its rows in the table of `effects`. `target` names the class variable."""

    values: Values
    frame: pd.DataFrame
    target: str

    @property
    def feature(self) -> str:
        return self.values.column.name

    @property
    def strength(self) -> float:
        """Its mean over the classes."""
        return float(self.frame["strength"].mean())

    def of_most_moved_class(self) -> pd.DataFrame:
        """A step in log odds moves a probability p by p (1 - p). A rare class's log odds alone are mostly noise."""
        frame, labels, n_values = self.frame, self.frame["class"], len(self.values.labels)
        p = np.average(frame["probability"].to_numpy().reshape(-1, n_values), 1, self.values.rows).repeat(n_values)
        return frame[labels == labels[(frame["strength"] * p * (1 - p)).idxmax()]].reset_index(drop=True)


def joined(found: Sequence[Effect]) -> pd.DataFrame:
    return pd.concat([effect.frame for effect in found], ignore_index=True)


def why_shortened(found: Sequence[Effect]) -> str | None:
    """What to say if some levels are left out."""
    names = [effect.feature for effect in found if effect.values.n_left_out]
    return f"Only the commonest levels of {listing(names)} are given. For more, raise `max_values`." if names else None


def find_effects(
    model: Model,
    X: TableLike,
    feature: Any,
    label: Any,
    sample_weight: ColumnLike,
    prob: float | None,
    train: tuple[TableLike, ...] | None,
    max_values: int,
    random_state: Seed,
    max_rows: int = 1000,
    fixed_structure: bool = False,
) -> list[Effect]:
    """The arguments are those of `effects`."""
    fitted = fitted_network_model(model)
    schema = fitted.schema
    names = _feature_names(fitted, feature)
    max_values = check_integer("max_values", max_values, 2)
    max_rows = check_integer("max_rows", max_rows, 1)
    seed = int(generator(random_state).integers(2**31))
    source = _source_of_intervals(model, prob, train, fixed_structure, seed)
    position = positive_class(model, label, "label")
    classes = shown_order(schema.classes, schema.class_order) if position is None else [position]

    table, weights = _weighted_rows(fitted, X, sample_weight)
    rows = WeightedRows(fitted, table, weights, classes, seed, names)
    flexible = rows
    if isinstance(source, Reference):  # it may read other parts of a date than the model does
        given = table.select(table_schema(schema).features)
        flexible = replace(rows, fitted=source.errors.fitted, table=align_to(source.errors.fitted.schema, given))
    found, few, of_words = [], [], []
    for name in track(names, "Measuring effects", len(names)):
        if schema[name].kind == "words":
            of_words += _word_effects(rows, name, max_values, max_rows, source, prob)
            continue
        data = table.columns[position_of(schema, name)][:]
        probe = partial(rows.evidence, name, _FEW_ROWS)
        has_own_cuts = not fitted.reads_raw_cells
        values, positions = find_values(schema[name], data, weights, max_values, probe, has_own_cuts=has_own_cuts)
        if not values.labels:
            continue
        groups = rows.groups(name, positions, max_rows)
        means = rows.means(groups)
        found.append(_effect(rows, values, means, max_rows))
        if prob is not None and isinstance(source, Reference):
            is_shared = flexible.fitted is not fitted and name in flexible.fitted.schema.features
            theirs = flexible.means(groups) if is_shared else means
            _fill_from_reference(found[-1], source, flexible, theirs, means, prob)
        elif source is not None:
            few.append(rows.groups(name, positions, _FEW_ROWS))
    if not found and not of_words:
        raise DataError(f"No row has a level of {listing(names)} that the model knows. Give rows like its own.")
    if prob is not None and isinstance(source, Drawing) and found:
        _fill_from_draws(found, rows, few, source, prob)
    found = sorted(found + of_words, key=lambda effect: names.index(effect.feature))
    if feature is None:
        found.sort(key=lambda effect: -effect.strength)
    return found


def _word_effects(
    rows: WeightedRows, name: str, most: int, size: int, source: Drawing | Reference | None, prob: float | None
) -> list[Effect]:
    """The effect of a text column, or none if no row has a word that the model knows."""
    values, means = rows.word_means(name, most, size)
    if not values.labels:
        return []
    effect = _effect(rows, values, means, size)
    if prob is not None and isinstance(source, Reference) and source.errors.fitted is rows.fitted:
        _fill_from_reference(effect, source, rows, means, means, prob)
    return [effect]


def _feature_names(fitted: FittedModel, feature: Any) -> list[str]:
    if feature is None:
        return list(fitted.schema.features)
    references = list(feature) if pd.api.types.is_list_like(feature) else [feature]
    if not references:
        raise ParameterError("`feature` names no feature. Name one, or leave it out for all of them.")
    return list(dict.fromkeys(resolve_feature(fitted.schema, reference, "`feature`") for reference in references))


def _weighted_rows(fitted: FittedModel, X: TableLike, sample_weight: ColumnLike) -> tuple[Table, np.ndarray]:
    """The model's columns of the rows that have any weight, and those weights."""
    table = align_to(fitted.schema, X)
    weights = check_weights(sample_weight, table.n_rows)
    if not weights.all():
        table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
    with fitted.encoder(table) as encoder:  # it refuses bad values and warns of unseen levels, in any row
        for block in split_rows(slice(0, table.n_rows), encoder.block_rows):
            encoder.encode(block)
    return table, weights


def _source_of_intervals(
    model: Model, prob: float | None, train: tuple[TableLike, ...] | None, fixed_structure: bool, seed: int
) -> Drawing | Reference | None:
    """None if no intervals are wanted, or the model has none."""
    if prob is None:
        if train is not None:
            raise ParameterError("`train` serves only the intervals. Give `prob` too, or leave `train` out.")
        return None
    check_number("prob", prob, 0, 1)
    if train is None and not fixed_structure and why_no_intervals(model):
        return None
    holds_draws = fitted_network_model(model).stored_draws is not None
    draws = DEFAULT_DRAWS if holds_draws else _DRAWS if train is None else _SHARED_DRAWS
    return uncertainty_of(model, train, fixed_structure, draws, seed, warns=False).source


def _effect(rows: WeightedRows, values: Values, means: Means, size: int) -> Effect:
    """One feature's rows of the table, for each class in turn, with no intervals yet."""
    schema = rows.fitted.schema
    labels = label_array(schema.classes)[rows.classes]
    n_values = len(values.labels)
    evidence = _without_rounding(means.evidence).T.ravel()
    strength = _without_rounding(rows.strength(values.column.name, size))
    columns = {
        "feature": values.column.name,
        "class": labels.repeat(n_values),
        "value": values.labels * len(labels),
        "rows": np.tile(values.rows, len(labels)),
        "evidence": evidence,
        "odds_factor": _as_factors(evidence),
        "lower": np.nan,
        "upper": np.nan,
        "probability": means.probability.T.ravel(),
        "change": _without_rounding(means.change).T.ravel(),
        "strength": strength.repeat(n_values),
    }
    return Effect(values, pd.DataFrame(columns), schema.target)


def _without_rounding(differences: np.ndarray) -> np.ndarray:
    """With zero for each difference that is only an error of rounding."""
    return np.where(np.abs(differences) < TIE_TOLERANCE, 0.0, differences)


def _as_factors(evidence: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # a Gaussian's far tail can pass any float
        return np.exp(evidence)


def _fill_from_reference(
    effect: Effect, reference: Reference, rows: WeightedRows, means: Means, own: Means, prob: float
) -> None:
    """The interval around the boosted forest's `means`, stretched to hold the model's `own`."""
    # The noise of counting depends on the rows that each class had, and not on its weight.
    factors = prior_factors(rows.fitted.counts)
    proportions = cast(np.ndarray, rows.fitted.class_proportions(with_class_weights=False))
    rest = proportions @ factors - proportions * factors
    others = np.divide(rest, 1 - proportions, out=np.ones(len(rest)), where=proportions < 1)
    p = expit(logit(means.probability) - np.log(factors / others)[rows.classes])
    values = effect.values
    are_ranges = (np.arange(len(p)) < len(p) - values.has_missing) & (values.form in ("ranges", "grid"))
    are_ranges &= not values.column.is_nominal
    deviations = reference.errors.of_evidence(means.evidence, values.rows / rows.weights.sum(), p, are_ranges)
    ends = holding(means.evidence + reach(prob) * np.stack([-deviations, deviations]), own.evidence)
    effect.frame["lower"], effect.frame["upper"] = (_as_factors(end.T.ravel()) for end in ends)


def _fill_from_draws(found: list[Effect], rows: WeightedRows, few: list[Groups], drawing: Drawing, prob: float) -> None:
    """The draws are averaged over `few` rows, and then moved to lie around the estimates from the whole sample."""
    ends = np.quantile(rows.drawn_errors(drawing, few), [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    stops = np.cumsum([len(effect.values.labels) for effect in found])
    for effect, (lower, upper) in zip(found, np.split(ends, stops[:-1], axis=1), strict=True):
        evidence = effect.frame["evidence"].to_numpy()
        # Skewed draws can leave out the estimate, so the ends are widened to hold it.
        effect.frame["lower"] = _as_factors(evidence + np.minimum(lower, 0).T.ravel())
        effect.frame["upper"] = _as_factors(evidence + np.maximum(upper, 0).T.ravel())
