"""Free text on every way into a model: tables, files, chunks, Dask, folds and the command line."""

import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import bnens
from bnens.exceptions import IdentifierWarning, ParameterError, StructureError
from bnens.scale import _survey
from tests.messages import tickets


@pytest.fixture
def table():
    X = tickets()
    return X, X.pop("team")


def saved_bytes(model, path):
    bnens.save(model, path)
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist())).lower()


@pytest.mark.parametrize("way", ["one row", "copies", "copies with ids", "weight", "group"])
def test_a_rare_word_does_not_reach_a_saved_model(table, way, tmp_path):
    X, y = table
    X.loc[:4, "body"] += " common"
    X.loc[:3, "body"] += " Zebulon 5550142"
    X["size"], rows, fit = np.linspace(0, 1, len(X)), np.arange(len(X)), {}
    if way.startswith("copies"):
        rows = np.append(rows, [0] * 20)
    elif way == "weight":
        fit = {"sample_weight": np.where(rows == 0, 1000, 1)}
    elif way == "group":
        X.loc[10:29, "body"] += " Zebulon"
        X.loc[3, "body"] = "common"
        fit = {"groups": np.where((rows >= 10) & (rows < 30), 10, rows)}
    X, y = X.iloc[rows], y.iloc[rows]
    if way == "copies with ids":
        X = X.assign(id=np.arange(len(X)))
    model = bnens.NaiveBayesClassifier(weight_kind="frequency").fit(X, y, **fit)
    saved = saved_bytes(model, tmp_path / "m")
    assert b"common" in saved
    assert b"zebulon" not in saved
    assert b"5550142" not in saved


def test_arguments_settle_which_columns_are_text(table):
    X, y = table

    def kinds(**arguments):
        columns = bnens.NaiveBayesClassifier(**arguments).fit(X, y).schema_.columns
        return [None if column.is_set_aside else column.kind for column in columns]

    assert kinds() == ["words", "categorical"]
    assert kinds(categorical_features=["body"]) == ["categorical", "categorical"]
    assert kinds(categorical_features="all", text_features=[0]) == ["words", "categorical"]
    with pytest.warns(IdentifierWarning, match="'body' as free text"):
        assert kinds(text_features=[]) == [None, "categorical"]
    with pytest.raises(ParameterError, match="names 'body', and so does"):
        kinds(text_features=["body"], categorical_features=["body"])
    with pytest.raises(StructureError, match="text_features names 'bdoy'"):
        kinds(text_features=["bdoy"])
    with pytest.raises(ParameterError, match="list of columns"):
        kinds(text_features="body")


def test_a_model_that_reads_no_words_names_one_that_does(table):
    X, y = table
    schema = bnens.Schema.learn(X, y)
    for fit in (bnens.from_card("aode").fit, lambda X, y: bnens.from_card("aode").partial_fit(X, y, schema=schema)):
        with pytest.warns(IdentifierWarning, match="'body' as free text.*boosted_forest"):
            model = fit(X, y)
        assert model.predict(X[["plan"]]).shape == y.shape


def test_in_an_ensemble_those_that_can_read_text_do(table):
    X, y = table
    expected = [bnens.from_card(card).fit(X, y).predict_proba(X) for card in ("nb", "aode")]
    model = bnens.EnsembleClassifier(["nb", "aode"]).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), np.mean(expected, axis=0))


@pytest.mark.parametrize("way", ["csv", "parquet", "dask", "chunks"])
def test_streamed_text_gives_scikit_learns_naive_bayes(way, small_chunks, tmp_path):
    frame = tickets(2000).drop(columns="plan")
    X, y = frame[["body"]], frame["team"]
    model = bnens.NaiveBayesClassifier()
    if way == "dask":
        import dask
        import dask.dataframe as dd

        with dask.config.set(scheduler="synchronous"):
            bnens.scale.fit_dask(model, dd.from_pandas(frame, npartitions=3), target="team")
    elif way == "chunks":
        for rows in (slice(0, 700), slice(700, None)):
            model.partial_fit(X[rows], y[rows])
    else:
        getattr(frame, f"to_{way}")(tmp_path / f"t.{way}", index=False)
        bnens.scale.fit_files(model, tmp_path / f"t.{way}", target="team")
    counts = CountVectorizer().fit_transform(X["body"])
    peer = MultinomialNB(class_prior=(np.unique(y, return_counts=True)[1] + 1) / (len(y) + 2)).fit(counts, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(counts), atol=1e-9)


def test_folds_read_text_and_say_who_does_not(table):
    with pytest.warns(IdentifierWarning, match="not by 'aode'"):
        result = bnens.evaluation.compare_models({card: bnens.from_card(card) for card in ("nb", "aode")}, *table)
    error = result.summary["error"]
    assert error["nb"] < 0.2 < 0.4 < error["aode"]


def test_the_reader_leaves_text_as_it_is_written(tmp_path):
    frame = tickets()
    odd = ["None", "N/A", "NA", "?", "007", "1,50", "Thanks", "thanks", "THANKS.", "2024-01-31", "true"]
    frame.loc[: len(odd) + 1, "body"] = [*odd, "", "-999"]
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    model = bnens.scale.fit_files(bnens.NaiveBayesClassifier(), path, target="team", missing=[-999])
    expected = [*odd, "missing", "missing"]
    assert bnens.io.read_table(path, missing=[-999])["body"][: len(expected)].fillna("missing").tolist() == expected
    frame[4:6].to_csv(path, index=False)  # nothing but numbers
    assert bnens.io.read_table(path, schema=model.schema_)["body"].tolist() == odd[4:6]


@pytest.mark.parametrize(("n_bytes", "is_cut"), [(20, False), (2000, True)])
def test_long_text_is_read_in_smaller_parts(n_bytes, is_cut, tmp_path):
    texts = [f"{row} ".ljust(n_bytes, "x") for row in range(3000)]
    pd.DataFrame({"body": texts, "y": 1}).to_csv(tmp_path / "t.csv", index=False)
    parts = list(bnens.io.iter_table(tmp_path / "t.csv", text="body"))
    assert (len(parts) > 2) == is_cut
    assert pd.concat(parts)["body"].tolist() == texts


def test_the_command_line_fits_and_predicts_text(run):
    frame = tickets()
    frame.insert(0, "title", [f"{text.split()[-1].title()} Case{row}" for row, text in enumerate(frame["body"])])
    frame.to_csv("t.csv", index=False)

    def fit(*flags):
        result = json.loads(run("fit", "t.csv", "--model", "nb", "-o", "m", "--json", *flags).out)
        return [column["name"] for column in result["columns"] if column["kind"] == "words"], result["dropped"]

    assert fit() == (["body"], {"title": "an identifier"})
    assert fit("--set", "text_features=[title]") == (["title"], {"body": "free text"})
    assert fit("--text", "title") == (["title", "body"], {})
    run("predict", "m", "t.csv", "-o", "p.csv")
    assert (pd.read_csv("p.csv")["prediction"] == bnens.load("m").predict(frame)).all()
    assert "boosted_forest" in run("fit", "t.csv", "--model", "aode", "-o", "m").err
    refusal = run("fit", "t.csv", "--model", "aode", "--text", "body", "-o", "m", status=2).err
    assert "--text names 'body'" in refusal
    assert "is no feature" in run("fit", "t.csv", "--text", "team", "-o", "m", status=2).err


def test_the_command_line_lists_words_by_line_and_names_a_fix_that_works(run):
    frame = tickets()
    frame["team"] = pd.Categorical(frame["team"], ["support", "billing"], ordered=True)
    frame.to_parquet("t.parquet")
    run("fit", "t.parquet", "--model", "nb", "-o", "m")
    lines = {
        line.split()[0]: line.split()[1:] for line in run("inspect", "m", "--table", "body").out.split("\n") if line
    }
    assert lines["body"] == ["support", "billing"]
    expected = bnens.load("m").network_.table("body")["crash"][["support", "billing"]]
    np.testing.assert_allclose(np.array(lines["crash"], float), expected, rtol=1e-3)
    assert "--set 'text_features=[]'" in run("export", "m", "-o", "m.bif", status=2).err


@pytest.mark.parametrize(("n_spaces", "is_sampled"), [(0, False), (200, True)])
def test_long_text_makes_the_sample_of_a_file_smaller(n_spaces, is_sampled, monkeypatch, tmp_path):
    monkeypatch.setattr(_survey, "_SAMPLE_CELLS", 50_000)
    monkeypatch.setattr(_survey, "_LEAST_ROWS", 10)
    frame = tickets(600)
    frame["body"] += " " * n_spaces + "."
    frame.to_csv(tmp_path / "t.csv", index=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        bnens.scale.fit_files(bnens.from_card("bagged_nb", n_estimators=2), tmp_path / "t.csv", target="team")
    assert any("cannot stream" in str(warning.message) for warning in caught) == is_sampled
