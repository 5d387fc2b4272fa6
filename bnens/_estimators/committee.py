"""The base of the ensembles that combine other fitted classifiers."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bnens._basics.labels import label_array
from bnens._core.data.prediction import apply_blocks
from bnens._core.data.schema import Schema, make_encoder
from bnens._core.inference.scoring import safe_log
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.base import TableClassifier
from bnens.combiners import Combiner


class Committee(TableClassifier):
    """If its members are networks it also has `networks_`, and predicts through the core, a block at a time."""

    schema_: Schema
    combiner_: Combiner
    _ensemble: Ensemble | None

    @property
    @abstractmethod
    def _n_members(self) -> int: ...

    @abstractmethod
    def _member_probabilities(self, X: Any, members: Sequence[int] | None) -> np.ndarray: ...

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, (n_rows, n_classes), in the order of `classes_`."""
        check_is_fitted(self)
        if self._ensemble is None:
            return self.combiner_(self._member_probabilities(X, None))
        encoder = make_encoder(self.schema_, X, type(self).__name__)
        return apply_blocks(self._ensemble.proba, encoder, self.classes_.shape, getattr(self, "n_jobs", None))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The natural logarithms of the class probabilities, (n_rows, n_classes)."""
        return safe_log(self.predict_proba(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """The probabilities of the first member, of the first two, and so on. A trained rule is not trained again."""
        check_is_fitted(self)
        outputs = self._member_probabilities(X, None)
        return (self.combiner_(outputs[:, :size]) for size in range(1, outputs.shape[1] + 1))

    def _describe(self, schema: Schema, ensemble: Ensemble | None = None) -> None:
        self.schema_, self.classes_, self._ensemble = schema, label_array(schema.classes), ensemble
        self._set_features(schema.features, schema.naming)
        if ensemble is not None:
            self.networks_ = ensemble.networks
        elif hasattr(self, "networks_"):
            del self.networks_
