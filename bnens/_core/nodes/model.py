"""A fitted model: members, and the rule that combines them. Every classifier predicts through one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import accumulate, repeat
from typing import Any, Protocol, Self, cast

import numpy as np

from bnens._basics.progress import track
from bnens._basics.types import TableLike
from bnens._core.counts.counting import Tally, recount
from bnens._core.counts.counts import Counts, are_close, prior_factors, stored_keys, weighting_of, with_weighting
from bnens._core.data.encoding import Batch, Encoded, Encoder
from bnens._core.data.folds import assign_folds
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema, make_encoder
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import safe_log
from bnens._core.networks.factors import Factors
from bnens._core.networks.hiding import WithoutEach, lines_of, score_again
from bnens._core.networks.log_tables import LogTables
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.combining import WEIGHABLE, Rule, is_trained, make_combiner
from bnens._core.nodes.joints import HeldOutJoints, Joints
from bnens._core.nodes.members import Member, PosteriorPool
from bnens._core.nodes.mixture import JointMixture
from bnens.combiners import Combiner

# Members' probabilities held at once.
_OUTPUT_CELLS = 10_000_000
_MOST_HELD_OUT_ROWS = 20_000
_N_FOLDS = 5
_LEAST_EXACT = 1e-290
# A sum that changes have brought below this share of itself has lost too many digits.
_LEAST_REMAINDER = 1e-4


class ProbabilityDraws(Protocol):
    """A model's probabilities under each of `n_draws` draws, which are `chains` chains, one after the other."""

    @property
    def chains(self) -> int: ...

    @property
    def n_draws(self) -> int: ...

    def drawn_proba(self, encoded: Encoded, run: slice) -> np.ndarray:
        """(n_rows, n_draws in the run, n_classes). The same run gives the same draws, whatever the rows."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Members under one schema.

    Attributes
    ----------
    counts : the tables that the members share, which may be none
    decisions : for each member, the figures behind its structure; or empty
    """

    counts: Counts
    members: tuple[Member, ...]
    decisions: tuple[Mapping[str, Any], ...] = ()
    combiner: Combiner = field(default_factory=Combiner)

    @classmethod
    def single(cls, network: FittedNetwork) -> "FittedModel":
        return cls(network.counts, (PosteriorPool((network,)),))

    @property
    def schema(self) -> Schema:
        return self.counts.schema

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        """Every member's networks; none at all if some member is not made of networks."""
        if not all(member.networks for member in self.members):
            return ()
        return tuple(network for member in self.members for network in member.networks)

    @cached_property
    def network_weights(self) -> tuple[float, ...]:
        """Each network's share of the vote. Members count alike, unless the user gave them weights."""
        shares: list[float] = []
        for member, member_share in zip(self.members, self._member_shares(), strict=True):
            shares.extend(float(member_share * share) for share in member.network_weights)
        return tuple(shares)

    def _member_shares(self) -> np.ndarray:
        weights = np.ones(len(self.members))
        if self.combiner.name in WEIGHABLE:
            weights = self.combiner.state.get("weights", weights)
        return weights / weights.sum()

    def class_proportions(self, *, with_class_weights: bool = True) -> np.ndarray | None:
        """The shares of the classes in training, or else in its networks. None if it keeps neither."""
        if stored_keys(self.counts):
            totals = self.counts.table() * (prior_factors(self.counts) if with_class_weights else 1.0)
            return totals / totals.sum()
        return self._shares_in_members()

    def assumed_priors(self) -> np.ndarray | None:
        """The priors from which Bayes's rule starts."""
        shares = None if is_trained(self.combiner.name) else self._shares_in_members()
        return self.class_proportions() if shares is None else shares

    def _shares_in_members(self) -> np.ndarray | None:
        of_members = [member.assumed_priors() for member in self.members]
        if any(shares is None for shares in of_members):
            return None
        return self._member_shares() @ np.array(of_members)

    @property
    def as_trained(self) -> "FittedModel":
        """The model of the population that the training rows came from. It is this one, unless that is shifted."""
        return self

    @cached_property
    def reads_raw_cells(self) -> bool:
        return any(member.reads_raw_cells for member in self.members)

    def encoder(self, X: TableLike, reader: str = "the model") -> Encoder:
        """What turns a user's table into the blocks that the other methods take."""
        return make_encoder(self.schema, X, reader, raw=self.reads_raw_cells)

    def encode(self, X: TableLike) -> Encoded:
        with self.encoder(X) as encoder:
            return encoder.encode()

    def with_fixed_rule(
        self, rule: Rule, weights: np.ndarray | None = None, shares: Iterable[np.ndarray] | None = None
    ) -> Self:
        """The members under a rule that learns nothing, with any `weights` (n_members,) of the user's.

        The product needs each member's class prior. `shares` stand in for those of the members that keep none.
        """
        if callable(rule):
            return replace(self, combiner=make_combiner(rule))
        state = {} if weights is None else {"weights": weights}
        if rule == "product":
            stand_ins = repeat(self.class_proportions()) if shares is None else shares
            pairs = zip((member.assumed_priors() for member in self.members), stand_ins, strict=False)
            state["priors"] = np.array([stand_in if own is None else own for own, stand_in in pairs])
        return replace(self, combiner=Combiner(rule, state))

    # Predicting

    def outputs(self, encoded: Encoded, members: Sequence[int] | None = None) -> np.ndarray:
        """The members' probabilities: (n_rows, n_members, n_classes)."""
        chosen = self.members if members is None else [self.members[i] for i in members]
        return np.stack([member.proba(encoded) for member in chosen], axis=1)

    def proba(self, encoded: Encoded) -> np.ndarray:
        if not self.is_mean:
            runs = split_rows(slice(0, len(encoded)), max(1, _OUTPUT_CELLS // self.output_width))
            return np.concatenate([self.combiner(self.outputs(encoded.take(run))) for run in runs])
        if self._lookups is not None:
            total = self._lookups.total(encoded.codes)
        else:
            total = self.members[0].proba(encoded)
            for member in self.members[1:]:
                total += member.proba(encoded)
        total /= len(self.members)
        return total

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        if len(self.members) == 1 and self.is_mean:
            return self.members[0].log_proba(encoded)
        probabilities = self.proba(encoded)
        logs = safe_log(probabilities)
        # Where a mean underflows, the members' own logarithms still tell the rows apart.
        if self.is_mean and (rows := np.flatnonzero((probabilities < _LEAST_EXACT).any(axis=1))).size:
            few = encoded.take(rows)
            logs[rows] = reduce(np.logaddexp, (member.log_proba(few) for member in self.members))
            logs[rows] -= np.log(len(self.members))
        return logs

    def staged_proba(self, encoded: Encoded) -> Iterator[np.ndarray]:
        if not self.is_mean:
            outputs = self.outputs(encoded)
            return (self.combiner(outputs[:, :size]) for size in range(1, len(self.members) + 1))
        totals = accumulate(member.proba(encoded) for member in self.members)
        return (total / size for size, total in enumerate(totals, start=1))

    @property
    def is_mean(self) -> bool:
        """The plain mean needs no more than one member's probabilities at a time."""
        return self.combiner.name == "mean" and not self.combiner.state

    @property
    def output_width(self) -> int:
        return len(self.members) * len(self.schema.classes)

    @cached_property
    def _lookups(self) -> Factors | None:
        """Every member's answers side by side, if all have such a table: one kernel call then sums them."""
        lookups = [member.lookup for member in self.members if member.lookup is not None]
        if len(lookups) < len(self.members):
            return None
        scopes, tables = zip(*lookups, strict=True)
        return Factors(self.schema, scopes, tables, len(self.schema.classes))

    def joint(self) -> JointMixture | None:
        """The one distribution of the class and the features from which it predicts, if there is one."""
        return self.members[0].joint() if len(self.members) == 1 and self.is_mean else None

    def log_tables(self) -> LogTables | None:
        """Its log scores as a sum of lookups, if they are one."""
        return self.members[0].log_tables() if len(self.members) == 1 and self.is_mean else None

    # With each feature hidden in turn

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        """The features that its members use, in the schema's order."""
        used = {name for member in self.members for name in member.used_features}
        return tuple(name for name in self.schema.features if name in used)

    @cached_property
    def width_without_each(self) -> int:
        """The numbers that the next two methods hold for each row."""
        n_answers = 1 + len(self.used_features)
        if not self.is_mean:
            n_answers += sum(1 + len(member.used_features) for member in self.members)
        return n_answers * len(self.schema.classes)

    def proba_without_each(self, encoded: Encoded) -> WithoutEach:
        """`proba` with each of `used_features` hidden. Only the members that use a feature answer again."""
        if not self.is_mean:
            return self._combined_without_each(encoded)
        total, hidden = self._total_and_changes(encoded)
        hidden += total
        is_doubtful = hidden < _LEAST_REMAINDER * total
        hidden /= len(self.members)
        answers = WithoutEach(self.used_features, total / len(self.members), hidden)
        score_again(answers, is_doubtful, self.proba, self.schema, encoded)
        return answers

    def scores_without_each(self, encoded: Encoded) -> WithoutEach:
        """The same for `log_proba`. A row's answers may be off by a term that all classes share."""
        if len(self.members) == 1 and self.is_mean:
            return self.members[0].scores_without_each(self.schema, encoded)
        return self.proba_without_each(encoded).map(safe_log)

    def _total_and_changes(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the members' probabilities, and what hiding each feature adds to it."""
        total = np.zeros((len(encoded), len(self.schema.classes)))
        changes, lines = np.zeros((len(self.used_features), *total.shape)), lines_of(self.used_features)
        if self._lookups is not None:
            for name, line in lines.items():
                changes[line] = self._lookups.change(encoded.codes, name)
            return self._lookups.total(encoded.codes), changes
        for member in self.members:
            answers = member.proba_without_each(self.schema, encoded)
            total += answers.known
            answers.add_changes(changes, lines)
        return total, changes

    def _combined_without_each(self, encoded: Encoded) -> WithoutEach:
        of_members = [member.proba_without_each(self.schema, encoded) for member in self.members]
        outputs = np.stack([answers.known for answers in of_members], axis=1)
        known = self.combiner(outputs.copy())
        hidden = np.empty((len(self.used_features), *known.shape))
        for line, name in enumerate(self.used_features):
            changed = outputs.copy()
            for position, answers in enumerate(of_members):
                if name in answers.features:
                    changed[:, position] = answers.hidden[answers.features.index(name)]
            hidden[line] = self.combiner(changed)
        return WithoutEach(self.used_features, known, hidden)

    # Other parameters than its own

    @property
    def stored_draws(self) -> ProbabilityDraws | None:
        """The draws with which it predicts, if it holds any."""
        return None

    def check_posterior(self) -> None:
        for member in self.members:
            member.check_posterior()

    def counted(self, batch: Batch) -> bool:
        """Whether these rows, whose weights are evidence, give the counts of all its members."""
        if stored_keys(self.counts) and not are_close(self.counts, recount(self.counts, batch)):
            return False
        return all(member.counted(batch) for member in self.members)

    def pool(self, joints: Joints) -> np.ndarray:
        """The probabilities (n_rows, ..., n_classes) that the model would give if its networks had these joints."""
        parts = (member.pool(joints) for member in self.members)
        if self.is_mean:
            return reduce(np.add, parts) / len(self.members)
        outputs = np.stack(list(parts), axis=-2)
        combined = self.combiner(outputs.reshape(-1, *outputs.shape[-2:]))
        return combined.reshape(*outputs.shape[:-2], -1)

    def held_out_outputs(self, rows: Rows) -> tuple[np.ndarray, Batch]:
        """The members' held-out probabilities (n_rows, n_members, n_classes) on a sample, and that sample.

        Each row is left out of the counts, with the rest of its fold if there are groups. The sample's weights include
        the class weights, as a rule that learns from it must meet them too.
        """
        size = min(_MOST_HELD_OUT_ROWS, max(100, _OUTPUT_CELLS // self.output_width))
        sample = rows.sample(size, seed=0)
        if sample.groups is None:
            are_frequencies = rows.weighting is not None and rows.weighting.are_frequencies
            joints = HeldOutJoints.leaving_one_out(sample) if are_frequencies else HeldOutJoints(sample)
            members = track(self.members, "Holding out", len(self.members))
            outputs = np.stack([member.pool(joints) for member in members], axis=1)
        else:
            folds = assign_folds(sample.labels, _N_FOLDS, np.random.default_rng(0), groups=sample.groups).folds
            outputs = np.empty((len(sample), len(self.members), len(self.schema.classes)))
            for fold in np.unique(folds):
                held = np.flatnonzero(folds == fold)
                counts = rows.total(partial(_count_without, self.counts, sample.groups[held]))
                others = self.recounted(with_weighting(counts, weighting_of(self.counts)))
                outputs[held] = others.outputs(sample.encoded.take(held))
        return outputs, replace(sample, weights=sample.weights * prior_factors(self.counts)[sample.labels])

    def recounted(self, counts: Counts) -> "FittedModel":
        """The same structures with other counts of the same tables."""
        result = replace(self, counts=counts, members=tuple(member.recounted(counts) for member in self.members))
        state = self.combiner.state
        return result.with_fixed_rule("product", state.get("weights")) if "priors" in state else result


def _count_without(counts: Counts, groups: np.ndarray, batches: Iterable[Batch]) -> Counts:
    """The tables of `counts`, from the rows that are in none of these groups."""
    rest = (batch.take(np.flatnonzero(~np.isin(cast(np.ndarray, batch.groups), groups))) for batch in batches)
    return Tally(counts.schema, stored_keys(counts))(rest)
