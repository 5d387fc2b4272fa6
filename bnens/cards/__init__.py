"""The model catalogue, and users' own cards: TOML files that each describe one model.

`list_cards` gives the catalogue, `from_card` builds a card's classifier, and `read_card` gives its description and
references. The command line takes the same names and files after ``--model``. A card holds no code.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bnens._basics.arguments import suggestion
from bnens._basics.atomic import PathLike
from bnens._basics.limits import MAX_CARD_BYTES, MAX_NESTING
from bnens.cards import _specs
from bnens.exceptions import BnensError, CardError

__all__ = ["Card", "from_card", "list_cards", "read_card"]

_FORMAT = 1
_KEYS: dict[str, type[Any]] = {
    "format": int,
    "name": str,
    "title": str,
    "description": str,
    "references": list,
    "model": dict,
}
_TYPE_NAMES = {int: "a whole number", str: "text in quotes", list: "a list of texts", dict: "a table"}


@dataclass(frozen=True)
class Card:
    """The description of one model, and the settings that build it.

    Get one from `read_card` or `list_cards`.

    Parameters
    ----------
    name : str
        The short name, by which `from_card` knows a built-in card.
    title : str
        The model's name in full.
    description : str
        What the model is.
    references : tuple of str
        The papers that it comes from.
    model : dict
        The constructor call: the class's name under "type", and then its arguments.

    Examples
    --------
    >>> from bnens.cards import read_card
    >>> card = read_card("tan")
    >>> card.model["type"]
    'TANClassifier'
    >>> card.build(prior=0.5)
    TANClassifier(prior=0.5)
    """

    name: str
    title: str
    description: str
    references: tuple[str, ...]
    model: Mapping[str, Any]

    def build(self, **overrides: Any) -> Any:
        """Build the card's classifier.

        Parameters
        ----------
        **overrides : dict
            Constructor arguments that replace the card's. Those of an inner estimator are named as in scikit-learn,
            such as `estimator__prior`.

        Returns
        -------
        classifier
            Not yet fitted.
        """
        model = _specs.build(self.model)
        # Outer arguments first, as one of them may replace the estimator that an inner one names.
        for key in sorted(overrides, key=lambda key: key.count("__")):
            _specs.check_arguments(type(model).__name__, [key], model.get_params())
            model.set_params(**{key: _specs.build(overrides[key])})
        return model


def from_card(name_or_path: PathLike, /, **overrides: Any) -> Any:
    """Build a classifier of the catalogue by its name, or that of a card file.

    Parameters
    ----------
    name_or_path : str or Path
        A built-in card, such as "tan", "aode" or "forest", or the path of a TOML file.
    **overrides : dict
        Constructor arguments that replace the card's. Those of an inner estimator are named as in scikit-learn, such
        as `estimator__prior`.

    Returns
    -------
    classifier
        Not yet fitted.

    Raises
    ------
    CardError
        If there is no such card, or it is invalid.

    See Also
    --------
    bnens.cards.list_cards : The built-in cards.

    Examples
    --------
    >>> import bnens
    >>> bnens.from_card("tan", prior=0.5)
    TANClassifier(prior=0.5)
    """
    return read_card(name_or_path).build(**overrides)


def list_cards() -> list[Card]:
    """List the catalogue of built-in models.

    Returns
    -------
    list of Card
        In the order of their names.

    Examples
    --------
    >>> from bnens.cards import list_cards
    >>> titles = {card.name: card.title for card in list_cards()}
    >>> titles["aode"]
    'Averaged one-dependence estimators'
    """
    return [_read(path) for path in _builtin().values()]


def read_card(name_or_path: PathLike) -> Card:
    r"""Read a built-in card by its name, or a card file by its path.

    Parameters
    ----------
    name_or_path : str or Path
        Text is first looked up among the built-in names. A file is TOML in UTF-8, with ``format = 1`` and a
        ``[model]`` table, and may have a `name`, a `title`, a `description` and `references`.

    Returns
    -------
    Card
        Its `build` gives the classifier.

    Raises
    ------
    CardError
        If there is no such card, or it is invalid.

    Examples
    --------
    >>> from pathlib import Path
    >>> from bnens.cards import read_card
    >>> lines = ["format = 1", "[model]", 'type = "TANClassifier"', "prior = 0.5"]
    >>> _ = Path("my_tan.toml").write_text("\n".join(lines))
    >>> card = read_card("my_tan.toml")
    >>> card.name, card.build()
    ('my_tan', TANClassifier(prior=0.5))
    """
    builtin = _builtin()
    if isinstance(name_or_path, str) and name_or_path in builtin:
        return _read(builtin[name_or_path])
    if not Path(name_or_path).is_file():
        name = str(name_or_path)
        raise CardError(f"{name!r} is neither a built-in model nor a card file. {suggestion(name, builtin)}")
    card = _read(Path(name_or_path))
    try:
        card.build()
    except (BnensError, KeyError, TypeError, ValueError) as error:
        raise CardError(f"The card {name_or_path} is invalid. {error}") from error
    return card


def _builtin() -> dict[str, Path]:
    """A wheel carries the catalogue inside the package; a checkout keeps it beside."""
    here = Path(__file__).parent
    folder = here / "builtin" if (here / "builtin").is_dir() else here.parents[1] / "models"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _read(path: Path) -> Card:
    if path.stat().st_size > MAX_CARD_BYTES:
        raise CardError(f"{path} is larger than the limit of {MAX_CARD_BYTES:,} bytes for a card. Is it a data file?")
    try:
        return _parse(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.stem)
    except CardError as error:
        raise CardError(f"The card {path} is invalid. {error}") from None
    except RecursionError:
        raise CardError(f"The card {path} is nested past the limit of {MAX_NESTING} levels. Flatten it.") from None
    except ValueError as error:
        raise CardError(f"The card {path} is not valid TOML in UTF-8: {error}.") from None


def _parse(data: dict[str, Any], stem: str) -> Card:
    if isinstance(version := data.get("format"), int) and version > _FORMAT:
        raise CardError(f"It has format {version}, and this bnens reads format {_FORMAT}. Upgrade bnens.")
    for key, value in data.items():
        if key not in _KEYS:
            raise CardError(f"The key {key!r} is not known; arguments go under [model]. {suggestion(key, _KEYS)}")
        if type(value) is not _KEYS[key] or (key == "references" and not all(isinstance(item, str) for item in value)):
            raise CardError(f"{key} must be {_TYPE_NAMES[_KEYS[key]]}, not {value!r}.")
    if version != _FORMAT:
        raise CardError(f"It must start with the line: format = {_FORMAT}")
    kind = data.get("model", {}).get("type")
    if not isinstance(kind, str) or kind not in _specs.MODELS:
        problem = "It needs a [model] table with a type." if kind is None else f"type = {kind!r} is not a model."
        raise CardError(f"{problem} {suggestion(kind, _specs.MODELS)}")
    name = data.get("name", stem)
    return Card(
        name, data.get("title", name), data.get("description", ""), tuple(data.get("references", ())), data["model"]
    )
