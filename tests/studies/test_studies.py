import urllib.error
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bnens
from bnens import datasets, information
from bnens.exceptions import DataError
from bnens.studies import STUDIES, run_study
from bnens.studies._experiments import chapter_six, interaction_orders, searched_ensembles
from bnens.studies._running import Settings, load_public
from tests.helpers import discrete_table, shared


@pytest.mark.parametrize("name", STUDIES)
def test_a_quick_run_writes_tables_and_figures(name, run):
    printed = run("study", name, "--data", shared("data"), "-o", "out", "--quick").out
    page, pictures = Path(f"out/{name}.md").read_text("utf-8"), list(Path("out").glob("*.png"))
    assert "quick run" in printed
    assert pictures
    assert all(f"({picture.name})" in page for picture in pictures)
    tables = [pd.read_csv(path) for path in Path("out").glob("*.csv")]
    assert len(tables) >= page.count("\n## ") > 0
    assert all(len(table) and table.notna().any().all() for table in tables)
    if name == "sign-rule":
        levels = pd.read_csv("out/table-6.1.csv")
        for column in ("mean levels", "most levels", "triples"):
            assert levels[column].tolist() == levels[f"{column}, thesis"].tolist()


def test_the_seed_decides_and_the_processes_do_not(tmp_path):
    first, again, other = (
        run_study("interaction-orders", tmp_path, quick=True, **options)["by-member-accuracy"]
        for options in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_simulated_terms_sum_to_each_ensembles_information():
    terms = interaction_orders._simulate(7, 200, np.random.default_rng(0))
    right = np.random.default_rng(0).permuted(np.tile(np.arange(10) < 7, (200, 3, 1)), axis=2)
    truth = np.repeat([0, 1], 5)
    whole = [information.mutual_information(np.where(own, truth, 1 - truth).T, truth) for own in right]
    np.testing.assert_allclose(terms[["relevancy", "second order", "third order"]].sum(axis=1), whole, atol=1e-12)


def test_the_sign_rule_counts_what_separate_fits_give():
    X, y = discrete_table(0, 200, n_features=3)
    X = chapter_six.as_categories(X, y := np.asarray(y))
    fold = Settings(None, False, 0, 1).folds(X, y)[0]
    train, test = (X.iloc[fold.train], y[fold.train]), (X.iloc[fold.test], y[fold.test])
    (found,) = chapter_six._measure("", fold, 500).to_dict("records")
    best = {}
    for shape in ("fork", "collider"):
        averaged = bnens.ADEClassifier(selection=shape).fit(*train)
        assert found[f"{shape} error"] == pytest.approx(100 * (1 - averaged.score(*test)))
        hubs = [np.roll(X.columns, turn).tolist() for turn in range(3)]
        best[shape] = max(bnens.ANBClassifier(shape, features=hub).fit(*train).score(*test) for hub in hubs)
    assert found["best test"] == pytest.approx(len(fold.test) * (best["collider"] - best["fork"]))


def test_openml_is_asked_without_a_folder(monkeypatch, run):
    X, y = load_public("magic", shared("data"))
    asked = []

    def fetch(name, **options):
        asked.append((name, options["version"]))
        if name != "MagicTelescope":
            raise urllib.error.URLError("no network")
        return X.assign(ID=X.index), pd.Series(y, dtype="category")

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    assert load_public("magic", None)[0].equals(X)
    assert "Download version 1 of 'vote'" in run("study", "irsade", status=2).err
    assert asked == [("MagicTelescope", 1), ("vote", 1)]


def test_a_wrong_file_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"has no vote\.arff"):
        load_public("vote", tmp_path)
    (tmp_path / "dataset_56_vote.csv").write_text("a,class\n1,x\n")
    with pytest.raises(DataError, match=r"should have \(435, 16\)"):
        load_public("vote", tmp_path)


def test_the_generators():
    even, wide = (make(40_000, random_state=0) for make in (datasets.make_uniringnorm, datasets.make_ringnorm))
    y = even.pop("class")
    assert np.mean((even.sum(axis=1) > np.sqrt(20)) != (y == 2)) == pytest.approx(norm.cdf(-1), abs=0.005)
    np.testing.assert_allclose(wide.groupby("class").var().mean(axis=1), [4, 1], rtol=0.02)
    assert datasets.make_bananas(50, random_state=1).equals(datasets.make_bananas(50, random_state=1))


def test_the_searched_ensembles_errors_are_those_of_separate_fits():
    X, y = discrete_table(0, 160)
    y = np.asarray(y)
    fold = Settings(None, False, 0, 1).folds(X, y)[0]
    found = {row["ensemble"]: row for row in searched_ensembles._measure("", fold, 3, 2)}["searched subspaces"]
    fitting = fold.train[20:]
    for choice, size in (("all", 3), ("random", 2)):
        model = bnens.SubspaceEnsembleClassifier(bnens.HillClimbingClassifier(), size, random_state=fold.seed)
        model.fit(X.iloc[fitting], y[fitting])
        assert found[choice] == pytest.approx(100 * (1 - model.score(X.iloc[fold.test], y[fold.test])))
