"""Write the pages of the manual that follow from the code: the catalogue, the API and the commands."""

import argparse
import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bnens
from bnens.cards import list_cards
from bnens.cli import _parser

NOTE = "<!-- Written by `make docs`. -->"
# The API's index. An entry is a name of the package itself, or a module, which stands for all its names.
TASKS = {
    "Classify with one network": "NaiveBayesClassifier TANClassifier KDBClassifier HillClimbingClassifier "
    "GaussianNetworkClassifier ANBClassifier NetworkClassifier ScorecardClassifier SemiSupervisedClassifier",
    "Classify with an ensemble": "BoostedForestClassifier BayesForestClassifier AODEClassifier BayesianTANClassifier "
    "ADEClassifier SubspaceADEClassifier DiverseNetworksClassifier",
    "Build your own ensemble": "EnsembleClassifier BootstrapEnsembleClassifier SubspaceEnsembleClassifier "
    "PrunedEnsembleClassifier NegativeCorrelationClassifier members combiners",
    "Choose a model by name": "from_card cards",
    "Read and prepare a table": "io datasets Discretizer Schema",
    "Set a prior": "Prior Dirichlet BDeu BackOff NormalGamma KnownVariance",
    "Inspect a network, or write a learner": "Network Structure Statistics Counts",
    "Learn and compare graphs": "graphs",
    "Evaluate and decide": "evaluation DecisionClassifier report",
    "Explain and query": "effects explain reasons queries",
    "Check a posterior": "bayes PosteriorClassifier",
    "Measure diversity and information": "diversity information",
    "Draw": "plots",
    "Save and export": "save load interop",
    "Fit more rows than memory holds": "scale",
    "Run the papers' studies": "studies",
    "Catch errors and warnings": "exceptions",
}


def public_names() -> Iterator[tuple[str, str, Any]]:
    modules = [importlib.import_module(f"bnens.{name}") for name in dir(bnens) if name not in bnens.__all__]
    for module in (bnens, *modules):
        yield from ((module.__name__, name, getattr(module, name)) for name in module.__all__)


def signature(function: Any) -> str:
    if not callable(function) or (inspect.isclass(function) and issubclass(function, Exception)):
        return ""
    given = inspect.signature(function).parameters.values()
    shown = [part.replace(annotation=part.empty) for part in given if part.name != "self" and part.name[0] != "_"]
    return str(inspect.Signature(shown))


def own_members(kind: Any) -> dict[str, Any]:
    """The public methods and properties that bnens itself defines."""
    bases = [base for base in reversed(inspect.getmro(kind)) if base.__module__.startswith("bnens")]
    names = {name for base in bases for name, value in vars(base).items() if hasattr(value, "__get__")}
    names -= set(getattr(kind, "_fields", ()))
    return {name: getattr(kind, name) for name in sorted(names) if name[0] != "_" and not name.startswith("set_")}


def verbs() -> dict[str, argparse.ArgumentParser]:
    return next(action.choices for action in _parser()._actions if isinstance(action.choices, dict))


def usage(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices or [action.dest.upper()])
    value = {"+": f"{value}...", "?": f"[{value}]"}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()


def summary(value: Any) -> str:
    return " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split()).rstrip(":")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def catalogue() -> list[str]:
    rows = [
        [
            f"[`{card.name}`](../models/{card.name}.toml)",
            f"`{card.model['type']}`",
            f"**{card.title}.** {card.description}",
        ]
        for card in list_cards()
    ]
    about = (
        "A card is a built-in model with a name, which `--model NAME` and `bnens.from_card(NAME)` take. "
        "Its file, or `bnens models NAME`, gives its arguments and references. [Models](models.md) says how to choose."
    )
    return ["# Catalogue", about, table(["Card", "Class", "What it is"], rows)]


def method_rows() -> list[list[str]]:
    """A row for each public method and property. One that several classifiers have is listed once."""
    found: dict[tuple[str, str], list[list[str]]] = {}
    for _, name, value in public_names():
        owner = "classifier" if name.endswith("Classifier") else name
        for key, member in own_members(value).items() if inspect.isclass(value) else ():
            found.setdefault((owner, key), []).append([f"`{name}.{key}`", summary(member)])
    rows = []
    for (owner, key), (first, *others) in found.items():
        rows.append([f"`{owner}.{key}`", first[1]] if others else first)
    return sorted(rows)


def api() -> list[str]:
    rows: dict[str, list[list[str]]] = {}
    for module, name, value in public_names():
        entry = name if module == "bnens" else module.removeprefix("bnens.")
        about = summary(value) if callable(value) else f"`{value!r}`"
        rows.setdefault(entry, []).append([f"`{module}.{name}`", about])
    parts = [
        "# API",
        "These names are public, and no others. Each has its arguments, its results and an example in `help()`. "
        "In the site that `make docs` builds, each name links to the same text.",
    ]
    for task, entries in TASKS.items():
        own = [row for entry in entries.split() for row in rows.pop(entry)]
        parts += [f"## {task}", table(["Name", "What it is"], own)]
    if rows:
        raise ValueError(f"Add {', '.join(rows)} to TASKS in docs/generate.py.")
    about = "Classifiers also have scikit-learn's usual methods. Not every one has `partial_fit` or stages."
    return [*parts, "## Methods", about, table(["Name", "What it is"], method_rows())]


def commands() -> list[str]:
    def rows(actions: list[argparse.Action]) -> list[list[str]]:
        return [[f"`{usage(action)}`", action.help or ""] for action in actions]

    shared, parts = ("help", "json", "debug"), []
    reading: list[argparse.Action] = []
    for name, parser in verbs().items():
        own = [action for group in parser._action_groups if group.title == "reading" for action in group._group_actions]
        reading = own or reading
        listed = [action for action in parser._actions if action not in own and action.dest not in shared]
        about = inspect.cleandoc(parser.description)
        if own:
            about += " It also takes the [reading options](#reading-options)."
        parts += [f"## bnens {name}", about, table(["Argument", "Meaning"], rows(listed))]
    about = (
        "Results go to standard output; notices, warnings and progress bars to standard error. "
        "Bad input exits with 2. "
        "Every verb takes `--json`, and `--debug` for a traceback. "
        "Commands use every core, and repeat exactly unless "
        "`--seed` changes.\n\n`--set` takes a TOML value or a plain word, and goes to each model that has "
        "the argument: "
        "`k=3`, `features=[a,b,c]`, `'prior={type=\"BDeu\"}'`. The samples are "
        + ", ".join(f"`sample:{name}`" for name in bnens.datasets.SAMPLES)
        + "."
    )
    rules = "Each is found from the file unless it is given; see [the rules](files.md)."
    return ["# Commands", about, *parts, "## Reading options", rules, table(["Option", "Meaning"], rows(reading))]


def pages() -> dict[str, str]:
    made = {"catalogue.md": catalogue(), "api.md": api(), "commands.md": commands()}
    return {name: "\n\n".join([title, NOTE, *rest]) + "\n" for name, (title, *rest) in made.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
