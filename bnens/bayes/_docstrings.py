"""The parameters that the functions of `bnens.bayes` share, described once."""

from bnens._basics.docstrings import sharing

_ENTRIES = """
train : tuple (X, y) or (X, y, sample_weight), default=None
    The training rows. Exact draws of several networks need them, to keep the dependence between networks that saw
    the same rows. A model of one network does not.
random_state : int, Generator, RandomState or None, default=None
    Seeds the draws. An int gives the same result on every call.
"""

shared = sharing(_ENTRIES)
