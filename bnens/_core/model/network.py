"""A Bayesian network in which the class is a parent of the features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, suggestion
from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Encoded
from bnens._core.data.prediction import apply_blocks
from bnens._core.data.schema import Schema, check_encoded, make_encoder
from bnens._core.inference.scoring import Parameters, Scorer, normalize
from bnens._core.parameters.dirichlet import ESTIMATES, DirichletPosterior, class_posterior, table_posterior
from bnens._core.parameters.gaussian import Regression, RegressionPosterior, regression_posterior
from bnens._core.parameters.priors import Prior, as_prior
from bnens._core.parameters.structure import Structure
from bnens.exceptions import StructureError


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A structure with its tables, which follow from counts and a prior:

        P(class, features) = P(class) * product over features of P(feature | class, its parents)

    Attributes
    ----------
    structure : the arcs between features
    counts : what the network knows of its training rows
    prior : Prior
    estimate : "mean" or "map"
    """

    structure: Structure
    counts: Counts
    prior: Prior
    estimate: str = "mean"
    # The feature whose table is smoothed jointly with the class's, as AODE does with its parent.
    _anchor: str | None = None

    def __post_init__(self) -> None:
        check_choice("estimate", self.estimate, ESTIMATES)
        object.__setattr__(self, "prior", as_prior(self.prior))

    @property
    def schema(self) -> Schema:
        """The levels, cuts and classes."""
        return self.counts.schema

    @property
    def target(self) -> str:
        """The name of the class variable."""
        return self.schema.target

    def predict_proba(self, X: Any) -> np.ndarray:
        """This network's own class probabilities, (n_rows, n_classes), for a table like the training one.

        X may also be what `schema.encode` gave, so that many networks of one schema read a table once.
        """
        if isinstance(X, Encoded):
            return self._proba(check_encoded(self.schema, X))
        return apply_blocks(self._proba, make_encoder(self.schema, X), (len(self.schema.classes),))

    def table(self, name: str) -> pd.DataFrame:
        """The table of the target or of a feature, with a row for each class and state of the parents.

        A Gaussian feature has the columns "intercept", "slope on <parent>" and "variance".
        """
        name, schema, parameters = str(name), self.schema, self._parameters
        if name == self.target:
            return pd.DataFrame([parameters.classes], columns=pd.Index(schema.classes, name=name))
        if name not in self.structure.parents:
            known = [self.target, *self.structure.features]
            raise StructureError(f"The network has no variable {name!r}. {suggestion(name, known)}")
        parents = self.structure.parents[name]
        if name in parameters.regressions:
            columns = ["intercept", *(f"slope on {parent}" for parent in parents), "variance"]
            index = pd.Index(schema.classes, name=self.target)
            return pd.DataFrame(np.column_stack(parameters.regressions[name]), index=index, columns=columns)
        states = [schema.classes, *(schema[parent].states for parent in parents)]
        index = pd.MultiIndex.from_product(states, names=[self.target, *parents])
        return pd.DataFrame(
            parameters.tables[name].reshape(len(index), -1),
            index=index if parents else index.get_level_values(0),
            columns=pd.Index(schema[name].states, name=name),
        )

    def __repr__(self) -> str:
        size = f"{len(self.structure.features)} features and {len(self.structure.arcs)} arcs between them"
        return f"<Network for {self.target!r} with {size}>"

    def _class_posterior(self) -> DirichletPosterior:
        return class_posterior(self.counts, self.prior, self._anchor)

    def _posterior(self, feature: str) -> DirichletPosterior | RegressionPosterior:
        if self.schema[feature].kind == "gaussian":
            return regression_posterior(self.counts, self.prior.gaussians, self.structure, feature)
        return table_posterior(self.counts, self.prior, self.structure, feature)

    def _posteriors(self) -> dict[str, DirichletPosterior | RegressionPosterior]:
        """Of the target, then of each feature in topological order."""
        return {
            self.target: self._class_posterior(),
            **{name: self._posterior(name) for name in self.structure.features},
        }

    @cached_property
    def _classes(self) -> np.ndarray:
        return self._class_posterior().point(self.estimate)

    @cached_property
    def _parameters(self) -> Parameters:
        return self._estimate_parameters()

    def _estimate_parameters(self) -> Parameters:
        classes = self._classes

        def for_each_class(part: np.ndarray) -> np.ndarray:
            return part if len(part) == len(classes) else np.repeat(part, len(classes), axis=0)

        tables, regressions = {}, {}
        for name in self.structure.features:
            point = self._posterior(name).point(self.estimate)
            if isinstance(point, Regression):
                regressions[name] = Regression(*map(for_each_class, point))
            else:
                tables[name] = for_each_class(point)
        return Parameters(classes, tables, regressions)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.schema, self.structure, self._parameters)

    def _proba(self, encoded: Encoded) -> np.ndarray:
        return normalize(self._scorer.log_joint(encoded), self._classes)


def check_arcs(schema: Schema, structure: Structure) -> None:
    for parent, child in structure.arcs:
        if (schema[parent].kind == "gaussian") != (schema[child].kind == "gaussian"):
            raise StructureError(
                f"The arc {parent!r} -> {child!r} joins a Gaussian feature and a discrete one. "
                'Remove it, or bin the numbers with numeric="mdl".'
            )


def check_mode(network: Network) -> None:
    """Tables are computed on first use, but a posterior with no mode must be refused when fitting."""
    if network.estimate == "map":
        _ = network._parameters
