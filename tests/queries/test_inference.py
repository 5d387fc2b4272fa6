"""Joint queries, uncertain evidence, explanations and sensitivities, against the whole joint of tiny networks."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import bnens
from bnens._core.networks import inference, most_probable, row_elimination
from bnens.exceptions import DataError, ParameterError
from bnens.interop import from_pgmpy
from bnens.queries import _query, impute, log_density, next_question, query, sensitivity, simulate
from bnens.queries import most_probable as explanation
from tests.helpers import discrete_table, mixed_table
from tests.queries.test_query import enumerate_joint

NAMES = "abcdefg"


def random_tables(seed, zeros=0.15):
    """By the scope of each variable, its table. The class is "d", which has parents."""
    random = np.random.default_rng(seed)
    sizes, tables = dict(zip(NAMES, random.integers(2, 4, len(NAMES)), strict=True)), {}
    for position, name in enumerate(NAMES):
        scope = "".join(random.permutation(list(NAMES[:position]))[: random.integers(1, 4)]) + name
        table = random.dirichlet(np.ones(sizes[name]), [sizes[parent] for parent in scope[:-1]])
        table[(random.random(table.shape) < zeros) & (table < table.max(axis=-1, keepdims=True))] = 0
        tables[scope] = table / table.sum(axis=-1, keepdims=True)
    return tables


def model_of(tables):
    network = DiscreteBayesianNetwork([(parent, scope[-1]) for scope in tables for parent in scope[:-1]])
    for scope, table in tables.items():
        states = {name: list("uvw"[:size]) for name, size in zip(scope, table.shape, strict=True)}
        columns = table.reshape(-1, table.shape[-1]).T
        network.add_cpds(TabularCPD(scope[-1], len(columns), columns, list(scope[:-1]), table.shape[:-1], states))
    return from_pgmpy(network, "d")


def joint_of(tables):
    joint = np.einsum(f"{','.join(tables)}->{NAMES}", *tables.values())
    index = pd.MultiIndex.from_product([list("uvw"[:size]) for size in joint.shape], names=list(NAMES))
    return pd.Series(joint.ravel(), index, name="p").reset_index()


def random_evidence(joint, random):
    """One value, one set and one likelihood that are possible together, and the variables that are not observed."""
    row = joint.sample(weights="p", random_state=random).iloc[0]
    first, second, third, *rest = random.permutation(joint.columns[:-1]).tolist()
    given = {first: row[first], second: sorted({row[second], random.choice(joint[second].unique())})}
    likelihood = {third: {state: random.random() for state in joint[third].unique()}}
    return given, likelihood, random.permutation([second, third, *rest]).tolist()


def posterior(joint, given, likelihood):
    weights = [joint[name].isin(np.atleast_1d(states)) for name, states in given.items()]
    weights += [joint[name].map(by_state) for name, by_state in likelihood.items()]
    p = reduce(np.multiply, weights, joint.p)
    return joint.assign(p=p / p.sum())


def model_and_joint(case):
    if isinstance(case, int):
        return model_of(random_tables(case)), joint_of(random_tables(case))
    model = bnens.from_card(case).fit(*discrete_table(0, n_features=5))
    return model, enumerate_joint(model)


@pytest.mark.parametrize("case", [0, 1, 2, "kdb", "aode", "a2de"])
def test_joint_queries_and_explanations_equal_enumeration(case):
    (model, joint), random = model_and_joint(case), np.random.default_rng(0)
    for size in (1, 2, 3, 2, 1):
        given, likelihood, unknown = random_evidence(joint, random)
        expected = posterior(joint, given, likelihood)
        found = query(model, unknown[:size], given, likelihood=likelihood)
        assert found.index.names == unknown[:size]
        np.testing.assert_allclose(found, expected.groupby(unknown[:size]).p.sum()[found.index], atol=1e-12)

        best = explanation(model, given, likelihood=likelihood)
        assert set(best.index) == set(unknown)
        assert expected.p[(expected[best.index] == best).all(axis=1)].sum() == pytest.approx(expected.p.max())


@pytest.mark.parametrize("large_clique", [1, 10**6])
def test_questions_and_draws_take_uncertain_evidence(monkeypatch, large_clique):
    monkeypatch.setattr(_query, "_LARGE_CLIQUE", large_clique)
    model, joint = model_and_joint(3)
    given, likelihood = {"g": "u", "b": ["u", "v"]}, {"d": dict(zip(joint.d.unique(), [5, 1, 2], strict=False))}
    expected = posterior(joint, given, likelihood)
    questions = next_question(model, given, likelihood=likelihood)
    assert set(questions.index) == set("abcef")
    for name, bits in questions.items():
        table = expected.groupby([name, "d"]).p.sum().unstack().to_numpy()
        independent = np.outer(table.sum(axis=1), table.sum(axis=0))[table > 0]
        assert bits == pytest.approx(table[table > 0] @ np.log2(table[table > 0] / independent), abs=1e-12)

    shares = expected.set_index(list(NAMES)).p
    rows = simulate(model, 40_000, given=given, likelihood=likelihood, random_state=0)
    counts = rows[list(NAMES)].value_counts().reindex(shares.index, fill_value=0)
    assert counts[shares > 0].sum() == 40_000
    assert (np.abs(counts - 40_000 * shares) < 4.5 * np.sqrt(40_000 * shares) + 2).all()


@pytest.mark.parametrize(("seed", "variable"), [(0, "d"), (1, "a"), (2, "e")])
def test_sensitivities_equal_finite_differences(seed, variable):
    tables, step = random_tables(seed), 1e-7
    states = joint_of(tables).query("p > 0").iloc[-1]
    given, weights = {"f": states.f, "c": ["u", states.c]}, np.arange(1.0, 4)[: joint_of(tables).b.nunique()]
    likelihood = {"b": dict(zip("uvw", weights, strict=False))}
    found = sensitivity(model_of(tables), variable, given, likelihood=likelihood)
    assert found.iloc[:, 1:].abs().max(axis=1).round(10).is_monotonic_decreasing
    by_entry = {
        (table, frozenset(parents.split(", ")) - {""}, state): row for (table, parents, state), row in found.iterrows()
    }
    evidence = posterior(joint_of(tables).assign(p=1.0), given, likelihood).p.to_numpy()

    def answer(tables):
        joint = np.einsum(f"{','.join(tables)}->{NAMES}", *tables.values())
        sums = np.einsum(f"{NAMES}->{variable}", joint * evidence.reshape(joint.shape))
        return sums / sums.sum()

    for scope, table in tables.items():
        for *context, state in np.ndindex(table.shape):
            moved = table.copy()
            row, value = moved[*context], table[*context, state]
            row[state] = 0
            row[:] = (row if row.any() else np.arange(len(row)) != state) * 1.0
            row *= (1 - value - step) / row.sum()
            row[state] = value + step
            expected = (answer(tables | {scope: moved}) - answer(tables)) / step
            parents = frozenset(f"{name}={'uvw'[code]}" for name, code in zip(scope, context, strict=False))
            own = by_entry.pop((scope[-1], parents, "uvw"[state]), [value, *np.zeros(len(expected))])
            np.testing.assert_allclose(own, [value, *expected], rtol=1e-4, atol=1e-6)
    assert not by_entry


def test_the_sensitivity_of_a_mixture_has_each_network():
    """Scaling the class's entry of every network moves the mixture's prior, which gives the slope by Bayes' rule."""
    X, y = discrete_table(0, n_features=3, n_classes=2, missing=0)
    model, given = bnens.from_card("aode").fit(X, y), {"a": X.a[0]}
    slopes = sensitivity(model, "label", given).xs(("label", "", "k0"), level=["table", "parents", "state"])
    prior, answer = query(model, "label").prod(), query(model, "label", given).prod()
    assert sorted(slopes.index) == [0, 1, 2]
    assert slopes["label=k0"].sum() == pytest.approx(answer / prior)


def rows_with_gaps(joint, n_rows, share):
    random = np.random.default_rng(0)
    rows = joint.sample(n_rows, replace=True, weights="p", random_state=random).reset_index(drop=True)
    rows = rows.drop(columns=["p", "d" if "label" not in rows else "label"])
    return rows.mask(random.random(rows.shape) < share)


@pytest.mark.parametrize("case", [0, 1, "nb", "kdb", "aode"])
def test_impute_gives_the_most_probable_row(case):
    model, joint = model_and_joint(case)
    rows = rows_with_gaps(joint, 40, 0.6)
    features = joint.groupby(list(rows), as_index=False).p.sum()
    for (_, row), (_, filled) in zip(rows.iterrows(), impute(model, rows).iterrows(), strict=True):
        expected = posterior(features, row.dropna().to_dict(), {})
        assert expected.p[(expected[row.index] == filled).all(axis=1)].sum() == pytest.approx(expected.p.max())


def test_without_the_search_impute_gives_the_best_of_the_classes_rows(monkeypatch):
    monkeypatch.setattr(most_probable, "_FEW_STATES", 1)
    monkeypatch.setattr(most_probable, "_LEAST_PROBABILITY", 2)
    model, joint = model_and_joint(2)
    rows = rows_with_gaps(joint, 30, 0.7)
    for (_, row), (_, filled) in zip(rows.iterrows(), impute(model, rows).iterrows(), strict=True):
        expected = posterior(joint, row.dropna().to_dict(), {})
        totals = expected.groupby(list(rows)).p.transform("sum")
        own = expected.p[(expected[row.index] == filled).all(axis=1)].sum()
        assert own >= totals[expected.groupby("d").p.idxmax()[expected.groupby("d").p.max() > 0]].max() - 1e-12


@pytest.mark.filterwarnings("ignore:Some rows have empty cells")
@pytest.mark.parametrize("working_cells", [1, 10**6])
def test_rows_that_the_kernel_hands_over_get_the_same_answers(monkeypatch, working_cells):
    model, joint = model_and_joint(4)
    rows = rows_with_gaps(joint, 60, 0.7)
    expected = model.predict_proba(rows), log_density(model, rows), bnens.explain(model, rows[:5]), impute(model, rows)

    def leave_every_row(self, graph, codes, scores, best):
        scores[:] = np.nan
        return np.arange(len(scores))

    monkeypatch.setattr(row_elimination.Marginalizer, "_run", leave_every_row)
    monkeypatch.setattr(inference, "_WORKING_CELLS", working_cells)
    np.testing.assert_allclose(model.predict_proba(rows), expected[0], atol=1e-12)
    np.testing.assert_allclose(log_density(model, rows), expected[1], atol=1e-12)
    np.testing.assert_allclose(bnens.explain(model, rows[:5]), expected[2], atol=1e-9)
    np.testing.assert_allclose(log_density(model, impute(model, rows)), log_density(model, expected[3]))


def test_gaussian_evidence_goes_with_sets_and_joint_queries():
    X, y = mixed_table(0)
    structure = bnens.Structure({"word": [], "flag": [], "n0": ["word"], "n1": ["n0", "flag"]})
    model = bnens.ANBClassifier(structure, numeric="gaussian").fit(X[["word", "flag", "n0", "n1"]], y)
    rows = pd.MultiIndex.from_product([["high", "low", "mid"], [False, True]], names=["word", "flag"]).to_frame()
    rows = rows.assign(n0=np.nan, n1=3.0)
    with pytest.warns(UserWarning, match="summed out"):
        joint = np.exp(log_density(model, rows))[:, None] * model.predict_proba(rows)
    joint = pd.DataFrame(joint, rows.index, model.classes_).stack()
    joint["mid"] = 0
    joint /= joint.sum()
    given = {"n1": 3.0, "word": ["low", "high"]}
    np.testing.assert_allclose(query(model, ["word", "flag", "label"], given), joint, atol=1e-12)

    means = {word: query(model, "n0", {"n1": 3.0, "word": word})["mean"] for word in given["word"]}
    assert query(model, "n0", given)["mean"] == pytest.approx(sum(joint[word].sum() * means[word] for word in means))
    best = explanation(model, given)
    assert tuple(best[["word", "flag", "label"]]) == joint.idxmax()
    assert best["n0"] == pytest.approx(query(model, "n0", {**best.drop("n0"), "n1": 3.0})["mean"])

    for ask in (
        lambda: query(model, ["n0", "word"]),
        lambda: query(model, "word", {"n0": [1.0, 2.0]}),
        lambda: query(model, "word", likelihood={"n0": {1.0: 1}}),
        lambda: sensitivity(model, "n0"),
    ):
        with pytest.raises(ParameterError, match="'n0' is Gaussian and has no states"):
            ask()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"low": 1, "mid": 1}, "no weight for 'high'"),
        ({"low": 1, "mid": 1, "high": -1}, "zero or more"),
        ({"low": 1, "mid": 1, "high": "1"}, "zero or more"),
        ({"low": 1, "mid": 1, "high": np.nan}, "zero or more"),
        ({"low": 0, "mid": 0, "high": 0}, "zero for every state"),
        ([1, 2, 3], "dict of weights"),
    ],
)
def test_bad_likelihoods_are_refused(weights, message):
    with pytest.raises(ParameterError, match=message):
        query(bnens.from_card("nb").fit(*mixed_table(0)), "label", likelihood={"word": weights})


def test_what_has_no_exact_answer_is_refused(monkeypatch):
    X, y = discrete_table(0)
    bagged, levels = bnens.from_card("bagged_nb").fit(X, y), X.a.dropna().unique()
    for ask in (
        lambda: query(bagged, "label", {"a": levels}),
        lambda: explanation(bagged),
        lambda: sensitivity(bagged, "a"),
    ):
        with pytest.raises(ParameterError, match="no one joint distribution"):
            ask()
    exact = bnens.NaiveBayesClassifier(prior=1, estimate="map").fit(X.assign(a=y), y)
    for ask in (explanation, lambda model, given: sensitivity(model, "b", given)):
        with pytest.raises(DataError, match="probability zero"):
            ask(exact, {"a": ["k0"], "label": "k1"})
    noise = np.random.default_rng(0).integers(3, size=(60, 7))
    aode = bnens.from_card("aode", categorical_features="all").fit(noise[:, 1:], noise[:, 0])
    assert len(explanation(aode)) == 7
    monkeypatch.setattr(most_probable, "_MOST_BRANCHES", 1)
    with pytest.raises(ParameterError, match="mixture of networks"):
        explanation(aode)
    monkeypatch.setattr(inference, "MAX_CELLS", 3)
    with pytest.raises(DataError, match="ties them together"):
        query(bnens.from_card("kdb").fit(X, y), ["a", "b"])


def test_a_latent_variable_can_be_asked_for_and_is_in_no_table(run):
    X, y = discrete_table(0, n_features=3, missing=0)
    arcs = [("label", "h"), ("h", "a"), ("h", "b"), ("h", "c")]
    model = bnens.NetworkClassifier(arcs, latent={"h": 2}, random_state=0).fit(X, y)
    joint = query(model, ["h", "a", "b", "c", "label"])
    features = joint.groupby(["a", "b", "c"]).sum()
    np.testing.assert_allclose(np.exp(log_density(model, features.index.to_frame())), features)
    assert tuple(explanation(model)[joint.index.names]) == joint.idxmax()
    assert tuple(impute(model, X[:1].assign(a=None, b=None, c=None)).iloc[0]) == features.idxmax()
    assert (simulate(model, 5, given={"h": 1})["h"] == 1).all()
    assert "h" not in next_question(model)
    bnens.save(model, "m")
    assert f"{query(model, 'label', {'h': 1}).iloc[0]:.4f}" in run("query", "m", "--given", "h=1").out
