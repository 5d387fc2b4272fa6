"""Finding a key, such as a patient's number, that several rows share and that says something of their class.

A model does better on new rows of known keys than on new keys, and the table cannot tell which it will meet.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bnens._basics.labels import factorize
from bnens._core.data.columns import as_numbers, holds_numbers
from bnens._core.data.distinct import first_rows
from bnens._core.data.hidden_groups import find_hidden_groups
from bnens._core.data.identifiers import is_identifier_name
from bnens._core.data.table import SparseColumn
from bnens._core.data.targets import UNLABELED, LabeledTable

# With fewer values, a column is an ordinary category, and new values of it are not to be expected, unless its name
# says that it is a key.
_FEWEST_KEYS, _FEWEST_NAMED_KEYS = 20, 5
_INDIVIDUAL = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|client|speaker|animal)([\W_]?(no|nr|name))?"
)
# How far the agreement of the classes within a key goes from that between keys, 0, to always, 1.
# A price or a balance repeats with its product or its client, so numbers that may be measurements need more.
_LEAST_KAPPA, _LEAST_KAPPA_OF_NUMBERS = 0.1, 0.5
# A key fixes the class if its rows differ in it at most this often, as a share of how often any two rows do.
_FIXED_CLASS = 0.1
_STANDARD_ERRORS = 4.0
_LEAST_REPEATED_SHARE = 0.1


class Key(NamedTuple):
    """Rows that belong together.

    Attributes
    ----------
    name : of the column; None if the rows are only seen to be nearly equal
    groups : (n_rows,), an integer for each key
    is_label : whether the column only names its rows. Numbers that may measure something do not
    """

    name: str | None
    groups: np.ndarray
    is_label: bool


def find_key(labeled: LabeledTable, weight_kind: str = "auto") -> Key | None:
    """The column whose values' rows agree most in their class, or else groups that no one column marks."""
    copies = labeled.fold_groups(weight_kind)
    rows = np.arange(len(labeled.labels)) if copies is None else first_rows(pd.factorize(copies)[0])
    rows = rows[labeled.labels[rows] != UNLABELED]
    best, best_rank = None, (False, 0.0)
    for name, values in zip(labeled.table.names, labeled.table.columns, strict=True):
        key = _as_key(name, values)
        if key is not None:
            kappa = _class_agreement(key, rows, labeled.labels)
            # A person's height agrees as well as their name does, and the name is the better one to show.
            if kappa and (rank := (key.is_label, kappa)) > best_rank:
                best, best_rank = key, rank
    if best is not None:
        return best
    groups = find_hidden_groups(labeled)
    return None if groups is None else Key(None, groups, False)


def keys_phrase(key: str | None) -> str:
    """What follows "known" and "new"."""
    return "groups of nearly equal rows" if key is None else f"values of {key!r}"


def _is_key_name(name: str | None) -> bool:
    return name is not None and (is_identifier_name(name) or bool(_INDIVIDUAL.fullmatch(name)))


def _fewest_keys(name: str | None) -> int:
    return _FEWEST_NAMED_KEYS if _is_key_name(name) else _FEWEST_KEYS


def _as_key(name: str, values: Any) -> Key | None:
    """The groups of numbers are in their order. A row with no value is a group of its own."""
    if isinstance(values, SparseColumn) or values.dtype.kind in "bcmM":
        return None
    is_label = True
    if holds_numbers(values):
        numbers = as_numbers(name, values)
        if (np.floor(numbers) < numbers).any():
            return None
        codes, distinct = pd.factorize(numbers, sort=True)
        counts_up = len(distinct) > 0 and distinct[0] in (0, 1) and np.isin(np.diff(numbers), (0, 1)).all()
        is_label = _is_key_name(name) or bool(counts_up)
    else:
        codes, distinct = factorize(values)
    if len(distinct) < _fewest_keys(name):
        return None
    return Key(name, np.where(codes < 0, len(distinct) + np.arange(len(codes)), codes), is_label)


def _class_agreement(key: Key, rows: np.ndarray, labels: np.ndarray) -> float:
    """Cohen's kappa for two rows of one key, against two rows of different keys; zero if it is no key."""
    groups, labels = np.unique(key.groups[rows], return_inverse=True)[1], labels[rows]
    sizes = np.bincount(groups)
    repeated = np.flatnonzero(sizes > 1)
    # The commonest value may be a placeholder, such as 0 or "none".
    if len(repeated) < _fewest_keys(key.name) or sizes[repeated].sum() - sizes.max() < _LEAST_REPEATED_SHARE * len(
        rows
    ):
        return 0.0
    # An age agrees with the class too, but no better than the next age does. So numbers are set against neighbors.
    if key.is_label:
        repeated = np.random.default_rng(0).permutation(repeated)
    counts, sizes = csr_array((np.ones(len(rows)), (groups, labels)))[repeated], sizes[repeated].astype(np.float64)
    within = ((counts * counts).sum(axis=1) - sizes) / (sizes * (sizes - 1))
    between = (counts[:-1] * counts[1:]).sum(axis=1) / (sizes[:-1] * sizes[1:])
    excess = (within[:-1] + within[1:]) / 2 - between
    shares = np.bincount(labels) / len(labels)
    fixes_class = 1 - within.mean() <= _FIXED_CLASS * (1 - shares @ shares)
    if len(repeated) < _FEWEST_KEYS and fixes_class:  # too few keys for a standard error, and no need of one
        return float(within.mean())
    if excess.mean() <= _STANDARD_ERRORS * excess.std() / np.sqrt(len(excess)):
        return 0.0
    kappa = float(excess.mean() / max(1 - between.mean(), 1 - shares @ shares))
    # The states of a country are few beside their rows, and all are known. People are many.
    are_many = (groups.max() + 1) ** 2 >= len(rows) or _is_key_name(key.name)
    least = _LEAST_KAPPA if key.is_label else _LEAST_KAPPA_OF_NUMBERS
    return kappa if kappa >= least and (are_many or fixes_class) else 0.0
