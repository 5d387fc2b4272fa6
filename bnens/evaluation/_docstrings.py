"""The parameters that the functions of `bnens.evaluation` share, described once."""

from bnens._basics.docstrings import sharing

_ENTRIES = """
models : list or dict of classifiers or cards
    Any classifiers with `predict_proba`, scikit-learn's included, or cards by name or path, such as "tan". The keys of
    a dict name the models; in a list they are named by card or class. Copies are fitted, so none is changed.
metric : str, default="log_loss"
    The metric by which the best model is chosen: "error", "balanced_accuracy", "log_loss", "brier", "roc_auc",
    "average_precision", or "cost" for models that have costs. All are computed.
clip : float, default=1e-15
    The least probability that log loss uses. Log loss is in nats, and the Brier score sums over classes.
rope : float, default=0.01
    The region of practical equivalence: a difference in score up to this size does not matter.
"""

# The tables and the plots of a ranking take the same arguments.
RANKING_ENTRIES = """
source : Evaluation, fitted classifier, or array-like of shape (n_rows,)
    What ranks the rows, in one of three forms: `(evaluation)`, `(model, X, y)` or `(labels, probabilities)`. An
    Evaluation gives the held-out predictions of its first repeat.
X : table, or array-like of shape (n_rows, n_classes) or (n_rows,), default=None
    After a model, rows that it did not learn from. After labels, their probabilities: of every class, or of the
    positive class alone.
y : array-like of shape (n_rows,), default=None
    After a model and a table, the true labels.
positive : label, default=None
    The class to rank the rows by. By default it is the source's positive class, or the rarer of two. Name it for a
    single column of probabilities, unless it is both the rarer class and the last.
classes : array-like of shape (n_classes,), default=None
    The labels of the columns of given probabilities. By default they are those that occur, sorted.
sample_weight : array-like of shape (n_rows,), default=None
    How much each row counts. An Evaluation has its own.
"""

shared = sharing(_ENTRIES + RANKING_ENTRIES)
