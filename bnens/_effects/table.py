"""The table of effects: partial dependence, with credible intervals where the model has a posterior."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_integer, check_number, listing
from bnens._basics.labels import TIE_TOLERANCE, label_array
from bnens._basics.progress import track
from bnens._basics.types import ColumnLike, Seed, TableLike
from bnens._core.data.schema import align, position_of, resolve_feature
from bnens._core.data.table import Table
from bnens._core.data.targets import check_weights
from bnens._core.data.threads import split_rows
from bnens._core.model.ensemble import Ensemble
from bnens._effects.averaging import OwnPredictions, Sample, Setting, moved
from bnens._effects.values import Values, find_values
from bnens._estimators.access import Model, ensemble_of, positive_class
from bnens.bayes._draws import generator
from bnens.bayes._probabilities import DEFAULT_DRAWS, Drawing
from bnens.exceptions import ParameterError
from bnens.explanation._evidence import used_features

# Intervals score every row again for each draw, and the choice of ranges for each bin. They take fewer rows.
_FEW_ROWS = 100
_DRAWS = 500
# With the training rows, each draw counts all of those again.
_SHARED_DRAWS = 200
_INTERVAL_COLUMNS = ("lower", "upper", "change_lower", "change_upper")


def effects(
    model: Model,
    X: TableLike,
    feature: Any = None,
    *,
    label: Any = None,
    sample_weight: ColumnLike = None,
    prob: float | None = 0.9,
    train: tuple[TableLike, ...] | None = None,
    max_values: int = 20,
    max_rows: int = 1000,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Which values of a feature raise the probability of a class, and by how much.

    For each value, every row of X is given that value and keeps its other cells, and the model's probabilities are
    averaged. This is the partial dependence. It shows what the model does, and is not a causal effect.

    Parameters
    ----------
    model : fitted network model, or Network
    X : table of shape (n_rows, n_features)
        Rows like those that the model will meet. They need no labels.
    feature : name or position, or a list of them, default=None
        By default every feature, the strongest first.
    label : class label, default=None
        By default the model's positive class, which of two is the rarer unless the model names it; or else every class.
    sample_weight : array-like of shape (n_rows,), default=None
    prob : float or None, default=0.9
        The probability of the credible intervals. None leaves them out.
    train : (X, y) or (X, y, sample_weight), default=None
        The training rows, without which a model of several networks has no intervals.
    max_values : int, default=20
        The most values of one feature, beside the missing one. Of more levels the commonest are kept, with a
        warning. Of more bins, neighbors with similar effects are joined.
    max_rows : int, default=1000
        The size of the sample of X over which probabilities are averaged.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    DataFrame with a row for each feature, class and value
        `feature`, `class`; `value`, in words; `given`, the cell that the rows were given; `rows`, the number or weight
        of the rows of X that have the value; `probability`, with its interval from `lower` to `upper`; `change`, which
        is that minus the mean prediction for X, with `change_lower` and `change_upper`; `log_odds` and
        `log_odds_change`, the same for the mean of the rows' log odds; `strength`, the feature's mean absolute
        change; and `own_probability`, the mean prediction for the rows that really have the value. The ends of the
        intervals are NaN where there are none.
    """
    found = find_effects(
        model,
        X,
        feature,
        label=label,
        sample_weight=sample_weight,
        prob=prob,
        train=train,
        max_values=max_values,
        max_rows=max_rows,
        random_state=random_state,
    )
    return joined(found)


@dataclass(frozen=True)
class Effect:
    """One feature's `values`, and its rows in the table of `effects`. `target` names the class variable."""

    values: Values
    frame: pd.DataFrame
    target: str


def joined(found: Sequence[Effect]) -> pd.DataFrame:
    """One table, with a warning if it leaves levels out."""
    shortened = [effect.values.column.name for effect in found if effect.values.n_left_out]
    if shortened:
        warnings.warn(
            f"Only the commonest levels of {listing(shortened)} are given. For more, raise `max_values`.", stacklevel=3
        )
    return pd.concat([effect.frame for effect in found], ignore_index=True)


def find_effects(
    model: Model,
    X: TableLike,
    feature: Any,
    *,
    label: Any,
    sample_weight: ColumnLike,
    prob: float | None,
    train: tuple[TableLike, ...] | None,
    max_values: int,
    max_rows: int = 1000,
    random_state: Seed = 0,
) -> list[Effect]:
    """The arguments are those of `effects`."""
    ensemble = ensemble_of(model)
    schema = ensemble.schema
    names = _feature_names(ensemble, feature)
    max_values = check_integer("max_values", max_values, 2)
    max_rows = check_integer("max_rows", max_rows, 1)
    seed = int(generator(random_state).integers(2**31))
    drawing = _drawing(ensemble, prob, train, seed)
    position = positive_class(model, label, "label")
    classes = list(range(len(schema.classes))) if position is None else [position]

    table, weights = _weighted_rows(ensemble, X, sample_weight)
    whole = Sample(ensemble, table, weights / weights.sum(), classes)
    sample = whole.thinned(max_rows, seed)
    few = sample.thinned(_FEW_ROWS, seed)
    own = OwnPredictions.of(whole, seed)
    base = sample.means([Setting()])
    used = used_features(ensemble)
    found = []
    for name in track(names, "Measuring effects", len(names)):
        cells = table.columns[position_of(schema, name)][:]
        probe = None if ensemble.reads_raw_cells else partial(few.probe, schema[name])
        values, positions = find_values(schema[name], cells, weights, max_values, probe)
        frame = _feature_frame(sample, values, base, is_used=name in used)
        frame["own_probability"] = own.by_value(positions, len(values.labels)).T.ravel()
        found.append(Effect(values, frame, schema.target))
    if drawing is not None and prob is not None:
        _fill_intervals(found, few, base[0], drawing, prob)
    if feature is None:
        found.sort(key=lambda effect: -effect.frame["strength"].mean())
    return found


def _feature_names(ensemble: Ensemble, feature: Any) -> list[str]:
    if feature is None:
        return list(ensemble.schema.features)
    references = list(feature) if pd.api.types.is_list_like(feature) else [feature]
    if not references:
        raise ParameterError("`feature` names no feature. Name one, or leave it out for all of them.")
    return list(dict.fromkeys(resolve_feature(ensemble.schema, reference, "`feature`") for reference in references))


def _weighted_rows(ensemble: Ensemble, X: TableLike, sample_weight: ColumnLike) -> tuple[Table, np.ndarray]:
    """The model's columns of the rows that have any weight, and those weights."""
    table = align(X, ensemble.schema.features, ensemble.schema.naming, "the model")
    weights = check_weights(sample_weight, table.n_rows)
    if not weights.all():
        table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
    with ensemble.encoder(table) as encoder:  # it refuses bad cells and warns of unseen levels, in any row
        for block in split_rows(slice(0, table.n_rows), encoder.block_rows):
            encoder.encode(block)
    return table, weights


def why_no_intervals(ensemble: Ensemble) -> str | None:
    """What keeps a model from having intervals when it is not given its training rows, if anything does."""
    if ensemble.stored_draws is not None:
        return None
    try:
        ensemble.as_trained.check_posterior()
    except ParameterError:
        return "This model has no posterior, so its effects have no intervals."
    if len(ensemble.networks) > 1:
        return "For intervals, a model of several networks needs its training rows. Give them with `train`."
    return None


def _drawing(ensemble: Ensemble, prob: float | None, train: tuple[TableLike, ...] | None, seed: int) -> Drawing | None:
    if prob is None:
        if train is not None:
            raise ParameterError("`train` serves only the intervals. Give `prob` too, or leave `train` out.")
        return None
    check_number("prob", prob, 0, 1)
    if train is None and why_no_intervals(ensemble):
        return None
    if ensemble.stored_draws is not None:
        return Drawing.of(ensemble, train, DEFAULT_DRAWS, seed)
    return Drawing.of(ensemble, train, _DRAWS if train is None else _SHARED_DRAWS, seed)


def _settings(values: Values) -> list[Setting]:
    return [Setting(values.column, value) for value in values.given]


def _feature_frame(
    sample: Sample, values: Values, base: tuple[np.ndarray, np.ndarray], *, is_used: bool
) -> pd.DataFrame:
    """One feature's rows of the table, class by class, with no intervals yet."""
    base_probability, base_log_odds = base
    n_values, n_classes = len(values.labels), len(sample.classes)
    if is_used and n_values:
        probability, log_odds = sample.means(_settings(values))
    else:
        probability, log_odds = base_probability.repeat(n_values, axis=0), base_log_odds.repeat(n_values, axis=0)
    change = probability - base_probability
    change[np.abs(change) < TIE_TOLERANCE] = 0.0
    strength = values.rows @ np.abs(change) / (values.rows.sum() or 1.0)
    given = values.given
    if values.column.is_date and values.form != "levels":
        given = [None if seconds is None else pd.Timestamp(seconds, unit="s") for seconds in given]
    columns = {
        "feature": values.column.name,
        "class": label_array(sample.ensemble.schema.classes)[sample.classes].repeat(n_values),
        "value": values.labels * n_classes,
        "given": pd.Series(given * n_classes, dtype=object),
        "rows": np.tile(values.rows, n_classes),
        "probability": probability.T.ravel(),
        "lower": np.nan,
        "upper": np.nan,
        "change": change.T.ravel(),
        "change_lower": np.nan,
        "change_upper": np.nan,
        "log_odds": log_odds.T.ravel(),
        "log_odds_change": (log_odds - base_log_odds).T.ravel(),
        "strength": strength.repeat(n_values),
    }
    return pd.DataFrame(columns)


def _fill_intervals(found: list[Effect], few: Sample, base: np.ndarray, drawing: Drawing, prob: float) -> None:
    """The draws are averaged over `few` rows, and then moved to lie around the estimates from the whole sample."""
    n_classes = len(few.classes)
    settings = [setting for effect in found for setting in _settings(effect.values)]
    estimates = np.concatenate([effect.frame["probability"].to_numpy().reshape(n_classes, -1).T for effect in found])
    tails = [(1 - prob) / 2, (1 + prob) / 2]
    parts, start = [], 0
    for batch in few.batches(settings):
        # Each batch has draws of its own, so each needs the mean prediction under them.
        with_base = [Setting(), *batch]
        centers = np.concatenate([base, estimates[start : start + len(batch)]])
        draws = moved(few.drawn_means(drawing, with_base), few.means(with_base)[0], centers)
        of_probability = _ends(draws[1:], centers[1:], tails)
        of_change = _ends(draws[1:] - draws[0], centers[1:] - base, tails)
        parts.append(np.stack([*of_probability, *of_change], axis=-1))
        start += len(batch)

    stops = np.cumsum([len(effect.values.labels) for effect in found])
    for effect, ends in zip(found, np.split(np.concatenate(parts), stops[:-1]), strict=True):
        effect.frame[list(_INTERVAL_COLUMNS)] = ends.swapaxes(0, 1).reshape(-1, len(_INTERVAL_COLUMNS))


def _ends(draws: np.ndarray, estimates: np.ndarray, tails: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles over the draws. Skewed draws can leave out the estimate, so the ends are widened to hold it."""
    lower, upper = np.quantile(draws, tails, axis=1)
    return np.minimum(lower, estimates), np.maximum(upper, estimates)
