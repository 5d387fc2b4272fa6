"""The draws that a classifier from `from_posterior` holds, as `compare`, `check` and ArviZ need them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnens._basics.arguments import ColumnLike, TableLike
from bnens._basics.limits import MAX_POSTERIOR_BYTES
from bnens._core.counts.counts import origin_of
from bnens._core.data.schema import feature_cells
from bnens._core.data.table import Table
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.stored_draws import Grouped, Sampled
from bnens._estimators.access import Model, fitted_network_model, without_rule
from bnens._estimators.base import TableClassifier
from bnens._estimators.sampled import PosteriorClassifier
from bnens.bayes._from_posterior import from_posterior
from bnens.bayes._importance import CONDITIONAL, LeftOut, Part, leave_out
from bnens.bayes._names import Names, by_chain, inference_data
from bnens.bayes._observations import GivenRows, check_counted, training_rows
from bnens.exceptions import DataError, ParameterError


def log_likelihood(
    model: Model, X: TableLike, y: ColumnLike, *, posterior: Any = None, sample_weight: ColumnLike = None
) -> Any:
    """Give ArviZ what it needs to score any posterior by the leave-one-out log p(y | x).

    Pass the result to `arviz.loo` or `arviz.compare`. Leaving a row out takes its features out of the posterior too,
    so the term of a row under a draw is::

        log p(x, y | draw) - log p(x | the other rows)

    From that ArviZ computes log p(y | x, the other rows), and the Pareto k of the ratios 1 / p(x, y | draw). The cuts
    and the structure are taken as given, so they flatter the score if they were learned from these rows.

    Parameters
    ----------
    model : fitted network model, or Network
        One from `from_posterior`, or else the one that `posterior` belongs to.
    X : table of shape (n_rows, n_features)
        The training rows, with the column of groups if the posterior has any.
    y : array-like of shape (n_rows,)
        Their labels. A row without one is not scored.
    posterior : InferenceData, DataTree, xarray.Dataset, or path of a netCDF file, default=None
        The draws, as `from_posterior` takes them.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights with which the model was fitted. At most one observation of a row is left out, and its score is
        multiplied by the row's weight as evidence.

    Returns
    -------
    arviz.InferenceData or xarray.DataTree
        Its group `log_likelihood` has the variable `class_given_features`. Its `posterior` has the networks'
        parameters, which with groups are the population's. In an ensemble a row has the ratios of the network in which
        its k is highest, and the score of the whole.

    See Also
    --------
    compare : Ranks posteriors and other models by this score, and allows for learned cuts and structures.

    References
    ----------
    Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. Journal of Machine Learning
    Research 25.

    Examples
    --------
    >>> import arviz
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.NaiveBayesClassifier(numeric="quantile").fit(X, y)
    >>> draws = bnens.bayes.sample_posterior(model, draws=250, random_state=0)
    >>> data = bnens.bayes.log_likelihood(model, X, y, posterior=draws)
    >>> arviz.loo(data, pointwise=True).pareto_k.shape
    (150,)
    """
    stored = Stored.of(model if posterior is None else from_posterior(model, posterior))
    if stored is None:
        raise ParameterError("This model holds no draws. Give `posterior`, such as what sample_posterior returns.")
    rows = stored.read(X, y, sample_weight)
    if (size := 8 * stored.n_draws * len(rows.batch)) > MAX_POSTERIOR_BYTES:
        raise ParameterError(
            f"{stored.n_draws:,} draws for {len(rows.batch):,} rows would take {size / 1e9:,.1f} GB, past the limit of "
            f"{MAX_POSTERIOR_BYTES / 1e9:g} GB. Thin the posterior, or use bayes.compare, which keeps only the scores."
        )
    terms = stored.leave_out(rows, with_terms=True).terms
    group = by_chain({CONDITIONAL: (("row",), terms)}, stored.node.chains, {"row": rows.positions})
    return inference_data({"posterior": stored.to_dataset(), "log_likelihood": group})


@dataclass(frozen=True)
class Stored:
    """The `node` that holds the draws, and the `source` model whose posterior they are."""

    source: TableClassifier
    node: Sampled | Grouped

    @classmethod
    def of(cls, model: Model) -> "Stored | None":
        """None unless the model came from `from_posterior`. One that is shifted to other class priors is refused."""
        own = without_rule(model)
        if not isinstance(own, PosteriorClassifier):
            return None
        fitted = fitted_network_model(model)
        if fitted.as_trained is not fitted:
            fitted.check_posterior()
        return cls(own.estimator_, next(node for node in fitted.walk() if isinstance(node, Sampled | Grouped)))

    @property
    def fitted(self) -> FittedModel:
        """The tree of the source, whose networks are those that have the draws."""
        if isinstance(self.node, Grouped):
            return FittedModel.single(self.node.network)
        return FittedModel(self.node.child, fitted_network_model(self.source).counts)

    @property
    def n_draws(self) -> int:
        return self.node.stored_draws.n_draws

    def read(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> GivenRows:
        """The labeled training rows. Any other row was never in the posterior, and so cannot be taken out of it."""
        fitted = self.fitted
        rows = training_rows(fitted, X, y, sample_weight)
        if origin_of(fitted.counts) != "expected":  # such counts have the unlabeled rows too
            check_counted(fitted, rows.batch)
        return rows

    def parts(self, table: Table) -> list[Part]:
        node = self.node
        if isinstance(node, Sampled):
            return [Part(np.arange(table.n_rows), node.draws)]
        groups = feature_cells(node.schema, node.schema.encode(table), node.column.name)
        if n_unknown := int(node.column.is_unobserved(groups).sum()):
            raise DataError(
                f"In {n_unknown:,} rows, {node.column.name!r} is none of the posterior's groups. Give the rows from "
                "which it was sampled."
            )
        return Part.of_groups(node.network, node.tables, groups)

    def leave_out(self, rows: GivenRows, *, with_terms: bool = False) -> LeftOut:
        return leave_out(self.fitted, self.parts(rows.table), rows.batch, with_terms=with_terms)

    def to_dataset(self) -> Any:
        """With groups, these are the population's tables."""
        node, fitted = self.node, self.fitted
        draws = [node.population] if isinstance(node, Grouped) else [node.draws[own] for own in fitted.networks]
        return Names(fitted).to_dataset(draws, node.chains)
