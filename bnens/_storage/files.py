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
    """Write a fitted model to one file, atomically. The file holds data only, never code.

    Parameters
    ----------
    model : fitted classifier of bnens
        If a function of yours chose its structures, they are saved and the function is not.
    path : str or Path
        By convention it ends in ".bnens".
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
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    classifier
        Fitted, and of the class that was saved.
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
