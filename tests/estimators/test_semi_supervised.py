import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import bnens
from bnens import SemiSupervisedClassifier
from tests.helpers import discrete_table, numeric_table


def few_labels(y, n=12):
    return y.where(y.index < n)


@pytest.mark.parametrize("estimate", ["mean", "map"])
@pytest.mark.parametrize(
    ("card", "options", "table"),
    [
        ("nb", {"prior": 2}, discrete_table(0, n_rows=200)),
        ("tan", {"prior": 2}, discrete_table(1, n_rows=200, missing=0)),
        ("gaussian_nb", {}, numeric_table(2)),
        ("unit_gaussian_nb", {}, numeric_table(3)),
        ("collider_anb", {"numeric": "gaussian"}, numeric_table(4, missing=0)),
    ],
)
def test_em_never_lowers_its_objective(card, options, table, estimate):
    X, y = table
    model = SemiSupervisedClassifier(bnens.from_card(card, estimate=estimate, **options), tol=1e-9, max_iter=2000)
    steps = np.diff(model.set_params(unlabeled_weight=0.5).fit(X, few_labels(y)).objective_)
    assert steps.min() > -1e-9
    assert steps.max() > 0.01


def test_one_step_equals_weighting_each_row_by_its_posterior():
    X, y = discrete_table(5)
    with pytest.warns(ConvergenceWarning):
        model = SemiSupervisedClassifier(bnens.NaiveBayesClassifier(), max_iter=1).fit(X, few_labels(y, 30))
    shares = bnens.NaiveBayesClassifier().partial_fit(X[:30], y[:30], schema=model.schema_).predict_proba(X[30:])
    rows = [*range(30), *np.repeat(range(30, 80), 3)]
    expected = bnens.NaiveBayesClassifier().fit(
        X.iloc[rows], [*y[:30], *list(model.classes_) * 50], [1] * 30 + [*shares.ravel()]
    )
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_unlabeled_rows_help_where_the_model_is_right(tmp_path):
    y = np.arange(1000) % 2
    X = np.random.default_rng(0).normal(size=(1000, 20)) + 0.7 * y[:, None]
    labels = np.where(np.arange(1000) < 6, y, np.nan)
    model = bnens.from_card("semi_supervised_nb").fit(X, labels)
    assert model.score(X, y) > 0.92 > bnens.from_card("gaussian_nb").fit(X[:6], y[:6]).score(X, y) + 0.05
    bnens.save(model, tmp_path / "model")
    np.testing.assert_array_equal(bnens.load(tmp_path / "model").objective_, model.objective_)


def test_the_known_variance_prior_is_centered_on_the_labeled_rows():
    X, y = numeric_table(6, missing=0)
    model = SemiSupervisedClassifier(bnens.from_card("unit_gaussian_nb")).fit(X, few_labels(y))
    assert model.network_.prior.gaussians.center == pytest.approx(X[:12].mean().to_dict())


def two_bells(n_rows=600):
    """The best accuracy is that of a threshold midway between means that are 2.4 apart: 88.5%."""
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    return random.normal(size=(n_rows, 4)) + 1.2 * y[:, None], y


@pytest.mark.parametrize("labels", [np.array([0, 1]), np.array(["no", "yes"], dtype=object), np.array(["no", "yes"])])
@pytest.mark.parametrize("wrap", [lambda model: model, bnens.DecisionClassifier, bnens.BootstrapEnsembleClassifier])
def test_minus_one_marks_an_unlabeled_row(labels, wrap):
    X, y = two_bells()
    marked = labels[y]
    marked[30:] = -1
    model = wrap(SemiSupervisedClassifier()).fit(X, marked)
    assert model.classes_.tolist() == labels.tolist()
    assert model.score(X, labels[y]) > 0.85


def test_minus_one_is_a_class_beside_one_other_label_or_beside_missing_ones():
    X, y = two_bells()
    assert SemiSupervisedClassifier().fit(X, 2 * y - 1).classes_.tolist() == [-1, 1]
    three = np.where(np.arange(600) < 300, np.arange(600) % 3 - 1, np.nan)
    assert SemiSupervisedClassifier().fit(X, three).classes_.tolist() == [-1, 0, 1]
    assert bnens.NaiveBayesClassifier(numeric="gaussian").fit(X[:300], three[:300]).classes_.tolist() == [-1, 0, 1]
