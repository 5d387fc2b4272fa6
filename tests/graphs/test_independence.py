"""Tests of independence against closed forms, and their level on tables where the independence holds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bnens.exceptions import BnensError
from bnens.graphs import _independence, independence_test


def mixed_table(n_rows, seed=0):
    random = np.random.default_rng(seed)
    u, v, w = random.integers(3, size=(3, n_rows)).astype(str)
    z, x, y = random.normal(size=(3, n_rows))
    return pd.DataFrame({"u": u, "v": v, "w": w, "z": z, "x": x + z, "y": y + z + 0.05 * x})


TABLE = mixed_table(1500)
QUESTIONS = [("u", "v", "w"), ("x", "y", "z"), ("x", "y", ["u", "z"]), ("x", "u", ["v", "z"]), ("u", "v", "z")]


def test_categories_get_the_g_test():
    parts = [pd.crosstab(rows["u"], rows["v"]) for _, rows in TABLE.groupby("w")]
    g = sum(stats.chi2_contingency(part, lambda_="log-likelihood").statistic for part in parts)
    assert independence_test(TABLE, "u", "v", "w").tolist() == pytest.approx([g, stats.chi2.sf(g, 12)])
    codes = TABLE[["u", "v", "w"]].astype(int).to_numpy()
    assert independence_test(codes, 0, 1, 2)["statistic"] == pytest.approx(g)


def test_numbers_get_the_partial_correlation():
    precision = np.linalg.inv(TABLE[["x", "y", "z"]].cov())
    r = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    p = 2 * stats.t.sf(abs(r) * np.sqrt(1497 / (1 - r**2)), 1497)
    assert independence_test(TABLE, "x", "y", "z").tolist() == pytest.approx([r, p])
    assert independence_test(TABLE.assign(z=1e3 * TABLE["z"] + 1e12), "x", "y", "z").tolist() == pytest.approx(
        [r, p], 1e-4
    )


def test_a_number_and_a_category_get_the_likelihood_ratio():
    def log_likelihood(values):
        return stats.norm.logpdf(values, values.mean(), values.std()).sum()

    ratio = 2 * (TABLE.groupby("u")["x"].apply(log_likelihood).sum() - log_likelihood(TABLE["x"]))
    assert independence_test(TABLE, "u", "x").tolist() == pytest.approx([ratio, stats.chi2.sf(ratio, 4)])


@pytest.mark.parametrize(("a", "b", "given"), QUESTIONS)
def test_order_weights_and_missing_values(a, b, given):
    expected = pytest.approx(independence_test(TABLE, a, b, given).tolist())
    assert independence_test(TABLE, b, a, given).tolist() == expected
    assert independence_test(TABLE, a, b, given, sample_weight=np.full(1500, 0.37)).tolist() == expected
    assert independence_test(pd.concat([TABLE, TABLE[:50].drop(columns=a)]), a, b, given).tolist() == expected
    counts = np.random.default_rng(0).integers(3, size=1500)
    repeated = independence_test(TABLE.loc[TABLE.index.repeat(counts)], a, b, given)
    assert independence_test(TABLE, a, b, given, sample_weight=counts).tolist() == pytest.approx(repeated.tolist())


@pytest.mark.parametrize("counts", [[5, 1, 1, 5], [4, 0, 1, 6], [1, 0, 0, 300]])
def test_a_tiny_table_gets_its_exact_p_value(counts):
    result = independence_test({"a": list("uuvv"), "b": list("uvuv")}, "a", "b", sample_weight=counts)
    assert result["p_value"] == pytest.approx(stats.fisher_exact(np.reshape(counts, (2, 2))).pvalue, rel=0.35)


def test_a_sparse_table_can_still_give_a_tiny_p_value():
    table = mixed_table(60)
    assert independence_test(table.assign(v=table["u"]), "u", "v", "w")["p_value"] < 1e-8


def levels(random, n_levels, n_rows):
    return random.integers(n_levels, size=n_rows).astype(str)


def both_from(z, random):
    return z + random.normal(size=len(z)) > 0, z**2 + random.normal(size=len(z)) > 1, z


INDEPENDENT = {
    "sparse": lambda random: (levels(random, 6, 150), levels(random, 6, 150), levels(random, 3, 150)),
    "small groups": lambda random: (*random.normal(size=(2, 60)), levels(random, 10, 60)),
    "heavy tails": lambda random: (random.lognormal(size=200), levels(random, 3, 200), levels(random, 2, 200)),
    "categories given a number": lambda random: both_from(random.normal(size=400), random),
}


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", INDEPENDENT)
def test_p_values_are_uniform_under_independence(name, is_weighted, monkeypatch):
    monkeypatch.setattr(_independence, "_MOST_SHUFFLES", 200)
    random = np.random.default_rng(0)
    p_values = []
    for _ in range(200):
        table = dict(zip("abz", INDEPENDENT[name](random), strict=True))
        weights = random.uniform(10, 30, len(table["a"])) if is_weighted else None
        p_values.append(independence_test(table, "a", "b", "z", sample_weight=weights)["p_value"])
    assert np.mean(np.less(p_values, 0.05)) < 0.1
    assert 0.38 < np.mean(np.less(p_values, 0.5)) < 0.62


@pytest.mark.parametrize(("a", "b", "given"), QUESTIONS)
def test_dependence_is_found(a, b, given):
    table = TABLE.assign(v=TABLE["v"].mask(TABLE.index % 5 == 0, TABLE["u"]), y=TABLE["y"] + 0.3 * TABLE["x"])
    table["x"] += 0.3 * table["u"].astype(int)
    assert independence_test(table, a, b, given)["p_value"] < 1e-4


@pytest.mark.parametrize(
    ("a", "b", "given"), [("u", "same", ()), ("x", "twice", "z"), ("u", "twice", "z"), ("u", "v", "id")]
)
def test_a_column_that_cannot_vary_shows_nothing(a, b, given):
    table = TABLE.assign(same="k", twice=2 * TABLE["z"], id=TABLE.index.astype(str))
    assert independence_test(table, a, b, given).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("names", "message"),
    [(("u", "U"), "Did you mean 'u'"), (("u", "v", "u"), "more than once"), (("u", "no"), "No row")],
)
def test_bad_questions_are_refused(names, message):
    with pytest.raises(BnensError, match=message):
        independence_test(TABLE.assign(no=np.nan), *names)


@pytest.mark.parametrize("zeros", [0, 0.9])
@pytest.mark.parametrize(("b", "given"), [("retired", "age"), ("loss", "group")])
def test_a_skewed_amount_keeps_the_level_and_shows_a_true_dependence(zeros, b, given):
    p_values = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        age, (gain, loss) = random.normal(size=600), random.lognormal(0, 2, (2, 600))
        gain *= random.random(600) >= zeros
        group = random.choice(5, 600, p=[0.8, 0.1, 0.05, 0.03, 0.02])
        retired = age + random.normal(size=600) > 0
        table = pd.DataFrame({"gain": gain, "loss": loss, "age": age, "retired": retired, "group": group})
        p_values.append(independence_test(table, "gain", b, given)["p_value"])
    assert np.count_nonzero(np.array(p_values) < 0.05) <= 5
    table["gain"] += table[b]
    assert independence_test(table, "gain", b, given)["p_value"] < 1e-6


def test_rare_values_that_never_meet_are_no_evidence_given_a_number():
    rows = np.arange(1000)
    table = pd.DataFrame({"claim": rows < 30, "widowed": rows >= 970, "age": np.random.default_rng(0).random(1000)})
    assert independence_test(table, "claim", "widowed", "age")["p_value"] > 0.2
