"""A network whose parameters follow from counts and a conjugate prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from bnens._core.counts import information
from bnens._core.counts.counts import Counts, Scope, covers, origin_of, split_kinds
from bnens._core.families.dirichlet import ClassPosterior, class_posterior
from bnens._core.families.gaussian import RegressionPosterior
from bnens._core.families.posteriors import Parameters, Posterior, check_arcs, feature_posterior
from bnens._core.families.priors import Prior
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.structure import Structure
from bnens.exceptions import ParameterError, StructureError


@dataclass(frozen=True, eq=False, repr=False)
class CountedNetwork(FittedNetwork):
    """`anchor` is the feature whose table is smoothed jointly with the class's, as AODE does with its parent."""

    structure: Structure
    counts: Counts
    prior: Prior
    estimate: str = "mean"
    anchor: str | None = None

    def checked(self) -> Self:
        """Itself, if the counts hold every table of the structure, and the estimate exists."""
        for name in self.structure.features:
            if name not in self.schema.features:
                raise StructureError(f"The structure has the feature {name!r}, which the counts do not.")
        check_arcs(self.schema, self.structure)
        for scope in families(self.structure):
            # A regression's prior is scaled by each Gaussian feature's own moments.
            _, gaussian = split_kinds(self.schema, scope)
            if not covers(self.counts, scope) or not all(covers(self.counts, [name]) for name in gaussian):
                raise StructureError(f"The counts have no table for {scope[-1]!r} with its parents {list(scope[:-1])}.")
        self.check_mode()
        return self

    def check_mode(self) -> None:
        """Tables are computed on first use, but a posterior with no mode must be refused when fitting."""
        if self.estimate == "map":
            _ = self.parameters

    def recounted(self, counts: Counts) -> Self:
        return replace(self, counts=counts)

    def relevance(self, feature: str) -> float:
        return information.relevance(self.counts, feature)

    def arc_information(self, parent: str, child: str) -> float:
        return information.arc_information(self.counts, self.structure.family(child), parent)

    def check_posterior(self) -> None:
        if origin_of(self.counts) == "expected":
            raise ParameterError(
                "This model learned from unlabeled rows, so its posterior has no closed form. "
                'Use bayes.sample_posterior(model, X, y, method="nuts") with its training rows.'
            )

    def class_posterior(self) -> ClassPosterior:
        return class_posterior(self.counts, self.prior, self.anchor)

    def posterior(self, feature: str) -> Posterior:
        return feature_posterior(self.counts, self.prior, self.structure, feature)

    def posteriors(self) -> dict[str, Posterior]:
        features = {name: self.posterior(name) for name in self.structure.features}
        return {self.target: self.class_posterior(), **features}

    @cached_property
    def class_probabilities(self) -> np.ndarray:
        return self.class_posterior().point(self.estimate)

    @cached_property
    def parameters(self) -> Parameters:
        return self.estimate_parameters()

    def estimate_parameters(self) -> Parameters:
        """As `parameters`, but not kept."""
        posteriors = {name: self.posterior(name) for name in self.structure.features}
        points = {name: posterior.point(self.estimate) for name, posterior in posteriors.items()}
        parameters = Parameters.of_points(self.class_probabilities, points)
        if self.estimate != "predictive":
            return parameters
        predictives = {name: cast(RegressionPosterior, posteriors[name]) for name in parameters.regressions}
        return replace(parameters, predictives=predictives)


def families(structure: Structure) -> list[Scope]:
    """The tables that a structure needs."""
    return [structure.family(name) for name in structure.features]
