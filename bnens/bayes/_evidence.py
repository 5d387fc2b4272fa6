"""The marginal likelihood of a network's rows, from which Bayes factors follow."""

from typing import cast

from bnens._core.families.categorical.priors import is_learned_from_rows
from bnens._core.networks.kinds import CountedNetwork
from bnens._estimators.access import Model, only_network, without_rule
from bnens.exceptions import ParameterError


def log_evidence(model: Model) -> float:
    """The log marginal likelihood of a network: the Bayesian score of its structure.

    It is the log probability of the training rows and their labels, with the parameters integrated out under the prior.
    The difference between two networks over the same features, bins and rows is their log Bayes factor. With
    `prior=BDeu(n)` it is the BDeu score. Each table counts the rows that have its whole family, so compare structures
    on complete rows, or with `missing="category"`.

    Parameters
    ----------
    model : fitted model of one network, or Network
        Its features may be discrete or Gaussian.

    Returns
    -------
    float
        In nats. Higher is better.

    Raises
    ------
    ParameterError
        If the prior is `BackOff`, which is itself taken from the training rows.

    See Also
    --------
    compare : Ranks models by how well they predict the class.

    References
    ----------
    Heckerman, Geiger and Chickering (1995). Learning Bayesian networks: the combination of knowledge and statistical
    data. Machine Learning 20.

    Examples
    --------
    The log Bayes factor is positive, so the rows favor TAN's arcs.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> naive = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y)
    >>> tan = bnens.TANClassifier(numeric="gaussian").fit(X, y)
    >>> round(bnens.bayes.log_evidence(tan) - bnens.bayes.log_evidence(naive), 1)
    98.9
    """
    network = only_network(without_rule(model))
    network.check_posterior()
    if is_learned_from_rows(network.prior):
        raise ParameterError(
            "A BackOff prior, which the forest has too, is taken from the training rows, so it gives them no evidence. "
            "Fit with a prior such as BDeu(1), or compare by cross-validation."
        )
    return cast(CountedNetwork, network).log_evidence()
