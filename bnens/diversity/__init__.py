"""Measures of how the members of any ensemble differ: in their answers, and in their graphs.

A measure is `f(y_true, predictions)`, with the labels (n_rows,) and each member's predicted labels
(n_rows, n_members), as `members.member_predictions` gives them. It never takes right/wrong flags, which could not be
told from binary labels. Where a formula is 0/0, members that are right on the same rows get the value for no
diversity, and so does a lone member. `structural_matrix` takes the model itself, and needs no data.
"""

from bnens.diversity._decompositions import (
    ambiguity_decomposition,
    bias_variance_covariance,
    breiman_decomposition,
    kohavi_wolpert_decomposition,
    log_loss_decomposition,
    tumer_ghosh_factor,
)
from bnens.diversity._information import information_decomposition, select_members
from bnens.diversity._margins import breiman_bound, margin, margin_correlation, strength
from bnens.diversity._nonpairwise import (
    coincident_failure_diversity,
    difficulty,
    generalized_diversity,
    interrater_kappa,
    kohavi_wolpert_variance,
    oracle_entropy,
    vote_entropy,
)
from bnens.diversity._pairwise import correlation, disagreement, double_fault, pairwise_matrix, q_statistic
from bnens.diversity._structural import structural_matrix
from bnens.diversity._summary import summary

__all__ = [
    "ambiguity_decomposition",
    "bias_variance_covariance",
    "breiman_bound",
    "breiman_decomposition",
    "coincident_failure_diversity",
    "correlation",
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
