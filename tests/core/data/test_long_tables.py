"""Long tables take shortcuts. Each must give what the plain path gives on the same rows in short pieces."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bnens
from bnens._core.data.number_codes import LONG
from bnens._estimators.training import seeded

N_ROWS = 2 * LONG + 37


def long_table(form, n_classes):
    random = np.random.default_rng(n_classes)
    y = random.integers(n_classes, size=N_ROWS)
    sizes = [2, 5, 5, 3, 40, 5, 2]
    codes = np.column_stack([(y * (random.random(N_ROWS) < 0.4) + random.integers(2, size=N_ROWS)) % n for n in sizes])
    codes[:, 4] = random.integers(40, size=N_ROWS)
    gappy = np.where(random.random(codes.shape) < 0.15, np.nan, codes)
    tables = {
        "integers": lambda: codes,
        "gaps": lambda: gappy,
        "odd numbers": lambda: pd.DataFrame(codes * [1, -1, 0.5, 20_000, 1, 1, 1]),
        "strings": lambda: pd.DataFrame(gappy).map("v{}".format, na_action="ignore").astype("string"),
        "categories": lambda: pd.DataFrame(gappy).astype("category"),
        "measures": lambda: gappy + random.normal(0, 0.3, codes.shape),
    }
    return tables[form](), y


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("form", ["integers", "gaps", "odd numbers", "strings", "categories", "measures"])
@pytest.mark.parametrize("card", ["nb", "tan", "aode", "irsade"])
def test_shortcuts_change_nothing(card, form, n_classes):
    X, y = long_table(form, n_classes)
    categories = "auto" if form == "measures" else "all"
    # Chunks equal one fit only where the available rows are counted, and not under EM.
    model = seeded(bnens.from_card(card, categorical_features=categories, missing="available"), 0)
    whole, pieces = clone(model).fit(X, y), [slice(start, start + 500) for start in range(0, N_ROWS, 500)]
    for rows in pieces:
        model.partial_fit(X[rows], y[rows], schema=whole.schema_)
    expected = np.exp(np.concatenate([model.predict_log_proba(X[rows]) for rows in pieces]))
    np.testing.assert_allclose(whole.predict_proba(X), expected, rtol=1e-9)
    np.testing.assert_allclose(whole.predict_proba(X[:3]), expected[:3], rtol=1e-9)


@pytest.mark.parametrize("form", ["integers", "gaps", "odd numbers", "strings"])
def test_levels_and_pair_counts_equal_pandas(form):
    X, y = long_table(form, 3)
    model, frame = bnens.TANClassifier(categorical_features="all").fit(X, y), pd.DataFrame(X)
    names = model.schema_.features
    for position, column in enumerate(model.schema_.columns):
        assert list(column.levels) == sorted(frame[position].dropna().unique())
    for first, second in [(0, 1), (1, 2), (0, 6), (3, 4)]:
        expected = frame.assign(y=y).groupby(["y", first, second], dropna=False).size()
        table = model.counts_.table(names[first], names[second])
        assert table[table > 0].tolist() == expected.tolist()
