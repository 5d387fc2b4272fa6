"""A network as users see it."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bnens._basics.arguments import TableLike, check_choice, suggestion
from bnens._basics.hooks import notebook_picture
from bnens._core.counts.counts import Counts, split_by_states
from bnens._core.data.encoding import Encoded, apply_blocks
from bnens._core.data.schema import Schema, check_encoded, make_encoder
from bnens._core.families.parameters import ESTIMATES, arrays_in
from bnens._core.families.priors import Prior, as_prior
from bnens._core.families.registry import family_of
from bnens._core.graphs.structure import Structure
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.networks.network import FittedNetwork
from bnens.exceptions import FittingWarning, ParameterError, StructureError


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A Bayesian network over the class and some features: a structure with its tables.

    Its joint distribution is::

        P(class, features) = P(class) * product over features of P(feature | class, its parents)

    A fitted model has its networks in ``networks_``, and in ``network_`` if there is only one. Build one yourself to
    put other arcs or another prior on a model's counts. A notebook shows a network as `plots.plot_structure` draws it.

    Parameters
    ----------
    structure : Structure
        The arcs between features.
    counts : Counts
        What the network knows of its training rows. They must cover each feature together with its parents. They are
        empty in a network whose tables were imported. What EM expected of missing values is used for each feature that
        keeps its parents. A `FittingWarning` says if another table has to leave rows out.
    prior : Prior, float, or the prior of one kind of parameter
        How the counts are smoothed. A number is a pseudo-count for every cell.
    estimate : {"mean", "map", "predictive"}, default="mean"
        Whether the tables are the posterior's mean or its mode. "predictive" has the mean's tables, and scores a
        Gaussian feature by Student's t.

    See Also
    --------
    ANBClassifier : Fit a network of a given structure to rows.
    bnens.interop.to_pgmpy : Convert a network for pgmpy.

    Examples
    --------
    >>> import bnens
    >>> X = {"sky": ["sun", "sun", "rain", "rain", "sun"], "wind": ["calm", "calm", "gale", "calm", "gale"]}
    >>> model = bnens.TANClassifier().fit(X, ["go", "go", "stay", "stay", "go"])
    >>> model.network_.structure.arcs
    (('sky', 'wind'),)

    The same counts give a network with no arcs, and with less smoothing:

    >>> naive = bnens.Network(bnens.Structure.naive(["sky", "wind"]), model.counts_, prior=0.5)
    >>> print(naive.table("sky").round(3))
    sky     rain    sun
    class
    go     0.125  0.875
    stay   0.833  0.167
    >>> naive.predict_proba({"sky": ["rain"], "wind": ["gale"]}).round(2).tolist()
    [[0.14, 0.86]]
    """

    structure: Structure
    counts: Counts
    prior: Prior
    estimate: str = "mean"
    _fitted: FittedNetwork = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.structure, Structure):
            raise ParameterError(f"structure must be a bnens.Structure, not {self.structure!r}.")
        if not isinstance(self.counts, Counts):
            raise ParameterError(f"counts must be a fitted model's counts_, not {type(self.counts).__name__}.")
        estimate = check_choice("estimate", self.estimate, ESTIMATES)
        network = CountedNetwork(self.structure, self.counts, as_prior(self.prior), estimate).checked()
        if not network.available.uncompleted():  # counting is exact for these arcs
            network = network.available
        elif lacking := network.uncompleted():
            warnings.warn(
                f"Some rows have {lacking[0]!r} but lack one of its parents, and its table leaves them out. That is "
                "biased unless values are missing completely at random. To use EM, fit this structure to the rows.",
                FittingWarning,
                stacklevel=3,
            )
        self._show(network)

    def _show(self, fitted: FittedNetwork) -> None:
        self.__dict__.clear()
        self.__dict__.update(prior=fitted.prior, estimate=fitted.estimate, _fitted=fitted)

    if not TYPE_CHECKING:  # a type checker would take any name for an attribute

        def __getattr__(self, name: str) -> object:
            """Fetch these two only on request, as a boosted forest would write out thousands that nobody reads."""
            if name in ("structure", "counts"):
                return getattr(self._fitted, name)
            return object.__getattribute__(self, name)

    @property
    def schema(self) -> Schema:
        """The levels, cuts and classes."""
        return self.counts.schema

    @property
    def target(self) -> str:
        """The name of the class variable."""
        return self.schema.target

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Compute this network's own class probabilities, with missing cells summed out.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            With the training table's columns. It may also be what `schema.encode` gave, so that many networks of
            one schema read a table once.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `schema.classes`.
        """
        if isinstance(X, Encoded):
            return self._fitted.proba(check_encoded(self.schema, X))
        return apply_blocks(self._fitted.proba, make_encoder(self.schema, X), (len(self.schema.classes),))

    def table(self, name: str) -> pd.DataFrame:
        """Give the conditional probability table (CPT) of the target or of a feature.

        Parameters
        ----------
        name : str
            The variable.

        Returns
        -------
        DataFrame
            A row for each class and state of the parents, and a column for each state of the variable. A Gaussian
            feature has the columns "intercept", "slope on <parent>" for each Gaussian parent, and "variance". If the
            class has parents, a table has rows by class only where the class is one of the variable's parents.

        Raises
        ------
        StructureError
            If the network has no such variable.
        """
        name, known = str(name), [self.target, *self.structure.features]
        if name not in known:
            raise StructureError(f"The network has no variable {name!r}. {suggestion(name, known)}")
        return _table_frame(self._fitted, name)

    def __repr__(self) -> str:
        size = f"{len(self.structure.features)} features and {len(self.structure.arcs)} arcs between them"
        return f"<Network for {self.target!r} with {size}>"

    def _repr_svg_(self) -> str | None:
        """The picture that a notebook shows, or None for the text alone."""
        return notebook_picture(self)


def public_network(fitted: FittedNetwork) -> Network:
    network = object.__new__(Network)
    network._show(fitted)
    return network


def fitted_network(network: Network) -> FittedNetwork:
    return network._fitted


def _table_frame(network: FittedNetwork, name: str) -> pd.DataFrame:
    """One variable's conditional, with a row for each context: the class and the states of its discrete parents."""
    schema, parameters = network.schema, network.parameters
    if name == schema.target:
        contexts = {parent: schema[parent].states for parent in network.structure.class_parents}
        arrays, headers = arrays_in(parameters.class_table), pd.Index(schema.classes, name=name)
    else:
        parents, _ = split_by_states(schema, network.structure.parents[name])
        contexts = {schema.target: schema.classes, **{parent: schema[parent].states for parent in parents}}
        arrays = arrays_in(parameters.conditional(name))
        if network.structure.class_parents and name in network.structure.classless:
            # Rows by class would read as P(an ancestor | class), which this is not.
            del contexts[schema.target]
            arrays = tuple(array[0] for array in arrays)
        headers = family_of(schema, name).headers(schema, network.structure.family(name))
    levels = [pd.Index(states, name=variable) for variable, states in contexts.items()]
    index = pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0] if levels else pd.RangeIndex(1)
    numbers = np.hstack([array.reshape(len(index), array.size // len(index)) for array in arrays])
    return pd.DataFrame(numbers, index=index, columns=headers)
