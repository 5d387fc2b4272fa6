"""The flag --given, whose values are read as the cells of a file are."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnens.cli._options import add_list, add_spellings, reading_options
from bnens.exceptions import ParameterError

if TYPE_CHECKING:
    from bnens._core.data.schema import Schema


def add_given(parser: ArgumentParser) -> None:
    add_list(parser, "--given", "COL=VALUE", "a value that is known, where COL= is an empty cell")
    add_spellings(parser.add_argument_group("reading", "How the values of --given are written."))


def given_values(arguments: Namespace, schema: "Schema") -> dict[str, Any]:
    """The values of --given as the argument `given` of the queries."""
    from bnens.io._row import read_row

    texts: dict[str, str] = {}
    for pair in arguments.given:
        name, text = _split(pair, schema)
        if name in texts:
            raise ParameterError(f"--given names {name!r} twice. Give it one value.")
        texts[name] = text
    return read_row(texts, schema, reading_options(arguments))


def _split(pair: str, schema: "Schema") -> tuple[str, str]:
    """A name may hold an equals sign, and so may a value."""
    from bnens.queries._evidence import variable_name

    if "=" not in pair:
        raise ParameterError(f"--given takes COL=VALUE, as in --given age=42, not {pair!r}.")
    names = [name for name in (schema.target, *schema.features) if pair.startswith(f"{name}=")]
    written = max(names, key=len, default=pair.partition("=")[0])
    name = written if names else variable_name(schema, written.strip(), "--given")
    return name, pair.removeprefix(f"{written}=")
