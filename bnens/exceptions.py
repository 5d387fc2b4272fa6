"""The errors and warnings that bnens raises."""

__all__ = [
    "BnensError",
    "CardError",
    "DataError",
    "ExportWarning",
    "FittingWarning",
    "ModelFileError",
    "ParameterError",
    "ReadingWarning",
    "SamplingWarning",
    "StructureError",
    "UnseenCategoryWarning",
    "WeightWarning",
]


class BnensError(Exception):
    """Base of every error that bad input causes."""


class DataError(BnensError, ValueError):
    """A table, its labels or its weights cannot be used as given."""


class StructureError(BnensError, ValueError):
    """A network's graph is invalid, or its tables would be too large."""


class ParameterError(BnensError, ValueError):
    """An argument has a value that is not allowed."""


class CardError(BnensError, ValueError):
    """A model card cannot be found or is invalid."""


class ModelFileError(BnensError, ValueError):
    """A model cannot be saved, or a saved model cannot be read."""


class UnseenCategoryWarning(UserWarning):
    """A value is not among its column's levels, so the model did not use it."""


class SamplingWarning(UserWarning):
    """NUTS diverged or its chains disagree, so its draws may not be the posterior."""


class ReadingWarning(UserWarning):
    """The reader assumed something about a file, and names the option that would change it."""


class ExportWarning(UserWarning):
    """An exported model cannot answer some rows that the model itself can."""


class FittingWarning(UserWarning):
    """A model was fitted, but it may not use the table as intended: it ignores columns, or could be misled by rows."""


class WeightWarning(UserWarning):
    """Row weights could be frequencies or importances, and `weight_kind` would settle which."""
