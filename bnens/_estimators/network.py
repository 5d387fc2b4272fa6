"""The classifier of any acyclic graph, given or learned."""

import reprlib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from bnens._basics.arguments import Seed, check_choice, listing
from bnens._core.counts.counts import Scope
from bnens._core.data.cuts import NumberRule
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.schema import Schema
from bnens._core.families.parameters import ESTIMATES
from bnens._core.families.priors import Prior, checked_prior
from bnens._core.graphs.structure import Structure
from bnens._core.learners.fitting import Fitting, ModelLearner
from bnens._core.learners.graph_search.learner import GraphLearner
from bnens._core.learners.latent import latent_class_structure
from bnens._core.learners.structures import GivenStructure, SingleNetwork, is_structure, resolve_structure
from bnens._core.nodes.model import FittedModel
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import SingleNetworkModel
from bnens._estimators.training import random_generator
from bnens.exceptions import ParameterError, StructureError

# A graph's tables grow with every state of a parent, so numbers get few bins beside the supervised ones.
_QUANTILE_BINS = 4


@shared
class NetworkClassifier(SingleNetworkModel):
    """A Bayesian network of any shape, given or learned, in which the class is a variable like the others.

    The class y may have parents, and a feature need not be its child::

        P(y, x) = P(y | parents(y)) * product over the features i of P(x_i | parents(i))

    Choose it when the graph itself matters: to fit a graph from your field, to find one, or to ask about other
    variables than the class. To predict the class alone, `BoostedForestClassifier` is usually more accurate.

    Parameters
    ----------
    structure : structure, default=None
        The graph, or None to learn it. It is a `Structure`, a networkx or pgmpy graph, a dict ``{child: [parents]}``,
        a list of (parent, child) pairs, or a model string such as ``"[a][y|a][b|y]"``. The class goes by the name of
        `y`. If `y` has none, it is "class", or the one variable that a graph has beside all the columns. A graph that
        leaves it out makes it a parent of every feature. The network has only the features that are named.
    search : {"orders", "tabu"}, default="orders"
        How to look for the graph. "orders" moves variables within an order, and chooses their parents among the
        earlier ones. "tabu" adds, removes and reverses one arc at a time.
    criterion : {"qnml", "bic", "bdeu"}, default="qnml"
        The score to raise: quotient normalized maximum likelihood, the Bayesian information criterion, or BDeu.
    max_parents : int, default=None
        The most parents that a variable may have. None leaves it to the score.
    required : list of (parent, child) pairs, default=()
        Arcs that the learned graph must have. They may name the class.
    forbidden : list of (parent, child) pairs, default=()
        Arcs that it must not have. An arc has a direction, so list both directions to forbid a link.
    latent : dict of {str: int}, default=None
        Variables of the structure that no column holds, with their numbers of states, as in ``{"severity": 3}``.
        EM fits them from several random starts. With no `structure`, none is searched for: they and the class are the
        parents of every feature, which is a latent class model.
    $random_state
    $prior
    $estimate
    $categorical_features
    numeric : {"auto", "mdl", "quantile", "uniform", "gaussian"}, Discretizer or dict, default="auto"
        How numeric columns are read. "mdl" cuts where the class changes, so a column that says nothing of the class
        gets one bin and no arc. "auto" adds the quartiles that are not near those cuts, so every column can have arcs,
        and it gives each of a few values a bin of its own. "quantile" makes five bins of equal frequency, and "uniform"
        five of equal width. "gaussian" models the numbers as normal and linear in their Gaussian parents; such a
        variable cannot be a parent of a discrete one, or of the class. A dict gives some columns, by name or index, one
        of these or a list of cuts. The other columns keep "auto".
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $network_
    $networks_
        Here it holds only ``network_``.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    HillClimbingClassifier : Searches for the network that best predicts the class, which has no parents there.
    bnens.interop.read : Opens a network file, with its tables.

    Examples
    --------
    >>> import bnens
    >>> import pandas as pd
    >>> X = {"smoker": ["yes"] * 4 + ["no"] * 4, "cough": ["yes", "yes", "no", "no", "yes", "no", "no", "no"]}
    >>> y = pd.Series(["yes", "yes", "yes", "no", "no", "no", "no", "no"], name="ill")
    >>> model = bnens.NetworkClassifier("[smoker][ill|smoker][cough|ill]").fit(X, y)
    >>> print(model.network_.table("ill").round(2))
    ill       no   yes
    smoker
    no      0.83  0.17
    yes     0.33  0.67
    >>> model.predict_proba({"smoker": ["yes"], "cough": ["yes"]}).round(2).tolist()
    [[0.19, 0.81]]
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        search: str = "orders",
        criterion: str = "qnml",
        max_parents: int | None = None,
        required: Any = (),
        forbidden: Any = (),
        latent: Any = None,
        random_state: Seed = None,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "auto",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.structure = structure
        self.search = search
        self.criterion = criterion
        self.max_parents = max_parents
        self.required = required
        self.forbidden = forbidden
        self.latent = latent
        self.random_state = random_state

    def _model_learner(self, schema: Schema) -> ModelLearner:
        if not self._selects_structure():
            return SingleNetwork(GivenStructure(self._given_structure(schema)))
        search = GraphLearner.of(
            schema,
            search=self.search,
            criterion=self.criterion,
            max_parents=self.max_parents,
            required=self.required,
            forbidden=self.forbidden,
            seed=int(random_generator(self.random_state).randint(2**31)),
            n_jobs=self.n_jobs,
        )
        return _SearchedNetwork(search)

    def _given_structure(self, schema: Schema) -> Structure:
        if self.structure is not None and not is_structure(self.structure):
            raise ParameterError(
                f"structure={reprlib.repr(self.structure)} is no structure. Give a graph, (parent, child) pairs, "
                "{child: [parents]} or a model string, or None to learn one."
            )
        limits = {"required": self.required, "forbidden": self.forbidden, "max_parents": self.max_parents}
        if unused := [name for name, value in limits.items() if value is not None and not _is_empty(value)]:
            raise ParameterError(
                f"`structure` and `latent` rule out a search, so {listing(unused)} would do nothing. Leave one out."
            )
        if self.structure is None:
            return latent_class_structure(schema)
        structure = resolve_structure(self.structure, schema, "structure")
        if not structure.features:
            raise StructureError("The structure names no feature. Name some, or give None to learn one.")
        return structure

    def _schema_options(self) -> SchemaOptions:
        options = super()._schema_options()
        own = NumberRule("graph", _QUANTILE_BINS)
        by_column = tuple((column, own if rule.strategy == "auto" else rule) for column, rule in options.by_column)
        if options.strategy == "auto":
            options = replace(options, strategy=own.strategy, n_bins=own.n_bins)
        return replace(options, by_column=by_column)

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        structure = None if self._selects_structure() else self._given_structure(schema)
        return checked_prior(self.prior, schema, structure), check_choice("estimate", self.estimate, ESTIMATES)

    def _resumed_learner(self) -> ModelLearner:
        if self._selects_structure():
            warnings.warn(
                "The graph stays as it was, and only its tables change, as a search needs the earlier rows. To learn "
                "it from all the rows, use fit or scale.fit_files. To keep it, give it as `structure`.",
                stacklevel=4,
            )
        return SingleNetwork(GivenStructure(self.network_.structure))

    def _selects_structure(self) -> bool:
        return self.structure is None and not self.latent

    def _saved_arguments(self) -> dict[str, Any]:
        """A graph of another library is saved as the structure that it gave."""
        is_plain = self.structure is None or isinstance(self.structure, Structure | dict | str)
        return {} if is_plain else {"structure": self.network_.structure}


@dataclass(frozen=True)
class _SearchedNetwork:
    """The model of the graph that a search finds in the rows."""

    search: GraphLearner

    def learn(self, fitting: Fitting) -> FittedModel:
        return SingleNetwork(GivenStructure(self.search.structure(fitting.rows))).learn(fitting)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return ()


def _is_empty(value: Any) -> bool:
    return hasattr(value, "__len__") and not len(value)
