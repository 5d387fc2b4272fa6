# MOVED
from bnens.bayes._intervals import DEFAULT_DRAWS, Drawing  # noqa: F401
