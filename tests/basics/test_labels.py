"""Small shared rules: how a number is written, and which class a label or a rarity picks."""

import numpy as np
import pytest

from bnens._basics.labels import find_class, format_number, rarer_class
from bnens.exceptions import ParameterError


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (518476, "518,476"),
        (5305630.0, "5,305,630"),
        (-1234.56789, "-1,234.57"),
        (0.000125, "0.000125"),
        (100.0, "100"),
        (-0.0, "0"),
        (3e-9, "3e-09"),
        (np.inf, "inf"),
    ],
)
def test_numbers_have_no_exponent_unless_extreme(value, text):
    assert format_number(value) == text


def test_a_class_is_found_by_its_value_or_its_text():
    assert find_class("positive", "1", [0, 1]) == 1
    assert find_class("positive", np.int64(0), [0, 1]) == 0
    assert find_class("positive", "True", [False, True]) == 1
    with pytest.raises(ParameterError, match="'maybe', which is not a class"):
        find_class("positive", "maybe", ["no", "yes"])


def test_the_rarer_of_two_equal_classes_is_the_last():
    assert rarer_class(np.array([3.0, 7.0])) == 0
    assert rarer_class(np.array([5.0, 5.0])) == 1
