"""Tables on which careless scores flatter or mislead. The right score of each is known from how it is made."""

import numpy as np
import pandas as pd


def noise(n_rows, n_columns=6, share=0.5, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, n_columns)).round(4)).add_prefix("x")
    return X, pd.Series(np.where(random.random(n_rows) < share, "yes", "no"), name="y")


def logistic(n_rows, seed=0):
    X, _ = noise(n_rows, seed=seed)
    is_yes = np.random.default_rng([seed, 1]).logistic(size=n_rows) < X["x0"] + X["x1"]
    return X, pd.Series(np.where(is_yes, "yes", "no"), name="y")


def copied_noise():
    X, y = noise(300)
    rows = np.random.default_rng(1).permutation(np.arange(1200) % 300)
    return X.iloc[rows].reset_index(drop=True), y.iloc[rows].reset_index(drop=True)


def people(n_people=200, n_visits=3):
    """The class is a coin's toss for each person."""
    X, _ = noise(n_people * n_visits, 3)
    person = np.random.default_rng(1).permutation(np.arange(len(X)) % n_people)
    _, classes = noise(n_people, seed=2)
    return X.assign(person=[f"p{number}" for number in person]), classes[person].reset_index(drop=True)


def sorted_with_counter():
    X, y = noise(400, 3)
    return X.assign(n=np.arange(1, 401)), y.sort_values(ignore_index=True)


def cross_tabulation():
    """Counts of 2,000 observations of three categories, which predict the class fairly well."""
    random = np.random.default_rng(0)
    levels = random.integers([4, 2, 2], size=(2000, 3))
    is_yes = random.logistic(size=2000) < levels @ [0.6, 2, -0.5] - 2.5
    rows = pd.DataFrame(np.array(list("abcd"))[levels], columns=list("uvw")).assign(y=np.where(is_yes, "yes", "no"))
    counts = rows.value_counts().reset_index()
    return counts[list("uvw")], counts["y"], counts["count"].to_numpy()
