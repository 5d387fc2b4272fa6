"""onnxruntime gives the model's own answers."""

import json
import sys
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import bnens
from bnens import interop
from bnens._core.data.calendar import CalendarPart
from bnens._estimators.access import fitted_model
from bnens._storage.nodes import KINDS
from bnens.cards import from_card
from bnens.combiners import COMBINERS
from bnens.exceptions import ParameterError, StructureError
from bnens.interop._onnx import as_onnx, joints
from bnens.interop._onnx.inputs import _calendar_codes
from bnens.interop._onnx.nodes import WRITERS
from bnens.interop._onnx.serializing import serialize
from bnens.interop._onnx.tensors import DOUBLE, INT64, Tensor
from tests.helpers import CARDS, discrete_table, mixed_table, numeric_table, odd_table, shared

pytestmark = pytest.mark.filterwarnings(
    "ignore::bnens.exceptions.UnseenCategoryWarning", "ignore::bnens.exceptions.FittingWarning"
)

EXPORTABLE = [name for name in CARDS if name != "negative_correlation"]


def start(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options)


def feed(session, frame):
    columns, dates = (json.loads(session.get_modelmeta().custom_metadata_map[key]) for key in ("columns", "dates"))
    inputs = {}
    for own in session.get_inputs():
        values = frame[columns[own.name]]
        if own.type == "tensor(string)":
            inputs[own.name] = values.astype("string").to_numpy(object)
        elif own.name in dates:
            inputs[own.name] = (pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds().values
        else:
            inputs[own.name] = values.to_numpy(float, na_value=np.nan)
    return inputs


def assert_same(model, rows):
    session = start(as_onnx(model))
    labels, probabilities = session.run(["label", "probabilities"], feed(session, rows))
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), rtol=0, atol=1e-9)
    assert labels.tolist() == model.predict(rows).tolist()
    return session


def damaged(X, share=0.15):
    """The rows, then again with gaps and unseen levels, and last a row of nothing."""
    random, spoiled = np.random.default_rng(0), X.copy()
    for name in X:
        if pd.api.types.is_string_dtype(X[name].dropna()):
            spoiled[name] = spoiled[name].astype(object).mask(random.random(len(X)) < share / 2, "unseen")
        spoiled[name] = spoiled[name].mask(random.random(len(X)) < share)
    return pd.concat([X, spoiled], ignore_index=True).reindex(range(2 * len(X) + 1))


def kinds_in(model):
    return {type(node).__name__ for node in fitted_model(model).walk()}


def n_nodes(graph):
    return sum(1 + sum(n_nodes(own.g) for own in node.attribute if own.name == "body") for node in graph.node)


def card(name, **settings):
    model = from_card(name, **settings)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


# Every model


@pytest.mark.parametrize("name", EXPORTABLE)
def test_every_card_gives_its_answers_with_gaps_and_unseen_levels(name):
    X, y = mixed_table(0)
    model = card(name)
    if (model.get_params().get("n_estimators") or 0) > 8 and name != "pruned_ade":
        model.set_params(n_estimators=8)
    assert_same(model.fit(X, y), damaged(X))


@pytest.mark.parametrize("table", ["titanic", "income", "bank"])
@pytest.mark.parametrize("name", EXPORTABLE)
def test_onnx_of_every_card_on_public_tables(name, table):
    X = pd.read_parquet(shared(f"tables/{table}.parquet"))
    X = X.sample(min(len(X), 3000), random_state=0)
    y = X.pop(X.columns[-1])
    assert_same(card(name).fit(X[200:], y[200:]), damaged(X[:200], 0.1))


def test_every_kind_of_node_has_a_writer_or_is_refused():
    nodes = {name for name, kind in KINDS.items() if hasattr(kind, "scores") and kind not in WRITERS}
    assert nodes == {"grouped", "perceptron"}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_default_model_with_all_its_families(n_classes):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1500, 4)), columns=list("abcd")).assign(e=random.choice(list("uvw"), 1500))
    score = np.sin(2 * X.a + 2 * X.b) + np.where(X.e == "u", 1, -1) * (X.c > 0) + random.normal(0, 0.3, 1500)
    y = pd.qcut(score, n_classes, labels=False)
    model = bnens.BoostedForestClassifier(max_rounds=30, random_state=0).fit(X.mask(random.random(X.shape) < 0.02), y)
    assert kinds_in(model) >= {"SparseLeaf", "MixtureLeaf", "SplitLeaf", "Potentials"}
    assert_same(model, damaged(X[:150], 0.3))


@pytest.mark.parametrize("name", ["forest", "tan", "aode"])
def test_many_classes(name):
    X, y = discrete_table(0, 400, n_classes=40)
    assert_same(card(name).fit(X, y), damaged(X[:40]))


@pytest.mark.parametrize("numeric", ["auto", "gaussian"])
def test_a_class_with_parents_and_gaussians_with_several(numeric):
    X, y = mixed_table(1, 200)
    arcs = "[word][flag|word][label|word:flag][n0|label:word][n1|n0:flag][n2|n0:n1:word:label][kind]"
    structure = bnens.Structure.from_string(arcs, "label")
    assert_same(bnens.NetworkClassifier(structure=structure, numeric=numeric).fit(X, y), damaged(X, 0.4))


def test_a_missing_parent_is_summed_out_as_by_enumeration():
    X, y = discrete_table(0, 200, n_features=4, missing=0)
    model = bnens.KDBClassifier(k=2).fit(X, y)
    whole = pd.DataFrame(product(*(sorted(set(X[name])) for name in X)), columns=X.columns)
    joint = model.predict_proba(whole) * np.exp(np.asarray(bnens.queries.log_density(model, whole)))[:, None]
    expected = pd.DataFrame(joint).groupby(whole.d).sum()
    session = start(as_onnx(model))
    rows = pd.DataFrame({"d": expected.index}).reindex(columns=X.columns)
    found = session.run(["probabilities"], feed(session, rows))[0]
    np.testing.assert_allclose(found, expected.div(expected.sum(axis=1), axis=0), atol=1e-12)


def test_gaussian_numbers_far_from_zero_lose_no_digits():
    X, y = numeric_table(0)
    assert_same(bnens.GaussianNetworkClassifier().fit(X + 1e5, y), damaged(X + 1e5, 0.3))


@pytest.mark.parametrize("combiner", [*COMBINERS, "evidence"])
def test_every_combiner(combiner):
    X, y = discrete_table(0, 150, missing=0)
    assert_same(bnens.SubspaceADEClassifier(5, combiner=combiner, random_state=0).fit(X, y), damaged(X))


def test_members_with_their_own_cuts_columns_and_classes():
    X, y = mixed_table(0)
    y = y.mask(y.index == 0, "rare")
    member = bnens.TANClassifier(numeric="quantile")
    model = bnens.BootstrapEnsembleClassifier(member, n_estimators=6, random_state=0).fit(X, y)
    assert_same(model, damaged(X))


@pytest.mark.parametrize("class_prior", [None, {"k0": 0.8, "k1": 0.1, "k2": 0.1}])
@pytest.mark.parametrize("name", ["forest", "network", "latent_class"])
def test_one_network_of_a_model_has_its_own_answers(name, class_prior):
    X, y = discrete_table(0, 300)
    network = bnens.DecisionClassifier(card(name), class_prior=class_prior).fit(X, y).networks_[0]
    session = start(as_onnx(network))
    found = session.run(["probabilities"], feed(session, damaged(X)))[0]
    np.testing.assert_allclose(found, network.predict_proba(damaged(X)), atol=1e-12)


def test_a_text_that_the_default_model_does_not_use_is_no_input():
    X, y = discrete_table(0, 300, n_classes=2)
    X["note"] = "the same words in every row"
    model = card("boosted_forest", text_features=["note"]).fit(X, y)
    assert "Worded" in kinds_in(model)
    assert [own.name for own in assert_same(model, damaged(X)).get_inputs()] == list("abcde")


def test_stored_draws_are_averaged():
    X, y = mixed_table(0, missing=0)
    model = bnens.TANClassifier(numeric={"n0": "gaussian"}).fit(X, y)
    draws = bnens.bayes.sample_posterior(model, draws=5, random_state=0)
    sampled = bnens.bayes.from_posterior(model, draws)
    assert "Sampled" in kinds_in(sampled)
    assert_same(sampled, damaged(X[:30]))


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ImpossibleRowWarning")
def test_an_impossible_row_gets_the_prior():
    X = pd.DataFrame({"a": list("uuuv"), "b": list("uuuv")})
    model = bnens.NaiveBayesClassifier(prior=1, estimate="map").fit(X, list("xxxy"))
    rows = pd.DataFrame({"a": list("uuv"), "b": list("uvv")})
    assert model.predict_proba(rows)[0].tolist() == [1, 0]
    assert_same(model, rows)


def test_a_matrix_of_counts():
    random = np.random.default_rng(0)
    counts, y = random.poisson(1, (60, 30)).astype(float), np.arange(60) % 3
    counts[0, 0] = np.nan
    frame = pd.DataFrame(counts).add_prefix("word ")
    assert_same(card("multinomial_nb").fit(frame, y), frame)
    model = card("multinomial_nb").fit(counts, y)
    session = start(as_onnx(model))
    np.testing.assert_allclose(session.run(["probabilities"], {"counts": counts})[0], model.predict_proba(counts))
    with pytest.raises(Exception, match="A count is negative"):
        session.run(None, {"counts": -counts})


# Inputs


@pytest.mark.parametrize("name", ["nb", "forest"])
def test_a_number_on_a_cut_falls_in_the_models_bin(name):
    X, y = numeric_table(0, 300, n_features=1)
    model = card(name).fit(X, y)
    cuts = np.array(model.schema_["n0"].cuts)
    rows = pd.DataFrame({"n0": [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf), -1e300, 1e300]})
    assert len(np.unique(model.predict_proba(rows[: 2 * len(cuts)]), axis=0)) > 2
    assert_same(model, rows)


def test_levels_that_are_numbers_are_matched_by_value():
    y = np.arange(40) % 2
    X = pd.DataFrame({"code": y * 3 + np.arange(40) % 3, "share": np.where(y, 0.1, np.float32(0.7)), "flag": y == 1})
    model = bnens.NaiveBayesClassifier(categorical_features="all", missing="category").fit(X, y)
    shares = [0.1, float(np.float32(0.1)), np.nextafter(0.1, 1), 0.7, 0.70001, np.nan]
    session = assert_same(model, pd.DataFrame({"code": [0, 2.5, 5, 6, -1, np.nan], "share": shares, "flag": np.nan}))
    assert {own.type for own in session.get_inputs()} == {"tensor(double)"}


def test_dates_that_are_levels():
    X = pd.DataFrame({"day": pd.to_datetime(["2024-01-31", "2024-02-01"] * 10)})
    assert_same(bnens.NaiveBayesClassifier(categorical_features="all").fit(X, [0, 1] * 10), X)


def test_whole_numbers_that_no_double_holds_are_text():
    X = pd.DataFrame({"code": [2**60, 2**60 + 1] * 10})
    session = assert_same(bnens.NaiveBayesClassifier(categorical_features="all").fit(X, [0, 1] * 10), X)
    assert session.get_inputs()[0].type == "tensor(string)"


def test_levels_that_are_intervals_take_numbers_too():
    X = pd.DataFrame({"age": pd.cut(np.arange(1, 61), [0, 20, 40, 60])})
    model = bnens.NaiveBayesClassifier().fit(X, np.arange(60) // 20)
    assert_same(model, pd.DataFrame({"age": ["(0, 20]", 20, 20.5, 60, 61, 0, "old", None]}))


def test_a_missing_text_differs_from_an_unseen_one_and_from_a_level_that_looks_missing():
    X = pd.DataFrame({"garage": ["None", "", None, "big"] * 10})
    model = bnens.NaiveBayesClassifier(missing="category").fit(X, list("abcd") * 10)
    session = assert_same(model, pd.DataFrame({"garage": ["None", "", None, "big", "huge"]}))
    assert session.run(["label"], {"garage": np.array([np.nan, pd.NA], dtype=object)})[0].tolist() == ["c", "c"]
    model.fit(X.replace({"None": "small", "": "tiny"}), list("abcd") * 10)
    assert start(as_onnx(model)).run(["label"], {"garage": np.array(["", None])})[0].tolist() == ["c", "c"]


def test_names_and_levels_stay_text():
    X, y = odd_table()
    X = X.assign(年齢=X.iloc[:, 0].replace({"<i>$u_$": "若い", "<i>$v_$": "a\0b\n"}), _1=X.iloc[:, 1])
    session = assert_same(bnens.TANClassifier().fit(X, y), damaged(X))
    assert [own.name for own in session.get_inputs()] == list(X)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == sorted(set(y))


def test_a_column_may_have_the_name_of_an_output():
    X, y = discrete_table(0, n_features=4)
    X = X.set_axis(["label", "label_", "probabilities", ""], axis=1)
    session = assert_same(bnens.NaiveBayesClassifier().fit(X, y.rename("y")), X)
    assert [own.name for own in session.get_inputs()] == ["label__", "label_", "probabilities_", "_"]


@pytest.mark.filterwarnings("ignore::bnens.exceptions.IdentifierWarning")
def test_a_column_that_was_set_aside_is_no_input():
    X, y = discrete_table(0, 300)
    X["key"] = [f"K{row:05}" for row in range(300)]
    session = assert_same(card("forest").fit(X, y), X)
    assert [own.name for own in session.get_inputs()] == list("abcde")


@pytest.mark.parametrize("bagged", [False, True])
def test_a_date_gives_its_weekday_and_hour(bagged):
    random = np.random.default_rng(0)
    when = pd.Series(pd.to_datetime(1.6e9 + random.integers(0, 6e7, 900), unit="s", utc=True)).dt.tz_convert(
        "Europe/Paris"
    )
    y = (when.dt.day_of_week >= 5) | (when.dt.hour < 6)
    model = bnens.BoostedForestClassifier(max_rounds=5, random_state=0)
    model = bnens.BootstrapEnsembleClassifier(model, n_estimators=2, random_state=0) if bagged else model
    model.fit(pd.DataFrame({"when": when}), y)
    assert any(column.calendar for node in fitted_model(model).walk() for column in node.schema.columns)
    session = assert_same(model, damaged(pd.DataFrame({"when": when + pd.Timedelta(days=700)})))
    assert [own.name for own in session.get_inputs()] == ["when"]


@pytest.mark.parametrize(
    ("part", "zone"), [("hour", "Australia/Lord_Howe"), ("hour", "-03:30"), ("weekday", "UTC"), ("month", "Asia/Tokyo")]
)
def test_the_parts_of_a_date_at_every_change_of_the_clock(part, zone):
    calendar = CalendarPart("when", part, zone)
    half_hours = 1.70e9 // 1800 * 1800 + 1800 * np.arange(20_000)
    seconds = np.concatenate([half_hours, half_hours - 0.5, np.linspace(-2e10, 2e10, 5000), [np.nan]])
    given = Tensor("Input", name="when", elem_type=DOUBLE, shape=[1, "rows"])
    content = serialize([given], {"codes": (_calendar_codes(calendar, given), INT64, [1, "rows"])}, {})
    expected = calendar.values(seconds)
    found = start(content).run(None, {"when": seconds[None]})[0][0]
    assert found.tolist() == [*expected.codes[:-1], len(expected.categories)]


@pytest.mark.parametrize(("name", "good", "bad"), [("nb", 1e308, np.inf), ("gaussian_nb", 1e140, -1.1e140)])
def test_a_number_that_the_model_refuses_is_an_error(name, good, bad):
    X, y = numeric_table(0, n_features=1)
    session = assert_same(card(name).fit(X, y), pd.DataFrame({"n0": [good]}))
    with pytest.raises(Exception, match="A number is infinite, or too large"):
        session.run(None, {"n0": np.array([0.0, bad])})


def test_batches_of_any_length(monkeypatch):
    monkeypatch.setattr("bnens.interop._onnx.WORKING_CELLS", 50)
    monkeypatch.setattr(joints, "WORKING_CELLS", 200)
    X, y = mixed_table(0, missing=0.3)
    model = bnens.KDBClassifier(k=2).fit(X, y)
    session, expected = start(as_onnx(model)), model.predict_proba(X)
    for n_rows in [*range(30), 119]:
        labels, probabilities = session.run(None, feed(session, X[:n_rows]))
        assert labels.shape == (n_rows,) and probabilities.shape == (n_rows, 3)
        np.testing.assert_allclose(probabilities, expected[:n_rows], atol=1e-12)


def test_too_large_a_sum_is_an_error_only_for_the_row_that_needs_it(monkeypatch):
    monkeypatch.setattr("bnens.interop._onnx.elimination.MAX_ONNX_TERMS", 10)
    X, y = discrete_table(0, 200, missing=0)
    model = bnens.KDBClassifier(k=2).fit(X, y)
    first, second = model.networks_[0].structure.features[:2]
    session = assert_same(model, X.assign(**{first: None}))
    with pytest.raises(Exception, match="A row lacks so many values"):
        session.run(None, feed(session, X.assign(**{first: None, second: None})))


# Outputs


@pytest.mark.parametrize("classes", [[False, True], [-1, 7], [1.0, 2.0], ["no", "sí"]])
def test_the_label_has_the_type_of_the_classes(classes):
    X, y = discrete_table(0, n_classes=2)
    session = assert_same(bnens.NaiveBayesClassifier().fit(X, np.array(classes)[1 * (y == "k1")]), X)
    assert type(session.run(["label"], feed(session, X))[0].tolist()[0]) is type(classes[0])


@pytest.mark.parametrize(
    "rule",
    [
        {"threshold": 0.2, "positive": "k1"},
        {"costs": {"k0": {"k1": 9}, "k2": {"k0": 4}}},
        {"class_prior": {"k0": 0.9, "k1": 0.1, "k2": 0.0}},
    ],
)
def test_a_decision_rule_gets_its_answers(rule):
    X, y = mixed_table(0)
    model = bnens.DecisionClassifier(bnens.TANClassifier(), **rule).fit(X, y)
    assert (model.predict(damaged(X)) != model.estimator_.predict(damaged(X))).any()
    assert_same(model, damaged(X))


def test_a_tie_goes_to_the_first_class_and_a_threshold_is_reached_when_met():
    X, y = pd.DataFrame({"a": list("uvuv")}), list("xxyy")
    assert_same(bnens.NaiveBayesClassifier().fit(X, y), X)
    model = bnens.DecisionClassifier(bnens.NaiveBayesClassifier(), threshold=0.5, positive="y").fit(X, y)
    assert set(model.predict(X)) == {"y"}
    assert_same(model, X)


def test_no_answer_is_the_empty_text():
    X, y = discrete_table(0)
    model = bnens.DecisionClassifier(bnens.NaiveBayesClassifier(), abstain=0.3).fit(X, pd.factorize(y)[0])
    session, expected = start(as_onnx(model)), model.predict(X).tolist()
    assert {None, 0} <= set(expected)
    assert session.run(["label"], feed(session, X))[0].tolist() == ["" if own is None else str(own) for own in expected]


# The file


@pytest.mark.parametrize("name", ["forest", "irsade", "diverse_networks"])
def test_the_graph_hardly_grows_with_the_members(name):
    X, y = discrete_table(0, 200, n_features=6)
    few, many = (onnx.load_from_string(as_onnx(card(name, n_estimators=size).fit(X, y))) for size in (6, 24))
    onnx.checker.check_model(many, full_check=True)
    assert n_nodes(many.graph) < 1.3 * n_nodes(few.graph)


def test_the_command_writes_a_saved_model_and_one_of_its_networks(run, tmp_path):
    X, y = mixed_table(0)
    model = bnens.SubspaceADEClassifier(3, random_state=0).fit(X, y)
    bnens.save(model, "model.bnens")
    assert run("export", "model.bnens", "-o", "model.onnx").out == "Wrote model.onnx.\n"
    run("export", "model.bnens", "-o", "first.onnx", "--network", 0)
    for file, own in ("model.onnx", model), ("first.onnx", model.networks_[0]):
        session = start(str(tmp_path / file))
        np.testing.assert_allclose(session.run(["probabilities"], feed(session, X))[0], own.predict_proba(X))


def test_without_onnx_the_error_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ParameterError, match="pip install onnx"):
        interop.export(bnens.NaiveBayesClassifier().fit(*discrete_table(0)), tmp_path / "model.onnx")


def test_too_large_a_model_is_refused(monkeypatch):
    model = bnens.NaiveBayesClassifier().fit({"a": list("uv")}, list("xy"))
    monkeypatch.setattr("bnens.interop._onnx.lookups.MAX_ONNX_NUMBERS", 8)
    assert as_onnx(model)
    monkeypatch.setattr("bnens.interop._onnx.lookups.MAX_ONNX_NUMBERS", 7)
    with pytest.raises(StructureError, match="past the limit of one file"):
        as_onnx(model)


class Flattened(bnens.NaiveBayesClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X) / 2 + 1 / 6


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bnens.NegativeCorrelationClassifier(2, max_iter=1), "a perceptron"),
        (bnens.BootstrapEnsembleClassifier(LogisticRegression(), n_estimators=2), "another library's classifier"),
        (bnens.SubspaceADEClassifier(2, combiner=lambda outputs: outputs[:, 0]), "a function of your own"),
        (bnens.DecisionClassifier(bnens.NaiveBayesClassifier(), coverage=0.8), "prediction sets"),
        (bnens.NaiveBayesClassifier(numeric="gaussian", estimate="predictive"), "predictive density of 'n0'"),
        (Flattened(), "Flattened overrides predict_proba"),
    ],
)
def test_what_cannot_be_written_is_refused_by_name(model, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        interop.export(model.fit(*numeric_table(0, missing=0)), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["nb", "boosted_forest"])
def test_free_text_is_refused_with_the_fix(name):
    X, y = discrete_table(0, 200, n_classes=2)
    X["note"] = [f"{'good' if label == 'k0' else 'bad'} day number {row % 9}" for row, label in enumerate(y)]
    with pytest.raises(StructureError, match=r"the text 'note'.*`text_features` empty"):
        as_onnx(card(name, text_features=["note"]).fit(X, y))
    assert_same(card(name, text_features=[]).fit(X, y), X)


def test_levels_with_the_same_text_are_refused():
    with pytest.raises(StructureError, match="Two levels of 'a' have the same text"):
        as_onnx(bnens.NaiveBayesClassifier().fit({"a": np.array([1, "1"], dtype=object)}, list("xy")))
