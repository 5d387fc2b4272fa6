"""A whole model as one member of another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnens._core.data.cells import narrow_rows, read_raw_cells
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.networks.hiding import WithoutEach
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.joints import Joints
from bnens._core.nodes.members import Member
from bnens._core.nodes.model import FittedModel
from bnens.exceptions import ParameterError


@dataclass(frozen=True, eq=False)
class NestedMember(Member):
    """The model `inner` in an ensemble of the given `schema`.

    Attributes
    ----------
    raw_features : the ensemble's features that it encodes itself; None if its columns are some of the ensemble's
    resampled : whether it saw rows or columns of its own
    """

    inner: FittedModel
    schema: Schema
    raw_features: tuple[str, ...] | None = None
    resampled: bool = True

    @classmethod
    def under(cls, inner: FittedModel, schema: Schema, *, resampled: bool = True) -> "NestedMember":
        """A model that was given some columns of `schema`. It reads their codes, unless it chose cuts of its own."""
        is_own = inner.reads_raw_cells or any(column != schema[column.name] for column in inner.schema.columns)
        return cls(inner, schema, inner.schema.features if is_own else None, resampled)

    @property
    def reads_raw_cells(self) -> bool:
        return self.raw_features is not None

    @property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return self.inner.networks

    @property
    def network_weights(self) -> tuple[float, ...]:
        return self.inner.network_weights

    def assumed_priors(self) -> np.ndarray | None:
        shares = self.inner.assumed_priors()
        return None if shares is None else self._with_every_class(shares)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self._with_every_class(self.inner.proba(self._recode(encoded)))

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return self._with_every_class(self.inner.log_proba(self._recode(encoded)), absent=-np.inf)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return self._outer_names(self.inner.used_features)

    def proba_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        answers = self.inner.proba_without_each(self._recode(encoded)).map(self._with_every_class)
        return answers._replace(features=self._outer_names(answers.features))

    def scores_without_each(self, schema: Schema, encoded: Encoded) -> WithoutEach:
        answers = self.inner.scores_without_each(self._recode(encoded))
        answers = answers.map(lambda scores: self._with_every_class(scores, absent=-np.inf))
        return answers._replace(features=self._outer_names(answers.features))

    def pool(self, joints: Joints) -> np.ndarray:
        self.check_posterior()
        return self._with_every_class(self.inner.pool(joints.recoded(self._recode)))

    def check_posterior(self) -> None:
        if self.resampled:
            raise ParameterError(
                "Each member saw its own rows or columns, so they have no joint posterior. Use one of estimators_."
            )
        self.inner.check_posterior()

    def counted(self, batch: Batch) -> bool:
        return self.inner.counted(replace(batch, encoded=self._recode(batch.encoded)))

    def _recode(self, encoded: Encoded) -> Encoded:
        if self.raw_features is None:
            return narrow_rows(encoded, self.schema, self.inner.schema)
        keep_raw = self.inner.reads_raw_cells
        return read_raw_cells(encoded.raw_cells, self.raw_features, self.inner.schema, keep_raw=keep_raw)

    def _outer_names(self, inner_names: tuple[str, ...]) -> tuple[str, ...]:
        if self.raw_features is None:
            return inner_names
        outer_name = dict(zip(self.inner.schema.features, self.raw_features, strict=True))
        return tuple(outer_name[name] for name in inner_names)

    @cached_property
    def _class_positions(self) -> list[int]:
        return [self.schema.classes.index(label) for label in self.inner.schema.classes]

    def _with_every_class(self, own: np.ndarray, absent: float = 0.0) -> np.ndarray:
        """The inner model's rows may have lacked a class."""
        if own.shape[-1] == len(self.schema.classes):
            return own
        full = np.full((*own.shape[:-1], len(self.schema.classes)), absent)
        full[..., self._class_positions] = own
        return full


def reading_alike(members: Sequence[Member]) -> tuple[Member, ...]:
    """An ensemble gives all its members the same rows. So if one needs the raw cells, the others read those too."""
    if not any(member.reads_raw_cells for member in members):
        return tuple(members)
    return tuple(
        replace(member, raw_features=member.inner.schema.features)
        if isinstance(member, NestedMember) and not member.reads_raw_cells
        else member
        for member in members
    )
