"""The wrappers that recode the rows for their child, and that shift its class prior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from bnens._basics.caching import cached_property
from bnens._core.counts.counts import Counts
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Coarsener, Schema, narrow_rows, read_raw_cells, table_schema, with_cuts
from bnens._core.families.draws import safe_log
from bnens._core.families.parameters import Parameters
from bnens._core.networks.kinds import DerivedNetwork, GivenNetwork
from bnens._core.networks.network import FittedNetwork, JointMixture, LogTables
from bnens._core.networks.reweighting import reweighted_parameters, reweighted_structure
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.node import Node, Stack, Wrapper, require
from bnens._core.nodes.scoring import Scoring
from bnens.exceptions import ParameterError


@dataclass(frozen=True, eq=False)
class Recoded(Wrapper):
    """A child that has a schema of its own, in a model whose schema is `outer`.

    The child may have fewer columns, as in a random subspace; fewer cuts, as in the forest; or fewer classes, if its
    rows lacked one. If it differs in any other way, it encodes the user's own values itself.

    Attributes
    ----------
    raw_features : the outer name of each of the child's columns, if it encodes their values itself. The parts of
        its dates need none, and are explained as the dates themselves
    is_resampled : whether the child learned from rows or columns of its own
    """

    outer: Schema
    raw_features: tuple[str, ...] | None = None
    is_resampled: bool = False

    @classmethod
    def of_model(cls, model: Node, outer: Schema, *, is_resampled: bool) -> "Recoded":
        """A model that was given some columns of `outer`. It reads their codes, unless it chose cuts of its own."""
        is_own = model.reads_raw_cells or any(column != outer[column.name] for column in model.schema.columns)
        return cls(model, outer, model.schema.features if is_own else None, is_resampled)

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.outer

    @cached_property
    def reads_raw_cells(self) -> bool:
        return self.raw_features is not None

    def scores(self, scoring: Scoring) -> Scores:
        return self.with_every_class(self.child.scores(scoring.recoded(self.recode)))

    def stack(self, nodes: Sequence[Node], schema: Schema) -> Stack | None:
        for node in nodes:
            if type(node) is not Recoded or node.reads_raw_cells or node.children[0].schema.classes != schema.classes:
                return None
        return self.child.stack([node.children[0] for node in nodes], schema)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        if self.raw_features is not None and len(self.raw_features) < len(self.child.schema.columns):
            return Node.without_each(self, encoded)  # so that a date's parts are hidden with it
        features, scores = self.child.without_each(self.recode(encoded))
        return WithoutEach(self.outer_names(features), self.with_every_class(scores))

    def word_logs(self, feature: str, bag: sparse.csr_array) -> np.ndarray:
        """The child may know other words. Those that it does not know add nothing, and nor does a class it lacks."""
        inner = self.child.schema
        column = inner[feature] if self.raw_features is None else inner.columns[self.raw_features.index(feature)]
        logs = np.zeros((len(bag.data), len(self.outer.classes)))
        if column.is_matrix:  # every member has all its columns
            found = self.child.word_logs(column.name, bag)
            return self._padded(found - found.mean(axis=1, keepdims=True), 0.0)
        if column.kind == "words":
            words = pd.Index(column.vocabulary).get_indexer(pd.Index(self.outer[feature].vocabulary))[bag.indices]
            known = np.flatnonzero(words >= 0)
            shape = bag.shape[0], len(column.vocabulary)
            own = sparse.csr_array((bag.data[known], words[known], np.searchsorted(known, bag.indptr)), shape)
            found = self.child.word_logs(column.name, own)
            logs[known] = self._padded(found - found.mean(axis=1, keepdims=True), 0.0)
        return logs

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        return map(self.with_every_class, self.child.staged_scores(self.recode(encoded)))

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return self.outer_names(self.child.used_features)

    def assumed_priors(self) -> np.ndarray | None:
        priors = self.child.assumed_priors()
        return None if priors is None else self._padded(priors, 0.0)

    def joint(self) -> JointMixture | None:
        return self.child.joint() if self.child.schema == self.outer and not self.reads_raw_cells else None

    def log_tables(self) -> LogTables | None:
        """They carry the child's schema, which can stand in for the outer one if it has the same names."""
        inner = self.child.schema
        has_same_names = (inner.features, inner.classes) == (self.outer.features, self.outer.classes)
        return self.child.log_tables() if has_same_names else None

    def check_posterior(self) -> None:
        if self.is_resampled:
            raise ParameterError(
                "Each member saw its own rows or columns, so they have no joint posterior. Use one of estimators_."
            )
        self.child.check_posterior()

    def counted(self, batch: Batch) -> bool:
        # A leaf is no whole model, so the rows need not be recoded for it.
        return not self.child.children or self.child.counted(replace(batch, encoded=self.recode(batch.encoded)))

    def check_fields(self) -> None:
        inner, outer = self.child.schema, self.outer
        names = inner.features if self.raw_features is None else self.raw_features
        fits = names == tuple(filter(set(names).__contains__, outer.features))
        fits = fits and len(names) in (len(inner.columns), len(table_schema(inner).columns))
        if fits and self.raw_features is None:
            fits = not self.child.reads_raw_cells and all(is_coarser(own, outer[own.name]) for own in inner.columns)
        require(fits and set(inner.classes) <= set(outer.classes), "a member has other columns")

    def recode(self, encoded: Encoded) -> Encoded:
        inner = self.child.schema
        if self.raw_features is not None:
            return read_raw_cells(encoded.raw_cells, self.raw_features, inner, keep_raw=self.child.reads_raw_cells)
        return self._coarsen(narrow_rows(encoded, self.outer, inner))

    @cached_property
    def _coarsen(self) -> Coarsener:
        inner, fine = self.child.schema, self.outer
        if len(inner.columns) < len(fine.columns):
            fine = replace(fine, columns=tuple(fine[name] for name in inner.features))
        return Coarsener(fine, inner, self.child.used_features)

    def outer_names(self, inner_names: tuple[str, ...]) -> tuple[str, ...]:
        if self.raw_features is None:
            return inner_names
        inner = self.child.schema
        outer_name = dict(zip(inner.features, self.raw_features, strict=False))
        for column in inner.columns:
            if column.calendar:
                outer_name.setdefault(column.name, outer_name[column.calendar.source])
        return tuple(dict.fromkeys(outer_name[name] for name in inner_names))

    def with_every_class(self, scores: Scores) -> Scores:
        if len(self.child.schema.classes) == len(self.outer.classes):
            return scores
        return scores.map(partial(self._padded, absent=0.0), partial(self._padded, absent=-np.inf))

    def _padded(self, own: np.ndarray, absent: float) -> np.ndarray:
        """An array over the child's classes, with `absent` for those that it lacks."""
        padded = np.full((*own.shape[:-1], len(self.outer.classes)), absent)
        padded[..., _class_positions(self.child.schema, self.outer)] = own
        return padded


def is_coarser(column: Column, fine: Column) -> bool:
    """Whether a column is the `fine` one, or that with some of its cuts left out."""
    return column is fine or column == with_cuts(fine, np.flatnonzero(np.isin(fine.cuts, column.cuts)))


def reading_alike(members: Sequence[Node]) -> tuple[Node, ...]:
    """A pool gives all its children the same rows. So if one needs the user's own values, the others read those too."""
    if not any(member.reads_raw_cells for member in members):
        return tuple(members)
    return tuple(
        replace(member, raw_features=member.child.schema.features)
        if isinstance(member, Recoded) and not member.reads_raw_cells
        else member
        for member in members
    )


def _class_positions(inner: Schema, outer: Schema) -> list[int]:
    position_of = {label: position for position, label in enumerate(outer.classes)}
    return [position_of[label] for label in inner.classes]


@dataclass(frozen=True, eq=False)
class Shift:
    """From the class priors that a model `assumed` to other `priors`. Both are (n_classes,).

    If P(features | class) stays the same, Bayes's rule multiplies each class's probability by its new prior over the
    old one, and normalizes.
    """

    assumed: np.ndarray
    priors: np.ndarray

    @cached_property
    def factors(self) -> np.ndarray:
        """A class that the model holds impossible stays so."""
        return np.divide(self.priors, self.assumed, out=np.zeros(len(self.priors)), where=self.assumed > 0)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """For (..., n_classes). A row that fits only classes of prior zero gets the priors themselves."""
        support = probabilities * self.factors
        totals = support.sum(axis=-1, keepdims=True)
        fallback = np.broadcast_to(self.priors, support.shape).copy()
        return np.divide(support, totals, out=fallback, where=totals > 0)


@dataclass(frozen=True, eq=False)
class Shifted(Wrapper):
    """The child's scores, for a population in which the classes have other priors than in training."""

    shift: Shift

    def scores(self, scoring: Scoring) -> Scores:
        return self.shifted(self.child.scores(scoring))

    def without_each(self, encoded: Encoded) -> WithoutEach:
        features, scores = self.child.without_each(encoded)
        return WithoutEach(features, self.shifted(scores))

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        return map(self.shifted, self.child.staged_scores(encoded))

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        return tuple(map(self._shifted_network, self.child.networks))

    def assumed_priors(self) -> np.ndarray:
        return self.shift.priors

    def joint(self) -> JointMixture | None:
        joint = self.child.joint()
        if joint is None:
            return None
        networks = tuple(map(self._shifted_network, joint.networks))
        return JointMixture.of(networks, joint.weights * [network.mass for network in networks])

    def log_tables(self) -> LogTables | None:
        tables = self.child.log_tables()
        return None if tables is None else tables._replace(intercept=tables.intercept + safe_log(self.shift.factors))

    def check_posterior(self) -> None:
        _refuse_posterior()

    def check_fields(self) -> None:
        for priors in (self.shift.assumed, self.shift.priors):
            is_sound = priors.shape == (len(self.schema.classes),) and (priors >= 0).all()
            require(is_sound and np.isclose(priors.sum(), 1), "its class priors are malformed")

    def shifted(self, scores: Scores) -> Scores:
        return scores.map(self.shift, lambda logs: logs + safe_log(self.shift.factors))

    def _shifted_network(self, network: FittedNetwork) -> "ShiftedNetwork":
        own = _class_positions(network.schema, self.schema)
        return ShiftedNetwork(network, Shift(self.shift.assumed[own], self.shift.priors[own]))


class ShiftedNetwork(DerivedNetwork):
    """A `source` network with other class priors. If the class has parents, its ancestors' tables change too."""

    def __init__(self, source: FittedNetwork, shift: Shift) -> None:
        self.structure, self.counts = reweighted_structure(source.structure), Counts(source.schema)
        self.prior, self.estimate = source.prior, source.estimate
        self.source, self.shift = source, shift

    @cached_property
    def class_probabilities(self) -> np.ndarray:
        return self.shift(self.source.class_probabilities)

    @cached_property
    def mass(self) -> float:
        """The sum of the source's joint times the factors, by which that is divided."""
        return float(self.source.class_probabilities @ self.shift.factors)

    @cached_property
    def parameters(self) -> Parameters:
        if self.structure.class_parents:
            return reweighted_parameters(self.source, self.shift.factors)
        return replace(self.source.parameters, classes=self.class_probabilities)

    def log_joint(self, encoded: Encoded, *, sum_out: bool = True) -> np.ndarray:
        return self.source.log_joint(encoded, sum_out=sum_out) + safe_log(self.shift.factors / self.mass)

    def log_joint_without_each(self, encoded: Encoded) -> np.ndarray:
        joints = self.source.log_joint_without_each(encoded) + safe_log(self.shift.factors / self.mass)
        if not self.structure.class_parents:
            return joints
        # The added arcs may change the order of the features.
        return joints[[*map(self.source.structure.features.index, self.structure.features), -1]]

    def arc_information(self, parent: str, child: str) -> float:
        is_added = parent not in self.source.structure.parents[child]
        return (GivenNetwork if is_added else DerivedNetwork).arc_information(self, parent, child)

    def log_tables(self) -> LogTables | None:
        tables = self.source.log_tables()
        if tables is None:
            return None
        return tables._replace(intercept=tables.intercept + safe_log(self.shift.factors / self.mass))

    def cells_of_a_draw(self) -> int:
        return self.source.cells_of_a_draw()

    def check_posterior(self) -> None:
        _refuse_posterior()


def _refuse_posterior() -> NoReturn:
    raise ParameterError(
        "A posterior describes the training rows, and this model's `class_prior` is for other rows. "
        "Use the model without it: its estimator_ in Python, or one fitted with no `class_prior`."
    )
