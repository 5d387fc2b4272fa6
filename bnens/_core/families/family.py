"""What a family of distributions must give. Code that serves every family knows only this.

A family says how a variable is distributed given its parents. Here a *scope* lists a feature's parents and then the
feature, and leaves out the class, by which every table and summary is split anyway. Information is in nats.

A new family is a folder with a subclass of `DensityFamily`, and a line in `registry.FAMILIES`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol, Self

import numpy as np
import pandas as pd

from bnens._core.counts.counts import Counts, Key, Scope, Summary
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.completion import Completer
from bnens._core.families.draws import SharedDraw
from bnens._core.families.parameters import Conditional, Parameters
from bnens._core.families.pymc_form import Form
from bnens._core.families.search import LocalModel, LocalScorer, Sample
from bnens._core.graphs.elimination import LogFactor
from bnens._core.graphs.structure import Structure
from bnens.exceptions import ParameterError

if TYPE_CHECKING:
    from bnens._core.families.priors import Prior
    from bnens._core.networks.network import FittedNetwork, JointMixture


class Posterior(Protocol):
    """The conjugate posterior of one variable's conditional distribution."""

    @property
    def size(self) -> int:
        """The number of parameters."""

    @property
    def depends_on_class(self) -> bool: ...

    @property
    def weight(self) -> np.ndarray:
        """The rows counted in each context."""

    def point(self, estimate: str) -> Conditional:
        """The posterior mode for "map", and otherwise its mean. For a table, that is the predictive too."""

    def log_penalty(self, estimate: str) -> float:
        """The log prior at the estimate, but for a constant."""

    def penalty_drift(self, later: Self, estimate: str) -> float:
        """What `log_penalty` gains, at the same estimate, under the prior of a `later` step of EM."""

    def log_evidence(self) -> float:
        """The log marginal likelihood of the counted rows."""

    def log_likelihood(self, conditional: Any) -> float:
        """Of the counted rows, under these parameters."""

    def without_rows(self) -> Self:
        """The prior, in the form of a posterior."""

    def scaled(self, shares: np.ndarray) -> Self:
        """With only these shares of each context's rows."""

    def share_of(self, completed: Self) -> np.ndarray:
        """For each context, the share of the rows of EM's `completed` posterior that this one observed."""

    def moved(self, draws: Any, completed: Self) -> Conditional:
        """Its `draws`, moved to lie around the mean of the `completed` posterior."""

    def draw(self, size: int, random: np.random.Generator) -> Conditional:
        """Independent draws, along a new first axis."""

    def draw_shared(self, shared: SharedDraw) -> Conditional:
        """As `draw`, but moving together with every other posterior of the same training rows."""

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        """Move each row's log joint, in `scores` (n_rows, n_classes), to what it is without that row's weight."""


class Density(Protocol):
    """The log density of all of one family's features in a network, under given parameters."""

    # Whether any of those features has a parent beside the class.
    has_parents: bool

    def add(self, encoded: Encoded, scores: np.ndarray) -> None:
        """Add log p(their observed values | class, observed states) to `scores` (n_rows, width)."""

    def change(self, encoded: Encoded, name: str, width: int) -> np.ndarray:
        """What hiding one of them adds to the scores, unless `has_parents`. NaN asks for scoring the row again."""


class LinkedDensity(Density, Protocol):
    """A density that `has_parents`. A row may lack one of those, so inference needs more than a score by class."""

    def factors(self, encoded: Encoded) -> list[LogFactor]:
        """For rows that lack the same features, that density as factors over `ROW`, the class and missing states."""


class Triple(Protocol):
    """Draws of the interaction information of three features, on the rows of all classes that have the three."""

    @property
    def size_of_a_draw(self) -> int:
        """How many numbers one draw works on."""

    @property
    def varies(self) -> bool:
        """Whether each feature takes several values. If not, the interaction information is exactly zero."""

    def draw_posterior(self, size: int, random: np.random.Generator) -> np.ndarray:
        """Draws from the posterior, under a prior that is worth about one row."""

    def draw_chance(self, unrelated: int, size: int, random: np.random.Generator) -> np.ndarray:
        """Estimates from as many rows, in which the feature at position `unrelated` is independent of the others."""


class Family(ABC):
    """A family of conditional distributions. It has no state, and the registry holds the one instance of each."""

    # What messages call its features, as in "'age' is Gaussian".
    name: ClassVar[str]
    # How to get a model without its features, for a tool that needs states.
    remedy: ClassVar[str] = 'Bin it, by fitting with numeric="quantile" or with your own cuts.'
    # The type of a variable's parameters: an array, or a NamedTuple of arrays.
    conditional_type: ClassVar[type]
    # Whether a row's value is one code or number. Only those are simulated, and checked against other features.
    has_single_values: ClassVar[bool] = True
    # Whether a `Dirichlet` or a `BDeu` that names one of its features is that feature's prior.
    takes_pseudo_counts: ClassVar[bool] = False

    # Fitting

    @abstractmethod
    def posterior(self, counts: Counts, prior: Prior, structure: Structure, feature: str) -> Posterior:
        """The posterior of the feature's distribution given its parents in `structure`."""

    @abstractmethod
    def n_rows(self, counts: Counts, features: Scope) -> float:
        """The weight of the rows that have all these features."""

    @abstractmethod
    def relevance(self, counts: Counts, feature: str) -> float:
        """I(feature; class), on the rows that have the feature."""

    def pinned_prior(self, counts: Counts, prior: Prior, features: Scope) -> Prior:
        """The prior, with what it takes from `counts` fixed, so that the expected counts of EM cannot move it."""
        return prior

    # Parameters

    @abstractmethod
    def n_parameters(self, schema: Schema, scope: Scope, *, only_free: bool = False) -> int:
        """The numbers in one class's conditional. `only_free` leaves out those that follow from the others."""

    @abstractmethod
    def headers(self, schema: Schema, scope: Scope) -> pd.Index:
        """What `Network.table` calls the numbers of one context, in the order of the conditional's arrays."""

    @abstractmethod
    def fault(self, name: str, conditional: Any) -> str | None:
        """What keeps these finite numbers from being the parameters of the variable `name`, if anything does."""

    @abstractmethod
    def draw_values(
        self,
        schema: Schema,
        scope: Scope,
        conditional: Any,
        labels: np.ndarray,
        values: Mapping[str, np.ndarray],
        random: np.random.Generator,
    ) -> np.ndarray:
        """A value for each of `labels`, which index the conditional's first axis, given parents' `values`."""

    # The rest is optional: a tool works on a family's features if the methods that it calls are there.

    # For arcs between features

    def can_have_parent(self, parent: Family) -> bool:
        """Whether its features can be children of that family's. By default the class is their only parent."""
        return False

    def information(self, counts: Counts, names: Key, class_axis: int | None) -> float:
        """I(a; b | the rest) of the variables (*rest, a, b): `names`, with the class inserted at `class_axis`."""
        self._refuse("measure their information")

    def arc_information(self, counts: Counts, scope: Scope, parent: str) -> float:
        """I(feature; parent | class), from the statistics of `scope`."""
        self._refuse("measure their information")

    def interaction(self, counts: Counts, triple: Scope, given_class: bool) -> float:
        """I(a; b | c) - I(a; b), on the rows that have all three."""
        self._refuse("measure their information")

    def search_score(self, counts: Counts, prior: Prior, scope: Scope, criterion: str, has_class: bool) -> float:
        """The score "bic" or "bdeu" of a feature given its parents, and perhaps the class, less that given nothing."""
        self._refuse("score their arcs")

    def local_scorer(self, sample: Sample, variables: Sequence[int], criterion: str, n_jobs: int | None) -> LocalScorer:
        """What scores its `variables` in the search for any graph."""
        self._refuse("score their arcs")

    def local_model(
        self, sample: Sample, child: int, parents: Sequence[int], random: np.random.Generator
    ) -> LocalModel:
        """What fills a variable's missing values in that search."""
        self._refuse("fill their missing values")

    def complete_rows(self, counts: Counts, key: Key) -> Counts:
        """The statistics of every subset of `key`, on the rows that have all of it."""
        self._refuse("score their arcs")

    def log_bayes_factor(self, complete: Counts, prior: Prior, scope: Scope) -> float:
        """Of a feature's parents against the class alone, from the counts of `complete_rows`."""
        self._refuse("score their arcs")

    # For queries of features that have no states, as elimination answers for the others

    def distribution(self, joint: JointMixture, row: Encoded, name: str, classes: slice) -> pd.Series:
        """What `queries.query` shows of a feature that the one `row` lacks, given that it is of these `classes`."""
        self._refuse("give their distribution")

    def joints_with_class(self, joint: JointMixture, row: Encoded, names: Scope) -> list[np.ndarray]:
        """For each feature that the one `row` lacks, P(value, class | row) over some values: (n_values, n_classes)."""
        self._refuse("give their distribution")

    def best_values(self, joint: JointMixture, rows: Encoded, name: str) -> np.ndarray:
        """The encoded value with which to fill a feature in each of `rows`, which all lack it."""
        self._refuse("fill their missing values")

    def complete(
        self,
        network: FittedNetwork,
        rows: Encoded,
        labels: np.ndarray,
        names: Scope,
        informed: Scope,
        random: np.random.Generator,
    ) -> None:
        """Draw the features `names` into `rows`, which all lack them, given each row's class and other values.

        `informed` has the observed features and their ancestors, `names` among them. No other feature matters.
        """
        self._refuse("draw them given their children")

    # For other libraries

    def pgmpy_form(self, network: FittedNetwork) -> Any:
        """The network's variables of this family as pgmpy's objects."""
        self._refuse("convert them for pgmpy")

    # For `bayes`

    # Names its parameters in a posterior, and writes them in PyMC.
    pymc_form: ClassVar[type[Form] | None] = None
    # The standardized moments of a feature within its classes that `check` compares with simulated ones, by order.
    checked_moments: ClassVar[Mapping[str, int]] = {}
    # Whether its prior takes its scale from the training rows, so that subtracting one row leaves a trace of it.
    scales_prior_by_rows: ClassVar[bool] = False
    # What `check` measures of a feature that has no single values.
    own_checks: ClassVar[tuple[str, ...]] = ()

    def discrepancies(
        self, cells: Any, labels: np.ndarray, draws: Iterable[Any], random: np.random.Generator
    ) -> np.ndarray:
        """(1 + n_draws, len(own_checks)): of the real `cells`, and then of some simulated under each conditional."""
        self._refuse("check them")

    def triple(self, counts: Counts, features: Scope) -> Triple:
        """What draws the `interaction` of three features."""
        self._refuse("measure their information")

    def advice(self, schema: Schema, features: Scope, has_arc: bool) -> str:
        """What to change if `check` flags one, two or three features. `has_arc` says that an arc joins the two."""
        if len(features) == 1:
            return "its distribution does not fit: transform it, or bin it"
        if len(features) == 3:
            return "make one of these a child of the other two"
        return "the prior weakens their arc: lower it" if has_arc else "add an arc between these"

    def _refuse(self, action: str) -> NoReturn:
        raise ParameterError(f"The model has {self.name} features, and cannot {action}. Fit it without them.")


class DensityFamily(Family):
    """A family whose values are not finitely many states. The core counts and sums out tables, but not these.

    So it keeps statistics of its own, for each context of the class and any discrete parents, and scores rows itself.
    Under `estimate="predictive"` its posteriors are in `Parameters.predictives`. Its `Density` may then score by them,
    and simulation calls their `draw_predictive(the scope's values, labels, random)`.
    """

    @abstractmethod
    def summarize(self, schema: Schema, key: Key, batch: Batch) -> Summary:
        """The statistics of the batch's rows that have all of `key`."""

    @abstractmethod
    def summary_shapes(self, schema: Schema, key: Key) -> list[tuple[int, ...]]:
        """The shapes of the `arrays` of that summary."""

    @abstractmethod
    def summary_of(self, arrays: Iterable[np.ndarray]) -> Summary:
        """The summary that has these `arrays`. Zeros are the summary of no rows."""

    def draw_given_class(
        self, counts: Counts, feature: str, labels: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A value that is typical of each of `labels`, whatever the other features are. NaN if it cannot say."""
        return np.full(len(labels), np.nan)

    @abstractmethod
    def density(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> Density:
        """What scores these features, which are all of its own in the network. With arcs, it is a `LinkedDensity`."""

    def completer(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> Completer:
        """The E-step of these features, which are those of its own that have an arc to or from another feature."""
        self._refuse("complete their missing values")
