"""Ordered levels and ordered classes keep their order wherever they are shown."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from scipy.special import expit

import bnens
from bnens.cli import main

GRADES = ["low", "medium", "high"]
SIZES = ["S", "M", "L", "XL"]


@pytest.fixture
def graded():
    random = np.random.default_rng(0)
    size = random.integers(4, size=300)
    grade = (size % 3 + (random.random(300) < 0.3)) % 3
    X = pd.DataFrame({"size": pd.Categorical.from_codes(size, SIZES, ordered=True), "x": random.normal(size=300)})
    yield X, pd.Series(pd.Categorical.from_codes(grade, GRADES, ordered=True), name="grade")
    pyplot.close("all")


def texts(ticks):
    return [tick.get_text() for tick in ticks]


def test_every_ordered_column_gives_the_order_and_classes_stay_sorted(graded):
    X, y = graded
    for labels in (
        y,
        pl.Series(y.tolist(), dtype=pl.Enum(GRADES)),
        pa.array(y),
        pd.array(y, pd.ArrowDtype(pa.array(y).type)),
    ):
        model = bnens.NaiveBayesClassifier().fit(X, labels)
        assert model.schema_.class_order == tuple(GRADES)
        assert list(model.classes_) == sorted(GRADES)
    plain = bnens.NaiveBayesClassifier().fit(X, y.cat.as_unordered())
    assert plain.schema_.class_order == ()
    np.testing.assert_array_equal(plain.predict_proba(X), model.predict_proba(X))


def test_tables_and_pictures_keep_both_orders_after_saving(graded, tmp_path):
    X, y = graded
    bnens.save(bnens.NaiveBayesClassifier().fit(X, y), tmp_path / "model.bnens")
    model = bnens.load(tmp_path / "model.bnens")
    effects = bnens.effects(model, X, "size")
    assert (list(effects["class"].unique()), list(effects["value"].unique())) == (GRADES, SIZES)
    assert texts(bnens.plots.plot_effect(model, X, "size").get_yticklabels()) == SIZES
    ax = bnens.plots.plot_table(model, "size")
    assert (texts(ax.get_yticklabels()), texts(ax.get_xticklabels())) == (GRADES, SIZES)
    assert texts(bnens.plots.plot_table(model, "grade").get_xticklabels()) == GRADES
    ax = bnens.plots.plot_confusion(y, np.full(len(y), "low"))
    assert texts(ax.get_yticklabels()) == texts(ax.get_xticklabels()) == GRADES
    assert [text for text in texts(ax.texts) if text] == [str((y == grade).sum()) for grade in GRADES]


def test_a_file_gives_its_order_to_the_command_line(graded, tmp_path, capsys):
    X, y = graded
    data, path, out = (str(tmp_path / name) for name in ("rows.parquet", "model.bnens", "out.csv"))
    X.join(y).to_parquet(data)
    assert not main(["fit", data, "--target", "grade", "--model", "nb", "-o", path])
    model = bnens.load(path)
    assert model.schema_["size"].is_ordered
    assert not main(["inspect", path])
    assert "low, medium, high" in capsys.readouterr().out
    assert not main(["predict", path, data, "-o", out])
    predictions = pd.read_csv(out)
    assert list(predictions)[1:] == [f"p_{grade}" for grade in GRADES]
    np.testing.assert_allclose(predictions["p_high"], model.predict_proba(X)[:, 0], atol=1e-4)


@pytest.mark.parametrize(("effect", "ratio"), [(np.linspace(-1.5, 1.5, 20), 0.85), (np.tile([-1.5, 1.5], 10), 1.2)])
@pytest.mark.parametrize("card", ["boosted_forest", "scorecard"])
def test_an_order_helps_where_the_effect_follows_it_and_costs_little_elsewhere(card, effect, ratio):
    errors = {True: 0.0, False: 0.0}
    for seed in range(3):
        random = np.random.default_rng(seed)
        codes = random.integers(20, size=300)
        y = random.random(300) < expit(effect[codes])
        for ordered in errors:
            levels = pd.CategoricalDtype([f"level {code}" for code in range(20)], ordered)
            model = bnens.from_card(card, random_state=0)
            model.fit({"level": pd.Categorical.from_codes(codes, dtype=levels)}, y)
            errors[ordered] += np.abs(model.predict_proba({"level": levels.categories})[:, 1] - expit(effect)).mean()
    assert errors[True] < ratio * errors[False], errors
