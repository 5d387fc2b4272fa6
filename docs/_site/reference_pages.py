"""A Sphinx extension that writes the reference pages from the docstrings, and links public names to them."""

import inspect
import shutil
from collections import defaultdict
from functools import cache
from typing import Any

from docutils import nodes
from generate import own_members, public_names, signature
from sphinx import addnodes
from sphinx.application import Sphinx

FROM_SCIKIT_LEARN = "It is a scikit-learn estimator, so it also has `get_params`, `set_params` and the like."


def entry(name: str, value: Any) -> str:
    """The reStructuredText that documents one public name."""
    if not callable(value):
        return f".. py:data:: {name}\n\n   ``{value!r}``"
    if not inspect.isclass(value):
        return f".. autofunction:: {name}"
    if issubclass(value, Exception):
        return f".. autoexception:: {name}"
    lines = [f".. autoclass:: {name}"]
    if hasattr(value, "get_params"):
        lines += ["", f"   {FROM_SCIKIT_LEARN}"]
    for key, member in own_members(value).items():
        directive = "automethod" if callable(member) else "autoproperty"
        lines += ["", f"   .. {directive}:: {key}"]
    return "\n".join(lines)


def pages() -> dict[str, str]:
    """A page for each name of the package itself, and one for each of its modules."""
    parts: dict[str, list[str]] = {}
    for module, name, value in public_names():
        if module == "bnens":
            parts[f"bnens.{name}"] = [f"{name}\n{'=' * len(name)}", ".. currentmodule:: bnens", entry(name, value)]
        else:
            opening = [f"{module}\n{'=' * len(module)}", f".. automodule:: {module}"]
            parts.setdefault(module, opening).append(entry(name, value))
    return {page: "\n\n".join(texts) + "\n" for page, texts in parts.items()}


def write_pages(app: Sphinx) -> None:
    folder = app.srcdir / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for page, text in pages().items():
        (folder / f"{page}.rst").write_text(text, encoding="utf-8")


def list_pages(app: Sphinx, page: str, source: list[str]) -> None:
    """Put the reference pages under the API's index in the sidebar."""
    if page == "api":
        source[0] += "\n```{toctree}\n:hidden:\n:glob:\n\nreference/*\n```\n"


def public_signature(app: Sphinx, kind: str, name: str, value: Any, *_: Any) -> tuple[str, None] | None:
    """A class's signature without its private fields."""
    if kind == "class":
        return signature(value), None
    return None


@cache
def full_names() -> dict[str, str]:
    """The full name for each way to write a public name: `bnens.bayes.check`, `bayes.check` and `check`."""
    meanings = defaultdict(list)
    for module, name, value in public_names():
        members = own_members(value) if inspect.isclass(value) else ()
        for ending in (name, *(f"{name}.{member}" for member in members)):
            full_name = f"{module}.{ending}"
            for spelling in {full_name, full_name.removeprefix("bnens."), ending}:
                meanings[spelling].append(full_name)
        meanings[module] = [module]
    return {spelling: found[0] for spelling, found in meanings.items() if len(found) == 1}


def link_names(app: Sphinx, document: nodes.document) -> None:
    """Link each public name that stands in backticks to its entry."""
    for literal in list(document.findall(nodes.literal)):
        text = literal.astext()
        spelling = text.partition("(")[0]
        # One plain word, such as `strength` or `summary`, is as often an argument or a column.
        is_plain_word = spelling.isalpha() and spelling.islower()
        is_link = isinstance(literal.parent, nodes.reference | addnodes.pending_xref | nodes.title)
        if spelling not in full_names() or is_plain_word or is_link:
            continue
        link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=full_names()[spelling])
        literal.parent.replace(literal, link)
        link.append(literal)


def find_short_name(app: Sphinx, env: Any, link: addnodes.pending_xref, text: nodes.Element) -> nodes.Element | None:
    """Resolve a See Also entry that leaves out the package or the module."""
    full_name = full_names().get(link["reftarget"])
    if link.get("refdomain") != "py" or full_name is None:
        return None
    return env.domains["py"].resolve_xref(env, link["refdoc"], app.builder, "obj", full_name, link, text)


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", list_pages)
    app.connect("autodoc-process-signature", public_signature, priority=100)
    app.connect("doctree-read", link_names)
    app.connect("missing-reference", find_short_name)
