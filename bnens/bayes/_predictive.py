"""The groups of ArviZ that given rows add to a posterior: the prior, simulated rows, and log densities.

Every model can simulate the class of a row from that row's features. One network is also a joint distribution with a
density, so only it has simulated features, `log_likelihood` and `log_prior`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bnens._basics.hooks import track
from bnens._core.counts.counts import lacking_states
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import feature_cells, latent_names
from bnens._core.families.categorical.states import pick_states
from bnens._core.families.parameters import Draws, Parameters, take_draws
from bnens._core.families.pymc_form import Form
from bnens._core.families.registry import family_of, single_valued
from bnens._core.graphs.structure import with_class
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scores import Scores
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import Node, Pool, Wrapper
from bnens._core.nodes.scoring import GivenDrawsScoring, Scoring
from bnens.bayes._draws import Distributions, draw, draw_networks, in_runs, priors_of, split_draws
from bnens.bayes._importance import CONDITIONAL, JOINT, Part, leave_out
from bnens.bayes._names import NamedArrays, Names, by_chain
from bnens.bayes._observations import GivenRows
from bnens.bayes._pymc import CONCENTRATION_SPREAD, feature_tables, with_concentrations

# A pool over so few discrete features meets few distinct rows. Scoring only those is six times as fast for irsADE.
_FEW_FEATURES = 3


def groups_of_rows(
    fitted: FittedModel,
    names: Names,
    rows: GivenRows,
    posterior: Any,
    predictive: str,
    score: str,
    n_prior_draws: int,
    random: np.random.Generator,
) -> dict[str, Any]:
    """Datasets by the name of their group. `posterior` is a Dataset.

    `predictive` and the `score` of the log likelihood are each "joint" or "conditional".
    """
    import xarray

    network, chains, drawn = fitted.networks[0], posterior.sizes["chain"], names.from_dataset(posterior)
    prior, prior_group = draw_prior(fitted, names, rows, n_prior_draws, "concentration" in posterior, random)
    labeled = np.flatnonzero(rows.batch.labels >= 0)
    shown = _informative_rows(network, rows.batch) if predictive == "joint" else labeled
    batch, target = rows.batch.take(shown), fitted.schema.target
    seen = observed_values(network, batch) if predictive == "joint" else {target: batch.labels}
    # ArviZ would take a blank for a value. So a variable has only the rows that have it, and a latent one is left out.
    kept = {name: np.flatnonzero(~_is_missing(network, name, own)) for name, own in seen.items()}
    kept = {name: own for name, own in kept.items() if own.size or name == target}
    dims = {name: "row" if len(own) == len(batch) else _rows_dimension(names, name) for name, own in kept.items()}
    coords = {dims[name]: rows.positions[shown][own] for name, own in kept.items()}

    def variables(values: dict[str, np.ndarray]) -> NamedArrays:
        return {names.of[name]: ((dims[name],), values.pop(name)[..., own]) for name, own in kept.items()}

    def simulated(draws: Sequence[Draws], source: Callable[[FittedNetwork], Distributions], n_chains: int) -> Any:
        if predictive == "joint":
            values = _simulate_rows(network, draws[0], batch, random)
        else:
            values = {target: _simulate_classes(fitted, draws, source, batch.encoded, random)}
        return by_chain(variables(values), n_chains, coords)

    # Codes get the type of the simulated ones.
    observed = {name: own if own.dtype.kind == "f" else own.astype(np.int32) for name, own in seen.items()}
    groups = {
        "prior": prior_group,
        "observed_data": xarray.Dataset(variables(observed), coords),
        "prior_predictive": simulated(prior, priors_of, 1),
        "posterior_predictive": simulated(drawn, lambda each: each.posteriors(), chains),
    }
    if len(fitted.networks) == 1:
        scored = _informative_rows(network, rows.batch) if score == "joint" else labeled
        parts = [Part(np.arange(len(scored)), {network: drawn[0]})]
        terms = likelihood_terms(network, parts, rows.batch.take(scored), score)
        groups["log_likelihood"] = by_chain(terms, chains, {"row": rows.positions[scored]})
        groups["log_prior"] = log_prior(names.forms[0], network.target, posterior, drawn[0])
    return groups


def _rows_dimension(names: Names, variable: str) -> str:
    """The dimension of the rows that have a variable. No variable's own name ends in an underscore."""
    name = f"row_with_{names.of[variable]}"
    return f"{name}_" if name in names.of.values() else name


def draw_prior(
    fitted: FittedModel, names: Names, rows: GivenRows, size: int, hierarchical: bool, random: np.random.Generator
) -> tuple[list[Draws], Any]:
    """Each network's draws from its prior, and the same as a Dataset of one chain, with any `concentration`."""
    priors, learned = [priors_of(network) for network in fitted.networks], {}
    if hierarchical:
        factors = random.lognormal(0, CONCENTRATION_SPREAD, size)
        learned["concentration"] = (("chain", "draw"), factors[None])
        tables = feature_tables(names.forms[0], fitted.schema.target)
        priors[0] |= with_concentrations({name: table.without_rows() for name, table in tables.items()}, factors)
    # With no rows to share, tables over the same features still share their draws from the prior.
    no_rows = [batch.take(np.arange(0)) for batch in rows.for_each_network(fitted)]
    drawn = draw_networks(priors, no_rows, size, random)
    return drawn, names.to_dataset(drawn, 1).assign(learned)


# The conditional predictive: the class of each row, given that row's own features


def _simulate_classes(
    fitted: FittedModel,
    draws: Sequence[Draws],
    source: Callable[[FittedNetwork], Distributions],
    rows: Encoded,
    random: np.random.Generator,
) -> np.ndarray:
    """A class (n_draws, n_rows) from the model's probabilities under each of its networks' `draws`.

    Those leave out a network that is only a fallback, as AODE's naive Bayes is. It is drawn here, from its `source`.
    """

    def draw_absent(network: FittedNetwork, size: int) -> Draws:
        return draw(source(network), size, random)

    n_draws = len(draws[0][fitted.networks[0].target])
    tree = _on_distinct_rows(fitted.child, rows)
    classes = np.empty((n_draws, len(rows)), dtype=np.int32)
    runs = split_draws(n_draws, max(1, len(rows)) * fitted.width)
    for run in track(runs, "Simulating", len(runs)):
        given = {network: take_draws(own, run) for network, own in zip(fitted.networks, draws, strict=True)}
        scoring = GivenDrawsScoring(rows, given, partial(draw_absent, size=run.stop - run.start))
        probabilities = tree.scores(scoring).probabilities
        each_row_and_draw = np.indices(probabilities.shape[:2], sparse=True)
        classes[run] = pick_states(probabilities, each_row_and_draw, random).T
    return classes


def _on_distinct_rows(node: Node, rows: Encoded) -> Node:
    """The same tree, in which a pool over a few discrete features, as an ADE is, scores equal rows only once."""
    if not isinstance(node, Pool) or node.reads_raw_cells:
        return node
    features = node.used_features
    if not 0 < len(features) <= _FEW_FEATURES or lacking_states(node.schema, features):
        return replace(node, children=tuple(_on_distinct_rows(child, rows) for child in node.children))
    states = np.array([feature_cells(node.schema, rows, name) for name in features])
    _, distinct, position_of = np.unique(states, axis=1, return_index=True, return_inverse=True)
    return _OnDistinctRows(node, distinct, position_of.ravel())


@dataclass(frozen=True, eq=False)
class _OnDistinctRows(Wrapper):
    """Its child scores only the rows `distinct`. Row i gets the answer of the row `distinct[position_of[i]]`."""

    distinct: np.ndarray
    position_of: np.ndarray

    def scores(self, scoring: Scoring) -> Scores:
        return self.child.scores(scoring.recoded(lambda encoded: encoded.take(self.distinct))).take(self.position_of)


# What needs a joint distribution


def observed_values(network: FittedNetwork, batch: Batch) -> dict[str, np.ndarray]:
    """The codes or numbers (n_rows,) of the class and each feature. A missing label gets the code n_classes.

    A feature that has no single values is left out, as it is of simulated tables. It is no parent, so that is exact.
    """
    features = single_valued(network.schema, network.structure.features)
    values = {network.target: np.where(batch.labels < 0, len(network.schema.classes), batch.labels)}
    return values | {name: feature_cells(network.schema, batch.encoded, name) for name in features}


def _is_missing(network: FittedNetwork, name: str, seen: np.ndarray) -> np.ndarray:
    """For one variable's `observed_values`."""
    return seen == len(network.schema.classes) if name == network.target else network.schema[name].is_unobserved(seen)


def with_gaps(network: FittedNetwork, values: dict[str, np.ndarray], like: Batch) -> dict[str, np.ndarray]:
    """The simulated `values`, in which the cells that `like` lacks are made missing."""
    for name, seen in observed_values(network, like).items():
        is_missing = _is_missing(network, name, seen)
        values[name][:, is_missing] = seen[is_missing]
    return values


def _informative_rows(network: FittedNetwork, batch: Batch) -> np.ndarray:
    """The rows that have a label or a value. Any other has a constant likelihood, which ArviZ's loo refuses."""
    schema, features = network.schema, network.structure.features
    has_value = [~schema[name].is_unobserved(feature_cells(schema, batch.encoded, name)) for name in features]
    return np.flatnonzero((batch.labels >= 0) | np.any(has_value, axis=0))


def _simulate_rows(
    network: FittedNetwork, draws: Draws, like: Batch, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """As `simulate`, a run of draws at a time, and in the order of `_matching_order`."""
    seen, latent = observed_values(network, like), latent_names(network.schema)
    gaps = [_is_missing(network, name, own) for name, own in seen.items() if name not in (network.target, *latent)]
    has_gap = np.any(gaps, axis=0) & (like.labels >= 0)
    wanted = {int(label): np.flatnonzero(has_gap & (like.labels == label)) for label in np.unique(like.labels[has_gap])}
    runs = []
    for _, part in in_runs(draws, len(draws[network.target]), len(like)):
        values = simulate(network, part, like, random)
        if wanted:
            order = np.array([_matching_order(labels, wanted, random) for labels in values[network.target]])
            values = {name: np.take_along_axis(own, order, axis=1) for name, own in values.items()}
        runs.append(values)
    return {name: np.concatenate([run.pop(name) for run in runs]) for name in list(runs[0])}


def _matching_order(labels: np.ndarray, wanted: Mapping[int, np.ndarray], random: np.random.Generator) -> np.ndarray:
    """An order of one simulated table that puts rows of each class at the positions `wanted` for it, while they last.

    Those are the real rows with blanks. Where one class has more blanks, the cells that remain are mostly the others'.
    In this order the same holds of the simulated cells, and the table is otherwise unchanged.
    """
    order, is_left = np.full(len(labels), -1), np.ones(len(labels), dtype=bool)
    for label, positions in wanted.items():
        rows = np.flatnonzero(labels == label)[: len(positions)]
        order[positions[: len(rows)]], is_left[rows] = rows, False
    order[order < 0] = random.permutation(np.flatnonzero(is_left))
    return order


def simulate(
    network: FittedNetwork, draws: Draws, like: Batch, random: np.random.Generator, *, keep_labels: bool = False
) -> dict[str, np.ndarray]:
    """For each draw, a complete table of the size of `like`: (n_draws, n_rows) for each variable.

    `keep_labels` is for a class without parents, which can be set before the features are drawn.
    """
    schema, structure, parameters = network.schema, network.structure, Parameters.of_draws(network.target, draws)
    class_draws, n_classes = np.asarray(draws[network.target]), len(schema.classes)
    each_draw = np.repeat(np.arange(len(class_draws)), len(like)).reshape(len(class_draws), -1)
    # `parameters` has the draws side by side, as if each had classes of its own. Until the class is drawn, any will do.
    stacked = each_draw * n_classes
    values: dict[str, np.ndarray] = {}
    for name in with_class(structure, network.target):
        if name == network.target:
            context = (each_draw, *(values[parent] for parent in structure.class_parents))
            kept = np.tile(like.labels, (len(class_draws), 1))
            values[name] = kept if keep_labels else pick_states(class_draws, context, random)
            stacked = stacked + values[name]
        elif family_of(schema, name).has_single_values:
            scope, conditional = structure.family(name), parameters.conditional(name)
            values[name] = family_of(schema, name).draw_values(schema, scope, conditional, stacked, values, random)
    return values


def likelihood_terms(network: FittedNetwork, parts: Sequence[Part], batch: Batch, score: str) -> NamedArrays:
    """The one variable of the group `log_likelihood`, from which ArviZ's `loo` gives that `score`."""
    if score == "conditional":
        return {CONDITIONAL: (("row",), leave_out(NetworkLeaf(network), parts, batch, with_terms=True).terms)}
    terms = np.empty((len(parts[0].draws[network][network.target]), len(batch)))
    for rows, draws in parts:
        terms[:, rows] = _log_joints(network, draws[network], batch.take(rows))
    terms *= batch.weights
    return {JOINT: (("row",), terms)}


def _log_joints(network: FittedNetwork, draws: Draws, batch: Batch) -> np.ndarray:
    """log p(x, y), or log p(x) without a label: (n_draws, n_rows)."""
    n_draws, n_classes = len(draws[network.target]), len(network.schema.classes)
    result, unlabeled, cells = np.empty((n_draws, len(batch))), batch.labels < 0, len(batch) * n_classes
    for run, part in track(in_runs(draws, n_draws, cells), "Scoring draws", len(split_draws(n_draws, cells))):
        joint = network.log_joint_under(part, batch.encoded)
        result[run] = joint[np.arange(len(batch)), :, batch.labels].T
        result[run, unlabeled] = logsumexp(joint[unlabeled], axis=2).T
    return result


def log_prior(forms: Mapping[str, Form], target: str, posterior: Any, drawn: Draws) -> Any:
    """A Dataset of each parameter's log prior density at each draw of the Dataset `posterior`, which is `drawn`."""
    n_draws, densities = len(drawn[target]), {}
    fixed = learned = np.ones(n_draws)
    if "concentration" in posterior:
        learned = posterior["concentration"].to_numpy().ravel()
        densities["concentration"] = stats.lognorm.logpdf(learned, CONCENTRATION_SPREAD)
    for name, form in forms.items():
        factors = fixed if name == target else learned
        runs = in_runs({name: drawn[name]}, n_draws, form.posterior.size)
        parts = [form.log_prior(part[name], factors[run]) for run, part in runs]
        densities |= {parameter: np.concatenate([part[parameter] for part in parts]) for parameter in parts[0]}
    return by_chain({parameter: ((), values) for parameter, values in densities.items()}, posterior.sizes["chain"], {})
