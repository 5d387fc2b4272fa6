"""The columns that `predict` adds to say why: weights of evidence, and reasons in words."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bnens._estimators.access import fitted_network_model, positive_class
from bnens.explanation._evidence import Weigher, evidence_frame
from bnens.explanation._reasons import check_reasons, reasons_frame


@dataclass(frozen=True)
class Explaining:
    """What --explain and --reasons ask for. `positive` is the position of the class that --positive names."""

    gives_evidence: bool = False
    n_reasons: int | None = None
    positive: int | None = None

    @classmethod
    def of(cls, model: Any, arguments: Namespace) -> "Explaining":
        """Refuse, before any row is read, what cannot be done. The model is under the flags' rule already."""
        if not arguments.explain and arguments.reasons is None:
            return cls()
        fitted_network_model(model)
        if arguments.reasons is not None:
            check_reasons("--reasons", arguments.reasons)
        positive = None if arguments.positive is None else positive_class(model)
        return cls(arguments.explain, arguments.reasons, positive)

    def frames(self, model: Any, X: pd.DataFrame, unknown: tuple[str, ...]) -> list[pd.DataFrame]:
        """The columns for a block of rows, in which the features in `unknown` are hidden."""
        frames = []
        if self.n_reasons is not None:
            position = positive_class(model) if self.positive is None else self.positive
            frames.append(reasons_frame(Weigher(model, position, unknown), X, self.n_reasons))
        if self.gives_evidence:
            frames.append(evidence_frame(Weigher(model, self.positive, unknown), X).add_prefix("evidence_"))
        return [frame.reset_index(drop=True) for frame in frames]
