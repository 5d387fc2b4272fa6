"""The root of every classifier's tree, which also holds what the model knows of its training rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any, cast

import numpy as np

from bnens._basics.arguments import TableLike
from bnens._basics.caching import cached_property
from bnens._basics.hooks import track
from bnens._basics.labels import Label, most_probable
from bnens._core.counts.counts import Counts, are_close, prior_factors, stored_keys, weighting_of, with_weighting
from bnens._core.data.encoding import Batch, Encoded, Encoder
from bnens._core.data.folds import assign_folds
from bnens._core.data.one_row import RowEncoder
from bnens._core.data.rows import Rows
from bnens._core.data.schema import make_encoder
from bnens._core.data.threads import split_rows
from bnens._core.families.registry import Tally, recount
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.scores import most_probable_of_logs
from bnens._core.nodes.combining import (
    Combination,
    FunctionCombiner,
    HeldOutOutputs,
    Rule,
    combiner_of,
    is_trained,
    pool_of,
)
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model_average import ModelAverage
from bnens._core.nodes.node import Node, Wrapper, require
from bnens._core.nodes.scoring import HeldOutScoring
from bnens._core.nodes.wrappers import Shift, Shifted
from bnens.combiners import Combiner, fit_combiner

# The members' probabilities that are held at once.
_MOST_OUTPUTS = 10_000_000
_MOST_HELD_OUT_ROWS = 20_000
_N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class FittedModel(Wrapper):
    """What a learner returns, and what every tool works on. It can be a member of another model too.

    Attributes
    ----------
    child : the tree that scores rows
    counts : the tables of the training rows that its networks share, which may be none
    decisions : for each member of an ADE model, the figures behind its structure; otherwise empty
    """

    counts: Counts
    decisions: tuple[Mapping[str, Any], ...] = ()

    @classmethod
    def single(cls, network: FittedNetwork) -> "FittedModel":
        return cls(NetworkLeaf(network), network.counts)

    # Predicting

    def encoder(self, X: TableLike, reader: str = "the model") -> Encoder:
        """What turns a user's table into the blocks of rows that the other methods take."""
        return make_encoder(self.schema, X, reader, raw=self.reads_raw_cells)

    def encode(self, X: TableLike) -> Encoded:
        with self.encoder(X) as encoder:
            return encoder.encode()

    def encode_row(self, X: TableLike) -> tuple[Encoded, dict[str, list[Label]]] | None:
        """The short cut of `RowEncoder`, or None if X needs the `encoder`."""
        return None if self.reads_raw_cells else self._row_encoder.encode(X)

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.schema)

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self._in_blocks(super().proba, encoded)

    def most_probable(self, encoded: Encoded) -> np.ndarray:
        """The position of each row's most probable class. One network finds it without the probabilities."""
        if type(self.child) is not NetworkLeaf:
            return most_probable(self.proba(encoded))
        return most_probable_of_logs(self.child.network.log_joint(encoded), self.child.network.class_probabilities)

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return self._in_blocks(super().log_proba, encoded)

    def _in_blocks(self, answer: Callable[[Encoded], np.ndarray], encoded: Encoded) -> np.ndarray:
        most_rows = max(1, _MOST_OUTPUTS // self.width)
        if len(encoded) <= most_rows:
            return answer(encoded)
        return np.concatenate([answer(encoded.take(rows)) for rows in split_rows(slice(0, len(encoded)), most_rows)])

    def staged_proba(self, encoded: Encoded) -> Iterator[np.ndarray]:
        return (scores.probabilities for scores in self.staged_scores(encoded))

    # Members

    @cached_property
    def members(self) -> tuple[Node, ...]:
        return self.child.members

    def outputs(self, encoded: Encoded, members: Sequence[int] | None = None) -> np.ndarray:
        """The probabilities of all its members, or of those at these positions: (n_rows, n_members, n_classes)."""
        chosen = self.members if members is None else [self.members[position] for position in members]
        return np.stack([member.proba(encoded) for member in chosen], axis=1)

    def held_out_outputs(self, rows: Rows, most_rows: int = _MOST_HELD_OUT_ROWS) -> HeldOutOutputs:
        """The members' outputs on a sample of its training rows, each row without its own counts.

        If there are groups, the rest of a row's fold is left out with it. The weights include the class weights, as a
        rule that learns from them must meet those too.
        """
        n_members, n_classes = len(self.members), len(self.schema.classes)
        sample = rows.sample(min(most_rows, max(100, _MOST_OUTPUTS // (n_members * n_classes))), seed=0)
        if sample.groups is None:
            are_frequencies = rows.weighting is not None and rows.weighting.are_frequencies
            scoring = (HeldOutScoring.leaving_one_out if are_frequencies else HeldOutScoring.of_whole_rows)(sample)
            members = track(self.members, "Holding out", n_members)
            outputs = np.stack([member.scores(scoring).probabilities for member in members], axis=1)
        else:
            folds = assign_folds(sample.labels, _N_FOLDS, np.random.default_rng(0), groups=sample.groups).folds
            outputs = np.empty((len(sample), n_members, n_classes))
            for fold in np.unique(folds):
                held = np.flatnonzero(folds == fold)
                counts = rows.total(partial(_count_without, self.counts, sample.groups[held]))
                others = self.recounted(with_weighting(counts, weighting_of(self.counts)))
                outputs[held] = others.outputs(sample.encoded.take(held))
        return HeldOutOutputs(outputs, sample.labels, sample.weights * prior_factors(self.counts)[sample.labels])

    @property
    def combiner(self) -> Combiner:
        """The rule by which its members are combined. It is the mean if they have none."""
        return combiner_of(self._outer_nodes[-1])

    def combined(
        self,
        rule: Rule,
        held: HeldOutOutputs | None = None,
        weights: np.ndarray | None = None,
        stand_ins: Iterable[np.ndarray | None] | None = None,
    ) -> "FittedModel":
        """The same members under a rule.

        Parameters
        ----------
        held : what a trained rule learns from
        weights : (n_members,), the user's, for a fixed rule
        stand_ins : each member's class priors, for the product rule where a member keeps none itself
        """
        if callable(rule):
            combiner: Combiner = FunctionCombiner(function=rule)
        elif is_trained(rule):
            combiner = fit_combiner(rule, *cast(HeldOutOutputs, held))
        else:
            state = {} if weights is None else {"weights": weights}
            if rule == "product":
                kept = (member.assumed_priors() for member in self.members)
                pairs = zip(kept, stand_ins or repeat(self.class_proportions()), strict=False)
                state["priors"] = np.array([stand_in if own is None else own for own, stand_in in pairs])
            combiner = Combiner(rule, state)
        return replace(self, child=pool_of(self.members, combiner))

    # Its training rows

    @property
    def as_trained(self) -> "FittedModel":
        """The model of the population that the training rows came from. It is this one, unless that is shifted."""
        return replace(self, child=self.child.child) if isinstance(self.child, Shifted) else self

    def class_proportions(self, *, with_class_weights: bool = True) -> np.ndarray | None:
        """The proportions of the classes in training, or else in its networks. None if it keeps neither.

        With the class weights, they are those that its probabilities are for, and so follow a shift too.
        """
        if with_class_weights and self.shift is not None:
            return self.shift.priors
        if stored_keys(self.counts):
            totals = self.counts.table() * (prior_factors(self.counts) if with_class_weights else 1.0)
            return totals / totals.sum()
        return self.as_trained._priors_of_members()

    def assumed_priors(self) -> np.ndarray | None:
        """As `class_proportions`, but with the pseudo-counts of the networks' own priors on the class."""
        # A trained rule has learned the classes' proportions itself.
        priors = None if self.shift is not None or is_trained(self.combiner.name) else self._priors_of_members()
        return self.class_proportions() if priors is None else priors

    def counted(self, batch: Batch) -> bool:
        if stored_keys(self.counts) and not are_close(self.counts, recount(self.counts, batch)):
            return False
        return self.child.counted(batch)

    def recounted(self, counts: Counts) -> "FittedModel":
        return replace(self, child=self.child.recounted(counts), counts=counts)

    def check_fields(self) -> None:
        require(self.counts.schema == self.schema, "its counts have other columns")
        require(len(self.decisions) in (0, len(self.members)), "its members do not match its decisions")

    def _priors_of_members(self) -> np.ndarray | None:
        of_members = [member.assumed_priors() for member in self.members]
        if any(priors is None for priors in of_members):
            return None
        pool = self._outer_nodes[-1]
        weights = pool.child_weights if isinstance(pool, Combination | ModelAverage) else None
        return np.average(np.array(of_members), axis=0, weights=weights)

    @cached_property
    def shift(self) -> Shift | None:
        """How its class priors differ from those of training, if they do."""
        return next((node.shift for node in self._outer_nodes if isinstance(node, Shifted)), None)

    @cached_property
    def _outer_nodes(self) -> list[Node]:
        """The wrappers at the top of its tree, and then the first pool or leaf."""
        nodes = [self.child]
        while isinstance(nodes[-1], Wrapper):
            nodes.append(nodes[-1].child)
        return nodes


def _count_without(counts: Counts, groups: np.ndarray, batches: Iterable[Batch]) -> Counts:
    """The tables of `counts`, from the rows that are in none of these groups."""
    rest = (batch.take(np.flatnonzero(~np.isin(cast(np.ndarray, batch.groups), groups))) for batch in batches)
    return Tally(counts.schema, stored_keys(counts))(rest)
