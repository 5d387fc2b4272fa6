"""Structures and interactions as networkx graphs. Information is in bits."""

import math
from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtri

from bnens._basics.entropy import table_interaction
from bnens._core.counts.counting import Tally
from bnens._core.counts.counts import Counts, present
from bnens._core.counts.information import arc_information, relevance
from bnens._core.data.encoding import Batch
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.schema import learn_schema
from bnens._core.learners.fitting import all_subsets
from bnens._estimators.access import ensemble_of
from bnens._estimators.training import read_labeled
from bnens.exceptions import ParameterError

_SHUFFLES = 4


def to_networkx(model_or_network: Any) -> Any:
    """The structure as a `DiGraph`; for a model of several networks, the union of their arcs.

    A node has `role` ("class" or "feature") and `kind`. An arc has `share`, the share of the networks that have
    it, and `information`, its mean strength in them: I(feature; class) for an arc from the class, and
    I(child; parent | class) for an arc between features.
    """
    import networkx as nx

    ensemble = ensemble_of(model_or_network)
    networks, schema = ensemble.networks, ensemble.counts.schema
    graph = nx.DiGraph(target=schema.target)
    graph.add_node(schema.target, role="class", kind="categorical")
    used = {name for network in networks for name in network.structure.features}
    graph.add_nodes_from((c.name, {"role": "feature", "kind": c.kind}) for c in schema.columns if c.name in used)
    strengths = defaultdict(list)
    for network in networks:
        structure, counts = network.structure, network.counts
        for child in structure.features:
            if child not in structure.classless:
                strengths[schema.target, child].append(relevance(counts, child))
            for parent in structure.parents[child]:
                strengths[parent, child].append(arc_information(counts, structure.family(child), parent))
    for arc, values in strengths.items():
        graph.add_edge(*arc, share=len(values) / len(networks), information=float(np.mean(values)) / math.log(2))
    return graph


def interaction_graph(
    X: Any, y: Any, sample_weight: Any = None, *, categorical_features: Any = "auto", numeric: Any = "mdl"
) -> Any:
    """A complete `Graph` of a table's features, which shows what they say about the class together.

    A node has `information`, I(feature; class). An edge has `interaction_information`,
    I(a; b | class) - I(a; b), which is positive for synergy and negative for redundancy. Numbers are binned as
    the estimators bin them, and each figure uses the rows that have its features. Few rows in many cells look like
    synergy, so an edge also has `chance`: the most that chance gives any pair in 19 of 20 tables. It is a
    chi-squared quantile whose degrees of freedom come from shuffling the labels.
    """
    import networkx as nx

    if isinstance(numeric, str) and numeric == "gaussian":
        raise ParameterError('The interaction graph needs bins. Use numeric="mdl" or "quantile".')
    labeled = read_labeled(X, y, sample_weight)
    schema = learn_schema(labeled, SchemaOptions.of(categorical_features, numeric, "marginalize"))
    tally = Tally(schema, all_subsets(schema.features, 2))
    encoded, pairs = schema.encode(labeled.table), list(combinations(schema.features, 2))

    def bits(counts: Counts, *features: str) -> float:
        return table_interaction(present(counts.table(*features))) / math.log(2)

    graph, counts = nx.Graph(target=schema.target), tally([Batch(encoded, labeled.labels, labeled.weights)])
    graph.add_nodes_from((name, {"information": bits(counts, name)}) for name in schema.features)
    random, scale = np.random.default_rng(0), 2 * labeled.weights.sum() * math.log(2)
    shuffles = (tally([Batch(encoded, random.permutation(labeled.labels), labeled.weights)]) for _ in range(_SHUFFLES))
    freedom = scale * np.mean([[bits(shuffled, *pair) for pair in pairs] for shuffled in shuffles], axis=0)
    chances = chdtri(np.maximum(freedom, 1), 0.05 / max(len(pairs), 1)) / scale
    for pair, chance in zip(pairs, chances, strict=True):
        graph.add_edge(*pair, interaction_information=bits(counts, *pair), chance=float(chance))
    return graph
