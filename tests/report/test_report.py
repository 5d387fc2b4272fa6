import base64
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import bnens
from bnens._estimators.access import set_row_sketch
from bnens.evaluation import compare_models
from bnens.report import write_report
from tests.helpers import ODD_NAMES, mixed_table, odd_table, shared
from tests.report.pages import pictures_text, words

OPEN = ["What to do", "Effects", "Rows explained", "Models compared", "Mistakes and calibration"]
FOLDED = ["Uncertainty", "Interactions", "Structure", "Sign decisions", "Diversity", "Columns", "Reproduce"]
OVERFLOWING = """() => [...document.querySelectorAll('body *')].filter(element => {
    const box = element.getBoundingClientRect();
    return box.right > document.documentElement.clientWidth + 1 || element.scrollWidth > element.clientWidth + 1;
}).map(element => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


def assert_sound_in(browser, path, folded=FOLDED):
    """Returns the text as the browser shows it."""
    address, problems = Path(path).resolve().as_uri(), []
    page = browser.new_context(offline=True).new_page()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith(("data:", address)) or problems.append(request.url))
    page.goto(address)
    assert page.locator("nav a").all_inner_texts() == OPEN + folded
    assert page.locator("section > details:not([open]) > summary > h2").count() == len(folded)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for width in (360, 700, 850, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert not page.evaluate(OVERFLOWING), width
    page.set_viewport_size({"width": 375, "height": 800})
    page.wait_for_function("[...document.images].every(image => image.currentSrc == image.src && image.complete)")
    for title, source, width in page.evaluate("[...document.images].map(own => [own.alt, own.src, own.clientWidth])"):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        pixels_a_point = width / float(re.search(r'width="([\d.]+)pt', svg)[1])
        sizes = [float(size) for size in re.findall(r'font(?:-size)?:[^;"]*?([\d.]+)px', svg)]
        assert np.median(sizes) * pixels_a_point >= 9, title
    assert page.evaluate("document.images.length > 9 && [...document.images].every(image => image.naturalWidth > 100)")
    assert not problems
    return page.inner_text("body")


def test_a_real_table_in_a_browser(browser, run):
    run("report", shared("data/credit.g.arff"), "--target", "class", "--costs", "bad:good=5,good:bad=1", "-o", "r.html")
    text = assert_sound_in(browser, "r.html", [*FOLDED[:2], "Scorecard", "Families", *FOLDED[2:]])
    assert "against 70.0% for always answering “bad”" in text
    assert "is the best of the 7 models by log loss" in text
    assert "Act on a row if its probability of “bad” is at least 16.7%" in text
    assert "an identifier" not in text
    assert "drifted" not in text
    assert "gives the label away" not in text
    assert Path("r.html").stat().st_size < 5e6


def test_names_stay_as_typed(browser, run):
    X, y = odd_table()
    X.assign(**{"w" * 150: y + "!" * 90}).join(y).to_csv("<t>.csv", index=False)
    run("report", "<t>.csv", "--model", "tan", "--model", "irsade")
    text = assert_sound_in(browser, "report.html")
    assert all(name in text for name in (*ODD_NAMES, y.name, "bnens report '<t>.csv' --model tan"))
    assert f"“{'w' * 150}” gives the label away" in text
    assert ODD_NAMES[1] in pictures_text("report.html")


@pytest.mark.parametrize(("metric", "name"), [(None, "log loss"), ("error", "error")])
def test_the_verdict_is_the_evaluations(metric, name, tmp_path):
    X, y = mixed_table(0)
    options = {} if metric is None else {"metric": metric}
    write_report(X, y, tmp_path / "r.html", models=["nb", "tan"], random_state=3, **options)
    summary = compare_models(["nb", "tan"], X, y, random_state=3).summary
    best = summary.loc[["nb", "tan"], metric or "log_loss"].idxmin()
    text = words(tmp_path / "r.html")
    assert f"{best} is the best of the 2 models by {name}" in text
    assert f"log loss {summary.loc[best, 'log_loss']:.3f} against {summary.loc['majority', 'log_loss']:.3f}" in text
    assert f"AUC {summary.loc[best, 'roc_auc']:.3f}" in text


@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_noise_is_not_called_a_finding(tmp_path):
    random = np.random.default_rng(0)
    write_report(random.random((100, 3)), random.integers(2, size=100), tmp_path / "r.html", models=["nb"])
    assert "do not show that the model nb tells the classes apart" in words(tmp_path / "r.html")
    assert "Get more rows" in words(tmp_path / "r.html")


@pytest.mark.parametrize("card", ["gaussian_nb", "aode", "bagged_nb", "bayesian_tan"])
def test_from_a_saved_model(card, run):
    X, y = mixed_table(0)
    frame = X.assign(y=y)
    frame[::2].to_csv("train.csv", index=False)
    frame[1::2].to_csv("test.csv", index=False)
    run("fit", "train.csv", "--model", card, "-o", "m")
    run("report", "m", "test.csv")
    error = np.mean(bnens.load("m").predict(pd.read_csv("test.csv")) != frame["y"][1::2])
    assert f"It is wrong on {error:.1%}" in words("report.html")
    if card != "bagged_nb":
        run("report", "m", "train.csv")
        assert "cross-validates its settings" in words("report.html")
    run("report", "m")
    assert "No rows were given" in words("report.html")


def test_a_leak_through_rare_codes_is_found(tmp_path):
    random, y = np.random.default_rng(0), np.arange(240) % 2
    X = pd.DataFrame({"reason": np.where(y, random.integers(60, size=240).astype(str), "none")})
    write_report(X, y, tmp_path / "r.html", models=["nb"])
    assert "“reason” gives the label away" in words(tmp_path / "r.html")


def test_training_rows_less_one_are_not_called_new(tmp_path):
    X, y = mixed_table(0)
    write_report(X[1:], y[1:], tmp_path / "r.html", models=bnens.TANClassifier().fit(X, y))
    assert "These are the model's training rows" in words(tmp_path / "r.html")


def test_a_model_that_cannot_know_its_rows_says_so(tmp_path):
    X, y = mixed_table(0)
    model = bnens.from_card("scorecard").fit(X, y == "k0")
    set_row_sketch(model, None)
    write_report(X, y == "k0", tmp_path / "r.html", models=model)
    assert "only if the model was fitted on other rows" in words(tmp_path / "r.html")
    assert "not seen" not in words(tmp_path / "r.html")


@pytest.mark.parametrize("is_fitted", [True, False])
def test_the_models_given_are_untouched(is_fitted, tmp_path):
    X, y = mixed_table(0)
    model = bnens.SubspaceADEClassifier(3)
    write_report(X, y, tmp_path / "r.html", models=model.fit(X, y) if is_fitted else [model])
    assert model.random_state is None
    assert hasattr(model, "classes_") == is_fitted


def test_weights_reach_the_cross_validation(tmp_path):
    X, y = mixed_table(0)
    weights = np.where(y == "k2", 6, 1)
    models = {"irsade": bnens.from_card("irsade", random_state=0)}
    write_report(X, y, tmp_path / "r.html", models=models, sample_weight=weights)
    error = compare_models(models, X, y, weights).summary.loc["irsade", "error"]
    text = words(tmp_path / "r.html")
    assert f"wrong on {error:.1%} of rows that it had not seen, against 25.0% for always answering “k2”" in text
    assert "A part is left out" not in text


def test_weights_reach_a_fitted_models_scores(tmp_path):
    X, y = mixed_table(0)
    weights = np.random.default_rng(0).integers(4, size=60)
    model = bnens.SubspaceADEClassifier(3, random_state=0).fit(X[:60], y[:60])
    error = 1 - model.score(X[60:], y[60:], weights)
    write_report(X[60:], y[60:].where(weights > 0), tmp_path / "r.html", models=model, sample_weight=weights)
    text = words(tmp_path / "r.html")
    assert f"It is wrong on {error:.1%}" in text
    assert f"together on {error:.1%}" in text
    assert all(weights[int(row) - 1] for row in re.findall(r": row (\d+)", text))


@pytest.mark.parametrize("card", ["nb", "gaussian_nb"])
def test_weighted_training_rows_are_recognized(card, tmp_path):
    X, y = mixed_table(0)
    weights = 1 + np.arange(len(y)) % 3
    write_report(X, y, tmp_path / "r.html", models=bnens.from_card(card).fit(X, y, weights), sample_weight=weights)
    assert "cross-validates its settings" in words(tmp_path / "r.html")


def test_a_column_of_one_level_is_marked(tmp_path):
    X, y = mixed_table(0)
    write_report(X[["n0"]].assign(constant="u"), y, tmp_path / "r.html", models=["tan"])
    assert "constantcategories, not used" in words(tmp_path / "r.html")
    assert "tan does not use 1 of the 2 features. Its answers do not depend on “constant”" in words(tmp_path / "r.html")
    assert "depends on the class alone" in words(tmp_path / "r.html")


def test_a_pruned_ade_has_its_decisions(run):
    model = bnens.PrunedEnsembleClassifier(bnens.SubspaceADEClassifier(6), 2, random_state=0).fit(*mixed_table(0))
    bnens.save(model, "m")
    run("report", "m")
    text = words("report.html")
    assert "Sign decisions of m" in text
    assert "Pruning kept 2 of 6 members" in text
    assert re.search(r"The sign is clear for \d of 2 members", text)


def test_a_boosted_model_is_explained_with_intervals_but_not_drawn(tmp_path):
    X, y = mixed_table(0)
    model = bnens.from_card("boosted_forest", n_estimators=50, random_state=0).fit(X[::2], y[::2])
    write_report(X[1::2], y[1::2], tmp_path / "r.html", models=model)
    text = words(tmp_path / "r.html")
    assert "BoostedForestClassifier is not drawn" in text
    assert "How each feature moved the probability that BoostedForestClassifier gave" in text
    assert "90% interval" in text


@pytest.mark.parametrize("is_fitted", [True, False])
def test_a_subclass_is_scored_by_its_own_probabilities_and_not_explained(is_fitted, tmp_path):
    class Indifferent(bnens.NaiveBayesClassifier):
        def predict_proba(self, X):
            return np.full((len(X), 3), 1 / 3)

    models = Indifferent().fit(*mixed_table(1)) if is_fitted else [Indifferent()]
    write_report(*mixed_table(0), tmp_path / "r.html", models=models)
    assert "log loss 1.099 against 1.099" in words(tmp_path / "r.html")
    assert "Rows explained" not in words(tmp_path / "r.html")
