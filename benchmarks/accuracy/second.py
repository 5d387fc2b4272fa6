"""The second suite: ten tables of at most 8,000 rows, half of them measurements."""

from argparse import Namespace

import working
from measuring import Results

SUITE = "computers crashes hotel leaves letter movies phoneme vehicle waveform youth"
TABLES = SUITE.split()
NAMES = ["boosted_forest", "catboost"]
BOTH_FOLDS_BELOW = 2000


def run(arguments: Namespace, results: Results) -> None:
    working.run(arguments, results, BOTH_FOLDS_BELOW)
