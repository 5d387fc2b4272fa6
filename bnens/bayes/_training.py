# MOVED
from bnens.bayes._observations import training_batch  # noqa: F401
