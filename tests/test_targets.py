"""The list of slow tests. If it named a test that is gone, that test's successor would slow `make test` unnoticed."""

import pytest

from tests.conftest import SLOW
from tests.helpers import ROOT

FILES = {
    path.relative_to(ROOT / "tests").as_posix(): path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py")
}


@pytest.mark.parametrize("start", [start for kind in SLOW.values() for start in kind])
def test_each_slow_pattern_names_some_test(start):
    assert any(name.startswith(start) or f"def {start}" in text for name, text in FILES.items())
