"""The argument `random_state`."""

from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from bnens._basics.types import Seed
from bnens.exceptions import ParameterError

Estimator = TypeVar("Estimator", bound=Any)


def random_generator(random_state: Seed) -> np.random.RandomState:
    try:
        return check_random_state(random_state)
    except (TypeError, ValueError):
        raise ParameterError(
            f"random_state must be None, a RandomState or a whole number from 0 to 2**32 - 1, not {random_state!r}."
        ) from None


def seeded(model: Estimator, seed: int, *, override: bool = False) -> Estimator:
    """The model, with `seed` for each `random_state` in it that is None; with `override`, for all."""
    seeds = {key: value for key, value in model.get_params().items() if key.endswith("random_state")}
    return model.set_params(**{key: seed for key, value in seeds.items() if override or value is None})
