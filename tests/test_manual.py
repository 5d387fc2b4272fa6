"""The pages of the manual: their code runs, and their outputs, pictures and links are true."""

import re
import runpy
from decimal import Decimal

import pytest

from bnens import plots
from docs.page_runner import PICTURES, Page, all_pages
from tests.helpers import ROOT

PAGES = all_pages()
WITH_CODE = [page for page in PAGES if page.code or page.has_outputs]
MOST_PICTURE_BYTES = 100_000
# A CSV file has every digit of a probability, and the later ones differ between machines.
MOST_DECIMALS = 6

# A number that rounding may have moved. A lone digit, or digits in a name such as class_10, is a label.
NUMBER = r"-?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+\.\d*|\d\d+)"
# Spaces and the rules of a table, whose lengths follow the columns' widths, are left out.
TOKEN = re.compile(rf"{NUMBER}|\w+|[^\s─]")


def is_same_token(shown, printed):
    if not (re.fullmatch(NUMBER, shown) and re.fullmatch(NUMBER, printed)):
        return shown == printed
    first, second = Decimal(shown.replace(",", "")), Decimal(printed.replace(",", ""))
    last_place = min(first.as_tuple().exponent, second.as_tuple().exponent)
    last_place = max(last_place, -MOST_DECIMALS)
    return abs(first - second) <= Decimal(10) ** last_place


def is_current(shown, printed):
    """Whether two outputs differ only in spacing, or by one in the last digit of a number."""
    shown_tokens, printed_tokens = TOKEN.findall(shown), TOKEN.findall(printed)
    return len(shown_tokens) == len(printed_tokens) and all(map(is_same_token, shown_tokens, printed_tokens))


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("auc  0.912\n─────", "auc 0.913\n───\n", True),
        ("[0.5  0.001]", "[0.499 -0.000]", True),
        ("12,999 rows", "13,000 rows", True),
        ("1,0.95530154409,yes", "1,0.95530154471,yes", True),
        ("0.95530154409", "0.95531154409", False),
        ("auc 0.912", "auc 0.914", False),
        ("0.5", "0.41", False),
        ("0.25", "-0.25", False),
        ("[0, 1]", "[1, 1]", False),
        ("class_10", "class_11", False),
        ("yes", "yes no", False),
        ("", "yes", False),
    ],
)
def test_only_spacing_and_rounding_are_forgiven(shown, printed, expected):
    assert is_current(shown, printed) == expected


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_code_runs_and_gives_what_the_page_shows(page, tmp_path):
    if reason := page.reason_to_skip():
        pytest.skip(reason)
    for output in page.run(tmp_path):
        advice = f"Run python docs/redraw.py {page.name}, and reread the text around this:\n{output.printed}"
        assert is_current(output.shown, output.printed), advice
    assert page.own_pictures <= {path.name for path in tmp_path.glob("*.png")}


def test_each_picture_is_drawn_by_one_page_and_none_is_left_over():
    drawn = sorted(name for page in PAGES for name in page.own_pictures)
    shown = sorted({name for page in PAGES for name in page.shown_pictures})
    assert drawn == shown
    assert sorted(path.name for path in PICTURES.iterdir()) == shown


def test_pictures_are_small():
    assert not [path.name for path in PICTURES.iterdir() if path.stat().st_size > MOST_PICTURE_BYTES]


@pytest.mark.parametrize("name", plots.__all__)
def test_the_gallery_shows_every_plot(name):
    gallery = Page(ROOT / "docs/gallery.md")
    section = re.search(rf"^### {name}\n(.*?)^##", gallery.text, flags=re.DOTALL | re.MULTILINE)
    assert section, f"Give {name} a section in docs/gallery.md."
    picture = re.search(rf'plots\.{name}\(.*savefig\("(.*?)"', section[1])
    assert picture
    assert f"(pictures/{picture[1]})" in section[1]


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "Run make docs."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.text, flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", text):
        target = page.path.parent / file if file else page.path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
