"""The docstring entries of what learns a schema from a labeled table, outside the estimators."""

from bnens._basics.docstrings import sharing

shared = sharing(
    """
X : table of shape (n_rows, n_features)
    A pandas, Polars or Arrow frame, an array, a sparse matrix, a list of rows or a dict of columns.
y : array-like of shape (n_rows,)
    Each row's class.
sample_weight : array-like of shape (n_rows,), default=None
    Each row's weight. None gives every row a weight of one.
categorical_features : "auto", "all" or list of names or indices, default="auto"
    The columns of numbers to take as categories. Text, booleans and categoricals always are.
numeric : {"auto", "mdl", "quantile", "uniform", "gaussian"}, Discretizer or dict, default="auto"
    How numbers are binned, or "gaussian" to model them as they are. A dict gives some columns one of these or a
    list of cuts, as in ``{"age": [25, 50], "income": "gaussian"}``.
missing : {"marginalize", "category"}, default="marginalize"
    Whether a missing cell is summed out, or is a state of each column that has one in these rows.
weight_kind : {"auto", "frequency", "importance"}, default="auto"
    Whether a weight says how many times its row was seen, or how much it matters. See `NaiveBayesClassifier`.
"""
)
