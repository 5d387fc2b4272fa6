# MOVED
from bnens.bayes._names import dataset  # noqa: F401
