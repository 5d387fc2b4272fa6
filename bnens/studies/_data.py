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
    X, y = _from_openml(name) if folder is None else _from_folder(name, folder)
    if X.shape != (wanted := SETS[name][1:]):
        raise DataError(f"The data set {name} should have {wanted} rows and features, not {X.shape}. {_advice(name)}")
    return X, y.astype(str).to_numpy(dtype=object)


def _from_folder(name: str, folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    stems = {re.sub(r"\W", "", stem).lower() for stem in (name, SETS[name].openml_name)}
    files = (path for suffix in ("arff", "csv") for path in sorted(folder.glob(f"*.{suffix}")))
    # OpenML names a download like dataset_56_vote.arff.
    if not (found := [path for path in files if re.sub(r"^dataset_\d+_|\W", "", path.stem).lower() in stems]):
        raise DataError(f"{folder} has no {name}.arff or {name}.csv. {_advice(name)}")
    frame = read_table(found[0]).drop(columns="ID", errors="ignore")
    return frame, frame.pop(next((column for column in frame if column.lower() == "class"), frame.columns[-1]))


def _from_openml(name: str) -> tuple[pd.DataFrame, pd.Series]:
    try:
        X, y = datasets.fetch_openml(SETS[name].openml_name, version=1, return_X_y=True, as_frame=True, n_retries=1)
    except (OSError, ValueError) as error:
        raise DataError(f"OpenML did not give the data set {name}: {error}. {_advice(name)}") from None
    return X.drop(columns="ID", errors="ignore"), y


def _advice(name: str) -> str:
    return (
        f"Download version 1 of {SETS[name].openml_name!r} from openml.org, save it as {name}.arff, and give its "
        "folder with --data. `bnens study --help` lists what each study needs."
    )
