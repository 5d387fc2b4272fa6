"""How large a posterior would be. It is told from the structures, so that one past a limit is refused at once."""

import math
from collections.abc import Sequence

from bnens._basics.limits import MAX_POSTERIOR_BYTES, MAX_POSTERIOR_VARIABLES, MAX_PREDICTIVE_SCORES
from bnens._core.counts.counts import split_kinds
from bnens._core.networks.network import FittedNetwork
from bnens.exceptions import ParameterError

FEWER_NETWORKS = "Fit a model with fewer members or features, or give just one `network` of its networks_."


def count_variables(networks: Sequence[FittedNetwork]) -> int:
    """The class and the features of every network."""
    return sum(1 + len(network.structure.features) for network in networks)


def count_all_parameters(networks: Sequence[FittedNetwork]) -> int:
    total = 0
    for network in networks:
        schema, structure = network.schema, network.structure
        total += len(schema.classes)
        for name in structure.features:
            discrete, gaussian = split_kinds(schema, structure.family(name))
            n_classes = 1 if name in structure.classless else len(schema.classes)
            total += n_classes * math.prod(schema[other].n_states for other in discrete) * (1 + len(gaussian))
    return total


def check_ensemble_size(networks: Sequence[FittedNetwork], n_rows: int, draws: int, chains: int) -> None:
    """`n_rows` is the number of rows whose class is to be simulated, with which comes one chain from the prior."""
    n_variables = count_variables(networks)
    if n_variables > MAX_POSTERIOR_VARIABLES:
        raise ParameterError(
            f"These {len(networks):,} networks have {n_variables:,} tables, past the limit of "
            f"{MAX_POSTERIOR_VARIABLES:,} in one posterior. {FEWER_NETWORKS}"
        )
    n_draws, n_parameters = draws * (chains + (n_rows > 0)), count_all_parameters(networks)
    size = n_draws * (8 * n_parameters + 4 * n_rows)
    if size > MAX_POSTERIOR_BYTES:
        rows = f" and {n_rows:,} rows" if n_rows else ""
        raise ParameterError(
            f"{draws * chains:,} draws of {n_parameters:,} parameters in {len(networks):,} networks{rows} would take "
            f"{size / 1e9:,.1f} GB, past the limit of {MAX_POSTERIOR_BYTES / 1e9:g} GB. Lower `draws` or `chains`, or "
            "fit a model with fewer members or fewer parents."
        )
    n_scores = n_draws * n_rows * n_variables * len(networks[0].schema.classes)
    if n_scores > MAX_PREDICTIVE_SCORES:
        raise ParameterError(
            f"Simulating the class of {n_rows:,} rows under {draws * chains:,} draws of {len(networks):,} networks "
            f"takes {n_scores:.1e} steps, past the limit of {MAX_PREDICTIVE_SCORES:.0e}. Lower `draws` or `chains`, or "
            "leave the simulation out with `predictive=None`."
        )
