"""Bayesian-network classifiers and their ensembles.

Names are loaded on first use, so that importing bnens costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bnens._core.counts.counts import Counts as Counts
    from bnens._core.data.schema import Schema as Schema
    from bnens._core.model.network import Network as Network
    from bnens._core.parameters.priors import BackOff as BackOff
    from bnens._core.parameters.priors import BDeu as BDeu
    from bnens._core.parameters.priors import Dirichlet as Dirichlet
    from bnens._core.parameters.priors import KnownVariance as KnownVariance
    from bnens._core.parameters.priors import NormalGamma as NormalGamma
    from bnens._core.parameters.priors import Prior as Prior
    from bnens._core.parameters.structure import Structure as Structure
    from bnens._estimators.augmented import ANBClassifier as ANBClassifier
    from bnens._estimators.augmented import NaiveBayesClassifier as NaiveBayesClassifier
    from bnens._estimators.averaged import ADEClassifier as ADEClassifier
    from bnens._estimators.averaged import SubspaceADEClassifier as SubspaceADEClassifier
    from bnens._estimators.dependence import AODEClassifier as AODEClassifier
    from bnens._estimators.dependence import KDBClassifier as KDBClassifier
    from bnens._estimators.dependence import TANClassifier as TANClassifier
    from bnens._estimators.discretizer import Discretizer as Discretizer
    from bnens._estimators.forest import BayesForestClassifier as BayesForestClassifier
    from bnens._estimators.perceptrons.classifier import NegativeCorrelationClassifier as NegativeCorrelationClassifier
    from bnens._estimators.pruning import PrunedEnsembleClassifier as PrunedEnsembleClassifier
    from bnens._estimators.resampling import BootstrapEnsembleClassifier as BootstrapEnsembleClassifier
    from bnens._estimators.resampling import SubspaceEnsembleClassifier as SubspaceEnsembleClassifier
    from bnens._estimators.semi_supervised import SemiSupervisedClassifier as SemiSupervisedClassifier
    from bnens._storage.files import load as load
    from bnens._storage.files import save as save
    from bnens.cards import from_card as from_card
    from bnens.explanation import explain as explain

_EXPORTS = {
    "_core.counts": ["Counts"],
    "_core.network": ["Network"],
    "_core.priors": ["BackOff", "BDeu", "Dirichlet", "KnownVariance", "NormalGamma", "Prior"],
    "_core.schema": ["Schema"],
    "_core.structure": ["Structure"],
    "_estimators.augmented": ["ANBClassifier", "NaiveBayesClassifier"],
    "_estimators.averaged": ["ADEClassifier", "SubspaceADEClassifier"],
    "_estimators.dependence": ["AODEClassifier", "KDBClassifier", "TANClassifier"],
    "_estimators.discretizer": ["Discretizer"],
    "_estimators.negative_correlation": ["NegativeCorrelationClassifier"],
    "_estimators.pruning": ["PrunedEnsembleClassifier"],
    "_estimators.resampling": ["BootstrapEnsembleClassifier", "SubspaceEnsembleClassifier"],
    "_estimators.semi_supervised": ["SemiSupervisedClassifier"],
    "_estimators.forest": ["BayesForestClassifier"],
    "_storage.files": ["load", "save"],
    "cards": ["from_card"],
    "explanation": ["explain"],
}
_MODULES = (
    "bayes",
    "cards",
    "combiners",
    "datasets",
    "diversity",
    "evaluation",
    "exceptions",
    "information",
    "interop",
    "io",
    "members",
    "plots",
    "report",
    "scale",
    "studies",
)
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"bnens.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"bnens.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bnens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
