"""The Dirichlet-multinomial family, against closed forms and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import gammaln, logit, softmax
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import bnens
from bnens import bayes
from bnens._core.data.sparse import PositionalNames, SparseColumns
from bnens._core.networks.public import fitted_network
from bnens._estimators.access import encode_rows
from bnens.exceptions import BnensError, DataError, FittingWarning, StructureError

WORDS = [first + second for first in ("re", "un", "de", "pro") for second in ("fund", "load", "port", "test", "pair")]


def corpus(n_rows=120, seed=0, burst=None):
    """Counts of three classes. With `burst`, each row has rates of its own, and so repeats its words."""
    random = np.random.default_rng(seed)
    rates, y = random.dirichlet(np.full(len(WORDS), 3.0), 3), random.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    of_rows = rates[y] if burst is None else [random.dirichlet(burst * rates[label]) for label in y]
    return random.multinomial(random.integers(6, 14, n_rows), of_rows), y


def messages(counts):
    return [" ".join(np.repeat(WORDS, row)) for row in counts]


def peer(X, y, alpha=1.0, weights=None):
    classes = np.bincount(y, weights) + alpha
    return MultinomialNB(alpha=alpha, class_prior=classes / classes.sum()).fit(X, y, weights)


def log_marginal(counts, alpha):
    """Of a sequence with these counts, by SciPy's Dirichlet-multinomial less its coefficient."""
    coefficient = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    return stats.dirichlet_multinomial.logpmf(counts, alpha + np.zeros(len(counts)), counts.sum()) - coefficient


def card(**arguments):
    return bnens.from_card("multinomial_nb", **arguments)


X, Y = corpus()
BY_CLASS = np.array([X[label == Y].sum(axis=0) for label in range(3)])
TABLE = pd.DataFrame({"note": messages(X), "a": np.where(X[:, 0] > 0, "u", "v"), "b": np.where(X[:, 1] > 0, "p", "q")})


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.array, pd.DataFrame])
@pytest.mark.parametrize("alpha", [1.0, 0.05])
def test_it_equals_scikit_learn(form, alpha):
    model = card(prior=alpha).fit(form(X), Y)
    assert model.n_features_in_ == len(WORDS)
    np.testing.assert_allclose(model.predict_proba(form(X)), peer(X, Y, alpha).predict_proba(X), atol=1e-12)


def test_a_tiny_class_prior_gives_the_default_of_scikit_learn():
    model = card(prior=bnens.Prior(1.0, classes=1e-12)).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X), MultinomialNB().fit(X, Y).predict_proba(X), atol=1e-10)


def test_fractions_weights_and_copies():
    tfidf, y = TfidfTransformer().fit_transform(np.tile(X, (4, 1))), np.tile(Y, 4)
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    for model, given in ((card(weight_kind="frequency"), weights), (card(), np.ceil(weights)), (card(), None)):
        expected = peer(tfidf, y, weights=given).predict_proba(tfidf)
        np.testing.assert_allclose(model.fit(tfidf, y, given).predict_proba(tfidf), expected, atol=1e-12)


def test_chunks_add_up_and_survive_saving(tmp_path):
    model, matrix, y = bnens.NaiveBayesClassifier(numeric="counts"), sparse.csr_array(np.tile(X, (4, 1))), np.tile(Y, 4)
    for rows in (slice(1), slice(1, 30), slice(30, None)):
        bnens.save(model.partial_fit(matrix[rows], y[rows], classes=[0, 1, 2]), tmp_path / "model.bnens")
        model = bnens.load(tmp_path / "model.bnens")
    np.testing.assert_allclose(model.predict_proba(matrix), peer(matrix, y).predict_proba(matrix), atol=1e-12)


def test_a_wide_matrix_is_never_taken_apart(monkeypatch, tmp_path):
    monkeypatch.setattr(SparseColumns, "_columns", None)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 50_000))], format="csr")
    assert bnens.evaluation.compare_models(["multinomial_nb"], wide, Y, cv=2).summary.notna().any(axis=None)
    monkeypatch.setattr(PositionalNames, "__iter__", None)
    bnens.save(card().fit(wide, Y).partial_fit(wide, Y), tmp_path / "model.bnens")
    expected = peer(wide, Y, weights=np.full(len(Y), 2.0)).predict_proba(wide)
    np.testing.assert_allclose(bnens.load(tmp_path / "model.bnens").predict_proba(wide), expected, atol=1e-12)


def test_a_frame_is_matched_by_its_headers_and_a_blank_is_zero():
    frame = pd.DataFrame(X, columns=WORDS)
    model = card().fit(frame, Y)
    assert list(model.feature_names_in_) == list(model.network_.table("counts")) == WORDS
    np.testing.assert_allclose(model.predict_proba(frame[WORDS[::-1]].replace(0, np.nan)), peer(X, Y).predict_proba(X))


def test_a_pipeline_after_count_vectorizer():
    pipeline = make_pipeline(CountVectorizer(), card()).fit(messages(X), Y)
    np.testing.assert_allclose(pipeline.predict_proba(messages(X)), peer(X, Y).predict_proba(X))


@pytest.mark.parametrize("form", [sparse.csr_array, np.array])
def test_what_is_no_count_is_refused(form):
    wrong, model = X.astype(float), card().fit(form(X), Y)
    wrong[7, 3] = -1
    for call in (lambda: card().fit(form(wrong), Y), lambda: model.predict(form(wrong))):
        with pytest.raises(DataError, match=r"Negative values.*'x3' is -1 in row 7"):
            call()
    with pytest.raises(DataError, match=r"19 features, but .* 20"):
        model.predict(form(X[:, 1:]))


def test_numbers_beside_categories_are_not_silently_binned():
    with pytest.warns(FittingWarning, match="'kind' holds no counts"):
        card().fit(pd.DataFrame(X, columns=WORDS).assign(kind=TABLE["a"]), Y)


@pytest.mark.parametrize("form", [sparse.csr_array, np.array])
def test_a_count_s_weight_is_what_setting_it_to_zero_takes_away(form):
    weights, theirs = bnens.explain(card().fit(form(X), Y), form(X[:9]), label=1, method="hide"), peer(X, Y)
    assert isinstance(weights, sparse.csr_array if form is sparse.csr_array else pd.DataFrame)
    odds = [logit(theirs.predict_proba(X[:9] * kept)[:, 1]) for kept in (1, *(1 - np.eye(len(WORDS))))]
    np.testing.assert_allclose(sparse.csr_array(weights).toarray(), np.transpose(odds[0] - odds[1:]), atol=1e-9)


def test_a_file_of_counts_is_streamed_and_read_again(tmp_path):
    pd.DataFrame(X, columns=WORDS).assign(kind=Y).to_csv(path := tmp_path / "counts.csv", index=False)
    model = bnens.scale.fit_files(card(), path, target="kind")
    rows = bnens.io.read_table(path, schema=model.schema_)
    np.testing.assert_allclose(model.predict_proba(rows), peer(X, Y).predict_proba(X))


@pytest.mark.parametrize("n_classes", [3, 9])
def test_the_answer_is_the_most_probable_class_and_the_first_in_a_tie(n_classes):
    y = np.arange(108) % n_classes
    rows, model = np.vstack([X, 0 * X[0]]), card().fit(X[:108], y)
    assert model.predict(rows).tolist() == [*peer(X[:108], y).predict(X), 0]


def test_models_around_it_read_the_same_matrix():
    matrix, expected = sparse.csr_array(X), [peer(X, Y, alpha).predict_proba(X) for alpha in (1.0, 3.0)]
    ensemble = bnens.EnsembleClassifier([card(), card(prior=3.0)]).fit(matrix, Y)
    np.testing.assert_allclose(ensemble.predict_proba(matrix), np.mean(expected, axis=0))
    assert bnens.explain(ensemble, matrix).shape == X.shape
    with_sets = bnens.DecisionClassifier(card(), coverage=0.8).fit(matrix, Y)
    np.testing.assert_allclose(with_sets.predict_proba(matrix), expected[0])
    for model in (bnens.EnsembleClassifier([card(), "nb"]), bnens.SubspaceEnsembleClassifier(card())):
        with pytest.raises(BnensError, match="one feature of all the columns"):
            model.fit(matrix, Y)


def test_text_is_evidence_in_a_query():
    model, row = bnens.NaiveBayesClassifier().fit(TABLE, Y), TABLE.iloc[0].to_dict()
    np.testing.assert_allclose(bnens.queries.query(model, "class", row), model.predict_proba(row)[0])


def test_the_evidence_is_that_of_the_dirichlet_multinomial():
    expected = log_marginal(np.bincount(Y), 0.5) + sum(log_marginal(counts, 0.5) for counts in BY_CLASS)
    assert bayes.log_evidence(card(prior=0.5).fit(X, Y)) == pytest.approx(expected)


def test_the_predictive_integrates_the_rates_out_however_the_matrix_is_stored():
    logs = [[log_marginal(row, counts + 1) for counts in BY_CLASS] for row in X[:5]]
    words = np.concatenate([np.repeat(np.arange(len(WORDS)), row) for row in X[:5]])
    one_by_one = sparse.csr_array((np.ones(len(words)), words, np.cumsum([0, *X[:5].sum(axis=1)])), X[:5].shape)
    found = card(estimate="predictive").fit(X, Y).predict_proba(one_by_one)
    np.testing.assert_allclose(found, softmax(logs + np.log(np.bincount(Y) + 1), axis=1))


def test_the_mode_has_one_pseudo_count_fewer():
    found = card(prior=3.0, estimate="map").fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(found, peer(X, Y, 2.0).predict_proba(X))


@pytest.mark.parametrize("estimate", ["mean", "map", "predictive"])
def test_leaving_a_row_out_equals_fitting_without_it(estimate):
    model = card(prior=1.5, estimate=estimate).fit(X, Y)
    held = fitted_network(model.network_).held_out_log_joint(encode_rows(model.schema_, X[:4], Y[:4]))
    for row in range(4):
        refitted = card(prior=1.5, estimate=estimate).fit(np.delete(X, row, axis=0), np.delete(Y, row))
        np.testing.assert_allclose(softmax(held[row]), refitted.predict_proba(X[[row]])[0])


def test_draws_have_the_dirichlet_s_moments_and_the_words_as_coordinates():
    model = bnens.NaiveBayesClassifier().fit(TABLE, Y)
    result = bayes.sample_posterior(model, TABLE, Y, draws=500, chains=2, random_state=0)
    rates = result.posterior["p_note"].sel({"class": 1, "note": WORDS})
    truth = stats.dirichlet(BY_CLASS[1] + 1)
    np.testing.assert_allclose(rates.mean(["chain", "draw"]), truth.mean(), atol=0.002)
    np.testing.assert_allclose(rates.var(["chain", "draw"]), truth.var(), rtol=0.2)
    assert set(result.posterior_predictive.data_vars) == {"class", "a", "b"}
    drawn = bayes.from_posterior(model, result).predict_proba(TABLE)
    np.testing.assert_allclose(drawn, model.predict_proba(TABLE), atol=0.06)


def test_the_pymc_model_has_the_conjugate_density():
    import pymc as pm

    model = bayes.to_pymc(card().fit(pd.DataFrame(X, columns=WORDS), Y))
    assert list(model.coords["counts"]) == WORDS
    log_density = model.compile_logp([model["p_counts"], model["counts_counts"]], jacobian=False, mode="FAST_COMPILE")
    found, expected = [], []
    for rates in np.random.default_rng(0).dirichlet(np.ones(len(WORDS)), (2, 3)):
        free = pm.distributions.transforms.simplex.forward(rates).eval(mode="FAST_COMPILE")
        found.append(log_density({"p_class_simplex__": np.zeros(2), "p_counts_simplex__": free}))
        expected.append(sum(map(stats.dirichlet.logpdf, rates, BY_CLASS + 1)))
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1])


@pytest.mark.parametrize("burst", [None, 10.0])
def test_check_flags_only_words_that_come_in_bursts(burst):
    counts, y = corpus(burst=burst)
    report = bayes.check(card().fit(counts, y), counts, y, random_state=0)
    assert report[["check", "flagged"]].to_numpy().tolist() == [["repeats", burst is not None]]


@pytest.mark.parametrize("name", ["nb", "multinomial_nb", "tan", "kdb", "gaussian_network"])
def test_text_multiplies_the_odds_of_the_other_columns(name):
    table = TABLE.assign(a=TABLE["a"].mask(TABLE.index % 7 == 0), note=TABLE["note"].mask(TABLE.index == 3))
    counts, arguments = np.where(table[["note"]].isna(), 0, X), {"prior": 1.0}
    others = bnens.from_card(name, **arguments).fit(table[["a", "b"]], Y).predict_log_proba(table)
    expected = softmax(others + counts @ peer(counts, Y).feature_log_prob_.T, axis=1)
    np.testing.assert_allclose(
        bnens.from_card(name, **arguments).fit(table, Y).predict_proba(table), expected, atol=1e-4
    )


def test_a_tree_of_two_texts_has_no_arc():
    table = pd.DataFrame({"title": messages(corpus(seed=1)[0]), "note": TABLE["note"]})
    assert bnens.TANClassifier().fit(table, Y).network_.structure.arcs == ()
    with pytest.raises(StructureError, match="only arc is from the class"):
        bnens.Network(bnens.Structure({"note": ["title"]}), bnens.NaiveBayesClassifier().fit(table, Y).counts_, 1.0)


@pytest.mark.parametrize(
    "tool",
    [
        lambda model: bnens.queries.simulate(model, 3),
        lambda model: bnens.queries.query(model, "note"),
        lambda model: bnens.interop.to_pgmpy(model),
    ],
)
def test_what_needs_states_is_refused_by_name(tool):
    with pytest.raises(BnensError, match="bag-of-words"):
        tool(bnens.NaiveBayesClassifier().fit(TABLE, Y))
