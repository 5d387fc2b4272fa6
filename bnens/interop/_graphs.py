"""Structures and interactions as networkx graphs. Information is in bits."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from bnens._basics.arguments import ColumnLike, TableLike
from bnens._basics.entropy import table_interaction
from bnens._core.counts.counts import Counts, present
from bnens._core.data.encoding import Batch
from bnens._core.data.identifiers import prepare
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.schema import Schema, learn_schema, shared
from bnens._core.data.weights import evidence
from bnens._core.families.registry import Tally
from bnens._core.graphs.structure import Structure
from bnens._core.learners.fitting import all_subsets
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model
from bnens._estimators.training import read_labeled
from bnens.exceptions import ParameterError

_SHUFFLES = 4
_SIGNIFICANCE_LEVEL = 0.05


class WeightedNetwork(NamedTuple):
    network: FittedNetwork
    weight: float


def weighted_networks(fitted: FittedModel) -> list[WeightedNetwork]:
    """The networks that have a share of the vote. The heaviest weighs 1, so that equal weights are plain counts."""
    largest = max(fitted.network_weights)
    pairs = zip(fitted.networks, fitted.network_weights, strict=True)
    return [WeightedNetwork(network, share / largest) for network, share in pairs if share > 0]


def networks_weigh_alike(fitted: FittedModel) -> bool:
    """Whether an arc's share of the vote is also its share of the networks."""
    return math.isclose(min(fitted.network_weights), max(fitted.network_weights))


def unused_features(schema: Schema) -> list[str]:
    """The features with a single bin or level. Their factor is 1 in every class, so no model can use them."""
    return [column.name for column in schema.columns if column.n_states == 1]


def used_arcs(network: FittedNetwork) -> list[tuple[str, str]]:
    """The arcs of a network, those at the class included, without any at an unused feature."""
    unused = set(unused_features(network.schema))
    return [arc for arc in all_arcs(network.structure, network.target) if unused.isdisjoint(arc)]


def all_arcs(structure: Structure, target: Any) -> Iterator[tuple[Any, Any]]:
    """The arcs of a structure whose class has this name."""
    for child in structure.features:
        if child not in structure.classless:
            yield target, child
        yield from ((parent, child) for parent in structure.parents[child])
    yield from ((parent, target) for parent in structure.class_parents)


def to_networkx(model_or_network: Model) -> Any:
    """Convert a model's structure to a networkx graph; for several networks, the union of their arcs.

    Parameters
    ----------
    model_or_network : fitted network model or Network
        One network, or an ensemble of them.

    Returns
    -------
    networkx.DiGraph
        A node has `role` ("class", "feature" or "latent"), `kind` and `used`. A feature with a single bin or level is
        not used, and pictures leave out its arcs. An arc has `share`, the share of the networks that have it, and
        `information`, its mean strength in them, in bits: I(feature; class) for an arc from or into the class,
        and I(child; parent | class) for an arc between features. In both, a network counts by its share of the vote:
        a member's networks divide its share among them, and members count alike unless they were given `weights`.

    See Also
    --------
    bnens.plots.plot_structure : Draw the graph.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> graph = bnens.interop.to_networkx(bnens.TANClassifier().fit(X, y))
    >>> graph.number_of_nodes(), graph.number_of_edges()
    (5, 7)
    >>> round(graph.edges["class", "petal width (cm)"]["information"], 2)
    1.38
    """
    fitted = fitted_network_model(model_or_network)
    networks = weighted_networks(fitted)
    graph = union_graph(networks, fitted.schema)
    idle = defaultdict(list)
    for network, weight in networks:
        for arc in sorted(all_arcs(network.structure, network.target), key=lambda arc: arc[0] != network.target):
            if not graph.has_edge(*arc):
                idle[arc].append(weight)
    total_weight = math.fsum(weight for _, weight in networks)
    for (parent, child), weights in idle.items():
        graph.add_edge(parent, child, share=math.fsum(weights) / total_weight, information=0.0)
    return graph


def drawn_graph(model_or_network: Model) -> Any:
    """The graph of `to_networkx` as people should see it: without the arcs at features that are not used."""
    fitted = fitted_network_model(model_or_network)
    return union_graph(weighted_networks(fitted), fitted.schema)


def union_graph(networks: Sequence[WeightedNetwork], schema: Schema) -> Any:
    """The graph of `drawn_graph` for some of the networks of a model that has this schema."""
    import networkx as nx

    kinds: dict[str, str] = {}
    used: set[str] = set()
    strengths = defaultdict(list)
    weights = defaultdict(list)
    for network, weight in networks:
        features = set(network.structure.features)
        kinds |= {name: network.schema[name].kind for name in network.structure.features if name not in kinds}
        used |= features.difference(unused_features(network.schema))
        for parent, child in used_arcs(network):
            strengths[parent, child].append(_arc_strength(network, parent, child))
            weights[parent, child].append(weight)

    graph = nx.DiGraph(target=schema.target)
    graph.add_node(schema.target, role="class", kind="categorical", used=True)
    for column in schema.columns:
        if not column.is_latent and column.name in kinds:
            del kinds[column.name]
            graph.add_node(column.name, role="feature", kind=column.kind, used=column.name in used)
    for name, kind in kinds.items():  # no column holds these
        graph.add_node(name, role="latent", kind=kind, used=name in used)
    total_weight = math.fsum(weight for _, weight in networks)
    for arc, nats in strengths.items():
        bits = float(np.average(nats, weights=weights[arc])) / math.log(2)
        graph.add_edge(*arc, share=math.fsum(weights[arc]) / total_weight, information=bits)
    return graph


def _arc_strength(network: FittedNetwork, parent: str, child: str) -> float:
    if network.target in (parent, child):
        return network.relevance(child if parent == network.target else parent)
    return network.arc_information(parent, child)


@shared
def interaction_graph(
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    categorical_features: Any = "auto",
    numeric: Any = "auto",
    weight_kind: str = "auto",
) -> Any:
    """Measure what each pair of a table's features says about the class together, as a complete graph.

    Parameters
    ----------
    $X
    $y
    $sample_weight
    $categorical_features
    numeric : {"auto", "mdl", "quantile", "uniform"}, Discretizer or dict, default="auto"
        How numbers are binned, as in `NaiveBayesClassifier` but without Gaussian features.
    $weight_kind

    Returns
    -------
    networkx.Graph
        A node has `information`, I(feature; class). An edge has `interaction_information`,
        I(a; b | class) - I(a; b), which is positive for synergy and negative for redundancy. Each figure is in bits,
        and uses the rows that have its features. Few rows in many cells look like synergy, so an edge also has
        `chance`: the most that chance gives any pair in 19 of 20 tables. It is a chi-squared quantile whose degrees of
        freedom come from shuffling the labels.

    See Also
    --------
    bnens.plots.plot_interactions : Draw the strongest pairs.

    References
    ----------
    McGill (1954), Multivariate information transmission, Psychometrika.

    Examples
    --------
    The class is the exclusive or of two features. Each says nothing alone, and together they give one bit:

    >>> import bnens
    >>> X = {"a": list("uuvv") * 25, "b": list("uvuv") * 25}
    >>> graph = bnens.interop.interaction_graph(X, [0, 1, 1, 0] * 25)
    >>> graph.nodes["a"]["information"] < 1e-9
    True
    >>> round(graph.edges["a", "b"]["interaction_information"], 2)
    1.0
    """
    import networkx as nx

    rules = numeric.values() if isinstance(numeric, dict) else [numeric]
    if any(isinstance(rule, str) and rule == "gaussian" for rule in rules):
        raise ParameterError('The interaction graph needs bins. Use numeric="auto" or "quantile".')
    labeled = read_labeled(X, y, sample_weight)
    options = SchemaOptions.of(categorical_features, numeric, "marginalize", weight_kind)
    labeled = prepare(labeled, options.named_columns(labeled.table), weight_kind)
    schema = learn_schema(labeled, options)
    tally = Tally(schema, all_subsets(schema.features, 2))
    weights = evidence(labeled.weighting(weight_kind), labeled.labels, labeled.weights)
    batch = Batch(schema.encode(labeled.table), labeled.labels, weights)
    counts = tally([batch])
    pairs = list(combinations(schema.features, 2))

    graph = nx.Graph(target=schema.target)
    for name in schema.features:
        graph.add_node(name, information=_bits_with_class(counts, name))
    for pair, chance in zip(pairs, _chance_levels(tally, batch, pairs), strict=True):
        graph.add_edge(*pair, interaction_information=_bits_with_class(counts, *pair), chance=float(chance))
    return graph


def _bits_with_class(counts: Counts, *features: str) -> float:
    """The interaction information of some features and the class; for one feature, their mutual information."""
    return table_interaction(present(counts.table(*features))) / math.log(2)


def _chance_levels(tally: Tally, batch: Batch, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """For each pair, the interaction information that unrelated labels rarely exceed, with Bonferroni's correction."""
    random = np.random.default_rng(0)
    shuffled_bits = []
    for _ in range(_SHUFFLES):
        counts = tally([Batch(batch.encoded, random.permutation(batch.labels), batch.weights)])
        shuffled_bits.append([_bits_with_class(counts, *pair) for pair in pairs])
    # Twice the rows times the information in nats is the G statistic, whose mean is its degrees of freedom.
    statistic_per_bit = 2 * batch.weights.sum() * math.log(2)
    degrees_of_freedom = np.maximum(statistic_per_bit * np.mean(shuffled_bits, axis=0), 1)
    level = _SIGNIFICANCE_LEVEL / max(len(pairs), 1)
    return chdtri(degrees_of_freedom, level) / statistic_per_bit
