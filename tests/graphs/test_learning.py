"""Learning a graph, against enumeration, pgmpy's scores and graphs that are known."""

import itertools
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import comb, xlogy

import bnens
from bnens import graphs
from bnens._basics.hooks import showing
from bnens._core.families.categorical import search as table_search
from bnens._core.families.categorical.measures import penalty, table_score
from bnens._core.families.gaussian.search import RegressionScorer
from bnens._core.families.search import CRITERIA, Sample
from bnens._core.learners.graph_search import learner
from bnens.exceptions import DataError, FittingWarning, IdentifierWarning, ParameterError, StructureError

ARCS = [("a", "c"), ("b", "c"), ("c", "d"), ("d", "e"), ("b", "e")]
TRUTH = nx.DiGraph(ARCS)


def discrete_rows(n_rows, seed=0):
    """Each child is the sum of its parents, or in a quarter of the rows anything."""
    random, rows = np.random.default_rng(seed), {}
    for name in nx.topological_sort(TRUTH):
        parents = [rows[parent] for parent in TRUTH.predecessors(name)]
        noise = random.integers(3 if parents else 2, size=n_rows)
        rows[name] = np.where(random.random(n_rows) < 0.25, noise, np.minimum(sum(parents), 2)) if parents else noise
    return pd.DataFrame(rows)[list("edcba")]


def gaussian_rows(n_rows, seed=0):
    random, rows = np.random.default_rng(seed), {}
    for name in nx.topological_sort(TRUTH):
        rows[name] = sum(0.8 * rows[parent] for parent in TRUTH.predecessors(name)) + random.normal(size=n_rows)
    return pd.DataFrame(rows)[list("edcba")]


def distance(graph, truth=TRUTH):
    return graphs.compare(graph, truth)["shd"]


# Scores


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("weights", ["ones", "halves", "uneven"])
@pytest.mark.parametrize("sizes", [(2, 3, 4, 1, 5, 2), (2, 3, 300, 2)])
def test_one_pass_scores_every_extension_as_its_own_table_does(criterion, weights, sizes):
    random, n_rows = np.random.default_rng(0), 1100
    values = [np.minimum(random.geometric(2 / (size + 1), n_rows) - 1, size - 1) for size in sizes]
    weights = {"ones": np.ones(n_rows), "halves": np.full(n_rows, 0.5), "uneven": random.random(n_rows)}[weights]
    scorer = table_search.TableScorer(Sample(values, np.array(sizes), weights), criterion, None)

    def plain(family):
        table = np.zeros([sizes[variable] for variable in family])
        np.add.at(table, tuple(values[variable] for variable in family), weights)
        return table_score(table.reshape(-1, table.shape[-1]), criterion)

    for parents in ([], [1]):
        others = list(range(2, len(sizes)))
        expected = [plain([*parents, other, 0]) for other in others]
        np.testing.assert_allclose(scorer.with_each(0, parents)[others], expected, rtol=1e-10)
        assert scorer.score(0, parents) == pytest.approx(plain([*parents, 0]), rel=1e-10)


def test_a_table_past_the_limit_is_never_chosen(monkeypatch):
    sample = Sample([np.arange(12) % size for size in (2, 3, 4)], np.array([2, 3, 4]), np.ones(12))
    monkeypatch.setattr(table_search, "MOST_ENTRIES", 6)
    scorer = table_search.TableScorer(sample, "bic", None)
    assert np.isfinite(scorer.with_each(0, [])[1:]).tolist() == [True, False]
    assert [np.isfinite(scorer.score(0, [parent])) for parent in (1, 2)] == [True, False]


@pytest.mark.parametrize("n_rows", [20, 400])
def test_qnml_s_penalty_is_the_regret_by_enumeration(n_rows):
    """For two states, the regret is the log of the sum over all data sets of their greatest likelihoods."""
    heads = np.arange(n_rows + 1)
    likelihoods = np.exp(xlogy(heads, heads / n_rows) + xlogy(n_rows - heads, 1 - heads / n_rows))
    exact = np.log(comb(n_rows, heads) @ likelihoods)
    assert penalty("qnml", np.float64(1), 2, n_rows) == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(
    ("criterion", "name", "rows"),
    [("bic", "BIC", discrete_rows), ("bdeu", "BDeu", discrete_rows), ("bic", "BICGauss", gaussian_rows)],
)
def test_the_score_and_the_gains_are_pgmpy_s(criterion, name, rows):
    with warnings.catch_warnings(action="ignore"):
        from pgmpy import structure_score

    table = rows(400)
    peer = getattr(structure_score, name)(table, **({"equivalent_sample_size": 1} if name == "BDeu" else {}))
    graph = graphs.learn(table, criterion=criterion, random_state=0)

    def local(child, without=None):
        return peer.local_score(child, tuple(parent for parent in graph.predecessors(child) if parent != without))

    assert graph.graph["score"] == pytest.approx(sum(map(local, graph)), rel=1e-9)
    for parent, child, gain in graph.edges(data="gain"):
        assert gain == pytest.approx(local(child) - local(child, parent), rel=1e-7)


def test_mixed_extensions_equal_a_regression_in_each_context():
    random, n_rows = np.random.default_rng(0), 300
    values = [*random.normal(1e6, 1, (3, n_rows)), random.integers(2, size=n_rows), random.integers(3, size=n_rows)]
    values[0] = values[0] + (values[1] - 1e6) * (1 + values[3]) / 2
    weights = random.integers(1, 3, n_rows).astype(float)
    sample = Sample(values, np.array([0, 0, 0, 2, 3]), weights)
    scorer = RegressionScorer(sample, [0, 1, 2])

    def plain(parents):
        contexts, gaussian = sample.contexts([j for j in parents if j > 2]), [j for j in parents if j < 3]
        total = 0.0
        for context in np.unique(contexts):
            rows = np.repeat(np.flatnonzero(contexts == context), weights[contexts == context].astype(int))
            design = np.column_stack([np.ones(len(rows)), *(values[j][rows] - 1e6 for j in gaussian)])
            own = values[0][rows] - values[0][rows].mean()
            variance = np.mean((own - design @ np.linalg.lstsq(design, own)[0]) ** 2)
            total -= (
                len(rows) / 2 * (np.log(2 * np.pi * variance) + 1) + (len(gaussian) + 2) * np.log(weights.sum()) / 2
            )
        return total

    for parents in ([3], [1, 3]):
        assert scorer.score(0, parents) == pytest.approx(plain(parents), rel=1e-4)
        np.testing.assert_allclose(
            scorer.with_each(0, parents)[[2, 4]], [plain([*parents, j]) for j in (2, 4)], rtol=1e-4
        )


# Searches


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("criterion", ["bic", "bdeu"])
def test_the_search_finds_the_best_of_all_graphs(criterion, seed):
    table = discrete_rows(150, seed)

    def local(child, parents):
        counts = pd.crosstab([np.zeros(len(table)), *(table[parent] for parent in parents)], table[child]).to_numpy()
        n_absent = np.prod([table[parent].nunique() for parent in parents], dtype=int) - len(counts)
        return table_score(np.pad(counts, [(0, n_absent), (0, 0)]).astype(float), criterion)

    subsets = [frozenset(own) for size in range(5) for own in itertools.combinations(table, size)]
    scores = {(child, own): local(child, sorted(own)) for child in table for own in subsets if child not in own}
    best = max(
        sum(
            max(scores[child, own] for own in subsets if own <= set(order[:place])) for place, child in enumerate(order)
        )
        for order in itertools.permutations(table)
    )
    assert graphs.learn(table, criterion=criterion, random_state=seed).graph["score"] == pytest.approx(best)


@pytest.mark.parametrize("rows", [discrete_rows, gaussian_rows])
@pytest.mark.parametrize("search", ["orders", "tabu"])
def test_it_finds_the_true_graph(rows, search):
    assert distance(graphs.learn(rows(3000), search=search, random_state=0)) == 0


def test_it_finds_a_mixed_graph_whatever_the_units():
    table, random = discrete_rows(3000), np.random.default_rng(1)
    table["x"] = 1e9 + table["e"] + random.normal(size=len(table))
    table["z"] = 1e-9 * ((table["x"] - 1e9) * (1 + table["a"]) + random.normal(size=len(table)))
    truth = nx.DiGraph([*ARCS, ("e", "x"), ("x", "z"), ("a", "z")])
    assert distance(graphs.learn(table, random_state=0), truth) == 0


def test_noise_gives_almost_no_arcs():
    random = np.random.default_rng(0)
    table = pd.DataFrame(np.column_stack([random.integers(3, size=(500, 30)), random.normal(size=(500, 10))]))
    assert graphs.learn(table, random_state=0).number_of_edges() <= 1


def test_ties_in_a_rare_level_are_as_much_evidence_as_their_chance_says():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.integers(20, 60, 600), "site": ["usual"] * 597 + ["rare"] * 3})
    table.loc[597:, "age"] = 40
    gain = graphs.learn(table, required=[("site", "age")]).edges["site", "age"]["gain"]
    # Three rows that each have one given age of 40, less BIC's price of a mean and a variance.
    assert gain == pytest.approx(3 * np.log(40) - np.log(600), abs=0.5)


def test_a_twin_hangs_on_the_earlier_column():
    table = discrete_rows(2000)
    graph = graphs.learn(table.assign(name=table["c"].map({0: "z", 1: "y", 2: "x"}), constant=1), random_state=0)
    assert list(nx.all_neighbors(graph, "name")) == ["c"]
    assert graph.degree("constant") == 0
    assert distance(graph.subgraph(TRUTH)) == 0


def test_rows_past_the_first_sample_count_too(monkeypatch):
    monkeypatch.setattr(learner, "_FIRST_ROWS", 20)
    table = discrete_rows(3000)
    graph = graphs.learn(table, random_state=0)
    monkeypatch.undo()
    assert graph.graph["score"] == pytest.approx(graphs.learn(table, random_state=0).graph["score"])


def test_threads_do_not_change_the_graph(monkeypatch):
    monkeypatch.setattr(table_search, "_VALUES_FOR_A_THREAD", 1)
    one, two = (graphs.learn(discrete_rows(500), n_jobs=n_jobs, random_state=0) for n_jobs in (1, 2))
    assert list(one.edges(data=True)) == list(two.edges(data=True))


def test_a_table_of_counts_equals_its_rows():
    table = discrete_rows(3000)
    counts = table.value_counts().reset_index()
    weighted = graphs.learn(counts.drop(columns="count"), sample_weight=counts["count"], random_state=0)
    assert weighted.graph["score"] == pytest.approx(graphs.learn(table, random_state=0).graph["score"])


def test_copied_rows_and_identifiers_add_no_arcs():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 8))).assign(
        email=[f"u{i}@x.org" for i in range(300)]
    )
    with pytest.warns(IdentifierWarning):
        graph = graphs.learn(pd.concat([table] * 10), random_state=0)
    assert graph.number_of_edges() <= 1


@pytest.mark.parametrize(
    ("values", "is_category"),
    [
        (np.arange(100) % 20, True),
        (np.arange(105) % 21, False),
        (np.arange(99) % 20, False),
        (np.arange(8) % 2 / 2, True),
    ],
)
def test_few_whole_numbers_are_codes(values, is_category):
    """Only a category can be the parent of one."""
    table = {"number": values, "word": np.resize(["u", "v", "w"], len(values))}
    if is_category:
        assert graphs.learn(table, required=[("number", "word")]).has_edge("number", "word")
    else:
        with pytest.raises(StructureError, match="Gaussian column the parent"):
            graphs.learn(table, required=[("number", "word")])


def test_bins_find_a_relation_that_is_not_linear():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 1000)
    table = {"x": x, "y": x**2 + random.normal(0, 0.1, 1000)}
    assert graphs.learn(table, numeric="quantile", random_state=0).number_of_edges() == 1


def skewed_rows(n_rows, seed):
    """Three independent categories, amounts with a heavy tail, and claims that are mostly zero."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.integers(size, size=n_rows) for name, size in (("f", 2), ("g", 3), ("h", 6))})
    claim = np.where(random.random(n_rows) < 0.9, 0, random.lognormal(5, 1.5, n_rows))
    return table.assign(amount=random.lognormal(0, 2, n_rows), claim=claim)


@pytest.mark.parametrize("seed", range(3))
def test_skewed_numbers_get_their_true_arcs_and_no_others(seed):
    table = skewed_rows(2000, seed)
    assert not graphs.learn(table, random_state=0).edges
    assert len(graphs.learn(table, numeric="gaussian", random_state=0).edges) >= 3
    table["amount"] *= 1 + 2 * table["f"]
    table.loc[table["g"] == 0, "claim"] = 0
    table.loc[::7, ["amount", "claim"]] = np.nan
    assert sorted(map(sorted, graphs.learn(table, random_state=0).edges)) == [["amount", "f"], ["claim", "g"]]


def test_numbers_that_are_normal_in_each_state_of_a_category_stay_as_they_are():
    random = np.random.default_rng(0)
    is_rare = random.random(2000) < 0.03
    dose = 20 * is_rare + random.normal(size=2000)
    table = pd.DataFrame({"rare": is_rare, "dose": dose, "effect": dose + random.normal(size=2000)})
    automatic, gaussian = (graphs.learn(table, numeric=numeric, random_state=0) for numeric in ("auto", "gaussian"))
    assert automatic.graph["score"] == gaussian.graph["score"]


def test_tiers_that_leave_a_number_no_way_to_a_category_warn():
    age = np.random.default_rng(0).normal(size=300)
    table, tiers = pd.DataFrame({"age": age, "retired": age > 0.7}), [["age"], ["retired"]]
    with pytest.warns(FittingWarning, match="No arc can join 'age'"):
        assert not graphs.learn(table, tiers=tiers).edges
    assert list(graphs.learn(table, tiers=tiers, numeric="quantile").edges) == [("age", "retired")]


# Missing values


@pytest.mark.parametrize("rows", [discrete_rows, gaussian_rows])
def test_a_quarter_of_the_values_may_be_missing(rows):
    table = rows(4000)
    assert distance(graphs.learn(table.mask(np.random.default_rng(1).random(table.shape) < 0.25), random_state=0)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_values_that_are_missing_because_of_another_column_make_no_arc(seed):
    random = np.random.default_rng(seed)
    ill = random.random(5000) < 0.5
    test = random.random(5000) < np.where(ill, 0.7, 0.2)
    symptom = random.random(5000) < np.where(test, 0.9, 0.1)
    is_skipped = ~symptom & (random.random(5000) < 0.8)
    table = pd.DataFrame({"ill": ill, "test": pd.Series(test, dtype="boolean").mask(is_skipped), "symptom": symptom})
    assert graphs.compare(graphs.learn(table, random_state=seed), "[ill][test|ill][symptom|test]")["shd"] == 0


def test_a_column_that_is_mostly_missing_gets_no_arcs_from_its_filled_values():
    table, random = discrete_rows(3000), np.random.default_rng(2)
    for name in "uvw":
        table[name] = np.where(random.random(len(table)) < 0.9, np.nan, random.integers(2, size=len(table)))
    graph = graphs.learn(table.assign(empty=np.nan), random_state=0)
    assert sorted(map(sorted, graph.edges)) == sorted(map(sorted, ARCS))


# Constraints


@pytest.mark.parametrize("search", ["orders", "tabu"])
@pytest.mark.parametrize("seed", range(3))
def test_constraints_hold_even_against_the_rows(search, seed):
    required, forbidden = [("e", "a"), ("a", "b")], [("c", "d"), ("d", "c")]
    graph = graphs.learn(
        discrete_rows(1000, seed),
        search=search,
        required=required,
        forbidden=forbidden,
        tiers=[["d"], ["e", "c"]],
        max_parents=2,
        random_state=seed,
    )
    assert nx.is_directed_acyclic_graph(graph)
    assert set(required) <= set(graph.edges)
    assert not {*forbidden, ("e", "d")} & set(graph.edges)
    assert max(degree for _, degree in graph.in_degree) == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"required": [("a", "b"), ("b", "a")]}, StructureError, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, StructureError, "forbidden"),
        ({"required": [("a", "b")], "tiers": [["b"], ["a"]]}, StructureError, "tiers"),
        ({"required": [("a", "c"), ("b", "c")], "max_parents": 1}, StructureError, "max_parents"),
        ({"required": ("a", "b")}, StructureError, "pairs"),
        ({"forbidden": [("a", "a")]}, StructureError, "two different"),
        ({"forbidden": [("a", "f")]}, StructureError, "'f'"),
        ({"tiers": [["a"], ["a"]]}, StructureError, "twice"),
        ({"search": "pc"}, ParameterError, "search"),
        ({"criterion": "aic"}, ParameterError, "criterion"),
        ({"numeric": "mdl"}, ParameterError, "need a class"),
    ],
)
def test_bad_arguments_are_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        graphs.learn(discrete_rows(100), **options)


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr(learner, "MOST_VARIABLES", 5)
    graphs.learn(discrete_rows(100))
    with pytest.raises(DataError, match="past the limit of 5"):
        graphs.learn(discrete_rows(100).assign(f=1))


# Arc strength


def test_true_arcs_are_strong_and_only_compelled_ones_have_a_direction():
    table = discrete_rows(3000)
    table["f"] = np.where(np.random.default_rng(1).random(len(table)) < 0.2, 0, table["a"])
    bars = []
    with showing(lambda items, description, total: bars.append(description) or items):
        strength = graphs.arc_strength(table, n_resamples=12, random_state=0).set_index(["parent", "child"])
    assert bars == ["Resampling"]
    assert (strength.loc[ARCS] > 0.9).all(axis=None)
    assert strength.loc["a", "f"].tolist() == pytest.approx([1, 0.5], abs=0.1)
    assert (strength["presence"] > 0.5).sum() == len(ARCS) + 1
    on_threads = graphs.arc_strength(table, n_resamples=12, random_state=0, n_jobs=2)
    pd.testing.assert_frame_equal(on_threads, strength.reset_index())


def test_a_tier_settles_a_direction():
    strength = graphs.arc_strength(discrete_rows(500)[["c", "d"]], n_resamples=3, tiers=["d", "c"], random_state=0)
    assert strength.to_numpy().tolist() == [["d", "c", 1.0, 1.0]]


# Hill climbing shares the scores


@pytest.mark.parametrize("criterion", ["bic", "bdeu"])
@pytest.mark.parametrize("select_features", [True, False])
@pytest.mark.parametrize("columns", ["ab", "ba"])
def test_hill_climbing_drops_a_class_arc(criterion, select_features, columns):
    random = np.random.default_rng(0)
    y = random.random(20_000) < 0.5
    a = y ^ (random.random(20_000) < 0.3)
    X = pd.DataFrame({"a": a, "b": a ^ (random.random(20_000) < 0.1)})[list(columns)]
    model = bnens.HillClimbingClassifier(criterion=criterion, select_features=select_features).fit(X, y)
    assert model.network_.structure == bnens.Structure({"a": [], "b": ["a"]}, classless=["b"])
