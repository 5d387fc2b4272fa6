"""Tables for the tests: made-up ones, and the public data sets kept outside the project."""

import functools
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bnens.cards import list_cards
from bnens.io import read_table

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("BNENS_SHARED", ROOT.parent / "shared"))
CHAPTER_6 = ["vote.arff", "glass.arff", "magic.csv", "segment.arff", "mushroom.arff", "hypothyroid.arff", "sick.arff"]
CARDS = [card.name for card in list_cards()]


def shared(relative):
    if not (SHARED / relative).exists():
        pytest.skip(f"{relative} is not in {SHARED}; set BNENS_SHARED to the folder with data/ and reference/")
    return SHARED / relative


def reference(relative):
    return json.loads(shared(f"reference/{relative}").read_text())


@functools.cache
def public_data(file):
    frame = read_table(shared(f"data/{file}"))
    target = frame.columns[0 if file == "wine.arff" else -1]
    return frame.drop(columns=target), frame[target]


def discrete_table(seed, n_rows=80, n_features=5, n_classes=3, missing=0.15):
    """Strings that depend on the class and on the column before."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n_rows) % n_classes)
    columns, previous = {}, y
    for j in range(n_features):
        size = random.integers(2, 4)
        source = np.where(random.random(n_rows) < 0.5, y, previous)
        previous = np.where(random.random(n_rows) < 0.35, random.integers(size, size=n_rows), source % size)
        cells = np.array(list("uvw"), dtype=object)[previous]
        columns[chr(ord("a") + j)] = np.where(random.random(n_rows) < missing, None, cells)
    return pd.DataFrame(columns), pd.Series([f"k{label}" for label in y], name="label")


def numeric_table(seed, n_rows=120, n_features=4, n_classes=3, missing=0.1):
    """Numbers that depend on the class and on the column before."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n_rows) % n_classes)
    columns, previous = {}, 0
    for j in range(n_features):
        previous = 0.6 * previous + 1.5 * random.permutation(n_classes)[y] + random.normal(size=n_rows)
        columns[f"n{j}"] = np.where(random.random(n_rows) < missing, np.nan, previous)
    return pd.DataFrame(columns), pd.Series([f"k{label}" for label in y], name="label")


def mixed_table(seed, n_rows=120, missing=0.1):
    X, y = numeric_table(seed, n_rows, missing=missing)
    words = pd.cut(X.pop("n3"), 3, labels=["low", "mid", "high"])
    noise = np.random.default_rng(seed).random(n_rows)
    return X.assign(word=words.astype(object), flag=(y == "k0") ^ (noise < 0.2), kind=pd.Categorical(noise > 0.5)), y


def table_for(model, seed, **options):
    """A table that the model takes. Every model takes a mixed one."""
    return mixed_table(seed, **options)


def sorted_table(n_rows=3000):
    """Sorted by class, with a level and a gap that only the last row has."""
    X, y = discrete_table(0, n_rows)
    frame = X.assign(full=np.where(np.arange(n_rows) % 3, "u", "v"), y=y).sort_values("y", kind="stable")
    frame = frame.reset_index(drop=True)
    frame.loc[n_rows - 1, [X.columns[0], "full"]] = ["rare", None]
    return frame


def write_parts(frame, folder, suffix):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
        part, path = frame.iloc[rows], folder / f"part-{number}.{suffix}"
        part.to_parquet(path, row_group_size=300) if suffix == "parquet" else part.to_csv(path, index=False)
    return folder


ODD_NAMES = ["<b>bold</b> & co", "from $5 to $9^", 'say "hi" \\n', "São Tomé's", "</script><img src=x>"]


def odd_table():
    """Names, levels and classes that markup or mathematics would mangle."""
    X, y = discrete_table(0, 200)
    X = X.set_axis(ODD_NAMES, axis=1).map(lambda cell: f"<i>${cell}_$", na_action="ignore")
    return X, pd.Series(np.array(["$a^$", "<u>é", "_c"])[pd.factorize(y)[0]], name="<h1>$y_$")
