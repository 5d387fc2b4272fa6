"""Learning the graph of a table, and how far each of its arcs can be trusted."""

from collections import Counter
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_integer
from bnens._basics.docstrings import sharing
from bnens._basics.hooks import showing, track
from bnens._core.data.columns import as_numbers, holds_numbers
from bnens._core.data.dataset import Dataset
from bnens._core.data.identifiers import prepare
from bnens._core.data.learning import SchemaOptions, declared_categorical, resolve_column
from bnens._core.data.rows import MemoryRows
from bnens._core.data.schema import feature_cells, learn_schema, make_encoder
from bnens._core.data.table import Table
from bnens._core.data.threads import map_threads
from bnens._core.learners.graph_search.learner import GraphLearner
from bnens._core.learners.graph_search.space import Graph, members
from bnens._estimators.training import random_generator
from bnens.exceptions import DataError, ParameterError
from bnens.graphs._equivalence import cpdag
from bnens.graphs._numbers import with_tame_numbers

# Whole numbers are codes if they have at most so many values, each in so many rows on average.
_MOST_CODES, _ROWS_OF_A_CODE = 20, 5
# The search on each resample makes this share of the usual kicks.
_RESAMPLE_EFFORT = 0.25

shared = sharing(
    """
table : table of shape (n_rows, n_columns)
    Every column is a variable. Identifiers are set aside, with a warning, and have no arcs. Values may be missing.
search : {"orders", "tabu"}, default="orders"
    "orders" searches over orders of the variables, and finds better graphs. "tabu" changes one arc at a time.
criterion : {"qnml", "bic", "bdeu"}, default="qnml"
    The score of the discrete variables. "qnml" is the quotient normalized maximum likelihood, with a prior that favors
    sparse graphs. "bdeu" has an equivalent sample size of 1. Gaussian variables are always scored by BIC.
max_parents : int, default=None
    The most parents that a variable may have. None leaves that to the score.
required : list of (parent, child) pairs, default=()
    Arcs that the graph must have.
forbidden : list of (parent, child) pairs, default=()
    Arcs that it must not have. To rule out a link, list both of its directions.
tiers : list of lists of columns, default=None
    Groups of columns from the earliest to the latest, as in time. No arc leads to an earlier tier. A column that is in
    no tier is free.
categorical_features : "auto", "all" or list of columns, default="auto"
    The columns to take as categories, beside text, booleans and Categoricals. "auto" takes numbers that have two
    values, and whole numbers that have at most 20, each in five rows on average.
numeric : {"auto", "gaussian", "quantile", "uniform"}, Discretizer or dict, default="auto"
    What the other numbers are. A Gaussian variable is linear in its Gaussian parents, and is never the parent of a
    discrete one. "auto" is "gaussian", but in a table with categories it takes the normal scores of a column with heavy
    tails, and bins one that has the same value in over a quarter of its rows. The other choices make bins, which can
    have any relation. A dict gives some columns one of these, or a list of cuts.
sample_weight : array-like of shape (n_rows,), default=None
    The weight of each row. Whole weights of a table of counts are frequencies.
n_jobs : int, default=None
    The number of threads, or -1 for every core. The result does not depend on it.
random_state : int, RandomState or None, default=None
    Seeds the search. Give a number to get the same result every time.
"""
)


@shared
def learn(
    table: TableLike,
    *,
    search: str = "orders",
    criterion: str = "qnml",
    max_parents: int | None = None,
    required: Any = (),
    forbidden: Any = (),
    tiers: Any = None,
    categorical_features: Any = "auto",
    numeric: Any = "auto",
    sample_weight: ColumnLike = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> nx.DiGraph:
    """Find the acyclic graph that best explains a table. No column is the class.

    Rows cannot tell equivalent graphs apart, so the direction of an arc means something only if `cpdag` keeps it. Even
    then it is a cause only if the table has every common cause of its columns.

    Parameters
    ----------
    $table
    $search
    $criterion
    $max_parents
    $required
    $forbidden
    $tiers
    $categorical_features
    $numeric
    $sample_weight
    $n_jobs
    $random_state

    Returns
    -------
    networkx.DiGraph
        A node for each column. Each arc has its `gain`: the score, in nats, that is lost without it. ``graph["score"]``
        is the criterion's value, without the prior on arcs. With missing values, both are of the filled rows.

    See Also
    --------
    arc_strength : How often each arc comes back when the rows are resampled.
    bnens.NetworkClassifier : Fits the tables of such a graph, to predict or to query.

    References
    ----------
    Andrews and others (2023), for the best order score search.

    Silander and others (2018), for the quotient normalized maximum likelihood.

    Examples
    --------
    Rain and the sprinkler are independent, and either wets the grass. Only one graph says that.

    >>> import numpy as np
    >>> from bnens import graphs
    >>> rain, sprinkler, dew = np.random.default_rng(0).random((3, 1000)) < [[0.3], [0.3], [0.1]]
    >>> table = {"wet": rain | sprinkler | dew, "rain": rain, "sprinkler": sprinkler}
    >>> sorted(graphs.learn(table, random_state=0).edges)
    [('rain', 'wet'), ('sprinkler', 'wet')]
    """
    rows = _Rows(table, categorical_features, numeric, sample_weight)
    learner = rows.learner(search, criterion, max_parents, required, forbidden, tiers, random_state, n_jobs)
    graph, space = learner.learn(rows.values, rows.weights)
    result = _as_networkx(graph, rows.names)
    result.graph["score"] = space.total(graph) + learner.arc_cost * result.number_of_edges()
    for child, parents in enumerate(graph):
        for parent in members(parents):
            gain = space.score(child, parents) - space.score(child, parents ^ (1 << parent)) + learner.arc_cost
            result.edges[rows.names[parent], rows.names[child]]["gain"] = gain
    return result


@shared
def arc_strength(
    table: TableLike,
    *,
    n_resamples: int = 100,
    search: str = "orders",
    criterion: str = "qnml",
    max_parents: int | None = None,
    required: Any = (),
    forbidden: Any = (),
    tiers: Any = None,
    categorical_features: Any = "auto",
    numeric: Any = "auto",
    sample_weight: ColumnLike = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Learn a graph on each of many bootstrap resamples of the rows, and count how often each arc is there.

    A resample repeats rows, so it shows some arcs that are not real. Trust those with a presence well over a half.

    Parameters
    ----------
    $table
    n_resamples : int, default=100
        The number of resamples, each with as many rows as the table.
    $search
    $criterion
    $max_parents
    $required
    $forbidden
    $tiers
    $categorical_features
    $numeric
    $sample_weight
    $n_jobs
    $random_state

    Returns
    -------
    DataFrame
        A row for each pair of columns that was ever joined, the most often first: the `parent` and the `child` in its
        commoner direction; its `presence`, the share of the graphs that join the two; and its `direction`, the share of
        those in which the arc points this way. An arc that could point either way counts half for each.

    See Also
    --------
    learn : The one best graph.

    Examples
    --------
    >>> import numpy as np
    >>> from bnens import graphs
    >>> rain, sprinkler, dew = np.random.default_rng(0).random((3, 1000)) < [[0.3], [0.3], [0.1]]
    >>> table = {"wet": rain | sprinkler | dew, "rain": rain, "sprinkler": sprinkler}
    >>> graphs.arc_strength(table, n_resamples=20, random_state=0).head(2).round(1).to_numpy().tolist()
    [['rain', 'wet', 1.0, 1.0], ['sprinkler', 'wet', 1.0, 1.0]]
    """
    n_resamples = check_integer("n_resamples", n_resamples, 1)
    rows = _Rows(table, categorical_features, numeric, sample_weight)
    learner = rows.learner(search, criterion, max_parents, required, forbidden, tiers, random_state, None)

    def arcs_of(seed: int) -> Counter[tuple[int, int]]:
        with showing(lambda items, description, total: items):  # one bar for all the searches
            graph, _ = replace(learner, seed=seed, effort=_RESAMPLE_EFFORT).learn(*rows.resample(seed))
        return _arc_shares(graph, learner)

    shares: Counter[tuple[int, int]] = Counter()
    seeds = np.random.default_rng(learner.seed).integers(2**63, size=n_resamples).tolist()
    for own in track(map_threads(arcs_of, seeds, n_jobs), "Resampling", n_resamples):
        shares.update(own)
    records = [
        (rows.names[parent], rows.names[child], both / n_resamples, share / both)
        for (parent, child), share in sorted(shares.items())
        if (share, child) > (shares[child, parent], parent) and (both := share + shares[child, parent])
    ]
    frame = pd.DataFrame(records, columns=["parent", "child", "presence", "direction"])
    return frame.sort_values(["presence", "direction"], ascending=False, ignore_index=True, kind="stable")


def _arc_shares(graph: Graph, learner: GraphLearner) -> Counter[tuple[int, int]]:
    """1 for each arc, or a half in each direction if an equivalent graph has it reversed and the limits allow that."""
    equivalents, limits = cpdag(_as_networkx(graph, range(len(graph)))), learner.limits
    shares: Any = Counter()
    for child, parents in enumerate(graph):
        for parent in members(parents):
            is_required = limits.required[child] >> parent & 1
            is_free = equivalents.has_edge(child, parent) and limits.allowed[child, parent] and not is_required
            shares.update({(parent, child): 0.5, (child, parent): 0.5} if is_free else {(parent, child): 1.0})
    return shares


def _as_networkx(graph: Graph, names: Any) -> nx.DiGraph:
    result = nx.DiGraph()
    result.add_nodes_from(names)
    result.add_edges_from((names[parent], names[child]) for child, own in enumerate(graph) for parent in members(own))
    return result


class _Rows:
    """A table with no class, as the `values` of each column in codes or numbers, and the `weights` as evidence."""

    def __init__(self, given: TableLike, categorical_features: Any, numeric: Any, sample_weight: ColumnLike) -> None:
        table = Table.of(given)
        if table.n_rows < 2:
            raise DataError(f"A graph cannot be learned from {table.n_rows} row. Give more rows.")
        options = SchemaOptions.of(categorical_features, numeric, "marginalize")
        rules = options.number_rules(table.names, table.naming)
        strategies = {name: rules.get(name, options).strategy for name in table.names}
        if "mdl" in strategies.values():
            raise ParameterError('MDL cuts need a class, and this table has none. Use `numeric="quantile"`.')
        by_column = tuple((column, _without_auto(rule)) for column, rule in options.by_column)
        options = replace(_without_auto(options), by_column=by_column)
        # All the rows are of one class, so that they are checked and weighed as a classifier's are.
        data = Dataset.of(table, np.zeros(table.n_rows, dtype=int), sample_weight, classes=(0,))
        data = prepare(data, options.named_columns(table))
        declared = declared_categorical(categorical_features, table)
        if isinstance(categorical_features, str):
            columns = zip(data.table.names, data.table.columns, strict=True)
            declared |= {name for name, own in columns if name not in rules and _are_codes(name, own[:])}
        flags = [name in declared for name in table.names]
        self._schema = learn_schema(data, replace(options, categorical_features=flags))
        weighting = data.weighting("auto")
        with make_encoder(self._schema, data.table) as encoder:
            batch = MemoryRows.weighted(encoder, data, weighting, None).selection_sample(len(data), seed=0)
        self.names, self.weights = self._schema.features, batch.weights
        values = [feature_cells(self._schema, batch.encoded, name) for name in self.names]
        automatic = {name for name, strategy in strategies.items() if strategy == "auto"}
        self._columns, self.values = with_tame_numbers(self._schema.columns, values, self.weights, automatic)
        self._are_frequencies = weighting is not None and weighting.are_frequencies

    def learner(
        self,
        search: str,
        criterion: str,
        max_parents: int | None,
        required: Any,
        forbidden: Any,
        tiers: Any,
        random_state: Seed,
        n_jobs: int | None,
    ) -> GraphLearner:
        return GraphLearner.over(
            self._columns,
            lambda reference, argument: resolve_column(reference, self.names, self._schema.naming, argument),
            search=search,
            criterion=criterion,
            max_parents=max_parents,
            required=required,
            forbidden=forbidden,
            tiers=tiers,
            seed=int(random_generator(random_state).randint(2**31)),
            n_jobs=n_jobs,
        )

    def resample(self, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
        """The values and the weights of a bootstrap resample. Frequencies are drawn one observation at a time."""
        random, weights = np.random.default_rng(seed), self.weights
        if self._are_frequencies:
            weights = random.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
            rows = np.flatnonzero(weights)
        else:
            rows = random.integers(len(weights), size=len(weights))
        return [own[rows] for own in self.values], weights[rows]


def _without_auto(rule: Any) -> Any:
    """A classifier's "auto" cuts by the class. Here such numbers are read as they are, and looked at afterwards."""
    return replace(rule, strategy="gaussian") if rule.strategy == "auto" else rule


def _are_codes(name: str, values: Any) -> bool:
    if not holds_numbers(values):
        return False
    numbers = as_numbers(name, values)
    numbers = numbers[~np.isnan(numbers)]
    distinct = pd.unique(numbers)
    are_few = len(distinct) <= min(_MOST_CODES, len(numbers) / _ROWS_OF_A_CODE)
    return len(distinct) <= 2 or (are_few and bool((distinct % 1 == 0).all()))
