"""Nine classic data sets with numbers, which are set aside: the boosted forest must choose no default on them."""

from argparse import Namespace

import classic
import second
import working
from measuring import Results

SUITE = "credit.g diabetes glass heart.statlog hypothyroid ionosphere magic segment sick"
TABLES = SUITE.split()


def run(arguments: Namespace, results: Results) -> None:
    working.run(arguments, results, second.BOTH_FOLDS_BELOW, classic.read)
