"""The class probabilities of some rows under draws of the parameters.

A draw of the parameters is one more way to score rows, so any tree of nodes gives these through `Node.scores`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_integer
from bnens._basics.hooks import track
from bnens._basics.labels import label_array
from bnens._basics.limits import MAX_POSTERIOR_BYTES
from bnens._core.data.encoding import Batch, Encoded, group_rows
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import Preparations, SharedDraw, smallest_weight_type
from bnens._core.families.parameters import Draws, take_draws
from bnens._core.nodes.latent import with_latent_codes
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import StoredDraws
from bnens._core.nodes.scoring import GivenDrawsScoring, NewDrawsScoring, Scoring
from bnens._core.nodes.stored_draws import StoredDrawsScoring
from bnens._core.nodes.wrappers import Recoded
from bnens._estimators.access import Model, fitted_network_model
from bnens.bayes._augmentation import augmentable_network, augmented_draws
from bnens.bayes._draws import WORKING_CELLS, cells_of_rows, count_parameters, generator, shared, split_draws
from bnens.bayes._from_posterior import from_posterior
from bnens.bayes._observations import training_batch
from bnens.exceptions import ParameterError

DEFAULT_DRAWS = 1000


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
    n_draws, chains, classes = drawing.n_draws, drawing.chains, fitted.schema.classes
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


@dataclass(frozen=True)
class Drawing:
    """A model's class probabilities under `n_draws` draws, which are `chains` chains, one after the other.

    They are the draws that the model holds, if it holds any. Otherwise they are exact ones, which are never kept: they
    are made again from the `seed` for each block of rows. `train` then ties the draws of several networks together.
    With `train`, one network that EM fitted has `augmented` draws instead.
    """

    fitted: FittedModel
    chains: int
    n_draws: int
    seed: int = 0
    train: Batch | None = None
    augmented: Draws | None = None

    @classmethod
    def of(cls, fitted: FittedModel, train: tuple[TableLike, ...] | None, draws: int, random_state: Seed) -> "Drawing":
        """From the user's arguments."""
        if fitted.stored_draws is not None:
            _refuse_options(fitted.stored_draws, train, draws)
            return cls(fitted, *fitted.stored_draws)
        network = None if train is None else augmentable_network(fitted.as_trained)
        # A lone member of an ensemble may have rows or columns of its own.
        if network is None or any(isinstance(node, Recoded) for node in fitted.walk()):
            network = None
            fitted.as_trained.check_posterior()
        draws = check_integer("draws", draws, 2)
        batch = _checked_train(fitted.as_trained, train)
        if network is not None and batch is not None:
            if (size := 8 * draws * count_parameters([network])) > MAX_POSTERIOR_BYTES:
                raise ParameterError(
                    f"With missing values, {draws:,} draws from the training rows would take {size / 1e9:,.1f} GB, "
                    f"past the limit of {MAX_POSTERIOR_BYTES / 1e9:g} GB. Lower `draws`, or leave `train` out."
                )
            batch = replace(batch, encoded=with_latent_codes(network.schema, batch.encoded))
            return cls(fitted, 1, draws, augmented=augmented_draws(network, batch, draws, 1, generator(random_state)))
        return cls(fitted, 1, draws, int(generator(random_state).integers(2**63)), batch)

    @property
    def cells_of_a_row(self) -> int:
        return self.n_draws * len(self.fitted.schema.classes)

    def blocks(self, encoded: Encoded) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block of rows, with its probabilities (n_rows, n_draws, n_classes). All blocks see the same draws."""
        blocks = split_rows(slice(0, len(encoded)), max(1, 4 * WORKING_CELLS // self.cells_of_a_row))
        runs = split_draws(self.n_draws, self._cells_of_a_draw(blocks[0].stop))
        for block, run in track(product(blocks, runs), "Drawing", len(blocks) * len(runs)):
            if run.start == 0:
                rows, preparations = encoded.take(block), Preparations()
                probabilities = np.empty((len(rows), self.n_draws, len(self.fitted.schema.classes)))
            probabilities[:, run] = self.fitted.scores(self._scoring(rows, run, preparations)).probabilities
            if run.stop == self.n_draws:
                yield block, probabilities

    def _scoring(self, rows: Encoded, run: slice, preparations: Preparations) -> Scoring:
        """The rows under one run of the draws. `preparations` keeps what all the runs for these rows have in common."""
        if self.fitted.stored_draws is not None:
            return StoredDrawsScoring(rows, run)
        if self.augmented is not None:
            drawn = take_draws(self.augmented, run)
            return GivenDrawsScoring(rows, {}, lambda _: drawn)
        size, seed, common = run.stop - run.start, (self.seed, run.start), None
        if self.train is not None:
            common = SharedDraw(self.train, size, seed, preparations, smallest_weight_type(self.train))
        return NewDrawsScoring(rows, size, seed, common)

    def _cells_of_a_draw(self, n_rows: int) -> int:
        """The size of the largest working array for one draw, in doubles."""
        sizes = [n_rows * self.fitted.width, *(network.cells_of_a_draw() for network in self.fitted.networks)]
        if self.train is not None and len(self.train.encoded.values):
            sizes.append(cells_of_rows(self.train))
        elif self.train is not None:  # only the rows' weights, which may be in single precision
            sizes.append(len(self.train) * smallest_weight_type(self.train).itemsize // 8)
        return max(sizes)


def _refuse_options(stored: StoredDraws, train: tuple[TableLike, ...] | None, draws: int) -> None:
    if train is not None:
        raise ParameterError(f"The posterior's own {stored.n_draws:,} draws are used, so leave `train` out.")
    if draws not in (DEFAULT_DRAWS, stored.n_draws):
        raise ParameterError(
            f"The posterior's own {stored.n_draws:,} draws are used, so leave `draws` out. To use fewer, thin it."
        )


def unpacked(train: Any) -> tuple[TableLike, ColumnLike, ColumnLike, ColumnLike]:
    """The user's `train` as X, y, the weights and the groups."""
    if not (isinstance(train, tuple | list) and len(train) in (2, 3, 4)):
        raise ParameterError("train must be (X, y), (X, y, sample_weight) or (X, y, sample_weight, groups).")
    X, y, sample_weight, groups = (*train, None, None)[:4]
    return X, y, sample_weight, groups


def _checked_train(fitted: FittedModel, train: tuple[TableLike, ...] | None) -> Batch | None:
    """The user's `train` as a batch. Equal rows are merged where that changes no draw's distribution."""
    if train is None:
        if len(fitted.networks) > 1:
            raise ParameterError(
                "The networks of an ensemble learned from the same rows, so its draws need those rows. "
                "Pass `train=(X, y)`."
            )
        return None
    batch = training_batch(fitted, *unpacked(train)[:3])
    if batch.encoded.raw is not None or len(batch.encoded.values) or batch.encoded.bags:
        return batch
    # Equal rows are in the same entries of every table, and their Gamma weights add up to one Gamma weight.
    return group_rows(batch, batch.encoded.codes).merged
