"""Telling the user what the reader assumed.

A message names an argument in backticks, as Python writes it: `target`, `header=False`, `missing=['NA']`, or
`categorical=[...]` for a value that the user must fill in. The command line rewords these as its own flags.
"""

import warnings
from collections.abc import Iterable

from bnens.exceptions import ReadingWarning

_MAX_NOTICES = 30


def notify(notices: Iterable[str]) -> None:
    """Raise a ReadingWarning for each distinct notice."""
    distinct = list(dict.fromkeys(notices))
    if len(distinct) > _MAX_NOTICES:
        distinct[_MAX_NOTICES:] = [f"There are {len(distinct) - _MAX_NOTICES:,} more notices like these."]
    for notice in distinct:
        warnings.warn(notice, ReadingWarning, stacklevel=4)
