"""Rows a CPU second, to fit and to predict, of other libraries. A slow one runs on fewer rows; its best rate counts."""

import importlib.util
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cases import Case
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

HERE = Path(__file__).parent
WEKA = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
Rates = tuple[float, float]


def absent_peers() -> dict[str, str]:
    """How to install each peer that is not here."""
    has_bnlearn = (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(bnlearn)"], capture_output=True).returncode
    )
    advice = {
        "Weka": (
            WEKA.exists() and shutil.which("javac"),
            "apt-get install weka default-jdk, or set WEKA_JAR to Weka 3.6",
        ),
        "bnlearn": (has_bnlearn, "micromamba create -p DIR -c conda-forge r-bnlearn, and add DIR/bin to PATH"),
        "scikit-bayes": (importlib.util.find_spec("skbn"), "pip install scikit-bayes"),
    }
    return {name: how for name, (present, how) in advice.items() if not present}


def peer_rates(case: Case, scratch: Path, absent: dict[str, str]) -> Iterator[tuple[str, str, Rates]]:
    """(model, peer, rates) for every peer that can take the case."""
    most_rows = 30_000_000 // case.cells.shape[1]
    np.column_stack([case.cells[:most_rows], case.y[:most_rows]]).astype("<f4").tofile(scratch / "table")
    complete = case.name != "10% missing"
    java = ["java", "-Xmx6g", "-XX:+UseSerialGC", "-cp", WEKA, HERE / "Peer.java"]
    for model in ("nb", "tan", "aode"):
        arguments = [scratch / "table", case.cells.shape[1], model, case.kind]
        # Weka's TAN searches pairs of arcs with dense tables, and does not finish on the two largest cases.
        if "Weka" not in absent and not (model == "tan" and case.name in ("300 features", "5,000 levels")):
            yield from _external(model, "Weka", [*java, *arguments])
        if "bnlearn" not in absent and model != "aode" and complete and case.kind != "numbers":
            yield from _external(model, "bnlearn", ["Rscript", HERE / "peer.R", *arguments])
    if case.kind == "numbers":
        yield "gaussian_nb", "scikit-learn", _grow(GaussianNB, case)
    elif complete:
        encoded = case.kind == "codes"
        yield (
            "nb",
            "scikit-learn",
            _grow(lambda: CategoricalNB() if encoded else make_pipeline(OrdinalEncoder(), CategoricalNB()), case),
        )
    if case.name == "main":
        yield "nb", "pgmpy", _grow(_PgmpyNaiveBayes, case, rows=250)
        if "scikit-bayes" not in absent:
            from skbn import AnDE

            yield (
                "aode",
                "scikit-bayes",
                _grow(lambda: AnDE(n_dependence=1, categorical_features=list(range(30))), case),
            )


def _external(model: str, peer: str, command: list[Any]) -> Iterator[tuple[str, str, Rates]]:
    try:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, timeout=120)
        fit, predict = map(float, done.stdout.split()[-2:])
        yield model, peer, (fit, predict)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        print(f"({peer} failed on {model}: {type(error).__name__})")


def _grow(make: Callable[[], Any], case: Case, rows: int = 4000) -> Rates:
    fit = predict = 0.0
    while True:
        X, y, started = case.X[:rows], case.y[:rows], time.process_time()
        model = make().fit(X, y)
        fitted = time.process_time()
        model.predict_proba(X)
        fit, predict = max(fit, len(y) / (fitted - started)), max(predict, len(y) / (time.process_time() - fitted))
        if rows >= len(case.y) or time.process_time() - started > 1:
            return fit, predict
        rows *= 4


class _PgmpyNaiveBayes:
    def fit(self, X: np.ndarray, y: np.ndarray) -> "_PgmpyNaiveBayes":
        from pgmpy.models import DiscreteBayesianNetwork

        frame = pd.DataFrame(X).add_prefix("x")
        self._network = DiscreteBayesianNetwork([("y", name) for name in frame])
        self._network.fit(frame.assign(y=y))
        return self

    def predict_proba(self, X: np.ndarray) -> Any:
        return self._network.predict_probability(pd.DataFrame(X).add_prefix("x"))
