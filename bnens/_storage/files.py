"""Saving and loading a classifier: its constructor call, its tree of nodes, and its other fitted attributes."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import bnens
from bnens._basics.atomic import PathLike
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import require
from bnens._estimators.access import (
    fitted_model,
    histograms_of,
    restore,
    row_sketch,
    saved_arguments,
    saved_attributes,
    set_histograms,
    set_row_sketch,
)
from bnens._estimators.base import TableClassifier
from bnens._estimators.inner_models import is_card_file, with_cards_built
from bnens._estimators.row_sketch import RowSketch
from bnens._storage import old_formats
from bnens._storage.archive import read_archive, write_archive
from bnens._storage.histograms import read_histograms, write_histograms
from bnens._storage.nodes import FORMS, KINDS
from bnens._storage.store import State, Store
from bnens.cards._specs import MODELS, build, describe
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
    store = Store(KINDS, FORMS)
    write_archive(path, {"bnens": bnens.__version__, **_write_model(model, store), "parts": store.states}, store)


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
    bnens.interop.read : Read a network from another program's file.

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
            store = Store(KINDS, FORMS, entries)
            store.read_all(manifest.get("parts", ()))
            return _read_model(manifest, store)
        except ModelFileError:
            raise
        except Exception as error:  # zipfile, json and NumPy each have their own ways to fail on damage
            reason = f"it lacks the entry {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ModelFileError(
                f"{path} is not a bnens model, or is damaged: {reason}. Copy it again, or fit the model again."
            ) from error


def _write_model(model: TableClassifier, store: Store) -> State:
    state = {
        # A card's file may not be there when the model is loaded, so what it says is saved.
        "model": describe(with_cards_built(model, is_card_file)) | describe(saved_arguments(model)),
        # The schema is written before the tree, so that a member's can be stored as some of its cuts.
        "schema": store.write(fitted_model(model).schema),
        "attributes": {name: _write_attribute(value, store) for name, value in saved_attributes(model).items()},
        "tree": store.write(fitted_model(model)),
    }
    if (sketch := row_sketch(model)) is not None:
        state["training_rows"] = sketch.to_state()
    if (histograms := histograms_of(model)) is not None:
        state["histograms"] = write_histograms(histograms, model.schema_, store)
    return state


def _read_model(state: State, store: Store) -> TableClassifier:
    model = build(state["model"])
    require(isinstance(model, TableClassifier), "it describes no model")
    if "training_rows" in state:
        set_row_sketch(model, RowSketch.from_state(state["training_rows"]))
    if "fitted" in state:
        name = type(model).__name__
        return restore(
            model, *old_formats.read_fitted(name, state["fitted"], store, lambda own: _read_model(own, store))
        )
    attributes = {name: _read_attribute(value, store) for name, value in state["attributes"].items()}
    restore(model, store.read(state["tree"], FittedModel), attributes)
    if "histograms" in state:
        set_histograms(model, read_histograms(state["histograms"], model.schema_, store))
    return model


def _write_attribute(value: Any, store: Store) -> Any:
    if isinstance(value, TableClassifier):
        return _write_model(value, store)
    if isinstance(value, np.ndarray):
        return store.write_array(value)
    return [_write_attribute(item, store) for item in value] if isinstance(value, list | tuple) else describe(value)


def _read_attribute(value: Any, store: Store) -> Any:
    if isinstance(value, dict):
        return _read_model(value, store) if "model" in value else store.read_array(value, is_finite=False)
    return [_read_attribute(item, store) for item in value] if isinstance(value, list) else value
