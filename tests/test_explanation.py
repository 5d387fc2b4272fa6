import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import bnens
from bnens.exceptions import ParameterError
from tests.helpers import CARDS, mixed_table, table_for


def test_naive_bayes_weights_sum_to_the_change_in_log_odds():
    X, y = mixed_table(0)
    model = bnens.from_card("gaussian_nb").fit(X, y == "k1")
    probabilities, prior = model.predict_proba(X), model.network_.table("label").to_numpy()[0]
    expected = logit(probabilities.max(axis=1)) - logit(prior[probabilities.argmax(axis=1)])
    np.testing.assert_allclose(bnens.explain(model, X).sum(axis=1), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
@pytest.mark.parametrize("card", [card for card in CARDS if card != "negative_correlation"])
def test_a_weight_is_what_hiding_the_feature_changes(card):
    model = bnens.from_card(card)
    X, y = table_for(model, 1)
    probabilities = model.fit(X, y).predict_proba(X)
    name, unknown = ("word", "new") if "word" in X else ("n0", np.nan)
    predicted = np.arange(len(X)), probabilities.argmax(axis=1)
    expected = logit(probabilities[predicted]) - logit(model.predict_proba(X.assign(**{name: unknown}))[predicted])
    moderate = probabilities.max(axis=1) < 1 - 1e-6
    np.testing.assert_allclose(bnens.explain(model, X, method="hide")[name][moderate], expected[moderate], atol=1e-6)


def test_evidence_for_a_named_class():
    X, y = mixed_table(0)
    model = bnens.from_card("gaussian_nb").fit(X, y)
    expected = logit(model.predict_proba(X)[:, 2]) - logit(model.predict_proba(X.assign(n0=np.nan))[:, 2])
    np.testing.assert_allclose(bnens.explain(model, X, label="k2", method="hide")["n0"], expected, atol=1e-6)
    with pytest.raises(ParameterError, match="`label` names 'k9'"):
        bnens.explain(model, X, label="k9")
    for tool in (bnens.explain, bnens.reasons):
        with pytest.raises(ParameterError, match="method='shap' is not known"):
            tool(model, X, method="shap")


def test_evidence_is_for_the_class_that_a_threshold_answers():
    X, y = mixed_table(0)
    model = bnens.DecisionClassifier(bnens.from_card("nb"), threshold=0.02).fit(X, y == "k1")
    signs = np.where(model.predict(X), 1, -1)[:, None]
    assert (model.predict(X) != model.estimator_.predict(X)).any()
    np.testing.assert_allclose(bnens.explain(model, X), signs * bnens.explain(model, X, label=True), atol=1e-9)


def offers():
    """With no smoothing, "won" has likelihood ratios of 6 for an old client, 4/9 for a new one, 2/3 and 1.5 by zone."""
    counts = {"won": [(12, 8), (8, 12)], "lost": [(6, 54), (36, 24)]}
    client = np.concatenate([np.repeat(["old", "new"], own[0]) for own in counts.values()])
    zone = np.concatenate([np.repeat([10115, 80331], own[1]) for own in counts.values()])
    X = pd.DataFrame({"=client": client, "zone": pd.Categorical(zone), "same": "x"})
    return bnens.NaiveBayesClassifier(prior=1e-9).fit(X, np.repeat(list(counts), [20, 60]))


def test_reasons_in_words():
    rows = pd.DataFrame({"=client": ["old", "new", None], "zone": [10115, 80331, 80331], "same": "x"}, index=[7, 8, 9])
    result = bnens.reasons(offers(), rows, 4)
    assert result.index.tolist() == [7, 8, 9]
    assert result.fillna("").to_numpy().tolist() == [
        ["won", "=client is old (odds x 6)", "zone is 10115 (odds x 0.67)", "", ""],
        ["won", "=client is new (odds x 0.44)", "zone is 80331 (odds x 1.5)", "", ""],
        ["won", "zone is 80331 (odds x 1.5)", "", "", ""],
    ]
    assert bnens.reasons(offers(), rows, 1, label="lost").loc[7].tolist() == ["lost", "=client is old (odds x 0.17)"]


@pytest.mark.parametrize("card", ["forest", "gaussian_nb", "bagged_nb"])
def test_reasons_follow_the_evidence_and_the_rows_side_of_the_base_rate(card):
    X, y = mixed_table(2)
    model = bnens.from_card(card)
    model.set_params(**{key: 0 for key in model.get_params() if key == "random_state"}).fit(X, y == "k1")
    evidence, result = bnens.explain(model, X, label=True), bnens.reasons(model, X, 1)
    sides = np.sign(model.predict_proba(X)[:, 1] - 1 / 3)
    toward = evidence.mul(sides, axis=0)
    rows = X.index[(toward.max(axis=1) > 0.01) & (evidence.abs().max(axis=1) < 13)]
    assert len(rows) > 80
    for row in rows:
        name, value, factor = re.fullmatch(r"(\w+) is (.+) \(odds x (.+)\)", result["reason_1"][row]).groups()
        assert name == toward.loc[row].idxmax()
        assert float(factor.replace(",", "")) == pytest.approx(np.exp(evidence[name][row]), rel=0.05)
        assert (value == "missing") == pd.isna(X[name][row])


def applicants(n_rows=3000):
    """About 30% are bad. Every second column is a number."""
    random = np.random.default_rng(0)
    levels = random.integers(3, size=(n_rows, 4))
    is_bad = random.random(n_rows) < 1 / (1 + np.exp(1.1 - 0.8 * (levels - 1).sum(axis=1)))
    X = pd.DataFrame(np.array(["low", "mid", "high"])[levels], columns=list("abcd"))
    return X.assign(b=levels[:, 1] + 0.5, d=levels[:, 3] + 0.5), np.where(is_bad, "bad", "good")


def log_factors(texts):
    return np.log(texts.str.extract(r"odds x ([\d.]+)")[0].astype(float))


@pytest.mark.parametrize("card", ["nb", "gaussian_nb", "forest", "scorecard", "bagged_nb", "boosted_forest"])
@pytest.mark.parametrize("rule", [{"threshold": 0.15}, {"costs": {("good", "bad"): 2, ("bad", "good"): 1}}])
def test_the_first_reason_speaks_for_the_answer_given(card, rule):
    X, y = applicants(1000)
    model = bnens.DecisionClassifier(card, positive="bad", **rule).fit(X, y)
    rows = X.drop_duplicates()
    is_refused, risks = model.predict(rows) == "bad", model.predict_proba(rows)[:, 0]
    assert (is_refused != (risks > 0.3)).any()
    first = bnens.reasons(model, rows, 1)["reason_1"]
    np.testing.assert_array_equal(log_factors(first) > 0, is_refused)
    assert bnens.reasons(model, rows[:1], 1)["reason_1"].item() == first.iloc[0]


def test_a_refusal_is_explained_against_the_accepted_rows():
    X, y = applicants()
    model = bnens.DecisionClassifier("nb", threshold=0.15, positive="bad").fit(X, y)
    evidence = bnens.explain(model, X, label="bad")
    is_refused = model.predict(X) == "bad"
    (row, *_) = np.flatnonzero(is_refused & (model.predict_proba(X)[:, 0] < 0.3))
    expected = evidence.iloc[row] - evidence[~is_refused].mean()
    texts = bnens.reasons(model, X.iloc[[row]], 4).iloc[0, 1:].dropna()
    np.testing.assert_allclose(log_factors(texts), expected[texts.str[0]], atol=0.12)


def test_a_common_class_below_its_base_rate_still_gets_reasons_for_it():
    X, y = applicants()
    model = bnens.NaiveBayesClassifier().fit(X, y)
    rows = X[model.predict(X) == "good"]
    assert (model.predict_proba(rows)[:, 1] < 0.65).any()
    assert (log_factors(bnens.reasons(model, rows, 1, label="good")["reason_1"]) > 0).all()


def test_reasons_of_many_classes_are_for_the_predicted_one():
    X, y = mixed_table(0)
    model = bnens.from_card("nb").fit(X, y)
    np.testing.assert_array_equal(bnens.reasons(model, X)["reasons_for"], model.predict(X))
    for n in (0, 10**9):
        with pytest.raises(ParameterError, match=r"^n "):
            bnens.reasons(model, X, n)


def test_reasons_at_the_command_line(run):
    bnens.save(offers(), "m")
    pd.DataFrame({"id": [1, 2], "=client": ["old", "new"], "zone": 10115, "same": "x"}).to_csv("new.csv", index=False)
    table = pd.read_csv(io.StringIO(run("predict", "m", "new.csv", "--reasons", 2, "--keep", "id").out))
    assert table.loc[0, ["id", "reasons_for", "reason_1"]].tolist() == [1, "won", "'=client is old (odds x 6)"]

    flags = ["--reasons", 2, "--explain", "--json"]
    first, _ = json.loads(run("predict", "m", "new.csv", *flags, "--positive", "lost", "--unknown", "zone").out)
    assert (first["reasons_for"], first["reason_1"], first["reason_2"]) == (
        "lost",
        "=client is old (odds x 0.17)",
        None,
    )
    assert (first["evidence_=client"], first["evidence_zone"]) == pytest.approx((-np.log(6), 0))
    _, second = json.loads(run("predict", "m", "new.csv", *flags).out)
    assert second["evidence_=client"] == pytest.approx(np.log(9 / 4))  # for "lost", which it predicts
    assert "--reasons must be" in run("predict", "m", "new.csv", "--reasons", 0, status=2).err
