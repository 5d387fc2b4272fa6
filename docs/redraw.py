"""Run pages of the manual, rewrite their output blocks, and write their pictures to docs/pictures/."""

import argparse
import sys
import tempfile
from pathlib import Path

from page_runner import PICTURES, Page, all_pages
from PIL import Image


def redraw(page: Page) -> None:
    with tempfile.TemporaryDirectory() as folder:
        outputs = page.run(Path(folder))
        for name in page.own_pictures:
            _write_small(Path(folder) / name, PICTURES / name)

    text = page.text
    for output in reversed(outputs):  # from the end, so that the earlier places stay true
        text = text[: output.start] + output.printed + text[output.end :]
    if text != page.text:
        page.path.write_text(text, encoding="utf-8", newline="\n")
    print(f"{page.name}: {len(outputs)} outputs, {len(page.own_pictures)} pictures")


def _write_small(source: Path, destination: Path) -> None:
    """A plot looks the same in 256 colors, at about a third of the size."""
    with Image.open(source) as picture:
        reduced = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    reduced.save(destination, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, metavar="PAGE", help="default: all with outputs or pictures")
    pages = [Page(path) for path in parser.parse_args().pages]
    if not pages:
        pages = [page for page in all_pages() if page.has_outputs or page.own_pictures]

    for page in pages:
        if reason := page.reason_to_skip():
            print(f"{page.name}: skipped. {reason}.", file=sys.stderr)
        else:
            redraw(page)


if __name__ == "__main__":
    main()
