"""Docstring entries that are written once, and appear in the `help()` of everything that shares them."""

import inspect
import re
from collections.abc import Callable
from string import Template
from typing import TypeVar

Documented = TypeVar("Documented")


def sharing(entries: str, **passages: str) -> Callable[[Documented], Documented]:
    """A decorator that puts the entry for `name` wherever a docstring has a line `$name`.

    `entries` is written as a numpydoc section is: a line `name : type`, and below it an indented description.
    `passages` gives names to other repeated text, such as a reference.
    """
    texts = re.split(r"\n(?=\S)", entries.strip())
    by_name = {text.partition(" :")[0]: text.rstrip() for text in texts}
    by_name |= {name: text.strip() for name, text in passages.items()}

    def fill(documented: Documented) -> Documented:
        if documented.__doc__ is not None:  # python -OO removes docstrings
            documented.__doc__ = Template(inspect.cleandoc(documented.__doc__)).substitute(by_name) + "\n"
        return documented

    return fill
