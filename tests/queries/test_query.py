"""Queries against pgmpy, enumeration and closed forms."""

import itertools

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bnens
from bnens.exceptions import DataError, ParameterError
from bnens.interop import to_pgmpy, to_pgmpy_gaussian
from bnens.queries import next_question, query
from tests.helpers import discrete_table, mixed_table, numeric_table, public_data

QUANTILES = {"2.5%": 0.025, "25%": 0.25, "50%": 0.5, "75%": 0.75, "97.5%": 0.975}


def enumerate_joint(model):
    """Every assignment with its probability `p`: the mean over the networks of the product of their tables."""
    networks = [to_pgmpy(network) for network in model.networks_]
    states = {cpd.variable: cpd.state_names[cpd.variable] for cpd in networks[0].cpds}
    joint = pd.DataFrame(itertools.product(*states.values()), columns=list(states))
    codes = {name: pd.Index(states[name]).get_indexer(joint[name]) for name in states}
    products = [
        np.prod([cpd.values[tuple(codes[name] for name in cpd.variables)] for cpd in network.cpds], axis=0)
        for network in networks
    ]
    return joint.assign(p=np.mean(products, axis=0))


def matching(joint, given):
    for name, value in given.items():
        joint = joint[joint[name] == value]
    return joint.assign(p=joint.p / joint.p.sum())


def random_questions(X, y, seed, size):
    random, table = np.random.default_rng(seed), X.assign(**{y.name: y})
    for _ in range(size):
        variable, *others = random.permutation(table.columns).tolist()
        row = table.iloc[random.integers(len(table))]
        yield variable, row[others[: random.integers(len(others) + 1)]].dropna().to_dict()


@pytest.mark.parametrize("card", ["nb", "tan", "kdb"])
@pytest.mark.parametrize("missing", ["marginalize", "category"])
def test_queries_equal_variable_elimination(card, missing):
    from pgmpy.inference import VariableElimination

    X, y = discrete_table(1, 200, n_features=7)
    model = bnens.from_card(card, missing=missing).fit(X, y)
    peer = VariableElimination(to_pgmpy(model))
    for variable, given in random_questions(X, y, 0, 20):
        expected, found = peer.query([variable], given, show_progress=False), query(model, variable, given)
        assert list(found.index) == expected.state_names[variable]
        np.testing.assert_allclose(found, expected.values, rtol=0, atol=1e-9)


@pytest.mark.parametrize("card", ["tan", "kdb", "aode", "a2de"])
@pytest.mark.parametrize("seed", range(2))
def test_queries_and_questions_equal_enumeration(card, seed):
    X, y = discrete_table(seed, n_features=4)
    model = bnens.from_card(card).fit(X, y)
    joint = enumerate_joint(model)
    for variable, given in random_questions(X, y, seed, 6):
        found = query(model, variable, given)
        np.testing.assert_allclose(found, matching(joint, given).groupby(variable).p.sum()[found.index], atol=1e-12)

        given.pop(y.name, None)
        questions, rest = next_question(model, given), matching(joint, given)
        assert set(questions.index) == set(X) - set(given)
        assert questions.round(12).is_monotonic_decreasing
        for name, bits in questions.items():
            table = rest.groupby([name, y.name]).p.sum().unstack().to_numpy()
            independent = np.outer(table.sum(axis=1), table.sum(axis=0))
            assert bits == pytest.approx((table * np.log2(table / independent)).sum(), abs=1e-12)


@pytest.mark.parametrize("card", ["bayesian_tan", "weighted_aode", "a2de"])
def test_a_mixture_obeys_bayes_rule(card):
    X, y = discrete_table(0)
    model = bnens.from_card(card).fit(X, y)
    first, second = X.columns[:2]
    given, level, label = {second: X[second].dropna().iloc[0]}, X[first].dropna().iloc[0], y.iloc[0]
    one_way = query(model, first, given)[level] * query(model, y.name, {**given, first: level})[label]
    other_way = query(model, y.name, given)[label] * query(model, first, {**given, y.name: label})[level]
    assert one_way == pytest.approx(other_way, abs=1e-12)


def gaussian_parts(model, variable, given):
    """By class: its probability, and the variable's mean and deviation, from pgmpy's means and covariances."""
    parts = []
    for label, network in to_pgmpy_gaussian(model).by_class.items():
        order = list(networkx.topological_sort(network))
        mean, covariance = network.to_joint_gaussian()
        known, own = [order.index(name) for name in given], order.index(variable)
        values, inner = np.array(list(given.values())), covariance[np.ix_(known, known)]
        slopes = np.linalg.solve(inner, covariance[known, own])
        weight = query(model, "label")[label] * stats.multivariate_normal(mean[known], inner).pdf(values)
        variance = covariance[own, own] - slopes @ covariance[known, own]
        parts.append((weight, mean[own] + slopes @ (values - mean[known]), np.sqrt(variance)))
    weights, means, deviations = np.array(parts).T
    return weights / weights.sum(), means, deviations


@pytest.mark.parametrize(("variable", "given"), [("n1", {"n0": 1.0, "n3": 4.0}), ("n0", {"n2": -6.0})])
def test_a_gaussian_feature_has_the_mixture_of_the_closed_form(variable, given):
    model = bnens.from_card("gaussian_tan").fit(*numeric_table(0))
    weights, means, deviations = gaussian_parts(model, variable, given)
    found, mean = query(model, variable, given), weights @ means
    assert found["mean"] == pytest.approx(mean, abs=1e-6)  # pgmpy rounds its covariances to eight places
    assert found["sd"] == pytest.approx(np.sqrt(weights @ (deviations**2 + (means - mean) ** 2)), abs=1e-6)
    for key, share in QUANTILES.items():
        assert weights @ stats.norm.cdf(found[key], means, deviations) == pytest.approx(share, abs=1e-6)
    assert query(model, variable, {**given, "label": "k1"})["mean"] == pytest.approx(means[1], abs=1e-6)

    def information(value):
        densities = stats.norm.pdf(value, means, deviations)
        return weights @ (densities * np.log2(densities / (weights @ densities)))

    expected, _ = integrate.quad(information, -20, 20, points=means)
    assert next_question(model, given)[variable] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("estimate", ["mean", "predictive"])
def test_a_narrow_peak_far_from_zero_is_found(estimate):
    random, y = np.random.default_rng(0), np.repeat(["narrow", "wide"], [2000, 20_000])
    X = pd.DataFrame({"x": 1e6 + np.where(y == "narrow", 3.3, random.normal(size=len(y)))})
    model = bnens.from_card("gaussian_nb", estimate=estimate).fit(X, pd.Series(y, name="y"))
    shares = query(model, "y")
    expected = sum(share * query(model, "x", {"y": label})["mean"] for label, share in shares.items())
    assert query(model, "x")["mean"] == pytest.approx(expected, abs=1e-7)
    assert expected == pytest.approx(X.x.mean(), abs=0.01)


def test_evidence_too_far_out_to_integrate_is_refused():
    model = bnens.from_card("gaussian_tan").fit(*numeric_table(0))
    assert query(model, "n0", {"n3": 100.0})["sd"] > 0
    with pytest.raises(DataError, match="Check their units"):
        query(model, "n0", {"n3": 1e12})


def test_a_mixed_network_obeys_the_law_of_total_expectation():
    model = bnens.from_card("gaussian_tan").fit(*mixed_table(0))
    given = {"n0": 2.0}
    shares = query(model, "word", given)
    expected = sum(share * query(model, "n2", {**given, "word": word})["mean"] for word, share in shares.items())
    assert query(model, "n2", given)["mean"] == pytest.approx(expected, abs=1e-9)


def own_ensemble():
    return bnens.EnsembleClassifier([bnens.from_card("tan"), bnens.from_card("gaussian_nb")])


@pytest.mark.parametrize("card", ["forest", "irsade", "boosted_forest", "scorecard", "bagged_nb", None])
def test_every_network_model_answers_for_the_class(card):
    X, y = mixed_table(0)
    model = (bnens.from_card(card) if card else own_ensemble()).fit(X, y)
    np.testing.assert_allclose(query(model, "label", X.iloc[3]), model.predict_proba(X.iloc[[3]])[0], atol=1e-12)
    assert query(model, "label", {"flag": True})["k0"] > query(model, "label", {"flag": False})["k0"]
    with pytest.raises(ParameterError, match=f"{type(model).__name__} only gives.*such as tan"):
        query(model, "word")
    with pytest.raises(ParameterError, match="cannot choose the next question"):
        next_question(model)


def test_unknown_is_not_empty():
    random = np.random.default_rng(0)
    died = random.random(600) < 0.25
    is_blank = random.random((600, 4)) < np.where(died, 0.6, 0.1)[:, None]
    X = pd.DataFrame(random.choice(["a", "b"], (600, 4)), columns=list("pqrs")).mask(is_blank)
    model = bnens.from_card("forest").fit(X, pd.Series(died, name="died"))
    assert query(model, "died")[True] == pytest.approx(died.mean(), abs=0.01)
    assert query(model, "died", dict.fromkeys(X))[True] > 0.8


def test_a_feature_that_the_network_leaves_out():
    X, y = discrete_table(0)
    first, second, *_, last = X.columns
    model = bnens.ANBClassifier(structure=bnens.Structure({first: (), second: (first,)})).fit(X, y)
    given = {last: X[last].dropna().iloc[0]}
    assert next_question(model)[last] == 0
    with pytest.raises(ParameterError, match="leaves out"):
        query(model, last)
    with pytest.warns(UserWarning, match="ignores that"):
        pd.testing.assert_series_equal(query(model, first, given), query(model, first))


def test_a_bin_goes_by_a_number_or_by_its_label():
    model = bnens.from_card("tan").fit(*mixed_table(0))
    lowest = query(model, "n0").index[0]
    pd.testing.assert_series_equal(query(model, "label", {"n0": lowest}), query(model, "label", {"n0": -99}))


def test_an_empty_cell_is_not_asked_for_again():
    X, y = mixed_table(0)
    model = bnens.from_card("tan").fit(X, y)
    assert "word" not in next_question(model, {"word": None})
    assert next_question(model, X.iloc[0]).empty


@pytest.mark.parametrize(
    ("variable", "given", "message"),
    [
        ("wrd", {}, "not a column of the model. Did you mean 'word'"),
        ("label", {"wrd": "low"}, "Did you mean 'word'"),
        ("label", {"word": "lo"}, "no level 'lo' of 'word'. Did you mean 'low'"),
        ("label", {"flag": "True"}, "Did you mean True, of type bool"),
        ("word", {"label": "k9"}, "no level 'k9' of 'label'"),
        ("label", {"n0": "many"}, "is numeric but holds 'many'"),
        ("label", {"n0": np.inf}, "infinity"),
        ("label", {"word": [["low"], "mid"]}, "one value"),
        ("label", {"word": []}, "empty list"),
        ("label", {"word": ["low", "lo"]}, "no level 'lo'"),
        ("label", {"word": ["low", None]}, "no state for an empty cell"),
        ("label", {"word": {"low": 1}}, "go in `likelihood`"),
        (["word", "word"], {}, "different variables"),
        ([], {}, "one or more"),
        (["word", "label"], {"label": "k0"}, "both given and asked for"),
        ("label", ["word"], "must be a dict"),
        ("word", {"word": "low"}, "both given and asked for"),
        ("label", {"label": "k0"}, "both given and asked for"),
    ],
)
def test_bad_questions_are_refused(variable, given, message):
    model = bnens.from_card("tan").fit(*mixed_table(0))
    with pytest.raises((DataError, ParameterError), match=message):
        query(model, variable, given)


def test_evidence_of_probability_zero_is_refused():
    X, y = pd.DataFrame({"a": list("uuvv"), "b": list("uuvv"), "c": list("uvuv")}), pd.Series(list("ppqq"), name="y")
    model = bnens.NaiveBayesClassifier(prior=1, estimate="map").fit(X, y)
    for variable, given in [("y", {"a": "u", "b": "v"}), ("c", {"a": "u", "y": "q"})]:
        with pytest.raises(DataError, match="probability zero"):
            query(model, variable, given)
    with pytest.raises(DataError, match="probability zero"):
        next_question(model, {"a": "u", "b": "v"})


def test_the_next_question_needs_fewer_questions_than_a_fixed_order():
    X, y = public_data("soybean.arff")
    is_held = np.arange(len(y)) % 5 == 0
    train = X[~is_held], y[~is_held]
    model = bnens.from_card("tan", missing="category").fit(*train)
    importances = pd.Series(bnens.from_card("forest", random_state=0).fit(*train).feature_importances_, X.columns)

    def questions_needed(choose, accuracy=0.8):
        cases = [(row, label, {}) for (_, row), label in zip(X[is_held].iterrows(), y[is_held], strict=True)]
        for n_questions in range(1, X.shape[1]):
            for row, _, given in cases:
                name = choose(given)
                given[name] = row[name]
            if np.mean([query(model, y.name, given).idxmax() == label for _, label, given in cases]) >= accuracy:
                return n_questions
        return X.shape[1]

    by_forest, by_information = importances.sort_values(ascending=False).index, next_question(model).index
    adaptive = questions_needed(lambda given: next_question(model, given).index[0])
    assert adaptive < questions_needed(lambda given: by_forest[len(given)])
    assert adaptive < questions_needed(lambda given: by_information[len(given)])
