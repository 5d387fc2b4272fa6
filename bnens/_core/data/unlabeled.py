"""scikit-learn's mark for an unlabeled row, which is the label -1."""

from collections.abc import Sequence

import pandas as pd

from bnens._basics.labels import Label, as_column, factorize, plain
from bnens._basics.types import ColumnLike

# An array that mixes -1 with text turns it into text too.
_MARKS = (-1, "-1")


def without_minus_one(y: ColumnLike, classes: Sequence[Label] | None = None) -> ColumnLike:
    """The labels of a semi-supervised model, with a missing value wherever -1 marks an unlabeled row.

    -1 is a class if it is one of only two labels, or if None or NaN marks the unlabeled rows. Where the `classes`
    are known already, they decide.
    """
    if y is None:
        return y
    codes, found = factorize(as_column(y, "y"))
    marks = [code for code, label in enumerate(found) if plain(label) in _MARKS]
    if classes is None:
        is_a_class = len(found) - len(marks) < 2 or bool((codes < 0).any())
    else:
        is_a_class = any(label in _MARKS for label in classes)
    if is_a_class or not marks:
        return y
    labels = pd.Series([None if code in marks else label for code, label in enumerate(found)] + [None], dtype=object)
    return pd.Series(labels.to_numpy()[codes], name=getattr(y, "name", None), dtype=object)
