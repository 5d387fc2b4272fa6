"""The joint distribution of a user's model."""

from bnens._core.networks.network import JointMixture
from bnens._estimators.access import Model, fitted_network_model, kind_of
from bnens.exceptions import ParameterError


def joint_of(model: Model, purpose: str) -> JointMixture:
    """`purpose` ends the sentence "so it cannot ...", as in "simulate rows"."""
    joint = fitted_network_model(model).joint()
    if joint is None:
        raise ParameterError(
            f"This {kind_of(model)} only gives probabilities of the class. It defines no one joint distribution "
            f"of the features, so it cannot {purpose}. Fit a model that does, such as tan, kdb, aode or gaussian_tan."
        )
    return joint
