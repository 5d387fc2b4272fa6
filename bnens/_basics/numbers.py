"""Numbers as they are written for a reader, in pages, pictures and messages."""

import math

import numpy as np

# Past these sizes the zeros are harder to count than an exponent is to read.
_SMALLEST_PLAIN = 1e-6
_LARGEST_PLAIN = 1e15


def format_number(value: float, digits: int = 6) -> str:
    """With commas between thousands, all its whole digits, and otherwise at most `digits` significant ones."""
    size = abs(float(value))
    if size == 0:
        return "0"
    if not _SMALLEST_PLAIN <= size < _LARGEST_PLAIN:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(np.log10(size)))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
