"""The result of evaluating models on one data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.labels import Label
from bnens._core.data.keys import keys_phrase
from bnens._core.data.splitting import Splitting
from bnens.evaluation._metrics import DEFAULT_METRIC, DESCRIPTIONS, METRICS, HeldOut
from bnens.exceptions import ParameterError

BASELINE = "majority"


class TestedRows(NamedTuple):
    """What goes with the scores.

    Attributes
    ----------
    held_out : by model, the predictions of each repeat
    n_observations : the independent observations that the first repeat's rows are worth
    has_copies : whether copies of rows were kept together
    """

    held_out: Mapping[str, Sequence[HeldOut]]
    n_observations: float
    has_copies: bool


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The scores of models on rows that they did not learn from.

    `compare_models`, `cross_validate` and `score_fitted` make it. Each parameter is an attribute of the same name. The
    baseline is among the models, as "majority". It gives every row the base rates, and answers the majority class, or
    under costs the cheapest class.

    Parameters
    ----------
    summary : DataFrame
        A row for each model: each metric's mean and its interval (`error`, `error_low`, `error_high` and so on).
    comparisons : DataFrame
        A row for each pair of models and metric: the `difference` of `model` minus `other`, its interval (`low`,
        `high`), and the two-sided `p_value` of the paired test, not adjusted for many pairs.
    folds : DataFrame
        A row for each model and fold: the metrics, the `seconds` of CPU time to fit and predict, and the numbers of
        `train_rows` and `test_rows`. ROC AUC and average precision are NaN in a fold that has nothing to rank.
    probabilities : dict of ndarray of shape (n_repeats, n_rows, n_classes)
        For each model, the held-out probabilities of the rows of weight above zero. They are NaN for a row that a
        repeat did not test, and the mean over its folds for one whose frequency was split.
    classes : ndarray of shape (n_classes,)
        The labels, in the order of the probabilities.
    metric : str, default="log_loss"
        The metric by which `best` is chosen.
    positive : label, default=None
        The class that ROC AUC and average precision are about; None if they are means over classes.
    costs : DataFrame, default=None
        The costs by which every model's `cost` was counted, true by predicted class; None if the models have none, or
        differ in them.
    splitting : {"stratified", "groups", "times", "cv", "test", "fitted"}, default="stratified"
        How the rows were split. "fitted" means not at all.
    key : str, default=None
        A column that seems to name the person, store or the like that several rows share. The scores are then those
        for new rows of known keys. It is None with `new_keys` if such rows are only seen to be nearly equal.
    new_keys : Evaluation, default=None
        If rows seem to share keys, the same models' scores for keys that they have not seen.
    training_share : float, default=0.0
        The estimated share of the scored rows that a model was fitted on. Above zero, the scores flatter it.
    _tested : object, default=None
        Private. Read the tested rows with `held_out`.

    See Also
    --------
    gains_table : What the most probable rows hold.
    threshold_table : What each threshold would do.
    bnens.plots.plot_comparison : Draws the scores and their intervals.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> result = bnens.evaluation.compare_models(["nb", "gaussian_nb"], X, y, cv=3)
    >>> result.summary["error"].round(2).to_dict()
    {'nb': 0.05, 'gaussian_nb': 0.05, 'majority': 0.68}
    >>> result.ranking
    ['gaussian_nb', 'nb']
    >>> result.held_out("nb").probabilities.shape
    (150, 3)
    """

    summary: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    probabilities: Mapping[str, np.ndarray]
    classes: np.ndarray
    metric: str = DEFAULT_METRIC
    positive: Label | None = None
    costs: pd.DataFrame | None = None
    splitting: str = "stratified"
    key: str | None = None
    new_keys: "Evaluation | None" = None
    training_share: float = 0.0
    _tested: TestedRows | None = None

    def __repr__(self) -> str:
        table = self.summary[[metric for metric in METRICS if metric in self.summary]].round(4).to_string()
        if self.training_share:
            return f"{training_rows_sentence(self.training_share)}\n{table}"
        if self.new_keys is None:
            return table
        keys = keys_phrase(self.key)
        return f"For known {keys}:\n{table}\nFor new {keys}:\n{self.new_keys!r}"

    @property
    def ranking(self) -> list[str]:
        """The models' names without the baseline, the best by `metric` first. Log loss settles ties."""
        names = ranked_names(self.summary, self.metric)
        return [name for name in names if name != BASELINE]

    @property
    def best(self) -> str:
        """The name of the best model by `metric`. It is never the baseline, though that may score better."""
        return self.ranking[0]

    def held_out(self, model: str | None = None, repeat: int = 0) -> HeldOut:
        """Give one model's predictions for the rows that one repeat tested.

        Parameters
        ----------
        model : str, default=None
            The model's name, as in the index of `summary`. By default it is the best.
        repeat : int, default=0
            The repeat of the cross-validation, counted from 0.

        Returns
        -------
        HeldOut
            With `labels`, `probabilities`, `answers`, `weights`, `rows`, `folds`, `classes` and `log_odds`.
        """
        name = self.best if model is None else check_choice("model", model, list(self.probabilities))
        tested = self._tested
        if tested is None:
            raise ParameterError("This Evaluation does not keep its rows. Make it again with compare_models.")
        repeats = tested.held_out[name]
        if check_integer("repeat", repeat, 0) >= len(repeats):
            raise ParameterError(f"`repeat` must be from 0 to {len(repeats) - 1}, not {repeat}.")
        return repeats[repeat]


def tested_rows(result: Evaluation) -> TestedRows:
    assert result._tested is not None
    return result._tested


def splitting_of(result: Evaluation) -> Splitting:
    """The folds and repeats that were made. With few groups the repeats may be fewer than were asked for."""
    return Splitting(result.splitting, result.folds["fold"].nunique(), result.folds["repeat"].nunique())


def training_rows_sentence(share: float) -> str:
    which = "These are" if share == 1 else f"About {share:.0%} of these are"
    return f"{which} the model's training rows, on which any model looks better than it is."


def ranked_names(summary: pd.DataFrame, metric: str) -> list[str]:
    """The rows of a summary from best to worst."""
    sign = -1 if DESCRIPTIONS[metric].higher_is_better else 1
    losses = (sign * summary[metric].to_numpy()).round(12)
    return summary.index[np.lexsort((summary["log_loss"].to_numpy(), losses))].tolist()
