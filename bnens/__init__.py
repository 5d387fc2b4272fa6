"""Bayesian-network classifiers and their ensembles.

Every classifier is a scikit-learn estimator. It takes a table as it comes, with numbers, text and missing cells.

>>> import bnens
>>> X = bnens.datasets.load_sample("iris")
>>> y = X.pop("class")
>>> model = bnens.TANClassifier().fit(X, y)
>>> model.predict(X[:1]).tolist()
['setosa']

Where to go next, each with a `help()` of its own:

- To predict well: `BoostedForestClassifier`, or `BayesForestClassifier` for a posterior too. `ScorecardClassifier` can
  be added up by hand. `from_card` builds any model of the catalogue by name.
- To build one network and read it: `NaiveBayesClassifier`, `TANClassifier`, or `ANBClassifier` with a `Structure` of
  your own. The fitted `network_` is a `Network`, and `Prior` says how its tables are smoothed.
- To learn the graph of a whole table, and compare it with another: `graphs`. `NetworkClassifier` fits any graph.
- To check its posterior with ArviZ or PyMC: `bayes`.
- To build an ensemble and study it: `DiverseNetworksClassifier`, `EnsembleClassifier`, `SubspaceADEClassifier`,
  `members`, `combiners` and `diversity`.
- To judge a model and act on it: `evaluation`, `DecisionClassifier` and `report`.
- To see why it answers as it does: `explain`, `reasons`, `effects`, `queries` and `plots`.
- To read data: `io` for files, `scale` for more rows than memory holds, and `datasets` for samples.
- To keep a model or hand it on: `save` and `load`, and `interop` for ONNX, SQL and network files.

At the command line, start with ``bnens --help``. Names are loaded on first use, so importing bnens costs nothing.
"""

import importlib

import lazy_loader

from bnens._basics import hooks as _hooks

__version__ = "0.1.0"

# The plots, and matplotlib with them, are loaded only when a notebook first asks for a picture.
_hooks.set_notebook_drawing(lambda subject: importlib.import_module("bnens.plots._structure").svg_of(subject))

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# `from bnens import *` gives the classes and these functions, and imports none of the modules.
_FUNCTIONS = ("effects", "explain", "from_card", "load", "reasons", "save")
__all__ = [name for name in _names if name[0].isupper() or name in _FUNCTIONS]
