"""Every tool sees through a DecisionClassifier, or refuses it by name."""

import dask.dataframe as dd
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy.special import logit

import bnens
from bnens import DecisionClassifier, bayes, diversity, interop, members, plots, queries
from bnens.exceptions import ExportWarning, ParameterError
from tests.databases import in_duckdb, in_sqlite
from tests.helpers import CARDS, discrete_table, mixed_table

matplotlib.use("agg")
X, Y = discrete_table(0, 150, missing=0)
SHARES = np.array([0.7, 0.05, 0.25])
COSTS = np.array([[0, 1, 2], [30, -5, 9], [4, 1, 0]])


def with_rule(estimator):
    return DecisionClassifier(estimator, costs=COSTS, class_prior=SHARES, random_state=0).fit(X, Y)


def shifted(probabilities):
    """The training classes are equally common."""
    support = probabilities * SHARES
    return support / support.sum(axis=-1, keepdims=True)


@pytest.mark.filterwarnings("ignore::bnens.exceptions.FittingWarning")
@pytest.mark.parametrize("card", CARDS)
def test_every_card_takes_a_rule_and_saves_it(card, tmp_path):
    rows, y = mixed_table(0, 90)
    estimator = bnens.from_card(card)
    small = {key: 5 for key in estimator.get_params() if key.endswith(("n_estimators", "max_rounds", "n_keep"))}
    model = DecisionClassifier(estimator.set_params(**small), costs=COSTS, class_prior=SHARES, random_state=0)
    bnens.save(model.fit(rows, y), tmp_path / "m.bnens")
    loaded = bnens.load(tmp_path / "m.bnens")
    np.testing.assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows))
    np.testing.assert_allclose(loaded.predict_proba(rows), shifted(model.estimator_.predict_proba(rows)), atol=0.05)
    assert (loaded.predict(rows) == model.classes_[(model.predict_proba(rows) @ COSTS).argmin(axis=1)]).all()


@pytest.mark.parametrize("card", ["tan", "aode"])
def test_queries_are_about_the_shifted_population(card):
    model = with_rule(card)
    plain = model.estimator_
    np.testing.assert_allclose(queries.query(model, "label"), SHARES)
    np.testing.assert_allclose(queries.query(model, "label", X.iloc[0].to_dict()), model.predict_proba(X[:1])[0])
    in_classes = np.array([queries.query(plain, "b", {"label": label}) for label in model.classes_])
    np.testing.assert_allclose(queries.query(model, "b"), SHARES @ in_classes)
    simulated = queries.simulate(model, 5000, random_state=0)["label"].value_counts(normalize=True)
    np.testing.assert_allclose(simulated[model.classes_], SHARES, atol=0.025)
    ratio = plain.predict_proba(X) @ (3 * SHARES)
    np.testing.assert_allclose(queries.log_density(model, X), queries.log_density(plain, X) + np.log(ratio))
    most_likely = queries.query(model, "b", {"a": X["a"][0]}).idxmax()
    assert queries.impute(model, X[:1].assign(b=None, c=None, d=None, e=None))["b"][0] == most_likely
    assert not np.allclose(queries.next_question(model), queries.next_question(plain))


def test_draws_and_intervals_are_shifted():
    for card, train in (("tan", None), ("irsade", (X, Y))):
        model = with_rule(card)
        options = {"draws": 40, "train": train, "random_state": 0}
        expected = shifted(bayes.predict_draws(model.estimator_, X[:4], **options).to_numpy())
        np.testing.assert_allclose(bayes.predict_draws(model, X[:4], **options), expected)
        interval = bayes.predict_interval(model, X[:4], **options, fixed_structure=True)
        np.testing.assert_allclose(interval.upper, np.quantile(expected[0], 0.95, axis=0))


def test_a_posterior_keeps_the_rule(tmp_path):
    model = with_rule("tan")
    posterior = bayes.sample_posterior(model.estimator_, draws=200, random_state=0)
    bnens.save(bayes.from_posterior(model, posterior), tmp_path / "m.bnens")
    drawn = bnens.load(tmp_path / "m.bnens")
    assert drawn.costs_.equals(model.costs_)
    expected = shifted(bayes.predict_draws(model.estimator_, X[:4], posterior=posterior).to_numpy())
    np.testing.assert_allclose(bayes.predict_draws(drawn, X[:4]), expected, atol=0.01)


def test_tools_about_the_training_rows_use_the_estimator_or_refuse():
    model, ensemble = with_rule("tan"), with_rule(bnens.SubspaceADEClassifier(2))
    assert bayes.log_evidence(model) == bayes.log_evidence(model.estimator_)
    options = {"draws": 100, "random_state": 0}
    assert bayes.check(model, X, Y, **options).equals(bayes.check(model.estimator_, X, Y, **options))
    assert bayes.decision_posterior(ensemble, **options).equals(
        bayes.decision_posterior(ensemble.estimator_, **options)
    )
    for refused in (model, ensemble):
        for tool in (bayes.sample_posterior, bayes.to_pymc, lambda one, *rows: bayes.compare([one], *rows)):
            with pytest.raises(ParameterError, match="class_prior"):
                tool(refused, X, Y)
    costly = DecisionClassifier("nb", costs=COSTS)
    assert bayes.compare([costly, "nb"], X, Y)["elpd_diff"].max() == 0
    assert "posterior" in bayes.sample_posterior(costly.fit(X, Y), X, Y, draws=5)


def test_explanations_and_effects_are_those_of_the_shifted_probabilities():
    model = with_rule("nb")
    known, hidden = (model.predict_proba(rows)[:, 1] for rows in (X, X.assign(a=None)))
    np.testing.assert_allclose(bnens.explain(model, X, label="k1", method="hide")["a"], logit(known) - logit(hidden))
    for effect in bnens.effects(model, X, "a", label="k1").itertuples():
        assert effect.probability == pytest.approx(known[X["a"] == effect.value].mean())
        assert effect.lower < effect.odds_factor < effect.upper


def test_members_diversity_and_pictures():
    model = with_rule(bnens.SubspaceADEClassifier(3))
    outputs = shifted(members.member_probabilities(model.estimator_, X))
    np.testing.assert_allclose(members.member_probabilities(model, X), outputs)
    assert (members.member_predictions(model, X) == model.classes_[(outputs @ COSTS).argmin(axis=2)]).all()
    np.testing.assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))
    np.testing.assert_allclose(diversity.structural_matrix(model), diversity.structural_matrix(model.estimator_))
    curve = plots.plot_ensemble_curve(model, X, Y).lines[0].get_ydata()
    assert curve[-1] == np.mean(model.predict(X) != Y)
    for plot in (plots.plot_structure, plots.plot_decisions):
        assert plot(model).get_title("left") == plot(model.estimator_).get_title("left")
    assert plots.plot_structural_diversity(model, X, Y).collections
    assert "70" in plots.plot_table(with_rule("nb"), "label").texts[0].get_text()
    pyplot.close("all")


def test_exported_networks_have_the_shifted_class_table(tmp_path):
    model = with_rule("tan")
    np.testing.assert_allclose(interop.to_pgmpy(model).get_cpds("label").values, SHARES)
    assert set(interop.to_networkx(model).edges) == set(interop.to_networkx(model.estimator_).edges)
    with pytest.warns(ExportWarning, match="no costs"):
        interop.export(model, tmp_path / "m.bif")
    np.testing.assert_allclose(interop.read(tmp_path / "m.bif", "label").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("card", "n_classes", "rule"),
    [
        ("nb", 3, {"costs": COSTS, "class_prior": SHARES}),
        ("nb", 3, {"threshold": 0.1, "positive": "k1", "class_prior": [0.6, 0.4, 0]}),
        ("nb", 10, {"costs": {("k1", "k0"): 9, ("k9", "k2"): 20}}),
        ("scorecard", 2, {"costs": "gain=100,cost=10", "class_prior": {"k0": 0.2}}),
    ],
)
def test_sql_follows_the_rule(card, n_classes, rule, tmp_path):
    rows, y = discrete_table(0, 200, n_classes=n_classes)
    model = DecisionClassifier(card, **rule).fit(rows, y)
    assert (model.predict(rows) != model.estimator_.predict(rows)).any()
    interop.export(model, tmp_path / "m.sql")
    for database in (in_sqlite, in_duckdb):
        result = database((tmp_path / "m.sql").read_text("utf-8"), rows)
        assert result.pop("prediction").tolist() == model.predict(rows).tolist()
        np.testing.assert_allclose(result, model.predict_proba(rows), atol=1e-9)


def test_dask_frames_are_fitted_and_answered_by_the_rule():
    frame = dd.from_pandas(X.assign(label=Y), npartitions=2)
    model = bnens.scale.fit_dask(DecisionClassifier("tan", costs=COSTS, class_prior=SHARES), frame, target="label")
    result = bnens.scale.predict_dask(model, frame).compute()
    assert result["prediction"].tolist() == with_rule("tan").predict(X).tolist()
