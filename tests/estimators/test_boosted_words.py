"""The boosted forest on text, against simulated problems whose probabilities are known, and the words that it names."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnens
from bnens._core.data.table import Table
from bnens._core.learners.boosting import learner
from bnens._estimators.access import fitted_model
from bnens.exceptions import ParameterError, StructureError
from bnens.explanation._words import bag_of, word_shares, word_terms

FILLER = [first + second for first in ("ba", "de", "ki", "lo", "mu", "ne") for second in ("sa", "ti", "vo", "zu", "ra")]


def filler(n_rows, random):
    return [" ".join(words) for words in random.choice(FILLER, (n_rows, 8))]


def tickets(n_rows, seed=0, crossing=0.0):
    """ "crash" and a paid plan raise the odds, and "thanks" lowers them. Returns X, y and the true probabilities."""
    random = np.random.default_rng(seed)
    crash, thanks, is_paid = random.random((3, n_rows)) < 0.35
    notes = pd.Series(filler(n_rows, random)) + np.where(crash, " crash", "") + np.where(thanks, " thanks", "")
    age = random.normal(size=n_rows)
    p = expit(2.5 * crash - 2 * thanks + is_paid + 0.5 * age - 1.2 + crossing * (crash - 0.35) * (is_paid - 0.35))
    X = pd.DataFrame({"plan": np.where(is_paid, "paid", "free"), "note": notes, "age": age})
    return X, (random.random(n_rows) < p).astype(int), p


def fit(X, y, *arguments, **settings):
    return bnens.BoostedForestClassifier(5, random_state=0, **settings).fit(X, y, *arguments)


def distance(model, X, p):
    return np.abs(model.predict_proba(X)[:, 1] - p).mean()


@pytest.fixture(scope="module")
def model():
    return fit(*tickets(3000)[:2])


def test_words_and_columns_give_the_true_probabilities(model):
    X, _, p = tickets(1000, seed=1)
    assert distance(model, X, p) < 0.05
    assert model.family_weights_["words"] > 0
    assert X.columns[model.feature_importances_.argmax()] == "note"
    interval = bnens.bayes.predict_interval(model, X)
    lower, upper = np.asarray(interval.lower)[:, 1], np.asarray(interval.upper)[:, 1]
    assert ((lower <= p) & (p <= upper)).mean() > 0.8
    assert (upper - lower).mean() < 0.25


def test_a_word_can_reverse_the_effect_of_a_column():
    model = fit(*tickets(3000, crossing=-4.0)[:2])
    X, _, p = tickets(1000, seed=1, crossing=-4.0)
    assert distance(model, X, p) < 0.08  # the best sum of separate effects is at 0.12


def test_forms_that_are_each_too_rare_count_by_their_stem():
    X, y, _ = tickets(1500)
    endings = [first + second + third for first in FILLER for second in FILLER for third in "xy"]
    X["note"] = [note.replace("crash", "crash" + ending) for note, ending in zip(X["note"], endings, strict=False)]
    model = fit(X, y)
    new, _, p = tickets(1000, seed=1)
    assert distance(model, new, p) < 0.07  # 0.2 without the word
    reason = bnens.reasons(model, new[:1].assign(note="basa crashed"), label=1)["reason_1"][0]
    assert reason.startswith('note has "crash-"')


def test_a_stems_term_goes_to_its_word(model):
    X, fitted = tickets(50, seed=1)[0], fitted_model(model)
    bag, vocabulary = bag_of(fitted.schema, Table.of(X), "note"), fitted.schema["note"].vocabulary
    terms, logs = word_terms(fitted, "note", bag, 1), fitted.word_logs("note", bag)
    starts, is_stem = bag.indptr[:-1], np.char.endswith(vocabulary, "-")[bag.indices]
    np.testing.assert_allclose(np.add.reduceat(terms, starts), np.add.reduceat(logs[:, 1] - logs[:, 0], starts))
    assert is_stem.any()
    assert not terms[is_stem].any()
    assert not bnens.effects(model, X, "note", max_values=500)["value"].str.endswith("-").any()


def test_useless_text_is_left_out():
    X, y, _ = tickets(1500)
    model = fit(X.assign(other=filler(len(X), np.random.default_rng(5))), y)
    assert model.schema_["other"].kind == "words"
    assert model.feature_importances_[3] == 0 < model.feature_importances_[1]


def test_text_alone_with_many_classes_and_telling_blanks():
    random = np.random.default_rng(0)
    y = random.integers(6, size=1200)
    notes = pd.Series(filler(len(y), random)) + np.array([" red", " green", " blue", " pink", " gray", ""])[y]
    X = pd.DataFrame({"note": notes.mask(y == 5)})
    with warnings.catch_warnings(action="error"):  # such as that it uses no feature, or never stops
        model = fit(X[:900], y[:900])
    assert model.predict_proba(X[900:])[np.arange(300), y[900:]].mean() > 0.95


def test_weights_and_groups_count_for_the_words():
    X, y, _ = tickets(1500)
    says_crash = X["note"].str.contains("crash").to_numpy()
    weights = np.where(says_crash & (y == 0), 6.0, 1.0)
    model = bnens.BoostedForestClassifier(5, random_state=0).fit(X, y, weights, groups=np.arange(len(y)) // 3)
    new, _, p = tickets(1000, seed=1)
    wanted = np.where(new["note"].str.contains("crash"), p / (p + 6 * (1 - p)), p)
    assert distance(model, new, wanted) < 0.6 * distance(model, new, p)


def test_monotone_holds_beside_text_and_is_refused_for_it():
    X, y, _ = tickets(800)
    model = fit(X, y, monotone={"age": 1})
    curves = [model.predict_proba(X[:50].assign(age=age))[:, 1] for age in np.linspace(-2, 2, 9)]
    assert (np.diff(curves, axis=0) >= -1e-12).all()
    with pytest.raises(ParameterError, match="'note'"):
        fit(X, y, monotone={"note": 1})


def test_rows_outside_the_sample_improve_the_words(monkeypatch):
    random = np.random.default_rng(0)
    vocabulary, effects = np.array([a + b for a in FILLER for b in FILLER[:10]]), random.normal(0, 0.8, 300)
    words = random.integers(300, size=(7000, 8))
    p = expit(effects[words].sum(axis=1))
    X, y = pd.DataFrame({"note": list(map(" ".join, vocabulary[words]))}), random.random(len(p)) < p
    X, y, new, p = X[:6000], y[:6000], X[6000:], p[6000:]
    monkeypatch.setattr(learner, "MOST_SCORES", 2000)
    refined = fit(X, y)
    monkeypatch.setattr(learner, "_word_variances", lambda *_: 1e-12)
    assert distance(refined, new, p) < 0.8 * distance(fit(X, y), new, p)


def test_sql_is_refused_by_the_name_of_the_text(tmp_path):
    linear = bnens.from_card("linear").fit(*tickets(300)[:2])
    with pytest.raises(StructureError, match="'note'"):
        bnens.interop.export(linear, tmp_path / "score.sql")


def test_a_network_on_its_own_takes_the_raw_table(model):
    assert model.networks_[0].predict_proba(tickets(5)[0]).shape == (5, 2)


def test_a_saved_model_gives_the_same_answers_and_reasons(model, tmp_path):
    X = tickets(20, seed=1)[0]
    bnens.save(model, tmp_path / "model.bnens")
    loaded = bnens.load(tmp_path / "model.bnens")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))
    pd.testing.assert_frame_equal(bnens.reasons(loaded, X), bnens.reasons(model, X))


def test_the_weight_of_a_text_is_what_leaving_it_empty_does(model):
    X = tickets(20, seed=1)[0]
    with_text, without = (np.diff(model.predict_log_proba(own))[:, 0] for own in (X, X.assign(note=None)))
    np.testing.assert_allclose(bnens.explain(model, X, label=1, method="hide")["note"], with_text - without, atol=1e-9)


@pytest.mark.parametrize(
    "card", [bnens.BoostedForestClassifier(5, random_state=0), bnens.NaiveBayesClassifier()], ids=["boosted", "nb"]
)
def test_reasons_effects_and_the_waterfall_name_the_true_words(card):
    X, y, _ = tickets(2000)
    card.fit(X, y)
    rows = pd.DataFrame({"plan": "free", "note": ["basa crash deti secret", "thanks kivo"], "age": 0.0})
    first, second = bnens.reasons(card, rows, label=1)["reason_1"]
    assert first.startswith('note has "crash" (odds x ')
    assert second.startswith('note has "thanks" (odds x 0.')
    effects = bnens.effects(card, X, "note", label=1, max_values=4).set_index("value")["evidence"]
    assert (effects.index[0], effects.index[1]) == ("crash", "thanks")
    assert effects["crash"] > 0.5 > -0.5 > effects["thanks"]
    labels = [label.get_text() for label in bnens.plots.plot_explanation(card, rows, label=1).get_yticklabels()]
    assert 'note has "crash"' in labels
    assert not any("secret" in label for label in labels)


def test_the_terms_of_naive_bayes_add_up_to_its_weight_and_shares_to_any():
    X, y, _ = tickets(500)
    model = bnens.NaiveBayesClassifier().fit(X, y)
    fitted = fitted_model(model)
    bag = bag_of(fitted.schema, Table.of(X), "note")
    terms, weights = word_terms(fitted, "note", bag, 1), bnens.explain(model, X, label=1)["note"].to_numpy()
    np.testing.assert_allclose(np.add.reduceat(terms, bag.indptr[:-1]), weights, atol=1e-9)
    np.testing.assert_allclose(np.add.reduceat(word_shares(bag, terms, weights + 1), bag.indptr[:-1]), weights + 1)
