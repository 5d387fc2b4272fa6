import itertools

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, cohen_kappa_score, log_loss

from bnens import diversity, information
from bnens.exceptions import DataError


def random_case(seed, n_members=5, n_classes=3, n_rows=60):
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n_rows)
    guesses = random.integers(n_classes, size=(n_rows, n_members))
    labels = np.array(list("cabd"))
    return labels[y], labels[np.where(random.random(guesses.shape) < random.random((n_rows, 1)), y[:, None], guesses)]


def from_flags(right):
    return np.ones(len(right), dtype=int), np.asarray(right, dtype=int)


@pytest.mark.parametrize("seed", range(5))
def test_pairwise_measures_equal_a_direct_count(seed):
    y, predictions = random_case(seed)
    values = []
    for first, second in itertools.combinations(predictions.T, 2):
        u, v = first == y, second == y
        a, b, c, d = (u & v).mean(), (u & ~v).mean(), (~u & v).mean(), (~u & ~v).mean()
        values.append(((a * d - b * c) / (a * d + b * c), np.corrcoef(u, v)[0, 1], b + c, d))
    names = ["q_statistic", "correlation", "disagreement", "double_fault"]
    assert diversity.summary(y, predictions)["value"][names].tolist() == pytest.approx(np.mean(values, axis=0))
    assert diversity.pairwise_matrix(y, predictions, "kappa")[1, 3] == pytest.approx(
        cohen_kappa_score(*predictions.T[[1, 3]])
    )


@pytest.mark.parametrize("seed", range(5))
def test_identities(seed):
    y, predictions = random_case(seed, n_members=6)
    value, accuracy = diversity.summary(y, predictions)["value"], (predictions == y[:, None]).mean()
    assert value["kohavi_wolpert_variance"] == pytest.approx(5 / 12 * value["disagreement"])
    assert value["interrater_kappa"] == pytest.approx(1 - value["disagreement"] / (2 * accuracy * (1 - accuracy)))
    assert value["generalized_diversity"] == pytest.approx(1 - value["double_fault"] / (1 - accuracy))
    assert diversity.breiman_bound(y, predictions, weighted=True) >= (diversity.margin(y, predictions) < 0).mean()
    y, predictions = random_case(seed, n_classes=2)
    strength, rho = 2 * (predictions == y[:, None]).mean() - 1, diversity.correlation(y, predictions)
    assert diversity.breiman_bound(y, predictions) == pytest.approx(rho * (1 - strength**2) / strength**2)


def test_difficulty_of_independent_and_identical_members():
    independent = np.array(list(itertools.product([1, 1, 1, 0, 0], repeat=7)))
    assert diversity.difficulty(*from_flags(independent)) == pytest.approx(0.034, abs=5e-4)
    assert diversity.q_statistic(*from_flags(independent)) == pytest.approx(0)
    assert diversity.difficulty(*from_flags(independent[:, [0] * 7])) == pytest.approx(0.240)


def test_values_by_hand():
    for order in ([0, 1], [1, 0]):
        assert diversity.double_fault([0] * 4, np.array([[1, 1, 0, 0], [1, 0, 0, 0]]).T[:, order]) == 0.25
    value = diversity.summary(*from_flags(1 - np.eye(3)))["value"]
    assert value[["oracle_entropy", "generalized_diversity", "coincident_failure_diversity"]].tolist() == pytest.approx(
        [1] * 3
    )
    assert diversity.coincident_failure_diversity(*from_flags([[1, 1, 1], [0, 0, 1], [0, 0, 0]])) == pytest.approx(0.25)
    assert diversity.vote_entropy(["a"], [list("aabc")]) == pytest.approx(1.5)
    assert diversity.margin(["a", "c"], [list("aabc")] * 2).tolist() == [0.25, -0.25]
    assert diversity.tumer_ghosh_factor(4, 0.5) == 0.625


@pytest.mark.parametrize(
    "predictions", [[[0, 0], [1, 1]], [[1, 1], [0, 0]], [[0], [0]]], ids=["perfect", "wrong", "alone"]
)
def test_degenerate_ensembles_have_no_diversity(predictions):
    value = diversity.summary([0, 1], predictions)["value"]
    assert value.notna().all()
    assert value[["q_statistic", "correlation", "interrater_kappa", "margin_correlation"]].tolist() == [1] * 4
    assert not value[["disagreement", "oracle_entropy", "generalized_diversity", "coincident_failure_diversity"]].any()


@pytest.mark.parametrize("predictions", [[[True, False]] * 2, [[0.2, 0.9]] * 2, [[0, 1]], [[0, None]] * 2, [0, 1]])
def test_what_is_not_a_table_of_labels_is_refused(predictions):
    with pytest.raises(DataError):
        diversity.disagreement([0, 1], predictions)


def test_the_slides_decompositions():
    true, guessed = [0.3, 0.1, 0.2, 0.4], [0.2, 0.1, 0.4, 0.3]
    assert diversity.breiman_decomposition(true, guessed) == pytest.approx((0.73, 0.6, 0.08, 0.05))
    assert diversity.kohavi_wolpert_decomposition(true, guessed) == pytest.approx((0.73, 0.03, 0.35, 0.35))


def test_losses_sum_to_their_wholes():
    y, _ = random_case(0)
    runs = np.random.default_rng(0).dirichlet(np.ones(3), size=(6, 60, 4))
    whole, members, ambiguity = diversity.ambiguity_decomposition(y, runs[0])
    assert (whole, members - ambiguity) == pytest.approx([brier_score_loss(y, runs[0].mean(axis=1))] * 2)
    whole, members, ambiguity = diversity.log_loss_decomposition(y, runs[0])
    geometric = runs[0].prod(axis=1) ** 0.25
    assert (whole, members - ambiguity) == pytest.approx([log_loss(y, geometric / geometric.sum(axis=1)[:, None])] * 2)
    whole, *parts = diversity.bias_variance_covariance(y, runs)
    assert (whole, sum(parts)) == pytest.approx([np.mean([brier_score_loss(y, run.mean(axis=1)) for run in runs])] * 2)
    assert parts[1] == pytest.approx(runs.var(axis=0).sum(axis=-1).mean() / 4)


def test_information_by_order():
    y, predictions = random_case(1, n_members=4)
    table = diversity.information_decomposition(y, predictions)
    assert table["total"].sum() == pytest.approx(information.mutual_information(predictions, y))
    triples = list(itertools.combinations(predictions.T, 3))
    for column, given in (("redundancy", None), ("conditional_redundancy", y)):
        assert table.loc[3, column] == pytest.approx(
            sum(information.interaction_information(*t, given=given) for t in triples)
        )


@pytest.mark.parametrize("criterion", ["jmi", "cife", "mrmr"])
def test_selection_follows_its_formula(criterion):
    y, predictions = random_case(2, n_members=9, n_rows=200)
    chosen, mi = [], information.mutual_information

    def score(member):
        own, others = predictions[:, member], predictions.T[chosen]
        shared = [
            mi(own, o) - (criterion != "mrmr") * information.conditional_mutual_information(own, o, y) for o in others
        ]
        return mi(own, y) - sum(shared) / (1 if criterion == "cife" else max(len(chosen), 1))

    for _ in range(5):
        chosen.append(max((member for member in range(9) if member not in chosen), key=score))
    assert diversity.select_members(y, predictions, 5, criterion=criterion).tolist() == chosen
