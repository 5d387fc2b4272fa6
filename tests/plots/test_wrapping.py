"""Labels that take several lines."""

import pytest

from bnens.plots._style import wrapped


@pytest.mark.parametrize("value", ["0.8529", "-9", "-1,204.5", "2025-07-13"])
def test_a_number_is_not_broken(value):
    for width in range(10, 30):
        assert value in wrapped(f"radius error = {value}", width)


def test_a_name_is_broken_at_its_punctuation():
    assert wrapped("capital-gain.last_year", 9) == "capital-\ngain.\nlast_year"
