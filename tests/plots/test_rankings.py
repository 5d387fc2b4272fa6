import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import bnens
from bnens import plots
from bnens.evaluation import compare_models
from tests.helpers import numeric_table


def new_axes():
    return Figure().subplots()


@pytest.mark.parametrize("n_rows", [50, 20_000])
def test_the_areas_under_the_lines_are_the_metrics(n_rows):
    random = np.random.default_rng(0)
    y = random.random(n_rows) < 0.3
    scores = np.clip(random.normal(0.3 + 0.2 * y, 0.2), 0.2, 1)
    area = metrics.roc_auc_score(y, scores)
    expected = {
        plots.plot_roc: area,
        plots.plot_precision_recall: metrics.average_precision_score(y, scores),
        plots.plot_gains: y.mean() / 2 + (1 - y.mean()) * area,
    }
    for plot, value in expected.items():
        line = plot(y, scores, ax=new_axes()).lines[0]
        assert metrics.auc(*line.get_data()) == pytest.approx(value, abs=2e-4)


def test_an_evaluation_and_a_fitted_model_are_drawn():
    X, y = numeric_table(0, n_classes=2)
    result = compare_models(["nb", "tan"], X, y, metric="roc_auc", n_repeats=2)
    legend = plots.plot_roc(result, ax=new_axes()).get_legend().get_texts()
    areas = result.summary["roc_auc"]
    assert [text.get_text() for text in legend[:2]] == [f"{name}: AUC {areas[name]:.3f}" for name in result.ranking]
    compared = plots.plot_comparison(result, ax=new_axes())
    np.testing.assert_allclose(compared.lines[0].get_xdata().astype(float), areas.sort_values(ascending=False))

    model = bnens.TANClassifier().fit(X, y)
    from_model = plots.plot_gains(model, X, y, ax=new_axes()).lines[0]
    from_probabilities = plots.plot_gains(y, model.predict_proba(X), ax=new_axes()).lines[0]
    np.testing.assert_allclose(from_model.get_xydata(), from_probabilities.get_xydata())
