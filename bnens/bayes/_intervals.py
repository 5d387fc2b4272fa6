"""The uncertainty of class probabilities: their draws, and credible intervals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.arguments import Seed, TableLike, check_number
from bnens._basics.labels import label_array
from bnens._basics.limits import MAX_INTERVAL_DRAWS, MAX_POSTERIOR_BYTES
from bnens._core.families.priors import is_learned_from_rows
from bnens._estimators.access import Model, fitted_network_model
from bnens.bayes._docstrings import shared
from bnens.bayes._from_posterior import from_posterior
from bnens.bayes._probabilities import DEFAULT_DRAWS, Drawing
from bnens.exceptions import ParameterError


class Interval(NamedTuple):
    """The ends of equal-tailed credible intervals, as the named tuple that `predict_interval` gives.

    Parameters
    ----------
    lower : ndarray of shape (n_rows, n_classes)
        The lower end for each row and class, in the order of ``model.classes_``.
    upper : ndarray of shape (n_rows, n_classes)
        The upper end.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> lower, upper = bnens.bayes.predict_interval(model, X, random_state=0)
    >>> lower.shape, upper.shape
    ((8, 2), (8, 2))
    """

    lower: np.ndarray
    upper: np.ndarray


@shared
def predict_interval(
    model: Model,
    X: TableLike,
    *,
    prob: float = 0.9,
    train: tuple[TableLike, ...] | None = None,
    draws: int = DEFAULT_DRAWS,
    random_state: Seed = None,
) -> Interval:
    """Give each predicted class probability a credible interval.

    It shows how little the training rows say about the parameters, given the structures and the cuts. It does not allow
    for a wrong structure, or for new rows that are unlike the training rows.

    Parameters
    ----------
    model : fitted network model, or Network
        One from `from_posterior` uses its own draws, and takes neither `train` nor `draws`.
    X : table of shape (n_rows, n_features)
        The rows to predict.
    prob : float, default=0.9
        The posterior probability that an interval holds.
    $train
    draws : int, default=1000
        The number of exact draws from the posterior.
    $random_state

    Returns
    -------
    Interval
        The named tuple (`lower`, `upper`), each of shape (n_rows, n_classes). The intervals are equal-tailed. Under a
        `BackOff` prior, or with a model's own draws, they are widened where needed to hold the prediction.

    See Also
    --------
    predict_draws : The draws themselves, for the uncertainty of a sum or a difference over rows.

    Examples
    --------
    Eight training rows leave the probability of flu for the first patient wide open.

    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> round(float(model.predict_proba(X[:1])[0, 1]), 2)
    0.84
    >>> interval = bnens.bayes.predict_interval(model, X[:1], prob=0.8, draws=4000, random_state=0)
    >>> round(float(interval.lower[0, 1]), 1), round(float(interval.upper[0, 1]), 1)
    (0.6, 1.0)
    """
    fitted = fitted_network_model(model)
    n_classes = len(fitted.schema.classes)
    prob = check_number("prob", prob, 0, 1)
    drawing = Drawing.of(fitted, train, draws, random_state)
    if drawing.cells_of_a_row > MAX_INTERVAL_DRAWS:
        raise ParameterError(
            f"draws={drawing.source.n_draws:,} for {n_classes} classes is past the limit of {MAX_INTERVAL_DRAWS:,} "
            "numbers for one row. Lower draws: a few thousand settle an interval."
        )
    encoded = fitted.encode(X)
    ends = np.empty((2, len(encoded), n_classes))
    for block, probabilities in drawing.blocks(encoded):
        ends[:, block] = np.quantile(probabilities, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    has_tiny_counts = any(is_learned_from_rows(network.prior) for network in fitted.networks)
    if has_tiny_counts or fitted.stored_draws is not None:
        # Such draws can be skewed so far that the prediction, which rests on their means, falls outside.
        predicted = fitted.proba(encoded)
        return Interval(np.minimum(ends[0], predicted), np.maximum(ends[1], predicted))
    return Interval(*ends)


@shared
def predict_draws(
    model: Model,
    X: TableLike,
    *,
    posterior: Any = None,
    train: tuple[TableLike, ...] | None = None,
    draws: int = DEFAULT_DRAWS,
    random_state: Seed = None,
) -> Any:
    """Give the class probabilities of some rows under each draw from the posterior.

    Every row sees the same draws, so a sum or a difference over rows has the right uncertainty too.

    Parameters
    ----------
    model : fitted network model, or Network
        One from `from_posterior` uses its own draws.
    X : table of shape (n_rows, n_features)
        The rows to predict.
    posterior : InferenceData, DataTree, xarray.Dataset, or path of a netCDF file, default=None
        The draws to use, as `from_posterior` takes them. Without it they are exact ones, in one chain.
    $train
    draws : int, default=1000
        The number of exact draws.
    $random_state

    Returns
    -------
    xarray.DataArray
        With the dimensions chain, draw, row and class. Rows are labeled by the index of X, if it has a flat one.

    See Also
    --------
    predict_interval : Keeps only the ends of an interval, and so takes far more rows.

    Examples
    --------
    How sure is it that the first patient, who has a fever, is more likely to have flu than the last?

    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> draws = bnens.bayes.predict_draws(model, X, random_state=0)
    >>> dict(draws.sizes)
    {'chain': 1, 'draw': 1000, 'row': 8, 'class': 2}
    >>> flu = draws.sel({"class": "flu"})
    >>> float((flu.sel(row=0) > flu.sel(row=7)).mean()) > 0.9
    True
    """
    import xarray

    if posterior is not None:
        model = from_posterior(model, posterior)
    fitted = fitted_network_model(model)
    drawing = Drawing.of(fitted, train, draws, random_state)
    encoded = fitted.encode(X)
    n_draws, chains, classes = drawing.source.n_draws, drawing.source.chains, fitted.schema.classes
    size = 8 * len(encoded) * drawing.cells_of_a_row
    if size > MAX_POSTERIOR_BYTES:
        raise ParameterError(
            f"{n_draws:,} draws for {len(encoded):,} rows and {len(classes)} classes would take {size / 1e9:,.1f} GB, "
            f"past the limit of {MAX_POSTERIOR_BYTES / 1e9:g} GB. Give fewer rows or draws, or use predict_interval, "
            "which keeps only the ends."
        )
    values = np.empty((n_draws, len(encoded), len(classes)))
    for block, probabilities in drawing.blocks(encoded):
        values[:, block] = probabilities.swapaxes(0, 1)
    has_flat_index = isinstance(X, pd.DataFrame) and X.index.nlevels == 1
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(n_draws // chains),
        "row": X.index.to_numpy() if has_flat_index else np.arange(len(encoded)),
        "class": label_array(classes),
    }
    by_chain = values.reshape(chains, -1, *values.shape[1:])
    return xarray.DataArray(by_chain, coords=coords, dims=tuple(coords), name="probability")
