"""An ensemble as one PyMC model, with few free variables however many networks it has.

A table that several networks have in common is one set of parameters. Different tables are independent, though they
counted the same rows: the dependence that exact draws keep has no density which PyMC could be given.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from bnens._basics.limits import MAX_PYMC_REGRESSIONS, MAX_PYMC_VARIABLES
from bnens._core.nodes.model import FittedModel
from bnens.bayes._forms import Form
from bnens.bayes._names import ModelNames
from bnens.bayes._sizes import FEWER_NETWORKS, count_variables
from bnens.exceptions import DataError, ParameterError


def check_ensemble(fitted: FittedModel, has_unlabeled: bool, hierarchical: bool) -> None:
    """Refuse what only a single network can learn."""
    fitted.check_posterior()
    if hierarchical:
        raise ParameterError(
            "`hierarchical=True` is for one network: an ensemble would count each row once for every network, and be "
            "far too sure of the concentration. Give one `network` of its networks_."
        )
    if has_unlabeled:
        raise DataError(
            "Some rows have no label. Only one network can learn from those, as an ensemble has no p(x). Leave them "
            "out, or give one `network` of its networks_."
        )


def build_ensemble_model(fitted: FittedModel) -> tuple[Any, dict[str, np.ndarray]]:
    """The model, and a starting point for some of its free variables."""
    _check_size(fitted)
    import pymc as pm

    names = ModelNames(fitted)
    forms = [form for network in names.networks for form in network.forms.values()]
    distinct: dict[type[Form], dict[Hashable, Form]] = defaultdict(dict)
    for form in forms:
        distinct[type(form)].setdefault(form.fingerprint(), form)
    with pm.Model(coords=names.coords) as model:
        conditionals: dict[Hashable, Any] = {}
        for kind, of_kind in distinct.items():
            conditionals.update(zip(of_kind, kind.add_all_to_model(list(of_kind.values())), strict=True))
        for form in forms:
            for name, value in form.named(conditionals[form.fingerprint()]):
                if name not in model.named_vars:
                    dims = names.dims[name]
                    pm.Deterministic(name, value.reshape([len(names.coords[dim]) for dim in dims]), dims=dims)
    free = {variable.name for variable in model.free_RVs}
    start = {name: value for form in forms for name, value in form.starting_point().items() if name in free}
    return model, start


def _check_size(fitted: FittedModel) -> None:
    networks = fitted.networks
    n_variables = count_variables(networks)
    if n_variables > MAX_PYMC_VARIABLES:
        raise ParameterError(
            f"These {len(networks):,} networks have {n_variables:,} tables, past the limit of {MAX_PYMC_VARIABLES:,} "
            f"in a PyMC model. {FEWER_NETWORKS} Exact draws can take more."
        )
    regressions = {
        (id(network.counts), network.structure.family(name))
        for network in networks
        for name in network.structure.features
        if not network.schema[name].is_discrete
    }
    if len(regressions) > MAX_PYMC_REGRESSIONS:
        raise ParameterError(
            f"These {len(networks):,} networks have {len(regressions):,} regressions of Gaussian features, past the "
            f"limit of {MAX_PYMC_REGRESSIONS:,} in a PyMC model. {FEWER_NETWORKS} Exact draws can take more."
        )
