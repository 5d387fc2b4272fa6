"""The errors and warnings that bnens raises.

Catch `BnensError` for any error that bad input causes. Each of its subclasses is also a `ValueError`. Each warning is a
`UserWarning` with a category of its own, so that `warnings.simplefilter` can silence one kind, or make it an error.
"""

__all__ = [
    "BnensError",
    "CardError",
    "DataError",
    "ExportWarning",
    "FittingWarning",
    "GroupWarning",
    "IdentifierWarning",
    "ImpossibleRowWarning",
    "IntervalWarning",
    "ModelFileError",
    "ParameterError",
    "ReadingWarning",
    "SamplingWarning",
    "StructureError",
    "UnseenCategoryWarning",
    "WeightWarning",
]


class BnensError(Exception):
    """The base of every error that bad input causes.

    Examples
    --------
    >>> import bnens
    >>> try:
    ...     bnens.from_card("no such model")
    ... except bnens.exceptions.BnensError as error:
    ...     print(type(error).__name__)
    CardError
    """


class DataError(BnensError, ValueError):
    """A table, its labels or its weights cannot be used as given.

    Examples
    --------
    >>> import bnens
    >>> bnens.NaiveBayesClassifier().fit({"sky": ["sun", "rain", "sun"]}, ["go", "stay"])
    Traceback (most recent call last):
        ...
    bnens.exceptions.DataError: X has 3 rows but y has 2. They must match.
    """


class StructureError(BnensError, ValueError):
    """A network's graph is invalid, or its tables would be too large.

    Examples
    --------
    >>> import bnens
    >>> bnens.Structure({"a": ["b"], "b": ["a"]})
    Traceback (most recent call last):
        ...
    bnens.exceptions.StructureError: The structure has a cycle: a -> b -> a. Remove one of these arcs.
    """


class ParameterError(BnensError, ValueError):
    """An argument has a value that is not allowed.

    As in scikit-learn, a classifier checks its arguments when it is fitted.

    Examples
    --------
    >>> import bnens
    >>> bnens.Dirichlet(-1)
    Traceback (most recent call last):
        ...
    bnens.exceptions.ParameterError: A prior's pseudo-count must be a finite number above 0, not -1.
    """


class CardError(BnensError, ValueError):
    """A model card cannot be found or is invalid.

    Examples
    --------
    >>> from pathlib import Path
    >>> import bnens
    >>> _ = Path("mine.toml").write_text('title = "Mine"')
    >>> bnens.from_card("mine.toml")
    Traceback (most recent call last):
        ...
    bnens.exceptions.CardError: The card mine.toml is invalid. It must start with the line: format = 1
    """


class ModelFileError(BnensError, ValueError):
    """A model cannot be saved, or a saved model or a network file cannot be read.

    Examples
    --------
    >>> import bnens
    >>> bnens.save(bnens.TANClassifier(), "tan.bnens")
    Traceback (most recent call last):
        ...
    bnens.exceptions.ModelFileError: This model is not fitted. Call fit before saving it.
    """


class UnseenCategoryWarning(UserWarning):
    """A value is not among its column's levels, so the model did not use it.

    The row still gets an answer, from its other cells.

    Examples
    --------
    To refuse such rows instead:

    >>> import warnings
    >>> import bnens
    >>> model = bnens.NaiveBayesClassifier().fit({"sky": ["sun", "rain"]}, ["go", "stay"])
    >>> with warnings.catch_warnings(action="error", category=bnens.exceptions.UnseenCategoryWarning):
    ...     model.predict({"sky": ["snow"]})
    Traceback (most recent call last):
        ...
    bnens.exceptions.UnseenCategoryWarning: Some values are not among the model's levels and were treated as
    unknown, such as 'snow' in 'sky'.
    """


class ImpossibleRowWarning(UserWarning):
    """A row has probability zero in every class, so nothing follows from it. It gets the class prior.

    Only tables with zeros allow this: imported ones, or those of ``estimate="map"``.

    Examples
    --------
    To refuse such rows instead:

    >>> import warnings
    >>> from bnens.exceptions import ImpossibleRowWarning
    >>> warnings.simplefilter("error", ImpossibleRowWarning)
    """


class SamplingWarning(UserWarning):
    """NUTS diverged or its chains disagree, so its draws may not be the posterior.

    Examples
    --------
    To stop a program that would go on with such draws:

    >>> import warnings
    >>> from bnens.exceptions import SamplingWarning
    >>> warnings.simplefilter("error", SamplingWarning)
    """


class IntervalWarning(UserWarning):
    """Intervals were asked of one network without its training rows, so they cannot allow for its bias.

    Examples
    --------
    To stop a program that would go on with such intervals:

    >>> import warnings
    >>> from bnens.exceptions import IntervalWarning
    >>> warnings.simplefilter("error", IntervalWarning)
    """


class ReadingWarning(UserWarning):
    r"""The reader assumed something about a file, and names the option that would change it.

    Examples
    --------
    >>> import warnings
    >>> from pathlib import Path
    >>> import bnens
    >>> _ = Path("towns.csv").write_text("town,shops\nLeeds,4\nLeeds,2\nLEEDS,3\n")
    >>> with warnings.catch_warnings(record=True, action="always", category=bnens.exceptions.ReadingWarning) as caught:
    ...     frame = bnens.io.read_table("towns.csv")
    >>> print(caught[0].message)
    In 'town', read 'LEEDS' as 'Leeds'. To keep them apart, give `case='keep'`.
    """


class ExportWarning(UserWarning):
    """An exported model cannot answer some rows that the model itself can, or has lost its costs or threshold.

    Examples
    --------
    A network file holds no threshold. If the program that reads it applies its own, silence the warning:

    >>> import warnings
    >>> import bnens
    >>> model = bnens.DecisionClassifier(bnens.NaiveBayesClassifier(), threshold=0.2, positive=1)
    >>> model = model.fit({"a": list("uuvv")}, [0, 0, 1, 1])
    >>> with warnings.catch_warnings(action="ignore", category=bnens.exceptions.ExportWarning):
    ...     _ = bnens.interop.export(model, "model.bif")
    """


class FittingWarning(UserWarning):
    """A model was fitted, but it may not use the table as intended: it ignores columns, or could be misled by rows.

    Examples
    --------
    >>> import warnings
    >>> import bnens
    >>> with warnings.catch_warnings(record=True, action="always", category=bnens.exceptions.FittingWarning) as caught:
    ...     model = bnens.NaiveBayesClassifier().fit({"sky": ["sun", "sun"]}, ["go", "stay"])
    >>> str(caught[0].message).split(".")[0]
    'The model uses no feature, so it gives every row the same probabilities'
    """


class IdentifierWarning(FittingWarning):
    """A column of identifiers, of free text or of row numbers was set aside, so the model does not use it.

    Examples
    --------
    >>> import warnings
    >>> import bnens
    >>> X = {"email": [f"user{n}@example.org" for n in range(20)], "plan": ["free", "paid"] * 10}
    >>> with warnings.catch_warnings(record=True, action="always", category=bnens.exceptions.FittingWarning) as caught:
    ...     model = bnens.NaiveBayesClassifier().fit(X, ["left", "stayed"] * 10)
    >>> str(caught[0].message).split(".")[0]
    "Set aside 'email' as an identifier"
    """


class GroupWarning(FittingWarning):
    """The rows seem to come in groups that share a class, such as a person's visits, and no `groups` were given.

    Examples
    --------
    If the model is for new rows of the same people, silence it:

    >>> import warnings
    >>> from bnens.exceptions import GroupWarning
    >>> warnings.simplefilter("ignore", GroupWarning)
    """


class WeightWarning(UserWarning):
    """A table is too small to show whether its weights are frequencies or importances. `weight_kind` says which.

    Examples
    --------
    >>> import warnings
    >>> import bnens
    >>> X, y = {"plan": ["free", "paid"] * 10}, ["left", "stayed"] * 10
    >>> with warnings.catch_warnings(record=True, action="always", category=bnens.exceptions.WeightWarning) as caught:
    ...     model = bnens.NaiveBayesClassifier().fit(X, y, sample_weight=range(100, 120))
    >>> str(caught[0].message).split(".")[0]
    'The weights were read as frequencies, so 20 rows stand for 2,190 observations'
    """
