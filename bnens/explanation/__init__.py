"""Why a network model gives a row its probabilities: weights of evidence, and the same in words."""

from bnens.explanation._evidence import explain
from bnens.explanation._reasons import reasons

__all__ = ["explain", "reasons"]
