"""Fitting an ensemble to resamples of a table, to split its log loss into bias, variance and diversity."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnens._basics.arguments import Classifier, ColumnLike, Seed, TableLike, check_integer, check_number
from bnens._basics.hooks import track
from bnens._basics.labels import class_positions
from bnens._basics.log_loss import LEAST_PROBABILITY, split_log_loss
from bnens._core.data.dataset import Dataset
from bnens._core.data.folds import Folds, table_folds
from bnens._core.data.sampling import uniform_sample
from bnens._core.nodes.combining import EVIDENCE, WEIGHABLE
from bnens._estimators.access import takes_unlabeled, without_rule
from bnens._estimators.any_classifier import unwrap
from bnens._estimators.foreign import aligned_probabilities
from bnens._estimators.foreign_ensemble import member_outputs, own_rule
from bnens._estimators.inner_models import copy_of, new_classifier, reading_frequencies, weight_kind_of
from bnens._estimators.member_fitting import has_two_classes
from bnens._estimators.training import call_fit, random_generator, read_labeled, seeded
from bnens.exceptions import DataError, UnseenCategoryWarning

# One of so many folds is scored.
_N_FOLDS = 4
# The members' probabilities that are held at once, unless that leaves too few rows.
_MOST_OUTPUTS, _FEWEST_ROWS = 20_000_000, 100


def decompose(
    model: Classifier,
    X: TableLike,
    y: ColumnLike,
    *,
    n_repeats: int = 10,
    random_state: Seed = None,
    sample_weight: ColumnLike = None,
    groups: ColumnLike = None,
    clip: float = LEAST_PROBABILITY,
) -> pd.Series:
    """Split an ensemble's log loss into bias, variance and diversity, by fitting it to resamples of the rows.

    A quarter of the rows is held out. Copies of the model, each with new seeds, learn from random halves of the rest.
    With p a member's probabilities in one fit, c their normalized geometric mean over the fits, q that over the members
    of one fit, and means taken over the fits, the members and the held-out rows::

        mean(-log q(y)) = mean(-log c(y)) + mean(KL(c, p)) - mean(KL(q, p))
        log_loss        = bias            + variance       - diversity

    So `log_loss` is that of the members under the combiner "geometric", whichever the model has. No other rule's log
    loss splits in this way. The members count equally, unless a fixed rule has weights for them.

    Parameters
    ----------
    model : classifier, str or path
        An ensemble that `bnens.members` can read, perhaps in a pipeline, or a card's name or path. It need not be
        fitted, and is not changed. Of a `DecisionClassifier` the estimator is taken.
    X : table of shape (n_rows, n_features)
        The features, as the model's `fit` takes them.
    y : array-like of shape (n_rows,)
        The class labels.
    n_repeats : int, default=10
        The number of fits, at least 2. With few, some of the variance is taken for bias.
    random_state : int, RandomState or None, default=None
        It seeds the resamples and each fit.
    sample_weight : array-like of shape (n_rows,), default=None
        The rows' weights, in fitting and in scoring. A frequency is split as its observations would be.
    groups : array-like of shape (n_rows,), default=None
        The person or other unit of each row. A group is never split, and nor are the copies of a row.
    clip : float, default=1e-15
        Probabilities are raised to at least this. It sets the scale of every term where members give zeros, as
        decision trees do, and as any member does for a class that its resample lacks.

    Returns
    -------
    Series
        `bias`, `variance`, `diversity` and `log_loss`, in nats. The bias includes the noise in the labels. Its
        ``attrs["model_log_loss"]`` is the loss of the same fits under the model's own combiner.

    See Also
    --------
    log_loss_decomposition : The split of one fitted ensemble, which cannot tell bias from variance.

    References
    ----------
    Wood, Mu, Webb, Reeve, Luján and Brown (2023). A unified theory of diversity in ensemble learning. Journal of
    Machine Learning Research 24.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> terms = bnens.diversity.decompose(bnens.SubspaceEnsembleClassifier(), X, y, random_state=0)
    >>> terms.index.tolist()
    ['bias', 'variance', 'diversity', 'log_loss']
    >>> bool(abs(terms.bias + terms.variance - terms.diversity - terms.log_loss) < 1e-12)
    True
    """
    n_repeats, clip = check_integer("n_repeats", n_repeats, 2), check_number("clip", clip, 0, 1)
    base, random = new_classifier(without_rule(model), "model"), random_generator(random_state)
    kind = weight_kind_of(base)
    data = read_labeled(X, y, sample_weight, unlabeled=takes_unlabeled(base), groups=groups)
    data = data.with_source(X, sample_weight).screened(kind)
    if data.has_frequencies(kind):
        base = reading_frequencies(base)
    folds = table_folds(data, _N_FOLDS, random, kind)
    test, rest = _part(data, folds, folds.folds == 0), _part(data, folds, folds.folds != 0)

    outputs: list[np.ndarray] = []
    shares, own_losses = [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnseenCategoryWarning)  # a rare level is new to some half
        for half in track(_halves(rest, n_repeats, random, kind), "Fitting resamples", n_repeats):
            if not len(test) or not has_two_classes(half, half.weights):
                unit = "rows" if groups is None else "groups"
                raise DataError(f"There are too few {unit} to hold some out and resample the rest. Give more {unit}.")
            fit = seeded(copy_of(base), random.randint(2**31), override=True)
            call_fit(fit, half.X, half)
            shares.append(_member_shares(fit, test.take(slice(1)).X))
            if not outputs:
                most_rows = _MOST_OUTPUTS // (n_repeats * len(shares[0]) * len(data.classes))
                test = test.take(uniform_sample(len(test), max(most_rows, _FEWEST_ROWS), seed=0))
            outputs.append(np.zeros((len(test), len(shares[-1]), len(data.classes))))
            outputs[-1][..., class_positions(fit.classes_, data.classes)] = member_outputs(fit, test.X, None)
            own = aligned_probabilities(fit, test.X, data.classes)[np.arange(len(test)), test.labels]
            own_losses.append(test.mean(-np.log(np.maximum(own, clip))))

    # Boosting may stop early, so a fit may have fewer members. Those that it lacks have no weight.
    size = max(map(len, shares))
    padded = np.stack([np.pad(own, [(0, 0), (0, size - own.shape[1]), (0, 0)]) for own in outputs])
    weights = np.stack([np.pad(own, (0, size - len(own))) for own in shares])
    terms = pd.Series(split_log_loss(padded, test.labels, test.weights, weights, floor=clip)._asdict(), name="nats")
    terms.attrs["model_log_loss"] = float(np.mean(own_losses))
    return terms


def _part(data: Dataset, folds: Folds, is_chosen: np.ndarray) -> Dataset:
    """The rows of the chosen pieces, each once, with the weight of those pieces."""
    weights = np.bincount(folds.rows, folds.weights * is_chosen, len(data))
    return data.take(np.flatnonzero(weights), weights[weights > 0])


def _halves(data: Dataset, count: int, random: np.random.RandomState, kind: str) -> Iterator[Dataset]:
    """Random halves, which vary as bootstrap samples do but repeat no row. Each has all the unlabeled rows."""
    for repeat in range(count):
        if repeat % 2 == 0:
            folds = table_folds(data, 2, random, kind)
        yield _part(data, folds, folds.folds != repeat % 2)


def _member_shares(fit: Classifier, row: TableLike) -> np.ndarray:
    n_members = member_outputs(fit, row, None).shape[1]
    rule = own_rule(unwrap(fit, row)[0], n_members)
    is_weighted = rule.name in WEIGHABLE and rule.name != EVIDENCE and "weights" in rule.state
    return rule.state["weights"] if is_weighted else np.ones(n_members)
