# MOVED
# ruff: noqa
# fmt: off
from bnens._estimators.inner_models import toward_positive, with_settled_directions, _card_toward, _members_toward
