"""Saving and loading fitted models."""

from pathlib import Path
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import bnens
from bnens._basics.atomic import PathLike
from bnens._estimators.base import TableClassifier
from bnens._storage.archive import read_archive, write_archive
from bnens._storage.models import ModelFile
from bnens.cards._specs import MODELS, describe
from bnens.exceptions import CardError, ModelFileError


def save(model: TableClassifier, path: PathLike) -> None:
    """Write a fitted model to one file, which later versions of bnens will open too.

    The file holds data only, never code. It is written atomically, so a failure leaves an earlier file whole.

    Parameters
    ----------
    model : fitted classifier of bnens
        If a function of yours chose its structures, they are saved and the function is not.
    path : str or Path
        The file to write or replace. By convention it ends in ".bnens".

    Raises
    ------
    ModelFileError
        If the model is not fitted, or needs code to predict, as with a combiner of your own or another library's
        classifier. Store such a model with pickle.

    See Also
    --------
    load : Read the model again.
    bnens.interop.export : Write a file for another program.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> bnens.save(bnens.TANClassifier().fit(X, y), "iris.bnens")
    >>> bnens.load("iris.bnens")
    TANClassifier()
    """
    try:
        if type(model).__name__ not in MODELS:
            raise CardError(f"{type(model).__name__} is not one of bnens's classifiers")
        describe(model)
        check_is_fitted(model)
    except CardError as error:
        raise ModelFileError(f"This model cannot be saved: {error}. Store it with pickle instead.") from None
    except NotFittedError:
        raise ModelFileError("This model is not fitted. Call fit before saving it.") from None
    contents = ModelFile()
    manifest = {"bnens": bnens.__version__, **contents.write_model(model)}
    write_archive(path, manifest, contents)


def load(path: PathLike) -> Any:
    """Read a model that `save` or ``bnens fit`` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or Path
        The saved model.

    Returns
    -------
    classifier
        Fitted, and of the class that was saved.

    Raises
    ------
    ModelFileError
        If the file is no model, is damaged, or has a format that is newer than this bnens.

    See Also
    --------
    save : Write a model.
    bnens.interop.read : Read a network from a BIF or XMLBIF file.

    Examples
    --------
    >>> import bnens
    >>> model = bnens.NaiveBayesClassifier().fit({"sky": ["sun", "sun", "rain"]}, ["go", "go", "stay"])
    >>> bnens.save(model, "weather.bnens")
    >>> bnens.load("weather.bnens").predict({"sky": ["rain"]}).tolist()
    ['stay']
    """
    path = Path(path)
    with path.open("rb") as stream:
        try:
            manifest, entries = read_archive(path, stream)
            return ModelFile(entries).read_model(manifest)
        except ModelFileError:
            raise
        except Exception as error:  # zipfile, json and NumPy each have their own ways to fail on damage
            reason = f"it lacks the entry {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ModelFileError(
                f"{path} is not a bnens model, or is damaged: {reason}. Copy it again, or fit the model again."
            ) from error
