from docs.page_runner import Page
from tests.helpers import ROOT
from tests.test_manual import is_current


def test_the_posterior_tutorial_gives_what_it_shows(tmp_path):
    """It is here because these tests also run under the other generation of ArviZ."""
    page = Page(ROOT / "docs/tutorials/posterior.md")
    outputs = page.run(tmp_path)
    assert outputs
    for output in outputs:
        assert is_current(output.shown, output.printed), output.printed
    assert {path.name for path in tmp_path.glob("*.png")} == page.shown_pictures
