"""Made-up messages."""

import numpy as np
import pandas as pd

WORDS = [first + last for first in ("ba", "do", "ki", "lu", "me", "so") for last in ("ran", "tel", "vix", "mon", "pa")]


def sentences(n_rows, fewest=4, most=12, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(fewest, most + 1))) for _ in range(n_rows)]


def tickets(n_rows=300):
    """Messages whose last word gives their class away nine times in ten, and a column that says nothing."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=n_rows)
    clues = np.array(["refund", "crash"])[y ^ (random.random(n_rows) < 0.1)]
    texts = [f"{text} {clue}" for text, clue in zip(sentences(n_rows), clues, strict=True)]
    plans = random.choice(["free", "paid"], n_rows)
    return pd.DataFrame({"body": texts, "plan": plans, "team": np.array(["billing", "support"])[y]})
