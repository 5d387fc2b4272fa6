# MOVED
# ruff: noqa
# fmt: off
from bnens.evaluation._acting import _FORMS, Stakes, Ranked, ranked_rows, _of_evaluation, _of_probabilities, _predictions, _unnamed_error
