"""Saving and loading fitted models."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import bnens
from bnens._atomic import PathLike
from bnens._estimators.base import NetworkModel
from bnens._storage.archive import Arrays, read_archive, require, write_archive
from bnens._storage.ensembles import read_ensemble, write_ensemble
from bnens.cards._specs import MODELS, build, describe
from bnens.exceptions import CardError, ModelFileError


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to one file, atomically. The file holds data only, never code."""
    try:
        if type(model).__name__ not in MODELS:
            raise CardError(f"{type(model).__name__} is not one of bnens's classifiers")
        spec = describe(model)
        check_is_fitted(model)
    except CardError as error:
        raise ModelFileError(f"This model cannot be saved: {error}. Store it with pickle instead.") from None
    except NotFittedError:
        raise ModelFileError("This model is not fitted. Call fit before saving it.") from None
    arrays = Arrays()
    fitted = write_ensemble(model._ensemble, arrays)
    fitted["attributes"] = {name: describe(getattr(model, name)) for name in model._recorded}
    write_archive(path, {"bnens": bnens.__version__, "model": spec, "fitted": fitted}, arrays)


def load(path: PathLike) -> Any:
    """The fitted model that `save` wrote."""
    path = Path(path)
    with path.open("rb") as stream:
        try:
            manifest, arrays = read_archive(path, stream)
            model = build(manifest["model"])
            require(isinstance(model, NetworkModel), "it describes no model")
            for name in model._recorded:
                value = manifest["fitted"]["attributes"][name]
                setattr(model, name, np.array(value, dtype=np.float64) if isinstance(value, list) else value)
            return model._adopt(read_ensemble(manifest["fitted"], arrays))
        except ModelFileError:
            raise
        except Exception as error:  # zipfile, json and NumPy each have their own ways to fail on damage
            reason = f"it lacks the entry {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ModelFileError(
                f"{path} is not a bnens model, or is damaged: {reason}. Copy it again, or fit the model again."
            ) from error
