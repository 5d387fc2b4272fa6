import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from bnens.evaluation import compare_datasets, compare_models, compare_scores
from bnens.exceptions import DataError, ParameterError
from tests.helpers import discrete_table, numeric_table

ERRORS = pd.DataFrame(
    {
        "a": [0.125, 0.25, 0.31, 0.052, 0.18, 0.4, 0.22, 0.09],
        "b": [0.141, 0.243, 0.353, 0.052, 0.207, 0.385, 0.251, 0.094],
        "c": [0.2, 0.3, 0.353, 0.1, 0.17, 0.45, 0.3, 0.12],
    }
)
OUTCOMES = ["better", "equivalent", "worse"]
DATASETS = {"words": discrete_table(0), "numbers": (*numeric_table(1), np.arange(120) % 3)}


def test_ranks_and_friedmans_test_equal_scipys():
    result = compare_scores(ERRORS)
    np.testing.assert_array_equal(result.ranks, stats.rankdata(ERRORS, axis=1))
    expected = stats.friedmanchisquare(*ERRORS.to_numpy().T)
    assert (result.friedman_statistic, result.friedman_p_value) == pytest.approx(tuple(expected))


def test_friedmans_test_of_two_models_is_the_sign_test():
    wins, losses = 5, 2
    assert compare_scores(ERRORS[["a", "b"]]).friedman_statistic == pytest.approx(
        (wins - losses) ** 2 / (wins + losses)
    )


@pytest.mark.parametrize(("n_models", "confidence", "q"), [(2, 0.95, 1.960), (4, 0.95, 2.569), (10, 0.9, 2.920)])
def test_the_critical_difference_has_the_tabulated_factor(n_models, confidence, q):
    scores = pd.DataFrame(np.random.default_rng(0).random((14, n_models)))
    expected = q * np.sqrt(n_models * (n_models + 1) / (6 * 14))
    assert compare_scores(scores, confidence=confidence).critical_difference == pytest.approx(expected, rel=1e-3)


# From baycomp's SignedRankTest.probs, with 100,000 draws.
@pytest.mark.parametrize(("rope", "expected"), [(0, [0.952, 0, 0.048]), (0.0101, [0.564, 0.434, 0.002])])
def test_the_signed_rank_test_equals_baycomps(rope, expected):
    for result in (compare_scores(ERRORS, rope=rope), compare_scores(1 - ERRORS, rope=rope, higher_is_better=True)):
        first = result.comparisons.iloc[0]
        assert (first["model"], first["other"]) == ("a", "b")
        assert first[OUTCOMES].tolist() == pytest.approx(expected, abs=0.01)


def test_equal_gains_give_the_closed_form():
    # Only the prior's data set paired with itself is within the rope, and its weight is Beta(1/2, 2).
    result = compare_scores(pd.DataFrame({"a": [0.1, 0.2], "b": [0.3, 0.4]}))
    assert result.comparisons["equivalent"][0] == pytest.approx(stats.beta.sf(np.sqrt(0.5), 0.5, 2), abs=0.003)


def test_models_equal_but_for_rounding_tie():
    scores = pd.DataFrame({"a": [0.1 + 0.2] * 3, "b": [0.3] * 3})
    result = compare_scores(scores)
    assert (result.mean_ranks.tolist(), result.friedman_p_value) == ([1.5, 1.5], 1)
    assert result.comparisons.loc[0, OUTCOMES].tolist() == [0, 1, 0]
    assert compare_scores(scores, rope=0).comparisons.loc[0, OUTCOMES].tolist() == pytest.approx([0.5, 0, 0.5])


@pytest.mark.parametrize("metric", ["brier", "balanced_accuracy"])
def test_each_data_set_is_scored_as_it_is_alone(metric):
    repeats = {"words": 1, "numbers": 2}
    result = compare_datasets(["nb", "tan"], DATASETS, metric=metric, n_repeats=repeats, baseline=True)
    for name, dataset in DATASETS.items():
        alone = compare_models(["nb", "tan"], *dataset, n_repeats=repeats[name])
        assert result.scores.loc[name].to_dict() == alone.summary[metric].to_dict()
    assert result.mean_ranks["majority"] == 3
    assert "Friedman" in repr(result)


def test_mistakes_are_named():
    X, y = DATASETS["words"]
    with pytest.raises(DataError, match=r"data set 'short'.*must match"):
        compare_datasets(["nb", "tan"], {"whole": (X, y), "short": (X, y[1:])})
    with pytest.raises(ParameterError, match=r"must be a tuple \(X, y\)"):
        compare_datasets(["nb", "tan"], (X, y))
    with pytest.raises(ParameterError, match="not 1 model on 2 data sets"):
        compare_datasets(["nb"], DATASETS)
    with pytest.raises(ParameterError, match="must name the data sets"):
        compare_datasets(["nb", "tan"], DATASETS, n_repeats={"words": 1})
    with pytest.raises(DataError, match="b on data set 3 is nan"):
        compare_scores(ERRORS.assign(b=ERRORS["b"].drop(3)))


@pytest.mark.parametrize(
    "convert",
    [sparse.coo_array, sparse.csc_matrix, lambda X: X.to_dict("list"), lambda X: X.to_dict("records")],
    ids=["coo", "csc", "columns", "records"],
)
def test_every_form_of_table_gives_the_frames_result(convert):
    X, y, weights = DATASETS["numbers"]
    X = X.fillna(0).clip(lower=0)
    expected = compare_models(["tan"], X, y, weights, n_repeats=1).summary
    pd.testing.assert_frame_equal(compare_models(["tan"], convert(X), y, weights, n_repeats=1).summary, expected)
