"""Measures of how the members of any ensemble differ: in their answers, and in their graphs.

Start with `summary`, which gives every measure of the answers in one table, and says which direction is more diverse::

    predictions = bnens.members.member_predictions(model, X_test)
    bnens.diversity.summary(y_test, predictions)

- Of two members at a time: `disagreement`, `double_fault`, `q_statistic` and `correlation` are means over the pairs,
  and `pairwise_matrix` gives each pair.
- Of all members at once: `kohavi_wolpert_variance`, `interrater_kappa`, `oracle_entropy`, `vote_entropy`, `difficulty`,
  `generalized_diversity` and `coincident_failure_diversity`.
- Of the vote: `margin`, `strength`, `margin_correlation` and `breiman_bound`.
- Of the graphs: `structural_matrix`, which takes the model itself and needs no data.
- Log loss as bias + variance - diversity: `decompose`, which takes the model and fits it to resamples.
- A loss split into terms: `ambiguity_decomposition`, `log_loss_decomposition`, `bias_variance_covariance`,
  `breiman_decomposition`, `kohavi_wolpert_decomposition` and `tumer_ghosh_factor`.
- By information: `information_decomposition`, and `select_members`, which prunes by it.

A measure is `f(y_true, predictions)`, with the labels (n_rows,) and each member's predicted labels (n_rows, n_members).
It never takes right/wrong flags, which could not be told from binary labels. Where a formula is 0/0, members that are
right on the same rows get the value for no diversity, and so does a lone member. `bnens.plots.plot_diversity` draws
how the members differ.
"""

from bnens.diversity._decompositions import (
    ambiguity_decomposition,
    bias_variance_covariance,
    breiman_decomposition,
    information_decomposition,
    kohavi_wolpert_decomposition,
    log_loss_decomposition,
    select_members,
    tumer_ghosh_factor,
)
from bnens.diversity._measures import (
    breiman_bound,
    coincident_failure_diversity,
    correlation,
    difficulty,
    disagreement,
    double_fault,
    generalized_diversity,
    interrater_kappa,
    kohavi_wolpert_variance,
    margin,
    margin_correlation,
    oracle_entropy,
    pairwise_matrix,
    q_statistic,
    strength,
    summary,
    vote_entropy,
)
from bnens.diversity._resampled import decompose
from bnens.diversity._structural import structural_matrix

__all__ = [
    "ambiguity_decomposition",
    "bias_variance_covariance",
    "breiman_bound",
    "breiman_decomposition",
    "coincident_failure_diversity",
    "correlation",
    "decompose",
    "difficulty",
    "disagreement",
    "double_fault",
    "generalized_diversity",
    "information_decomposition",
    "interrater_kappa",
    "kohavi_wolpert_decomposition",
    "kohavi_wolpert_variance",
    "log_loss_decomposition",
    "margin",
    "margin_correlation",
    "oracle_entropy",
    "pairwise_matrix",
    "q_statistic",
    "select_members",
    "strength",
    "structural_matrix",
    "summary",
    "tumer_ghosh_factor",
    "vote_entropy",
]
