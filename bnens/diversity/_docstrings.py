"""The parameters that the measures of diversity share, described once."""

from bnens._basics.docstrings import sharing

_ENTRIES = """
y_true : array-like of shape (n_rows,)
    The true labels, best of rows that the members did not learn from.
predictions : array-like of shape (n_rows, n_members)
    Each member's predicted labels, as `bnens.members.member_predictions` gives them. Probabilities and right/wrong
    flags are not taken.
base : float, default=2
    The base of the logarithm: 2 gives bits, and `math.e` nats.
classes : array-like of shape (n_classes,), default=None
    The labels along the last axis, such as ``model.classes_``. By default they are those of `y_true`, sorted.
true : array-like of shape (n_rows, n_classes) or (n_classes,)
    The true class probabilities. Each row sums to one.
guessed : array-like of shape (n_rows, n_classes) or (n_classes,)
    The share of the members that vote for each class. Each row sums to one.
"""

shared = sharing(_ENTRIES)
