"""The one pipeline: a learner asks for tables, the rows are counted, and its structures become networks."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Protocol

from bnens._basics.limits import MAX_TABLES
from bnens._core.counts.counts import (
    Counts,
    Key,
    Scope,
    covers,
    key_of,
    lacking_states,
    merge,
    split_by_states,
    stored_keys,
    with_weighting,
)
from bnens._core.counts.flat_tables import check_cells
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.families.priors import Prior
from bnens._core.families.registry import Tally, check_arcs
from bnens._core.graphs.structure import Structure, scopes_of
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.model import FittedModel
from bnens.exceptions import StructureError


class NotCountedError(StructureError):
    """A learner asked for a table of rows that are gone."""


class Fitting:
    """One fit in progress. Each call of `need` costs at most one pass over the rows.

    Parameters
    ----------
    counts : what is counted already. With `is_final`, as from the second chunk of `partial_fit` on, that is all
    """

    def __init__(
        self,
        schema: Schema,
        rows: Rows,
        prior: Prior,
        estimate: str = "mean",
        counts: Counts | None = None,
        *,
        is_final: bool = False,
    ) -> None:
        self.schema, self.rows, self.prior, self.estimate = schema, rows, prior, estimate
        self.counts = with_weighting(Counts(schema), rows.weighting) if counts is None else counts
        self._is_final = is_final

    def need(self, scopes: Iterable[Scope], ahead: Sequence[Scope] = ()) -> Counts:
        """Counts that give the table of each scope, and all that was needed before.

        If that takes a pass, the scopes `ahead` are counted in it too.
        """
        absent = self._absent(scopes)
        if absent and self._is_final:
            raise NotCountedError(f"The earlier chunks were not counted for {list(absent[0])}.")
        if absent:
            keys = self._absent([*absent, *ahead]) if ahead else absent
            self.counts = merge(self.counts, self.rows.total(Tally(self.schema, keys)))
        return self.counts

    def _absent(self, scopes: Iterable[Scope]) -> list[Key]:
        return [key for key in keys_to_store(self.schema, scopes) if not covers(self.counts, key)]

    def network(self, structure: Structure) -> CountedNetwork:
        """The structure with its tables, which must have been needed already."""
        network = CountedNetwork(structure, self.counts, self.prior, self.estimate)
        network.check_mode()
        return network

    def networks(self, structures: Sequence[Structure]) -> list[CountedNetwork]:
        """These structures with their tables, which are counted in one pass."""
        for structure in structures:
            check_arcs(self.schema, structure)
        self.need(scope for structure in structures for scope in scopes_of(structure))
        return [self.network(structure) for structure in structures]


class ModelLearner(Protocol):
    """What an estimator runs. It chooses structures through `Statistics`, and says how they are pooled."""

    def learn(self, fitting: Fitting) -> FittedModel: ...

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        """The tables that `partial_fit` must count from the first chunk on, as `learn` may later ask for them."""


def all_subsets(features: Sequence[str], size: int) -> list[Scope]:
    """Every set of `size` features, or the one set of all if there are fewer."""
    size = min(size, len(features))
    count = math.comb(len(features), size)
    if count > MAX_TABLES:
        raise StructureError(
            f"Counting every set of {size} among {len(features):,} features takes {count:,} tables, past the limit "
            f"of {MAX_TABLES:,}. Use fewer features, or a model that counts fewer tables, such as naive Bayes."
        )
    return list(combinations(features, size))


def keys_to_store(schema: Schema, scopes: Iterable[Scope]) -> list[Key]:
    """What to count for these scopes and for the class.

    A table gives its own margins. A summary does not, as a smaller set is complete on more rows. So each feature
    without states also gets a summary of its own, which scales its prior.
    """
    keys = dict.fromkeys([(), *(key_of(schema, scope) for scope in scopes)])
    margins: set[Key] = set()
    for key in list(keys):
        if lacking := lacking_states(schema, key):
            keys.update(dict.fromkeys(combinations(lacking, 1)))
        else:
            margins.update(part for size in range(min(len(key), 3)) for part in combinations(key, size))
    return [key for key in keys if key not in margins]


def learn_first_chunk(learner: ModelLearner, fitting: Fitting) -> FittedModel:
    """The model of `partial_fit`'s first chunk, counted for every table that later chunks might make it choose."""
    keys = keys_to_store(fitting.schema, learner.possible_scopes(fitting.schema))
    advice = "partial_fit counts every table that the model might choose, so name its features or use fit."
    check_cells(fitting.schema, [split_by_states(fitting.schema, key)[0] for key in keys], advice)
    fitting.need(keys)
    return learner.learn(fitting)


def add_chunk(counts: Counts, rows: Rows) -> Counts:
    """The counts with the same tables of more rows added."""
    chunk = rows.total(Tally(counts.schema, stored_keys(counts)))
    chunk = with_weighting(chunk, rows.weighting)
    # A sum reads all the weights as its first term does. One chunk that shows them to be importances settles it.
    return chunk + counts if rows.weighting is not None and rows.weighting.kind == "importance" else counts + chunk


def relearn(learner: ModelLearner, fitting: Fitting) -> FittedModel | None:
    """The model of all the chunks so far; None if that needs a table that was not counted from the start."""
    try:
        scopes = list(learner.possible_scopes(fitting.schema))
    except StructureError:  # too many to list, so they were never counted
        return None
    try:
        fitting.need(scopes)
        return learner.learn(fitting)
    except NotCountedError:
        return None
