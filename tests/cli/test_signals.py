import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bnens._basics.kernel import kernel
from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
# Prediction is made endless, so that the signal finds the output half written.
ENDLESS = """
import sys, time
import bnens.cli, bnens.cli.predict
bnens.cli.predict._Predictor.__call__ = lambda *arguments: time.sleep(600)
sys.exit(bnens.cli.main(sys.argv[1:]))
"""


@kernel
def _spin(n_steps):
    totals = np.zeros(2)
    for step in range(n_steps):
        totals[step % 2] += np.sin(step)
    return totals, totals.copy()


@pytest.mark.filterwarnings("ignore")
def test_ctrl_c_inside_a_kernel_is_a_keyboard_interrupt():
    """The timer counts CPU time, so it fires while the kernel runs."""
    _spin(1)
    earlier = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            while True:
                _spin(20_000_000)
    finally:
        signal.signal(signal.SIGVTALRM, earlier)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_leaves_no_file_behind(name, run):
    pd.DataFrame({"a": ["u", "v"] * 5, "y": [0, 1] * 5}).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--model", "nb", "-o", "m")
    before = set(Path().iterdir())
    number = getattr(signal, name)
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, "predict", "m", "t.csv", "-o", "out.csv"],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background job inherits an ignored SIGINT
    ) as process:
        while set(Path().iterdir()) == before and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
    assert (process.returncode, set(Path().iterdir())) == (128 + number, before)
