"""To and from pgmpy's networks. Each family builds its own part of one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnens._basics.arguments import TableLike, listing, suggestion
from bnens._basics.labels import Label, plain
from bnens._core.counts.counts import key_of, lacking_states
from bnens._core.data.dataset import check_classes
from bnens._core.data.schema import Schema, check_raw_units, feature_cells
from bnens._core.families.categorical.network_priors import EXPORTED_COLUMNS, imported_column
from bnens._core.families.parameters import Parameters
from bnens._core.families.registry import CATEGORICAL, GAUSSIAN, check_single_values, family_over
from bnens._core.graphs.structure import around_class
from bnens._core.networks.kinds import GivenNetwork
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, exported_network, install, networks_of, only_network
from bnens._estimators.augmented import ANBClassifier
from bnens._estimators.network import NetworkClassifier
from bnens.exceptions import StructureError

# Where `to_pgmpy` keeps the features' order and naming among a graph's attributes.
EXPORTED_ORDER = "bnens_features"


def to_pgmpy(model_or_network: Model) -> Any:
    """Convert one discrete network to pgmpy, with the user's names for variables and states.

    Parameters
    ----------
    model_or_network : fitted model of one network, or Network
        From an ensemble, give one of its ``networks_``.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        With a table for the class and for each feature. The states of a binned feature are its intervals.

    Raises
    ------
    StructureError
        If the model has several networks, or Gaussian features.

    See Also
    --------
    to_evidence : Turn rows into that network's states.
    to_pgmpy_gaussian : Convert a network with Gaussian features.

    Examples
    --------
    >>> import bnens
    >>> import pandas as pd
    >>> y = pd.Series(["go", "go", "stay"], name="plan")
    >>> model = bnens.NaiveBayesClassifier().fit({"sky": ["sun", "sun", "rain"]}, y)
    >>> network = bnens.interop.to_pgmpy(model)
    >>> list(network.edges)
    [('plan', 'sky')]
    >>> float(network.get_cpds("sky").get_value(sky="sun", plan="go"))
    0.75
    """
    network = exported_network(model_or_network)
    check_discrete(network)
    exported = CATEGORICAL.pgmpy_form(network)
    # The bins' labels round their cuts, so the columns themselves go along, for from_pgmpy.
    exported.graph[EXPORTED_COLUMNS] = {name: network.schema[name] for name in network.structure.features}
    exported.graph[EXPORTED_ORDER] = (network.schema.features, network.schema.naming)
    return exported


class GaussianExport(NamedTuple):
    """`discrete` holds the class and the discrete features; `by_class` maps each class to its Gaussian network.

    If Gaussian features have discrete parents, it maps each class to a mapping from their states to a network.
    """

    discrete: Any
    by_class: dict[Label, Any]


def to_pgmpy_gaussian(model_or_network: Model) -> GaussianExport:
    """Convert a network with Gaussian features to pgmpy, exactly.

    The result is a `DiscreteBayesianNetwork`, and a `LinearGaussianBayesianNetwork` for each class. To classify a row,
    give each class's density of its numbers to the discrete network as virtual evidence.

    If Gaussian features have discrete parents, a class has a network for each combination of their states.
    ``by_class[label].parents`` then names those parents, and ``by_class[label][states]`` takes a tuple of their states.

    Parameters
    ----------
    model_or_network : fitted model of one network, or Network
        From an ensemble, give one of its ``networks_``.

    Returns
    -------
    GaussianExport
        A named tuple. `discrete` is the network of the class and the discrete features, and `by_class` maps each class
        to its Gaussian network.

    Raises
    ------
    StructureError
        If the network has no Gaussian feature, or has ``estimate="predictive"``, whose Student's t pgmpy cannot hold.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y)
    >>> discrete, by_class = bnens.interop.to_pgmpy_gaussian(model)
    >>> list(discrete.nodes)
    ['class']
    >>> round(float(by_class["setosa"].get_cpds("petal length (cm)").beta[0]), 2)
    1.46
    """
    network = exported_network(model_or_network)
    check_single_values(network.schema, network.structure.features, "be converted for pgmpy")
    return GaussianExport(by_class=GAUSSIAN.pgmpy_form(network), discrete=CATEGORICAL.pgmpy_form(network))


def check_discrete(
    network: FittedNetwork, remedy: str = 'Use interop.to_pgmpy_gaussian, or fit with numeric="auto".'
) -> None:
    if lacking := lacking_states(network.schema, network.structure.features):
        check_single_values(network.schema, lacking, "be written as tables")
        verb, kind = "is" if len(lacking) == 1 else "are", family_over(network.schema, lacking).name
        raise StructureError(f"{listing(lacking)} {verb} {kind}, which a discrete network cannot hold. {remedy}")


def to_evidence(model_or_network: Model, X: TableLike) -> list[dict[str, Label]]:
    """Turn rows into evidence for pgmpy's inference, in the states of the network that `to_pgmpy` gives.

    Parameters
    ----------
    model_or_network : fitted network model or Network
        Its networks must share one schema.
    X : table of shape (n_rows, n_features)
        With the training table's columns.

    Returns
    -------
    list of dict
        For each row, ``{feature: state}``. A binned number becomes its interval, and a Gaussian one stays a number.
        Cells that the model would sum out, which are missing ones and unseen levels, are left out.

    Examples
    --------
    >>> import bnens
    >>> X = {"age": [20, 30, 50, 70], "home": ["rents", "rents", "owns", "owns"]}
    >>> model = bnens.NaiveBayesClassifier(numeric={"age": [40]}).fit(X, ["bad", "bad", "good", "good"])
    >>> bnens.interop.to_evidence(model, {"age": [25, 60], "home": ["owns", None]})
    [{'age': '(-inf, 40]', 'home': 'owns'}, {'age': '(40, inf)'}]
    """
    networks = networks_of(model_or_network)
    schema = networks[0].schema
    if any(network.schema != schema for network in networks):
        only_network(model_or_network)  # each has states of its own, so this raises and asks for one of them
    check_raw_units(schema, "give rows as evidence")
    encoded = schema.encode(X)
    rows: list[dict[str, Label]] = [{} for _ in range(len(encoded))]
    for name in key_of(schema, {name for network in networks for name in network.structure.features}):
        cells = schema[name].decode(feature_cells(schema, encoded, name)).tolist()
        for row, cell in zip(rows, cells, strict=True):
            if cell is not None:
                row[name] = cell
    return rows


def from_pgmpy(network: Any, target: Any) -> ANBClassifier | NetworkClassifier:
    """Make a classifier with the structure and the tables of a pgmpy network.

    It predicts, saves and exports, but it has seen no rows and so has no posterior: `fit` it to learn the same
    structure's tables from data. A variable whose states are intervals, such as "(0, 5]", takes raw numbers.

    Parameters
    ----------
    network : pgmpy.models.DiscreteBayesianNetwork
        With a table for every variable.
    target : str
        The class variable, which may be any of them.

    Returns
    -------
    ANBClassifier or NetworkClassifier
        Fitted. It is a `NetworkClassifier` if the target has parents.

    Raises
    ------
    StructureError
        If the target is not in the network, or a table is absent or does not sum to one.

    See Also
    --------
    bnens.Prior.from_network : Update the network's tables with rows, instead of replacing them.

    Examples
    --------
    >>> import bnens
    >>> from pgmpy.factors.discrete import TabularCPD
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> states = {"ill": ["no", "yes"], "test": ["negative", "positive"]}
    >>> network = DiscreteBayesianNetwork([("ill", "test")])
    >>> network.add_cpds(
    ...     TabularCPD("ill", 2, [[0.99], [0.01]], state_names={"ill": states["ill"]}),
    ...     TabularCPD("test", 2, [[0.95, 0.1], [0.05, 0.9]], ["ill"], [2], state_names=states),
    ... )
    >>> model = bnens.interop.from_pgmpy(network, target="ill")
    >>> model.predict_proba({"test": ["positive"]}).round(2).tolist()
    [[0.85, 0.15]]
    """
    cpds = _checked_cpds(network, target)
    states = {name: [plain(state) for state in cpd.state_names[name]] for name, cpd in cpds.items()}
    classes = check_classes(states[target], str(target))
    features = {name: cpd for name, cpd in cpds.items() if name != target}
    schema = _imported_schema(network.graph, {str(name): states[name] for name in features}, classes, str(target))
    wanted = {**states, target: list(classes)}
    structure = around_class({str(name): list(map(str, cpd.variables[1:])) for name, cpd in cpds.items()}, str(target))
    tables = {}
    for name, cpd in features.items():
        family = [*(parent for parent in cpd.variables[1:] if parent != target), name]
        has_class = target in cpd.variables
        table = _ordered_values(cpd, [target, *family] if has_class else family, wanted)
        tables[str(name)] = table if has_class else table[None]
    class_table = _ordered_values(cpds[target], [*cpds[target].variables[1:], target], wanted)
    parameters = Parameters.of_points(class_table, {name: tables[name] for name in structure.features})
    categorical = [column.name for column in schema.columns if column.kind == "categorical"]
    kind = NetworkClassifier if structure.class_parents else ANBClassifier
    model = kind(structure, categorical_features="all" if len(categorical) == len(features) else categorical)
    return install(model, FittedModel.single(GivenNetwork(schema, structure, parameters)))


def _imported_schema(
    attributes: Mapping[str, Any], states: Mapping[str, list[Label]], classes: tuple[Label, ...], target: str
) -> Schema:
    """`attributes` are the pgmpy graph's. If `to_pgmpy` made it, they have the columns that it came from."""
    exported = attributes.get(EXPORTED_COLUMNS, {})
    columns = {name: imported_column(name, labels, exported) for name, labels in states.items()}
    order, naming = attributes.get(EXPORTED_ORDER, ((), "headers"))
    if set(order) != set(columns):
        order, naming = tuple(columns), "headers"
    return Schema(tuple(columns[name] for name in order), classes, target, naming)


def _checked_cpds(network: Any, target: Any) -> dict[Any, Any]:
    from pgmpy.models import DiscreteBayesianNetwork

    if not isinstance(network, DiscreteBayesianNetwork):
        raise StructureError(f"Expected a pgmpy DiscreteBayesianNetwork, not {type(network).__name__}.")
    if target not in network:
        raise StructureError(f"The network has no variable {target!r}. {suggestion(target, map(str, network))}")
    if len(network) < 2:
        raise StructureError(f"The network has only {target!r}. A classifier needs a feature too.")
    try:
        network.check_model()
    except ValueError as error:
        raise StructureError(f"The pgmpy network is incomplete: {error}") from error
    return {name: network.get_cpds(name) for name in network}


def _ordered_values(cpd: Any, axes: Sequence[Any], states: Mapping[Any, list[Label]]) -> np.ndarray:
    """The table with an axis for each of the variables `axes`, whose states are in the order of `states`."""
    values = np.asarray(cpd.values, dtype=np.float64)
    # pgmpy lets a sum be off by a hundredth, which is more than rounding to a few digits explains.
    if not ((values >= 0).all() and np.allclose(values.sum(axis=0), 1, rtol=0, atol=1e-3)):
        raise StructureError(f"The table of {cpd.variable!r} has a column that does not sum to one. Normalize it.")
    own = {name: [plain(state) for state in cpd.state_names[name]] for name in cpd.variables}
    values = (values / values.sum(axis=0)).transpose([cpd.variables.index(name) for name in axes])
    return values[np.ix_(*([own[name].index(state) for state in states[name]] for name in axes))]
