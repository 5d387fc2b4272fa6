"""Comparing models over several data sets: ranks, Friedman's test and the Bayesian signed-rank test."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bnens._basics.arguments import Seed, check_choice, check_integer, check_number, counted, listing
from bnens._basics.hooks import track
from bnens._estimators.training import random_generator, read_labeled
from bnens.cards._naming import named_models
from bnens.evaluation._arguments import shared
from bnens.evaluation._metrics import DEFAULT_METRIC, DESCRIPTIONS, METRICS
from bnens.evaluation._models import compare_models
from bnens.evaluation._result import BASELINE, Evaluation
from bnens.exceptions import DataError, ParameterError

# Differences are rounded, so that scores which are equal but for rounding tie.
_DECIMALS = 12
_N_DRAWS = 50_000
# The weight of the prior's one imagined data set, on which two models are level (Benavoli and others, 2017).
_PRIOR_STRENGTH = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """The result of comparing models over several data sets, as `compare_datasets` and `compare_scores` give it.

    Each parameter is an attribute of the same name.

    Parameters
    ----------
    scores : DataFrame of shape (n_datasets, n_models)
        Each model's score on each data set.
    ranks : DataFrame of shape (n_datasets, n_models)
        The best model on a data set has rank 1, and tied models share the mean of their ranks.
    mean_ranks : Series of shape (n_models,)
        Each model's mean rank, the best first.
    friedman_statistic : float
        That of Friedman's test that all models rank alike, corrected for ties.
    friedman_p_value : float
        Its p-value, from the chi-square approximation, which is rough with under about ten data sets.
    critical_difference : float
        Nemenyi's: two mean ranks that are further apart than this differ at the level `confidence`.
    confidence : float
        The level of the critical difference.
    comparisons : DataFrame
        A row for each pair, with the better ranked as `model`: the mean `difference` of `model` minus `other`, and the
        Bayesian signed-rank test's probabilities that `model` is `better` by more than `rope`, `equivalent`, or
        `worse`.
    rope : float
        The region of practical equivalence, in the scores' units.
    evaluations : dict of Evaluation
        That of each data set, by name. It is empty if the scores were given.

    See Also
    --------
    bnens.plots.plot_ranks : Draws it.

    Examples
    --------
    >>> import pandas as pd
    >>> from bnens.evaluation import compare_scores
    >>> errors = pd.DataFrame({"nb": [0.20, 0.31, 0.12, 0.18], "tan": [0.15, 0.22, 0.13, 0.14]})
    >>> compare_scores(errors)
         mean_rank  mean_score
    tan       1.25      0.1600
    nb        1.75      0.2025
    Over 4 data sets, Friedman's p-value is 0.317 and the critical difference 0.98.
    """

    scores: pd.DataFrame
    ranks: pd.DataFrame
    mean_ranks: pd.Series
    friedman_statistic: float
    friedman_p_value: float
    critical_difference: float
    confidence: float
    comparisons: pd.DataFrame
    rope: float
    evaluations: Mapping[str, Evaluation] = field(default_factory=dict)

    def __repr__(self) -> str:
        table = pd.DataFrame({"mean_rank": self.mean_ranks, "mean_score": self.scores.mean()[self.mean_ranks.index]})
        return (
            f"{table.round(4)}\nOver {len(self.scores)} data sets, Friedman's p-value is {self.friedman_p_value:.3g} "
            f"and the critical difference {self.critical_difference:.2f}."
        )


@shared
def compare_datasets(
    models: Mapping[str, Any] | Sequence[Any],
    datasets: Mapping[str, tuple[Any, ...]] | Sequence[tuple[Any, ...]],
    *,
    metric: str = DEFAULT_METRIC,
    rope: float = 0.01,
    baseline: bool = False,
    n_repeats: int | Mapping[str, int] = 5,
    n_folds: int = 2,
    confidence: float = 0.95,
    clip: float = 1e-15,
    random_state: Seed = 0,
) -> Ranking:
    """Cross-validate models on each of several data sets, and compare them over all.

    Parameters
    ----------
    $models
    datasets : dict or list of tuples (X, y) or (X, y, sample_weight)
        Two or more. The keys of a dict name them, and those of a list are named "0", "1" and so on.
    metric : str, default="log_loss"
        One of `METRICS`. A model's score on a data set is the mean of this over the folds.
    $rope
    baseline : bool, default=False
        Whether to rank the majority-class baseline too. A model that always loses makes Friedman's test significant
        whatever the others do.
    n_repeats : int or dict, default=5
        How often the rows are assigned to folds. A dict gives each data set, by name, a number of its own.
    n_folds : int, default=2
        The number of stratified folds in each repeat.
    confidence : float, default=0.95
        The level of the critical difference, and of each data set's intervals.
    $clip
    random_state : int, RandomState or None, default=0
        Seeds the folds, the Bayesian test, and any model that has no seed of its own.

    Returns
    -------
    Ranking
        Mean ranks, Friedman's test, and the Bayesian signed-rank test of each pair.

    See Also
    --------
    compare_scores : The same from scores that you have already.
    compare_models : For one data set.
    bnens.plots.plot_ranks : Draws the result.

    References
    ----------
    Demšar (2006). Statistical comparisons of classifiers over multiple data sets. Journal of Machine Learning
    Research 7.

    Benavoli, Corani, Demšar and Zaffalon (2017). Time for a change: a tutorial for comparing multiple classifiers
    through Bayesian analysis. Journal of Machine Learning Research 18.

    Examples
    --------
    >>> import bnens
    >>> tables = {name: bnens.datasets.load_sample(name) for name in ("iris", "wine")}
    >>> datasets = {name: (table.drop(columns="class"), table["class"]) for name, table in tables.items()}
    >>> ranking = bnens.evaluation.compare_datasets(["nb", "gaussian_nb"], datasets, n_repeats=1)
    >>> ranking.scores.round(2)
    model      nb  gaussian_nb
    dataset
    iris     0.14         0.12
    wine     0.06         0.06
    """
    metric = check_choice("metric", metric, METRICS)
    rope = check_number("rope", rope, 0, closed=True)
    named = named_models(models, reserved=[BASELINE])
    ranked = [*named, BASELINE] if baseline else list(named)
    tables = _named_datasets(datasets)
    _check_sizes(len(tables), len(ranked))
    repeats = _repeats_by_name(n_repeats, list(tables))

    options: dict[str, Any] = {"n_folds": n_folds, "confidence": confidence, "clip": clip, "random_state": random_state}
    evaluations = {}
    for name, dataset in track(tables.items(), "Comparing data sets", len(tables)):
        with _naming_dataset(name):
            evaluations[name] = compare_models(named, *dataset, n_repeats=repeats[name], metric=metric, **options)
    scores = pd.DataFrame({name: result.summary.loc[ranked, metric] for name, result in evaluations.items()})
    ranking = compare_scores(
        scores.T.rename_axis("dataset"),
        higher_is_better=DESCRIPTIONS[metric].higher_is_better,
        rope=rope,
        confidence=confidence,
        random_state=random_state,
    )
    return replace(ranking, evaluations=evaluations)


@shared
def compare_scores(
    scores: pd.DataFrame,
    *,
    higher_is_better: bool = False,
    rope: float = 0.01,
    confidence: float = 0.95,
    random_state: Seed = 0,
) -> Ranking:
    """Compare models over several data sets by scores that you have already, such as a paper's table.

    Parameters
    ----------
    scores : DataFrame of shape (n_datasets, n_models)
        A row for each of two or more data sets, and a column for each of two or more models. No score may be missing.
    higher_is_better : bool, default=False
        False suits errors and losses, and True accuracies.
    $rope
    confidence : float, default=0.95
        The level of the critical difference.
    random_state : int, RandomState or None, default=0
        Seeds the draws of the Bayesian signed-rank test.

    Returns
    -------
    Ranking
        Mean ranks, Friedman's test, and the Bayesian signed-rank test of each pair.

    See Also
    --------
    compare_datasets : Measures the scores first.
    bnens.plots.plot_ranks : Draws the result.

    References
    ----------
    Demšar (2006). Statistical comparisons of classifiers over multiple data sets. Journal of Machine Learning
    Research 7.

    Benavoli, Corani, Demšar and Zaffalon (2017). Time for a change: a tutorial for comparing multiple classifiers
    through Bayesian analysis. Journal of Machine Learning Research 18.

    Examples
    --------
    >>> import pandas as pd
    >>> from bnens.evaluation import compare_scores
    >>> errors = pd.DataFrame({"nb": [0.20, 0.31, 0.12, 0.18], "tan": [0.15, 0.22, 0.13, 0.14]})
    >>> ranking = compare_scores(errors)
    >>> ranking.mean_ranks.to_dict()
    {'tan': 1.25, 'nb': 1.75}
    >>> ranking.comparisons[["model", "other", "better", "equivalent", "worse"]].round(1)
      model other  better  equivalent  worse
    0   tan    nb     1.0         0.0    0.0
    """
    scores = _checked_scores(scores)
    rope = check_number("rope", rope, 0, closed=True)
    confidence = check_number("confidence", confidence, 0, 1)
    losses = -scores if higher_is_better else scores
    excess_losses = losses.sub(losses.min(axis=1), axis=0).round(_DECIMALS)
    ranks = excess_losses.rank(axis=1)
    mean_ranks = ranks.mean().sort_values(kind="stable").rename("mean_rank")
    statistic, p_value = _friedman_test(ranks.to_numpy())

    weights = random_generator(random_state).dirichlet([_PRIOR_STRENGTH, *np.ones(len(scores))], _N_DRAWS)
    rows = []
    for model, other in combinations(mean_ranks.index, 2):
        gains = (losses[other] - losses[model]).to_numpy()
        rows.append((model, other, (scores[model] - scores[other]).mean(), *_signed_rank_test(gains, rope, weights)))
    return Ranking(
        scores=scores,
        ranks=ranks,
        mean_ranks=mean_ranks,
        friedman_statistic=statistic,
        friedman_p_value=p_value,
        critical_difference=_critical_difference(len(scores), len(scores.columns), confidence),
        confidence=confidence,
        comparisons=pd.DataFrame(rows, columns=["model", "other", "difference", "better", "equivalent", "worse"]),
        rope=rope,
    )


def _checked_scores(scores: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(scores, pd.DataFrame):
        raise ParameterError(
            f"`scores` must be a DataFrame with a row for each data set and a column for each model, "
            f"not a {type(scores).__name__}."
        )
    _check_sizes(*scores.shape)
    if scores.columns.has_duplicates:
        repeated = scores.columns[scores.columns.duplicated()].unique()
        raise DataError(f"More than one model is named {listing(repeated)}. Give each a name of its own.")
    numbers = scores.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy())):
        raise DataError(
            f"The score of {scores.columns[column]} on data set {scores.index[row]} is {scores.iloc[row, column]}, "
            "which is no finite number. Leave out that model or that data set. Names of data sets belong in the index."
        )
    return numbers


def _check_sizes(n_datasets: int, n_models: int) -> None:
    if n_datasets < 2 or n_models < 2:
        raise ParameterError(
            f"Ranking needs two models or more on two data sets or more, not {counted(n_models, 'model')} on "
            f"{counted(n_datasets, 'data set')}. For one data set, use compare_models."
        )


def _friedman_test(ranks: np.ndarray) -> tuple[float, float]:
    """The statistic and its p-value, from ranks (n_datasets, n_models). Unlike SciPy's, it takes two models too."""
    n_models = ranks.shape[1]
    deviations = ranks - (n_models + 1) / 2
    if not deviations.any():
        return 0.0, 1.0
    statistic = (n_models - 1) * np.sum(deviations.sum(axis=0) ** 2) / np.sum(deviations**2)
    return float(statistic), float(stats.chi2.sf(statistic, n_models - 1))


def _critical_difference(n_datasets: int, n_models: int, confidence: float) -> float:
    """Nemenyi's, as in Demšar (2006)."""
    studentized_range = stats.studentized_range.ppf(confidence, n_models, np.inf)
    return float(studentized_range * np.sqrt(n_models * (n_models + 1) / (12 * n_datasets)))


def _signed_rank_test(gains: np.ndarray, rope: float, weights: np.ndarray) -> np.ndarray:
    """The probabilities that a model is better than another, equivalent to it, and worse.

    `gains` (n_datasets,) are positive where it is better. `weights` (n_draws, 1 + n_datasets) are draws of the
    posterior weights of the prior's data set and the real ones. Each draw gives a distribution of the mean of two
    gains, and votes for the region that holds most of it: above the rope, within it, or below.
    """
    gains = np.concatenate([[0.0], gains])
    pair_means = (gains[:, None] + gains) / 2
    # A mean on the border counts half for each side.
    is_above = np.heaviside(np.round(pair_means - rope, _DECIMALS), 0.5)
    is_below = np.heaviside(np.round(-pair_means - rope, _DECIMALS), 0.5)
    above = np.sum((weights @ is_above) * weights, axis=1)
    below = np.sum((weights @ is_below) * weights, axis=1)
    masses = np.column_stack([above, 1 - above - below, below])
    is_largest = masses == masses.max(axis=1, keepdims=True)
    votes = is_largest / is_largest.sum(axis=1, keepdims=True)
    return votes.mean(axis=0)


def _named_datasets(datasets: Any) -> dict[str, tuple[Any, ...]]:
    """Every data set is checked here, so that a mistake in the last does not wait for the work on the others."""
    if not isinstance(datasets, Mapping | list | tuple):
        raise ParameterError(f"`datasets` must be a mapping from names to (X, y), not a {type(datasets).__name__}.")
    named = {}
    for key, dataset in datasets.items() if isinstance(datasets, Mapping) else enumerate(datasets):
        name = str(key)
        if name in named:
            raise ParameterError(f"More than one data set is named {name!r}. Give each a name of its own.")
        if not isinstance(dataset, tuple | list) or len(dataset) not in (2, 3):
            raise ParameterError(f"The data set {name!r} must be a tuple (X, y) or (X, y, sample_weight).")
        with _naming_dataset(name):
            read_labeled(*dataset)
        named[name] = tuple(dataset)
    return named


def _repeats_by_name(n_repeats: int | Mapping[str, int], names: list[str]) -> dict[str, int]:
    if not isinstance(n_repeats, Mapping):
        return dict.fromkeys(names, check_integer("n_repeats", n_repeats, 1))
    repeats = {str(name): check_integer("n_repeats", count, 1) for name, count in n_repeats.items()}
    if set(repeats) != set(names):
        raise ParameterError(f"`n_repeats` names {listing(repeats)}, but it must name the data sets {listing(names)}.")
    return repeats


@contextmanager
def _naming_dataset(name: str) -> Iterator[None]:
    """Say which data set an error is about."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In the data set {name!r}: {error}") from error
    except Exception as error:
        error.add_note(f"This happened on the data set {name!r}.")
        raise
