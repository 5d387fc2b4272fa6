"""The parameters and attributes that several classifiers share, written once for all their docstrings.

A docstring may follow `$name` with indented lines of its own, which continue the entry's description.
"""

from bnens._basics.docstrings import sharing

_PARAMETERS = """
prior : float, Dirichlet, BDeu, BackOff or Prior, default=1.0
    How the probability tables are smoothed. A number is a pseudo-count that is added to every cell, the class table
    included, so 1 is Laplace smoothing. `BDeu` spreads an equivalent sample size over each table, and `BackOff`
    shrinks each table toward the one with a parent fewer. A `Prior` sets the features' tables, the class table and
    the Gaussian features apart.
estimate : {"mean", "map", "predictive"}, default="mean"
    The parameters with which to predict: the posterior mean, the posterior mode, or the posterior predictive. The
    mode needs pseudo-counts of at least 1, and under ``prior=1`` it is maximum likelihood. The predictive is the mean
    for a table, and Student's t for a Gaussian feature, which is safer on few rows.
categorical_features : "auto", "all" or list of str or int, default="auto"
    The columns of numbers to treat as categories, by name or index. Columns of booleans, categoricals and strings
    other than free text are categorical anyway, and "auto" adds no others. A column of identifiers, row numbers or free
    text that the model cannot read is set aside with a warning, unless it is named here.
text_features : "auto" or list of str or int, default="auto"
    The columns of free text, whose words are counted. "auto" recognizes them, but for those in
    `categorical_features`, and an empty list uses none. A word is kept only if five different rows have it.
numeric : {"auto", "mdl", "quantile", "uniform", "gaussian"}, Discretizer or dict, default="auto"
    How numeric columns are discretized. "mdl" is Fayyad and Irani's supervised method, which cuts where the class
    changes. "auto" takes those cuts. It also cuts a column that "mdl" leaves whole, if it is one of many weak columns
    or matters beside another, and it makes a category of whole numbers whose effects have no order, such as store
    codes. "quantile" makes five bins of equal frequency, and "uniform" five of equal width; a `Discretizer` can make
    another number. "gaussian" makes no bins, and models the numbers as normal. A dict gives some columns, by name or
    index, one of these or a list of cuts, as in
    ``{"age": [25, 35, 50], "income": "quantile"}``. The other columns keep "auto".
missing : {"marginalize", "available", "category"}, default="marginalize"
    What a missing cell means. "marginalize" treats its value as unknown, and sums it out. A model of one network is
    then fitted by EM. "available" predicts alike, but counts each table on the rows that have it whole, as ensembles
    of networks always do. "category" makes it a level of each column that has one in training, which is better where
    being missing says something about the class.
n_jobs : int, default=None
    The number of threads. None is one, and -1 uses every core. The result does not depend on it.
weight_kind : {"auto", "frequency", "importance"}, default="auto"
    What the `sample_weight` of `fit` means. A frequency says how many times a row was seen. An importance says how
    much it matters, as class weights and survey weights do. "auto" takes fractions for importances. It takes whole
    numbers for frequencies if chance could have repeated such rows so often, as in a table of counts. Rows that are
    copies of one another are read in the same way, unless this is "frequency".
random_state : int, RandomState or None, default=None
    The seed of the random draws. Give an int for the same model from every fit.
required : list of (parent, child) pairs, default=()
    Arcs between features that must be there, as in ``[("age", "income")]``.
forbidden : list of (parent, child) pairs, default=()
    Arcs between features that must not be there. An arc has a direction, so list both directions to forbid a link.
monotone : dict, default=None
    Monotone constraints, as in ``{"debt": 1, "income": -1}``, on numbers, booleans or ordered Categoricals. In every
    row, the probability of the class `positive` then never falls (1), or never rises (-1), when that column alone
    grows. It needs two classes. A `FittingWarning` says if a constraint leaves a column without effect.
selection : str or callable, default="interaction"
    When three features get the colliders. Otherwise, and in a tie, they get the forks.

    - "interaction": when their interaction information, I(a; b | c) - I(a; b), is positive.
    - "conditional": when their interaction information given the class is positive.
    - "accuracy": when the colliders are more accurate on the training rows. It takes no Gaussian features.
    - "evidence": when a collider is more probable than a fork, a single arc and no arc together.
    - "fork" or "collider": never, or always.
    - A function of the `Statistics` and the three features' names: when it returns "collider", and not "fork".
combiner : str or callable, default="mean"
    The rule that turns the members' probabilities into the ensemble's: a name, or a function.

    - "mean", "geometric", "product", "max" and "vote" are fixed rules. "product" counts the class prior once.
    - "weighted_vote", "naive_bayes", "bks", "wernecke", "decision_templates", "stacked" and "local" are trained rules,
      which learn from the members' outputs on held-out rows. `combiners.fit_combiner` describes each.
    - "evidence" is Bayesian model averaging, for counted networks that learned from the same rows and bins.
    - A function takes an array of shape (n_rows, n_members, n_classes), and returns one of shape (n_rows, n_classes).
      Such a model pickles, but `save` refuses it.
estimator : classifier, str or path, default=None
    The model of which each member is a copy, from bnens or from another library, or its card's name or path. None is
    `NaiveBayesClassifier`. Network models share one schema. A classifier that takes only numbers gets an indicator for
    each level, and the column's mean for a missing number if it takes no NaN. A pipeline gets the table as it is.
"""

_DECISION_RULE = """
costs : dict, DataFrame, array-like of shape (n_classes, n_classes) or str, default=None
    What each answer costs for each true class. The answer is then the class of the smallest expected cost. Give
    ``{(true, predicted): cost}`` or ``{true: {predicted: cost}}``, or a matrix with a row for each true class. A right
    answer that is not named costs 0, and such a mistake costs 1. A gain is a negative cost. For two classes,
    ``{"gain": 100, "cost": 10}`` says that acting on a row costs 10, and gains 100 if the row is positive. Text is
    read as the command line's ``--costs``.
threshold : float, default=None
    The answer is the positive class if its probability is at least this, and else the most probable of the others.
    Give either this or `costs`.
positive : label, default=None
    The class of interest. Of two classes it is the rarer unless it is named.
class_prior : dict, sequence, float or str, default=None
    The shares of the classes where the model will be used, as ``{label: share}`` or in the order of ``classes_``. For
    two classes one share is enough, and a bare number is the positive one's. Probabilities follow by Bayes's rule.
abstain : float, default=None
    The cost of giving no answer, in the unit of `costs`. A row gets none if every answer is expected to cost more.
    With no `costs` a mistake costs 1, so 0.2 answers only the rows of which the model is at least 80% sure.
coverage : float, default=None
    The probability, such as 0.9, that a new row's prediction set holds its true class. See `predict_set`.
by_class : bool, default=False
    Whether `coverage` holds for the rows of each class, and not only over all the rows.
"""

_ATTRIBUTES = """
classes_ : ndarray of shape (n_classes,)
    The class labels, sorted. The columns of `predict_proba` are in this order.
schema_ : Schema
    How the table is read: each column's kind, and its levels or cuts.
n_features_in_ : int
    The number of columns in the training table.
feature_names_in_ : ndarray of shape (n_features,)
    The names of those columns. It is set only if the table had text for their names.
counts_ : Counts
    The sufficient statistics of the training rows, from which the parameters are estimated.
network_ : Network
    The fitted Bayesian network. Its `structure` has the arcs, and its method `table` gives a variable's parameters.
networks_ : tuple of Network
    The model's Bayesian networks.
decisions_ : DataFrame
    A row for each member: its `features`, their `interaction_information` in bits, the `shape` that it took, and any
    other figures that `selection` compared.
combiner_ : Combiner
    The rule that combines the members, with whatever it learned.
member_weights_ : Series
    The weight of each member: a share, an exponent or a posterior probability, as the way of combining them has it.
    It is not set under a rule that has no such weights, such as "max".
estimators_ : list of classifiers
    The fitted members.
estimators_features_ : list of ndarray
    For each member, the positions of the columns that it learned from.
"""

_TRAINING_DATA = """
X : table of shape (n_rows, n_features)
    The features: a pandas, Polars or Arrow frame, an array, a sparse matrix, a dict of columns or a list of rows.
    Cells may be numbers, text or missing.
y : array-like of shape (n_rows,)
    The class labels: text, whole numbers or booleans.
sample_weight : array-like of shape (n_rows,), default=None
    A weight for each row: frequencies, class weights or survey weights. The model's `weight_kind`, where it has one,
    says which. None gives every row a weight of 1.
groups : array-like of shape (n_rows,), default=None
    The person, site or other unit that each row belongs to, if a unit has several rows and the model is for new
    units. A model that holds rows out to tune itself then holds out whole groups.
classes : array-like of shape (n_classes,), default=None
    Every class label. It is needed only if the first chunk lacks some, and no `schema` is given.
schema : Schema, default=None
    The levels and cuts, which the first call freezes. None learns them from the first chunk, which must then be like
    the others: a later one that lies mostly outside its values is refused. For sorted chunks use `Schema.learn`.
"""

_NEW_DATA = """
X : table of shape (n_rows, n_features)
    The rows, in any form that `fit` takes. A frame's columns are matched by name, and extra ones are ignored.
    A dict of single values is one row.
"""

shared = sharing(_PARAMETERS + _DECISION_RULE + _ATTRIBUTES)
shared_by_fitting = sharing(_TRAINING_DATA)
shared_by_predicting = sharing(_NEW_DATA)
