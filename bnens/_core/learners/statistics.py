"""What a structure learner may ask of the training rows."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bnens._basics.arguments import ColumnLike, TableLike, listing
from bnens._core.counts.counts import Counts, Key, covers, lacking_states, split_by_states
from bnens._core.counts.flat_tables import table_cells
from bnens._core.data.dataset import Dataset
from bnens._core.data.identifiers import prepare
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import MemoryRows
from bnens._core.data.schema import Schema, learn_schema, make_encoder, resolve_feature, shared
from bnens._core.families.priors import as_prior
from bnens._core.families.registry import check_arcs, family_of, family_over
from bnens._core.graphs.structure import Structure
from bnens._core.learners.fitting import Fitting, all_subsets
from bnens.exceptions import StructureError

# Asked for one table, it counts all those of as many features, if they are no more than this.
_MOST_TABLES_AHEAD, _MOST_CELLS_AHEAD = 20_000, 10_000_000


@shared
class Statistics:
    """The training rows as a structure learner sees them: tables of counts, and scores computed from those.

    A learner is a function that takes a `Statistics` and returns a `Structure`. It never sees a row, so the same
    function works on a frame in memory, on files larger than memory, and on a Dask cluster. A model builds the
    `Statistics` when it is fitted; build one yourself to try a learner out.

    Tables are counted when they are first needed, which takes a pass over the rows. To save passes, a request for one
    small table counts every table of as many features. `count` asks for many tables of any size at once.

    Parameters
    ----------
    $X
    $y
    $sample_weight
    prior : float or Prior, default=1.0
        The prior that `log_evidence` uses. A number is a pseudo-count for every cell.
    $categorical_features
    $numeric
    $missing
    $weight_kind

    See Also
    --------
    ANBClassifier : Fit the structure that a learner returns.

    Examples
    --------
    The class is the exclusive or of two features, so they depend on each other only given the class:

    >>> import bnens
    >>> X, y = {"a": list("uuvv"), "b": list("uvuv")}, [0, 1, 1, 0]
    >>> statistics = bnens.Statistics(X, y)
    >>> statistics.information("a", "b"), statistics.information("a", "b", given=[statistics.target])
    (0.0, 1.0)

    A learner that adds the arc if the evidence favors it:

    >>> def learner(statistics):
    ...     if statistics.log_evidence("b", ["a"]) > statistics.log_evidence("b"):
    ...         return bnens.Structure({"b": ["a"]})
    ...     return bnens.Structure.naive(statistics.features)
    >>> bnens.ANBClassifier(learner).fit(X, y).network_.structure.arcs
    (('a', 'b'),)
    """

    def __init__(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        prior: Any = 1.0,
        categorical_features: Any = "auto",
        numeric: Any = "auto",
        missing: str = "marginalize",
        weight_kind: str = "auto",
    ) -> None:
        labeled = Dataset.of(X, y, sample_weight)
        options = SchemaOptions.of(categorical_features, numeric, missing, weight_kind)
        labeled = prepare(labeled, options.named_columns(labeled.table), weight_kind)
        schema, weighting = learn_schema(labeled, options), labeled.weighting(weight_kind)
        rows = MemoryRows.weighted(make_encoder(schema, labeled.table), labeled, weighting)
        self._fitting = Fitting(schema, rows, as_prior(prior))

    @property
    def schema(self) -> Schema:
        """The levels, cuts and classes."""
        return self._fitting.schema

    @property
    def features(self) -> tuple[str, ...]:
        """The features' names, in the table's order."""
        return self.schema.features

    @property
    def target(self) -> str:
        """The name of the class variable."""
        return self.schema.target

    def count(self, feature_sets: Iterable[Sequence[str]]) -> Counts:
        """Count the tables of several sets of features in one pass over the rows.

        Parameters
        ----------
        feature_sets : iterable of lists of str
            The names in each set, such as ``itertools.combinations(statistics.features, 2)``.

        Returns
        -------
        Counts
            These tables, and every other that has been counted.
        """
        return self._fitting.need([self._resolve(features) for features in feature_sets])

    def table(self, *features: str) -> np.ndarray:
        """Give the weighted counts of the class against some discrete features.

        Parameters
        ----------
        *features : str
            Their names. With none, the result is the count of each class.

        Returns
        -------
        ndarray of shape (n_classes, n_states + 1, ...)
            An axis for each feature named, whose last slot counts the rows that lack it. It is read-only.
        """
        names = self._resolve(features)
        if lacking_states(self.schema, names):
            kind = family_over(self.schema, names).name
            raise StructureError(f"Of {listing(names)}, some are {kind} and have no table. Use information instead.")
        table = self._counted(names).table(*names).view()
        table.flags.writeable = False
        return table

    def information(self, a: str, b: str, given: Iterable[str] = ()) -> float:
        """Measure the mutual information of two variables, given any others, on the rows that have them all.

        Parameters
        ----------
        a, b : str
            Features, or `target`.
        given : list of str, default=()
            Features, `target`, or both. TAN weighs an arc by ``information(a, b, given=[statistics.target])``.

        Returns
        -------
        float
            I(a; b | given), in bits. Gaussian features count as normal in each state of the discrete variables named.
        """
        variables = [*([given] if isinstance(given, str) else given), a, b]
        if variables.count(self.target) > 1:
            raise StructureError(f"The target {self.target!r} is named twice. Name each variable once.")
        names = self._resolve([name for name in variables if name != self.target])
        counts = self._counted(names)
        class_axis = variables.index(self.target) if self.target in variables else None
        return family_over(self.schema, names).information(counts, names, class_axis) / math.log(2)

    def log_evidence(self, child: str, parents: Sequence[str] = ()) -> float:
        """Compute the log marginal likelihood of a feature given the class and some parents, under the model's prior.

        A network's score is the sum of this over its features, plus a term for the class that all networks share.
        With ``prior=BDeu(n)`` it is the BDeu score.

        Parameters
        ----------
        child : str
            The feature.
        parents : list of str, default=()
            Its parents. The class is a parent too, and need not be named.

        Returns
        -------
        float
            In nats, on the rows that have the child and all its parents.
        """
        listed = [parents] if isinstance(parents, str) else parents
        scope = self._resolve([*(name for name in listed if name != self.target), child])
        structure = Structure({scope[-1]: scope[:-1]})
        check_arcs(self.schema, structure)
        family = family_of(self.schema, scope[-1])
        return family.posterior(self._counted(scope), self._fitting.prior, structure, scope[-1]).log_evidence()

    def __repr__(self) -> str:
        return f"<Statistics of {self.target!r} and the features {listing(self.features)}>"

    def _resolve(self, features: Sequence[Any]) -> Key:
        if isinstance(features, str):
            raise StructureError(f"A set of features is a list of names, not the one name {features!r}.")
        names = tuple(resolve_feature(self.schema, name, "The learner") for name in features)
        if len(set(names)) < len(names):
            raise StructureError(f"The learner names a feature twice in {list(names)}. Name each once.")
        return names

    def _counted(self, names: Key) -> Counts:
        if covers(self._fitting.counts, names):
            return self._fitting.counts
        return self._fitting.need([names], ahead=self._alike(names))

    def _alike(self, names: Key) -> list[Sequence[str]]:
        """The sets of as many features, unless they are too many or too large. Discrete ones bring only their kind."""
        candidates = self.features
        if not lacking_states(self.schema, names):
            candidates, _ = split_by_states(self.schema, self.features)
        if len(names) > 1 and math.comb(len(candidates), len(names)) > _MOST_TABLES_AHEAD:
            return []
        scopes = all_subsets(candidates, len(names))
        return scopes if sum(table_cells(self.schema, scope) for scope in scopes) <= _MOST_CELLS_AHEAD else []


def statistics_of(fitting: Fitting) -> Statistics:
    """The view of a fit in progress that its learner gets."""
    statistics = object.__new__(Statistics)
    statistics._fitting = fitting
    return statistics
