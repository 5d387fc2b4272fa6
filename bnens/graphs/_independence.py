"""Tests of conditional independence.

The rows are split into strata, one for each combination of the given categories. Each stratum gives a statistic and its
degrees of freedom, and those add.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import pinvh
from scipy.special import digamma, ndtri, xlogy

from bnens._basics.arguments import ColumnLike, TableLike, check_choice, listing
from bnens._basics.labels import factorize
from bnens._core.data.columns import as_numbers, is_numeric
from bnens._core.data.dataset import check_weights
from bnens._core.data.learning import declared_categorical, resolve_column
from bnens._core.data.table import Table
from bnens._core.data.weights import WEIGHT_KINDS
from bnens.exceptions import DataError, ParameterError
from bnens.graphs._learning import _are_codes

# Chi-squared serves while the statistic's bias is below this many standard deviations. A 5% test is then a 5.5% test.
_MOST_BIAS = 0.05
# Tables are shuffled as often as fills this many entries, within these bounds.
_SHUFFLED_ENTRIES = 20_000_000
_FEWEST_SHUFFLES, _MOST_SHUFFLES = 100, 10_000
_MOST_ENTRIES = 1_000_000
# With fewer shuffles than this beyond the statistic, a curve that is fitted to them all gives the tail.
_FEW_BEYOND = 5
# Residuals are not normal if their skewness or their excess kurtosis is this many standard errors.
_NOT_NORMAL = 2.5
# What is left of a sum of squares below this share is rounding.
_ROUNDING = 1e-20


class _Stratum(NamedTuple):
    """The rows that agree on the given categories. Categories are integer codes, and numbers are floats."""

    a: np.ndarray
    b: np.ndarray
    numbers: np.ndarray  # (n_rows, the given numeric columns)
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "_Stratum":
        return _Stratum(*(part[rows] for part in self))


def independence_test(
    table: TableLike,
    a: Any,
    b: Any,
    given: Any = (),
    *,
    categorical_features: Any = "auto",
    sample_weight: ColumnLike = None,
    weight_kind: str = "auto",
) -> pd.Series:
    """Test whether two columns are independent, given some others.

    The test follows from the kinds of the columns, and uses the rows that have all of them.

    - All categories: the G test, bnlearn's ``mi``. Where the table is too sparse for chi-squared, the p-value comes
      from shuffling it within each combination of `given`, with a fixed seed.
    - All numbers: the t test of the partial correlation, bnlearn's ``cor``. It sees only linear dependence.
    - Mixed, where `a` or `b` is a number: the likelihood ratio of its linear regressions with and without the other,
      bnlearn's ``mi-cg``. Its p-value is corrected for small groups, and for residuals that are not normal.
    - Two categories given a number: a test of the covariances that are left after regressing both on `given`.

    Parameters
    ----------
    table : table of shape (n_rows, n_columns)
        A frame, an array or a dict of columns.
    a, b : str or int
        Two columns, by name or position.
    given : str, int or list of them, default=()
        The columns to hold fixed.
    categorical_features : "auto", "all" or list of columns, default="auto"
        The columns to take as categories, as in `learn`. "auto" takes whole numbers that have few values.
    sample_weight : array-like of shape (n_rows,), default=None
        The rows' weights.
    weight_kind : {"auto", "frequency", "importance"}, default="auto"
        A frequency is a number of repeated rows. Importances are scaled to Kish's effective number of rows. "auto"
        takes whole numbers as frequencies.

    Returns
    -------
    pandas.Series
        `statistic`, which for numbers alone is the partial correlation and otherwise grows with the dependence, and
        `p_value`. A small p-value is evidence of dependence. A large one may only mean that the rows are too few.

    See Also
    --------
    d_separated : What a graph says of the same question.

    Examples
    --------
    >>> import bnens
    >>> table = bnens.datasets.load_sample("iris")
    >>> test = bnens.graphs.independence_test(table, "sepal width (cm)", "petal length (cm)")
    >>> round(float(test["statistic"]), 2), bool(test["p_value"] < 0.001)
    (-0.43, True)
    """
    source = Table.of(table)
    others = [] if given is None else [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    references = [("a", a), ("b", b), *(("given", name) for name in others)]
    names = [resolve_column(name, source.names, source.naming, argument) for argument, name in references]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ParameterError(f"{listing(repeated)} is named more than once in a, b and given. Name it once.")
    categorical = declared_categorical(categorical_features, source)
    chosen = {name: cells[:] for name, cells in zip(names, source.select(names).columns, strict=True)}
    if isinstance(categorical_features, str):
        categorical |= {name for name, values in chosen.items() if _are_codes(name, values)}
    columns = [_encoded(name, values, name in categorical) for name, values in chosen.items()]

    weights = check_weights(sample_weight, source.n_rows)
    is_kept = weights > 0
    for column in columns:
        is_kept &= ~np.isnan(column) if _is_number(column) else column >= 0
    if not is_kept.any():
        raise DataError(f"No row has all of {listing(names)}. Test fewer columns at a time.")
    weights = weights[is_kept]
    are_counts = check_choice("weight_kind", weight_kind, WEIGHT_KINDS) == "frequency" or (
        weight_kind == "auto" and _are_whole(weights)
    )
    if not are_counts:
        weights = np.ones_like(weights) if np.ptp(weights) == 0 else weights * weights.sum() / (weights @ weights)

    first, second, *rest = (column[is_kept] for column in columns)
    if _is_number(second) and not _is_number(first):
        first, second = second, first
    numbers = np.column_stack([np.empty((len(first), 0)), *filter(_is_number, rest)])
    rows = _Stratum(first, second, numbers, weights)
    categories = [column for column in rest if not _is_number(column)]
    if _is_number(second) and not categories:
        result = _correlation_test(rows)
    elif _is_number(first):
        result = _regression_test(list(_strata(rows, categories)), are_counts)
    elif numbers.size:
        result = _covariance_test(_strata(rows, categories), are_counts)
    else:
        result = _g_test(list(_strata(rows, categories)))
    return pd.Series(result, index=["statistic", "p_value"], dtype=float)


def _encoded(name: str, values: Any, is_categorical: bool) -> np.ndarray:
    """Floats from 0 to 1 with NaN for missing, or codes with -1 for missing."""
    if is_categorical or not is_numeric(name, values):
        return np.asarray(factorize(values)[0])
    numbers = as_numbers(name, values)
    centered = numbers - np.fmin.reduce(numbers)
    return centered / (np.fmax.reduce(centered) or 1)


def _is_number(column: np.ndarray) -> bool:
    return column.dtype.kind == "f"


def _are_whole(numbers: np.ndarray) -> bool:
    return bool((numbers == np.round(numbers)).all())


def _groups(columns: list[np.ndarray]) -> Iterable[np.ndarray]:
    """The positions of the rows that have each combination of values."""
    return pd.Series(columns[0]).groupby(columns).indices.values()


def _strata(rows: _Stratum, categories: list[np.ndarray]) -> Iterator[_Stratum]:
    """Those in which both columns vary, as the others say nothing. Their categories are numbered from 0 again."""
    for own in _groups(categories) if categories else [np.arange(len(rows.a))]:
        if len(own) > 1 and np.ptp(rows.a[own]) and np.ptp(rows.b[own]):
            a, b, numbers, weights = rows.take(own)
            a, b = (cells if _is_number(cells) else np.unique(cells, return_inverse=True)[1] for cells in (a, b))
            yield _Stratum(a, b, numbers, weights)


def _chi_squared(statistic: float, degrees: float) -> tuple[float, float]:
    return (statistic, float(stats.chi2.sf(statistic, degrees))) if degrees else (0.0, 1.0)


def _is_biased(bias: float, degrees: float) -> bool:
    return bool(abs(bias) > _MOST_BIAS * np.sqrt(2 * degrees))


# Categories


def _g_test(strata: list[_Stratum]) -> tuple[float, float]:
    tables = [_tables(own.a, own.b[None], own.weights)[0] for own in strata]
    statistic = max(0.0, sum(float(_g(table)) for table in tables))
    degrees = sum((len(table) - 1) * (table.shape[1] - 1) for table in tables)
    if not _is_biased(sum(map(_williams_bias, tables)), degrees):
        return _chi_squared(statistic, degrees)

    work = sum(
        table.size + len(own.a) * (not _are_whole(own.weights)) for own, table in zip(strata, tables, strict=True)
    )
    n_shuffles = int(np.clip(_SHUFFLED_ENTRIES // work, _FEWEST_SHUFFLES, _MOST_SHUFFLES))
    random = np.random.default_rng(0)
    shuffled = np.zeros(n_shuffles)
    for stratum, table in zip(strata, tables, strict=True):
        shuffled += np.concatenate([_g(part) for part in _shuffled_tables(stratum, table, n_shuffles, random)])
    n_beyond = int((shuffled >= statistic * (1 - 1e-9) - 1e-9).sum())
    p_value = (n_beyond + 1) / (n_shuffles + 1)
    if n_beyond < _FEW_BEYOND and np.ptp(shuffled) > 1e-9:
        curve = stats.pearson3(max(stats.skew(shuffled), 0), shuffled.mean(), shuffled.std())
        p_value = min(p_value, max(float(curve.sf(statistic)), n_beyond / n_shuffles))
    return statistic, p_value


def _tables(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The counts (n_versions, a's states, b's states), for some versions (n_versions, n_rows) of the column b."""
    shape = (len(b), int(a.max()) + 1, int(b.max()) + 1)
    if shape[1] * shape[2] > _MOST_ENTRIES:
        raise DataError(
            f"a and b have {shape[1]:,} and {shape[2]:,} levels, and their table is past the limit of "
            f"{_MOST_ENTRIES:,} entries. Merge their rare levels."
        )
    entries = np.ravel_multi_index((np.arange(len(b))[:, None], a, b), shape)
    return np.bincount(entries.ravel(), np.tile(weights, len(b)), np.prod(shape)).reshape(shape)


def _g(tables: np.ndarray) -> np.ndarray:
    """2 * sum(observed * log(observed / expected)), over the last two axes."""
    rows, columns = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    expected = rows / rows.sum(axis=-2, keepdims=True) * columns
    return 2 * xlogy(tables, tables / expected).sum(axis=(-2, -1))


def _williams_bias(table: np.ndarray) -> float:
    """About how far the mean of G is above its degrees of freedom."""
    total = table.sum()
    return float(((total / table.sum(axis=0)).sum() - 1) * ((total / table.sum(axis=1)).sum() - 1) / (6 * total))


def _shuffled_tables(
    stratum: _Stratum, table: np.ndarray, n_shuffles: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """The tables that the stratum has when b is shuffled, a few at a time."""
    # Whole counts can be drawn from the margins alone. A row of any other weight must move in one piece.
    from_margins = _are_whole(stratum.weights) and table.sum() < 2**31
    step = max(1, _MOST_ENTRIES // (table.size if from_margins else max(table.size, len(stratum.b))))
    for done in range(0, n_shuffles, step):
        size = min(step, n_shuffles - done)
        if from_margins:
            yield stats.random_table.rvs(table.sum(axis=1), table.sum(axis=0), size=size, random_state=random)
        else:
            yield _tables(stratum.a, random.permuted(np.tile(stratum.b, (size, 1)), axis=1), stratum.weights)


def _covariance_test(strata: Iterable[_Stratum], are_counts: bool) -> tuple[float, float]:
    """Whether the products of the residuals of a's and b's terms have mean zero.

    A category is no linear function of a number, so each number enters as a broken line. The test is right if those
    lines fit either column.

    The products' own spread is too small where two rare values happen never to meet, and the spread that independent
    residuals would have is too small where both vary most in the same rows. So the test takes the larger p-value.
    """
    sums = np.zeros((2, 2))  # the statistic and its degrees of freedom, under each spread
    for a, b, numbers, weights in strata:
        n_rows = weights.sum()
        n_pieces = int(np.clip(min(n_rows ** (1 / 3), n_rows / (10 * numbers.shape[1])), 1, 30))
        knots = np.quantile(numbers, np.arange(n_pieces) / n_pieces, axis=0, weights=weights, method="inverted_cdf")
        lines = np.maximum(numbers[:, None] - knots, 0).reshape(len(a), -1)
        if (size := _n_terms(a) * _n_terms(b)) ** 2 > _MOST_ENTRIES:
            raise DataError(f"Given a number, {size:,} pairs of levels are too many to test. Merge rare levels.")
        of_a, of_b = (_residuals(_terms(own, weights), lines, weights)[0] for own in (a, b))
        products = (of_a[:, :, None] * of_b[:, None]).reshape(len(a), -1)
        total, squares = weights @ products, weights if are_counts else weights**2
        own_spread = (products.T * squares) @ products
        independent = np.kron(*((own.T * weights) @ own / n_rows for own in (of_a, of_b))) * squares.sum()
        for own, spread in zip(sums, (own_spread, independent), strict=True):
            inverse, rank = pinvh(spread, atol=1e-12, return_rank=True)
            own += total @ inverse @ total, rank
    return max((_chi_squared(*own) for own in sums), key=lambda result: result[1])


def _n_terms(column: np.ndarray) -> int:
    return 2 if _is_number(column) else int(column.max())


def _terms(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A category's indicators, or a number's rank from -1 to 1 and its square, for its location and its spread."""
    if not _is_number(column):
        return np.eye(column.max() + 1)[column, 1:]
    _, positions = np.unique(column, return_inverse=True)
    shares = np.bincount(positions, weights) / weights.sum()
    ranks = (2 * shares.cumsum() - shares - 1)[positions]
    return np.column_stack([ranks, ranks**2])


# Numbers


def _residuals(values: np.ndarray, predictors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Of a weighted regression with an intercept, and its number of free coefficients."""
    design = np.column_stack([np.ones(len(values)), predictors])
    roots = np.sqrt(weights)
    coefficients, _, rank, _ = np.linalg.lstsq((design.T * roots).T, (values.T * roots).T)
    return values - design @ coefficients, int(rank)


def _is_explained(values: np.ndarray, residuals: np.ndarray) -> bool:
    return bool(residuals @ residuals <= _ROUNDING * (values @ values))


def _correlation_test(rows: _Stratum) -> tuple[float, float]:
    (of_a, rank), (of_b, _) = (_residuals(values, rows.numbers, rows.weights) for values in (rows.a, rows.b))
    degrees = rows.weights.sum() - rank - 1
    if degrees <= 0 or _is_explained(rows.a, of_a) or _is_explained(rows.b, of_b):
        return 0.0, 1.0
    covariance = rows.weights @ (of_a * of_b)
    correlation = float(np.clip(covariance / np.sqrt((rows.weights @ of_a**2) * (rows.weights @ of_b**2)), -1, 1))
    return correlation, float(stats.beta.cdf(1 - correlation**2, degrees / 2, 0.5))  # the same as Student's t


class _Fit(NamedTuple):
    """A regression's residuals, the weights of its rows, and its number of coefficients."""

    residuals: np.ndarray
    weights: np.ndarray
    rank: int

    @classmethod
    def of(cls, rows: _Stratum, *more: np.ndarray) -> "_Fit":
        residuals, rank = _residuals(rows.a, np.column_stack([rows.numbers, *more]), rows.weights)
        return cls(residuals, rows.weights, rank)

    @property
    def free(self) -> float:
        return float(self.weights.sum() - self.rank)

    @property
    def variance(self) -> float:
        return max(float(self.weights @ self.residuals**2) / self.free, _ROUNDING)

    def deviances(self) -> np.ndarray:
        """-2 log likelihood, less a constant: at the unbiased variance, at the best one, and the latter's mean."""
        n_rows, free = self.weights.sum(), self.free
        logs = np.log([self.variance, self.variance * free / n_rows, 2 * np.exp(digamma(free / 2)) / n_rows])
        return n_rows * logs + [free, n_rows, n_rows]


def _regression_test(strata: list[_Stratum], are_counts: bool) -> tuple[float, float]:
    """The likelihood ratio of the regressions of a. A category b gives each level its own line and variance."""
    strata = [own for own in map(_with_enough_rows, strata) if len(own.a)]
    strata = [own for own in strata if not _is_explained(own.a, _Fit.of(own).residuals)]
    statistic, p_value, fits = _likelihood_ratio(strata)
    if not strata or _look_normal(fits):
        return statistic, p_value
    # Heavy tails would pass for a difference of variances, or in a small stratum for a slope.
    if strata[0].numbers.size:
        # The ranks of residuals would not do: an error in a slope orders them by a given number, on which b may depend.
        return statistic, _covariance_test(strata, are_counts)[1]
    random = np.random.default_rng(0)
    return statistic, _likelihood_ratio([_with_normal_scores(own, random) for own in strata])[1]


def _likelihood_ratio(strata: list[_Stratum]) -> tuple[float, float, list[_Fit]]:
    """The statistic, its p-value, and the regressions that use b."""
    with_b = [fit for own in strata for fit in _fits_with_b(own)]
    without = [_Fit.of(own) for own in strata]
    degrees = sum(fit.rank + 1 for fit in with_b) - sum(fit.rank + 1 for fit in without)
    if degrees <= 0:
        return 0.0, 1.0, with_b
    statistic, ratio, mean = np.subtract(*(np.sum([fit.deviances() for fit in fits], 0) for fits in (without, with_b)))
    tested = ratio * degrees / mean if _is_biased(mean - degrees, degrees) else statistic  # Bartlett's correction
    return max(statistic, 0.0), float(stats.chi2.sf(tested, degrees)), with_b


def _with_enough_rows(stratum: _Stratum) -> _Stratum:
    """Without the rows of a regression that would have too few left for its variance."""
    is_number = _is_number(stratum.b)
    regressions = np.zeros(len(stratum.b), dtype=int) if is_number else stratum.b
    n_coefficients = 1 + stratum.numbers.shape[1] + is_number
    return stratum.take(np.bincount(regressions, stratum.weights)[regressions] >= n_coefficients + 2)


def _fits_with_b(stratum: _Stratum) -> list[_Fit]:
    if _is_number(stratum.b):
        return [_Fit.of(stratum, stratum.b)]
    return [_Fit.of(stratum.take(rows)) for rows in _groups([stratum.b])]


def _look_normal(fits: list[_Fit]) -> bool:
    if any(fit.variance == _ROUNDING for fit in fits):
        return False
    weights = np.concatenate([fit.weights for fit in fits])
    scaled = np.concatenate([fit.residuals / np.sqrt(fit.variance) for fit in fits])
    second, third, fourth = (np.average(scaled**power, weights=weights) for power in (2, 3, 4))
    departure = max(abs(third) / second**1.5 / np.sqrt(6), (fourth / second**2 - 3) / np.sqrt(24))
    return bool(departure * np.sqrt(weights.sum()) < _NOT_NORMAL)


def _with_normal_scores(stratum: _Stratum, random: np.random.Generator) -> _Stratum:
    """With a replaced by the normal quantiles of its ranks. Ties are broken at random."""
    order = np.lexsort([random.random(len(stratum.a)), stratum.a])
    weights = stratum.weights[order]
    return stratum.take(order)._replace(a=ndtri((weights.cumsum() - weights / 2) / weights.sum()))
