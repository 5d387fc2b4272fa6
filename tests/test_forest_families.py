"""The tools, on a boosted forest that holds Gaussian members and on the cards made of its families."""

import copy
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import interop, plots, queries
from bnens.exceptions import FittingWarning, ModelFileError, ParameterError, StructureError
from bnens.report import write_report
from tests.core.learners.test_mixtures import leaves_of, rings
from tests.report.pages import words

X, y, _ = rings(800, 0)
# Far from standard units, with a category and some blanks.
X = (100 * X + 1000).assign(kind=np.where(y ^ (np.arange(len(y)) % 3 == 0), "a", "b"))
X.loc[::20, "x1"] = np.nan


@pytest.fixture(scope="module")
def model():
    model = bnens.BoostedForestClassifier(5, families=["gaussian", "mixture"], max_rounds=0, random_state=0).fit(X, y)
    assert "cluster" in model.networks_[0].structure.features
    return model


def test_a_query_of_the_class_is_a_prediction(model):
    for own in (model, model.networks_[0], bnens.DecisionClassifier.from_fitted(model, class_prior=[0.2, 0.8])):
        np.testing.assert_allclose(queries.query(own, "y", X.iloc[1]), own.predict_proba(X[1:2])[0])
    unasked = X[1:2].assign(x0=np.nan)  # it had no blanks, so this is summed out
    np.testing.assert_allclose(queries.query(model, "y", X.iloc[1].drop("x0")), model.predict_proba(unasked)[0])


@pytest.mark.parametrize(
    "tool",
    [
        lambda network: queries.impute(network, X),
        lambda network: queries.simulate(network, 3),
        lambda network: queries.query(network, network.structure.features[-1]),
        lambda network: queries.log_density(network, X),
        lambda network: interop.to_evidence(network, X),
        lambda network: interop.export(network, "network.bif"),
        lambda network: interop.export(network, "network.sql"),
        lambda network: bnens.NaiveBayesClassifier().partial_fit(X, y, schema=network.schema),
        queries.most_probable,
        interop.to_pgmpy,
        interop.to_pgmpy_gaussian,
    ],
)
def test_standard_values_never_pass_for_raw_ones(model, tool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ParameterError, match=r"in standard units.*gaussian_network"):
        tool(model.networks_[0])


def test_gaussian_members_are_tried_where_the_forest_finds_nothing():
    points, labels, _ = rings(600, 0)
    model = bnens.BoostedForestClassifier(5, max_rounds=0, random_state=0)
    model.fit(points, labels, groups=np.arange(600) % 50)
    assert model.family_weights_["discrete"] == 0
    assert model.held_out_log_loss_ < 0.55


@pytest.mark.parametrize("families", ["linear", ["gaussian", "mixture"]])
def test_with_no_rounds_whole_numbers_with_no_order_are_read_as_levels(families):
    random = np.random.default_rng(0)
    stores = pd.DataFrame({"store": random.integers(0, 40, 2000)})
    labels = random.logistic(size=2000) < 2 * random.normal(size=40)[stores["store"]]
    model = bnens.BoostedForestClassifier(families=families, max_rounds=0, random_state=0)
    as_codes, as_text = (model.fit(table, labels).held_out_log_loss_ for table in (stores, stores.astype(str)))
    assert as_codes < as_text + 0.02


def test_what_no_round_would_learn_is_not_dropped_silently():
    linear = bnens.BoostedForestClassifier(families="linear", max_rounds=0)
    with pytest.warns(FittingWarning) as caught:
        linear.fit(X, y, groups=np.arange(len(y)) % 3)
    assert "only 3 groups" in str(caught[0].message)
    with pytest.raises(ParameterError, match="`max_rounds` is 0"):
        linear.set_params(monotone={"x0": 1}).fit(X, y)


def test_a_pictures_title_says_which_networks_it_has(model):
    assert "boosting" not in plots.plot_structure(model).get_title("left")
    mixed = bnens.BoostedForestClassifier(5, max_rounds=0, random_state=0).fit(X, y)
    assert "5 discrete networks" in plots.plot_structure(mixed).get_title("left")


@pytest.mark.parametrize(
    ("part", "field", "change"),
    [
        ("components", "labels", lambda labels: labels[::-1]),
        ("components", "labels", lambda labels: labels + 1),
        ("components", "labels", lambda labels: labels.astype(float)),
        ("components", "weights", lambda weights: weights[1:]),
        ("components", "weights", lambda weights: -weights),
        ("components", "means", lambda means: means[:, 1:]),
        ("components", "means", lambda means: means * np.nan),
        ("components", "roots", lambda roots: np.tile(roots, (2, 1, 1))),
        ("components", "roots", lambda roots: roots[0]),
        ("components", "roots", lambda roots: 0 * roots),
        ("numbers", "positions", lambda positions: (*positions[:-1], 99)),
        ("numbers", "positions", lambda positions: (-1, *positions[1:])),
        ("numbers", "positions", lambda positions: positions[1:]),
        ("numbers", "values", lambda values: (values[0][1:], *values[1:])),
    ],
)
def test_an_altered_mixture_never_reaches_a_kernel(model, part, field, change, tmp_path):
    altered = copy.deepcopy(model)
    own = getattr(leaves_of(altered)[0], part)
    object.__setattr__(own, field, change(getattr(own, field)))
    bnens.save(altered, tmp_path / "model")
    with pytest.raises(ModelFileError, match="damaged"):
        bnens.load(tmp_path / "model")


def test_mixtures_are_no_sql(model, tmp_path):
    with pytest.raises(StructureError, match="cannot be written as SQL"):
        interop.export(model, tmp_path / "score.sql")


@pytest.mark.parametrize("has_rule", [False, True])
def test_inspect_and_the_report_give_each_familys_weight(model, has_rule, run):
    bnens.save(bnens.DecisionClassifier.from_fitted(model, threshold=0.3) if has_rule else model, "model.bnens")
    weights = model.family_weights_
    assert json.loads(run("inspect", "model.bnens", "--json").out)["family_weights"] == weights.to_dict()
    run("report", "model.bnens", "-o", "report.html")
    for shown in (run("inspect", "model.bnens").out, re.sub("<[^>]*>", " ", Path("report.html").read_text("utf-8"))):
        text = " ".join(shown.split())
        assert f"mixture {weights['mixture']:.2f} Gaussian clusters" in text
        assert f"linear {weights['linear']:.2f} a table for each category" in text
        assert "gaussian 0.00 one normal distribution in each class (left out)" in text
        assert "discrete 0.00" not in text
    assert "'cluster' is no column" in run("inspect", "model.bnens").out


def test_fit_gives_the_weights(run):
    pd.concat([X, y], axis=1).to_csv("table.csv", index=False)
    arguments = ("fit", "table.csv", "--target", "y", "--model", "linear", "-o", "model.bnens")
    weights = json.loads(run(*arguments, "--json").out)["family_weights"]
    assert weights == bnens.load("model.bnens").family_weights_.to_dict()
    assert f"linear {weights['linear']:.2f} a logistic regression" in " ".join(run(*arguments).out.split())


def test_a_model_that_was_saved_without_weights_shows_none(run):
    path = Path(__file__).parent / "format_2" / "boosted_forest.bnens"
    assert "Families" not in run("inspect", path).out
    assert "family_weights" not in json.loads(run("inspect", path, "--json").out)
    run("report", path, "-o", "report.html")
    assert "Families" not in words("report.html")


@pytest.mark.slow
def test_a_report_with_rows_has_the_families(model, tmp_path):
    write_report(X, y, tmp_path / "report.html", models={"mixtures": model, "nb": "nb"}, cv=2)
    assert "mixtures adds up networks of these families" in words(tmp_path / "report.html")


def test_the_effects_of_one_mixture_need_no_column_for_its_latent_variable(model):
    network = next(own for own in model.networks_ if "cluster" in own.structure.features)
    name = network.structure.features[-1]
    assert set(bnens.effects(network, X[:200], feature=name)["feature"]) == {name}
