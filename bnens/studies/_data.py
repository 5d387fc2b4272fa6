"""The public data sets of the studies, from a folder or from OpenML."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

from bnens.exceptions import DataError
from bnens.io import read_table


class PublicSet(NamedTuple):
    openml_name: str
    n_rows: int
    n_features: int


SETS = {
    "vote": PublicSet("vote", 435, 16),
    "glass": PublicSet("glass", 214, 9),
    "hypothyroid": PublicSet("hypothyroid", 3772, 29),
    "magic": PublicSet("MagicTelescope", 19020, 10),
    "mushroom": PublicSet("mushroom", 8124, 22),
    "segment": PublicSet("segment", 2310, 19),
    "sick": PublicSet("sick", 3772, 29),
    "phoneme": PublicSet("phoneme", 5404, 5),
    "wine": PublicSet("wine", 178, 13),
    "heart.statlog": PublicSet("heart-statlog", 270, 13),
}


def load_public(name: str, folder: Path | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The table and the labels, as text, of one of `SETS`."""
    X, y = _from_openml(name) if folder is None else _from_folder(name, folder)
    shape = (SETS[name].n_rows, SETS[name].n_features)
    if X.shape != shape:
        raise DataError(f"The data set {name} should have {shape} rows and features, not {X.shape}. {_advice(name)}")
    return X, y.astype(str).to_numpy(dtype=object)


def _from_folder(name: str, folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    frame = read_table(_find_file(name, folder)).drop(columns="ID", errors="ignore")
    named_class = [column for column in frame if column.lower() == "class"]
    target = named_class[0] if named_class else frame.columns[-1]
    y = frame.pop(target)
    return frame, y


def _find_file(name: str, folder: Path) -> Path:
    wanted = {_bare_name(name), _bare_name(SETS[name].openml_name)}
    for extension in ("arff", "csv"):
        for path in sorted(folder.glob(f"*.{extension}")):
            if _bare_name(path.stem) in wanted:
                return path
    raise DataError(f"{folder} has no {name}.arff or {name}.csv. {_advice(name)}")


def _bare_name(name: str) -> str:
    """A name in lower case, without punctuation or the prefix of OpenML's downloads, as in dataset_56_vote."""
    return re.sub(r"^dataset_\d+_|\W", "", name).lower()


def _from_openml(name: str) -> tuple[pd.DataFrame, pd.Series]:
    try:
        X, y = datasets.fetch_openml(SETS[name].openml_name, version=1, return_X_y=True, as_frame=True, n_retries=1)
    except (OSError, ValueError) as error:
        raise DataError(f"OpenML did not give the data set {name}: {error}. {_advice(name)}") from None
    return X.drop(columns="ID", errors="ignore"), y


def _advice(name: str) -> str:
    return (
        f"Download version 1 of {SETS[name].openml_name!r} from openml.org, save it as {name}.arff, and give its "
        "folder as the argument `data`."
    )
