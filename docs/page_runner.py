"""Run the code of a page of the manual. The tests and docs/redraw.py share this.

A page's `python`, `sh` and `toml` blocks run in order, in one folder. An `output` block holds what the block before it
prints. Blocks of any other language are not run.
"""

import contextlib
import io
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib import pyplot

import bnens
import bnens.cli

ROOT = Path(__file__).resolve().parents[1]
PICTURES = ROOT / "docs" / "pictures"
SHARED = Path(os.environ.get("BNENS_SHARED", ROOT.parent / "shared")).resolve()

# Files that a page asks its reader to download, and the public tables that they are written from.
_DOWNLOADS = {"bank.csv": SHARED / "tables" / "bank.parquet"}
_BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<text>.*?)^```$", flags=re.DOTALL | re.MULTILINE)
_PICTURE = re.compile(r"!\[[^\]]*\]\([^)]*?([^/)]+\.png)\)")
_RUNNABLE = ("python", "sh", "toml")
_COMPILING_NOTE = re.compile(r"^note: Compiling kernels.*\n", flags=re.MULTILINE)


@dataclass(frozen=True)
class Output:
    """An `output` block: its place in the page's text, what it shows, and what the code prints now."""

    start: int
    end: int
    shown: str
    printed: str


class Page:
    """A Markdown file, as it is when this is made."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.name = self.path.relative_to(ROOT).as_posix()
        self.text = self.path.read_text("utf-8")
        self._blocks = list(_BLOCK.finditer(self.text))
        self.code = "".join(block["text"] for block in self._blocks if block["language"] in _RUNNABLE)
        self.has_outputs = any(block["language"] == "output" for block in self._blocks)
        self.shown_pictures = set(_PICTURE.findall(self.text))
        # A page may also show a picture that another page draws.
        self.own_pictures = self.shown_pictures & set(re.findall(r"[\w-]+\.png", self.code))
        self._downloads = {name: table for name, table in _DOWNLOADS.items() if name in self.code}

    def reason_to_skip(self) -> str | None:
        """Why the page cannot run here, if it needs a table that is absent."""
        for name, table in self._downloads.items():
            if not table.exists():
                return f"{name} is written from {table}, which is absent; set BNENS_SHARED to the folder with tables/"
        return None

    def run(self, folder: Path) -> list[Output]:
        """Run the blocks in an empty folder, where the pictures that they save are left."""
        for name, table in self._downloads.items():
            pd.read_parquet(table).to_csv(folder / name, index=False)

        outputs = []
        names: dict[str, object] = {"__name__": "manual"}
        printed = None
        with contextlib.chdir(folder), _scratch_figures():
            for block in self._blocks:
                if block["language"] == "output":
                    if printed is None:
                        raise ValueError(f"{self.name} has an output block that follows no code.")
                    outputs.append(Output(*block.span("text"), shown=block["text"], printed=printed))
                printed = self._run_block(block, names) if block["language"] in _RUNNABLE else None
        return outputs

    def _run_block(self, block: re.Match[str], names: dict[str, object]) -> str:
        """What a block prints, without spaces at the ends of lines or blank lines at the end."""
        stream = io.StringIO()
        with contextlib.redirect_stdout(stream):
            if block["language"] == "python":
                # With these blank lines, a traceback gives the line of the page.
                padding = "\n" * self.text.count("\n", 0, block.start("text"))
                exec(compile(padding + block["text"], self.path, "exec"), names)
            elif block["language"] == "sh":
                for line in block["text"].replace("\\\n", " ").splitlines():
                    print(_run_command(line), end="")
            else:
                Path("card.toml").write_text(block["text"], encoding="utf-8")
                bnens.from_card("card.toml")
        return "".join(f"{line.rstrip()}\n" for line in stream.getvalue().rstrip().splitlines())


def all_pages() -> list[Page]:
    """The README and every page under docs/, but not what a build leaves there."""
    paths = [path for path in sorted(ROOT.glob("docs/**/*.md")) if not _is_built(path)]
    return [Page(path) for path in [ROOT / "README.md", *paths]]


def _is_built(path: Path) -> bool:
    folders = path.relative_to(ROOT).parts[:-1]
    return any(folder == "build" or folder.startswith(("_", ".")) for folder in folders)


@contextlib.contextmanager
def _scratch_figures() -> Iterator[None]:
    """Draw without a screen, and leave no figure or style to the next page."""
    mpl.use("agg")
    try:
        with mpl.rc_context({"figure.max_open_warning": 0}):
            yield
    finally:
        pyplot.close("all")


def _run_command(line: str) -> str:
    """What a terminal would show for a line, notes included. A `make` target is only looked up, since CI runs it."""
    words = shlex.split(line, comments=True)
    if not words:
        return ""
    program, *arguments = words
    if program == "make":
        if f"\n{arguments[0]}:" not in (ROOT / "Makefile").read_text("utf-8"):
            raise ValueError(f"The Makefile has no target for: {line}")
        return ""
    if program != "bnens":
        raise ValueError(f"An sh block holds only bnens and make. Put this in a text or console block: {line}")

    stream = io.StringIO()
    with contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
        status = bnens.cli.main(arguments)
    if status != 0:
        raise RuntimeError(f"{line}\n{stream.getvalue()}")
    return _COMPILING_NOTE.sub("", stream.getvalue())
