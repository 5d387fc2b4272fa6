"""Rewording the library's messages for the command line.

The library names an argument in backticks, as Python writes it. If a verb has a flag of that name, the flag is shown:

    `target`             --target
    `header=3`           --header 3
    `header=False`       --no-header
    `missing=['NA']`     --missing NA
    `categorical=[...]`  --categorical COL
"""

import ast
import re
import shlex
from argparse import Action, ArgumentParser
from collections.abc import Iterable, Sequence

_ARGUMENT = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")


class Flags:
    """The flags of some parsers, by the name of the argument that each one sets."""

    def __init__(self, parsers: Iterable[ArgumentParser]) -> None:
        self._actions: dict[str, list[Action]] = {}
        for parser in parsers:
            for action in parser._actions:  # argparse has no public list of them
                if action.option_strings:
                    self._actions.setdefault(action.dest, []).append(action)
        if "group" in self._actions:  # the flag names one column, and the argument has a value for each row
            self._actions["groups"] = self._actions["group"]

    def reword(self, message: str) -> str:
        return _ARGUMENT.sub(self._reword_argument, message)

    def _reword_argument(self, match: re.Match[str]) -> str:
        name, source = match.groups()
        if name not in self._actions:
            return match[0]
        actions = self._actions[name]
        if source is None:
            return _flag(actions[0])
        try:
            value = ast.literal_eval(source)
        except (ValueError, SyntaxError):  # a placeholder, such as (X, y)
            value = ...
        for action in actions:
            if action.nargs == 0 and action.const is value:
                return _flag(action)
        return _with_values(actions[0], value if isinstance(value, list) else [value])


def _flag(action: Action) -> str:
    return action.option_strings[-1]


def _with_values(action: Action, values: Sequence[object]) -> str:
    words = []
    for value in values:
        if value is ...:
            words.append(f"{_flag(action)} {action.metavar or '|'.join(action.choices or ['VALUE'])}")
        elif str(value).startswith("-"):  # after a space, argparse would take it for a flag
            words.append(f"{_flag(action)}={shlex.quote(str(value))}")
        else:
            words.append(f"{_flag(action)} {shlex.quote(str(value))}")
    return " ".join(words)
