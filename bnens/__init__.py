"""Bayesian-network classifiers and their ensembles.

Names are loaded on first use, so that importing bnens costs nothing. `__init__.pyi` lists them.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# `from bnens import *` gives the classes and these functions, and imports none of the modules.
_FUNCTIONS = ("effects", "explain", "from_card", "load", "reasons", "save")
__all__ = [name for name in _names if name[0].isupper() or name in _FUNCTIONS]
