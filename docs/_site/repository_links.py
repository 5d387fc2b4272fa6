"""A Sphinx extension that makes the Markdown's links out of docs/ lead to pages of the site.

The README becomes the front page, the changelog a page, and examples/ and models/ each a page that lists its files in
full. A link to any other file of the repository becomes a download, which MyST does by itself.
"""

import os
import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
README, CHANGELOG = ROOT / "README.md", ROOT / "CHANGELOG.md"
COPIES = DOCS / "_copies"
# For each listed folder: its page's title, and its files' suffix and language.
LISTINGS = {"examples": ("Example scripts", ".py", "python"), "models": ("Card files", ".toml", "toml")}
CODE_OR_LINK = re.compile(r"```.*?```|`[^`]*`|\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)]*)?\)", re.DOTALL)


def write_pages(app: Sphinx) -> None:
    shutil.rmtree(COPIES, ignore_errors=True)
    COPIES.mkdir()
    shutil.copy(CHANGELOG, COPIES / "changelog.md")
    for folder, (title, suffix, language) in LISTINGS.items():
        parts = [f"{title}\n{'=' * len(title)}", f"These are the files of ``{folder}/`` in the repository."]
        for file in sorted((ROOT / folder).glob(f"*{suffix}")):
            parts.append(f".. _{folder}/{file.name}:\n\n{file.name}\n{'-' * len(file.name)}")
            parts.append(f".. literalinclude:: ../../{folder}/{file.name}\n   :language: {language}")
        (COPIES / f"{folder}.rst").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def redirected(text: str, written_in: Path, shown_in: Path) -> str:
    """Markdown that was written in one folder, with its links as a page in another folder of the site needs them."""

    def redirect(match: re.Match[str]) -> str:
        if match["path"] is None:
            return match[0]
        target = (written_in / match["path"]).resolve()
        listed = [ROOT / folder for folder in LISTINGS]
        if target.parent in listed:
            return f"](#{target.parent.name}/{target.name})"
        if target in listed:
            target = COPIES / f"{target.name}.rst"
        elif target == README:
            target = DOCS / "index.md"
        elif target == CHANGELOG:
            target = COPIES / "changelog.md"
        return f"]({Path(os.path.relpath(target, shown_in)).as_posix()}{match['anchor'] or ''})"

    return CODE_OR_LINK.sub(redirect, text)


def front_page(index: str) -> str:
    """The README with docs/index.md's text ahead of its first section, and then the site's navigation."""
    readme = redirected(README.read_text(encoding="utf-8"), ROOT, DOCS)
    opening, mark, sections = readme.partition("\n## ")
    navigation = (DOCS / "_site" / "navigation.rst").read_text(encoding="utf-8")
    return f"{opening}\n#{index}{mark}{sections}\n```{{eval-rst}}\n{navigation}```\n"


def redirect_page(app: Sphinx, page: str, source: list[str]) -> None:
    path = Path(app.env.doc2path(page))
    if page in ("search", "genindex", "py-modindex"):
        raise ExtensionError(f"Rename {path.name}: Sphinx would overwrite its page with one of its own.")
    if path.suffix == ".md":
        source[0] = redirected(source[0], path.parent, path.parent)
    if page == "index":
        source[0] = front_page(source[0])


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", redirect_page)
