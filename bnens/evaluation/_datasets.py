"""Cross-validating the same models on several data sets, and ranking them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from bnens._basics.arguments import Seed, check_choice, check_integer, check_number, listing
from bnens._basics.hooks import track
from bnens._estimators.training import read_labeled
from bnens.cards._naming import named_models
from bnens.evaluation._docstrings import shared
from bnens.evaluation._metrics import DEFAULT_METRIC, DESCRIPTIONS, METRICS
from bnens.evaluation._models import compare_models
from bnens.evaluation._ranking import Ranking, check_sizes, compare_scores
from bnens.evaluation._result import BASELINE
from bnens.exceptions import DataError, ParameterError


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
    check_sizes(len(tables), len(ranked))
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
