"""Why a network model gives a row its probabilities: weights of evidence, and the same in words.

Start with `bnens.reasons`, which gives each row's main reasons in words. `bnens.explain` gives the numbers for every
feature, and `bnens.effects` their means for each value of a feature.
"""

from bnens.explanation._evidence import explain, reasons

__all__ = ["explain", "reasons"]
