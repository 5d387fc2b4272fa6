"""The nodes of which every fitted model is a tree, and the recursions over that tree.

A *leaf* scores rows. A *pool* combines the scores of its children. A *wrapper* changes the rows on their way to its
one child, or the scores on their way back::

    TAN     a network
    irsADE  Mean(Mean(network, network, network), ...)
    forest  Mean(Recoded(network), ...)

Every node is a frozen dataclass, whose fields are what a saved model stores of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bnens._basics.caching import cached_property
from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema, word_features
from bnens._core.networks.network import FittedNetwork, JointMixture, LogTables
from bnens._core.networks.scores import Scores, WithoutEach, hide_in_turn
from bnens._core.nodes.scoring import Scoring
from bnens.exceptions import ParameterError

# A fused kernel for sibling nodes. It gives their logs in order, some nodes at a time: (n_nodes, n_rows, n_classes).
# No row is impossible in every class.
Stack = Callable[[Encoded], Iterator[np.ndarray]]


class StoredDraws(NamedTuple):
    """How many draws a node holds: `n_draws` in all, which are `chains` chains, one after the other."""

    chains: int
    n_draws: int


class MemberWeights(NamedTuple):
    """The `values` (n_members,), or None under a rule that has none, and their `meaning`, in sentences for the user.

    They have `names` only where they are not those of the node's `members`.
    """

    values: np.ndarray | None
    meaning: str
    names: tuple[str, ...] | None = None


def require(condition: Any, problem: str) -> None:
    """Refuse something in a saved model. The loader adds the file's name to the message."""
    if not condition:
        raise ValueError(problem)


class Node(ABC):
    """A classifier of encoded rows. A leaf needs only a `schema` and `scores`, from which the rest follows.

    Attributes
    ----------
    schema : how its rows are encoded, and the order of its classes
    children : the nodes that it asks; none for a leaf
    """

    schema: Schema
    children: tuple["Node", ...]

    # Scoring

    @abstractmethod
    def scores(self, scoring: Scoring) -> Scores:
        """What it says of the rows of `scoring`, under the parameters that `scoring` names."""

    def proba(self, encoded: Encoded) -> np.ndarray:
        return self.scores(Scoring(encoded)).probabilities

    def log_proba(self, encoded: Encoded) -> np.ndarray:
        return self.scores(Scoring(encoded)).log_probabilities()

    def stack(self, nodes: Sequence["Node"], schema: Schema) -> Stack | None:
        """One kernel for `nodes`, the first of which is this, if there is one. It reads rows of `schema`.

        That is their own, or has more cuts and columns. Calling each node takes far longer than scoring one row.
        """
        return None

    def without_each(self, encoded: Encoded) -> WithoutEach:
        """Its scores with each of `used_features` hidden. This plain way scores all the rows again for each."""
        features = self.used_features
        return WithoutEach(
            features,
            Scores(
                lambda: hide_in_turn(self.proba, self.schema, encoded, features),
                lambda: hide_in_turn(self.log_proba, self.schema, encoded, features),
            ),
        )

    def word_logs(self, feature: str, bag: sparse.csr_array) -> np.ndarray:
        """What each entry of a text column's `bag` adds to its row's log scores: (n_entries, n_classes).

        It is the mean over the children that read the column, so it is exact only where one does.
        """
        readers = [child for child in self.children if feature in child.used_features]
        nothing = np.zeros((len(bag.data), len(self.schema.classes)))
        return sum((child.word_logs(feature, bag) for child in readers), nothing) / max(len(readers), 1)

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        """The scores of its first member, of its first two, and so on."""
        yield self.scores(Scoring(encoded))

    @cached_property
    def width(self) -> int:
        """The most numbers that `scores` holds at once for one row. Callers size their blocks of rows by it."""
        return max([len(self.schema.classes), *(child.width for child in self.children)])

    @cached_property
    def width_without_each(self) -> int:
        """The same for `without_each`."""
        return (1 + len(self.used_features)) * self.width

    @cached_property
    def reads_raw_cells(self) -> bool:
        """Whether it wants the user's own values in `Encoded.raw`, and no codes."""
        return any(child.reads_raw_cells for child in self.children)

    # What it is made of

    def walk(self) -> Iterator["Node"]:
        """This node, and every node below it."""
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def members(self) -> tuple["Node", ...]:
        """The classifiers that users see as the members of this model."""
        return (self,)

    @property
    def member_weights(self) -> MemberWeights | None:
        """How much each of its members counts. None if it is no ensemble."""
        return None

    @cached_property
    def networks(self) -> tuple[FittedNetwork, ...]:
        """The Bayesian networks at its leaves; none at all if some leaf is not made of networks."""
        if not all(child.networks for child in self.children):
            return ()
        return tuple(network for child in self.children for network in child.networks)

    @cached_property
    def network_weights(self) -> tuple[float, ...]:
        """Each network's share of the vote."""
        return tuple(1 / len(self.networks) for _ in self.networks)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        """The features whose values can change its scores."""
        used = {name for child in self.children for name in child.used_features}
        return tuple(name for name in self.schema.features if name in used)

    @property
    def used_texts(self) -> tuple[str, ...]:
        """The text columns among those. The boosted forest reads their words in no network."""
        return tuple(name for name in word_features(self.schema) if name in self.used_features)

    @cached_property
    def adds_potentials(self) -> bool:
        """Whether it adds up its networks' log posteriors, where other models average their networks."""
        return bool(self.children) and all(child.adds_potentials for child in self.children)

    def assumed_priors(self) -> np.ndarray | None:
        """The class priors (n_classes,) from which its Bayes's rule starts. None if it does not keep them."""
        if self.adds_potentials or not self.networks:
            return None
        return np.array(self.network_weights) @ [network.class_probabilities for network in self.networks]

    def joint(self) -> JointMixture | None:
        """The one distribution of the class and the features from which it predicts, if there is one."""
        return None

    def log_tables(self) -> LogTables | None:
        """Its log scores as a sum of lookups, if they are one."""
        return None

    # Its training rows

    @property
    def stored_draws(self) -> StoredDraws | None:
        """None unless it predicts with draws from a posterior."""
        return None

    def check_posterior(self) -> None:
        """Refuse, unless its networks have a posterior in closed form, so that they can be drawn and held out."""
        for child in self.children:
            child.check_posterior()

    def counted(self, batch: Batch) -> bool:
        """Whether these rows, whose weights are evidence, give the counts of every whole model in it."""
        return all(child.counted(batch) for child in self.children)

    def recounted(self, counts: Counts) -> "Node":
        """The same structures with other counts of the same tables."""
        raise ParameterError("Rows cannot be added to this model. Use fit.")

    def check_fields(self) -> None:  # noqa: B027 (most nodes have nothing to check)
        """`require` that fields from a file fit together. Kernels check no bounds, so they rely on this."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what predicting has prepared, which can be several times the model's size."""
        return {name: value for name, value in vars(self).items() if name not in ("_stack", "_row_encoder")}


class Leaf(Node):
    children = ()


@dataclass(frozen=True, eq=False)
class Pool(Node):
    """Combines the scores of its children, which share a schema. A subclass needs only `combine`."""

    children: tuple[Node, ...]

    @abstractmethod
    def combine(self, scores: Iterable[Scores]) -> Scores:
        """Its scores, from those of its children in order, or of the first few.

        The arrays have the class as their last axis. The others may be rows, draws or hidden features.
        """

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.children[0].schema

    @property
    def child_weights(self) -> np.ndarray:
        """Each child's share of the vote."""
        return np.full(len(self.children), 1 / len(self.children))

    def scores(self, scoring: Scoring) -> Scores:
        return self.combine(child.scores(scoring) for child in self.children)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        features = self.used_features
        return WithoutEach(
            features, self.combine(child.without_each(encoded).over(features) for child in self.children)
        )

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        scores = [child.scores(Scoring(encoded)) for child in self.children]
        return (self.combine(scores[:size]) for size in range(1, len(scores) + 1))

    @cached_property
    def width(self) -> int:
        """`combine` may stack the scores of all the children."""
        return max(len(self.children) * len(self.schema.classes), *(child.width for child in self.children))

    @cached_property
    def members(self) -> tuple[Node, ...]:
        return self.children

    @property
    def member_weights(self) -> MemberWeights | None:
        return MemberWeights(self.child_weights, "A weight is the member's share of the pooled probabilities.")

    @cached_property
    def network_weights(self) -> tuple[float, ...]:
        pairs = zip(self.child_weights.tolist(), self.children, strict=True)
        return tuple(share * weight for share, child in pairs for weight in child.network_weights)

    def recounted(self, counts: Counts) -> Node:
        # A child that is there several times stays one node.
        recounted = {child: child.recounted(counts) for child in self.children}
        return replace(self, children=tuple(recounted[child] for child in self.children))

    def check_fields(self) -> None:
        require(self.children, "a pool has no children")
        for child in self.children:
            is_alike = child.schema == self.schema and child.reads_raw_cells == self.reads_raw_cells
            require(is_alike, "the children of a pool read different columns")


@dataclass(frozen=True, eq=False)
class Wrapper(Node):
    """Stands around one `child`. It gives the child's answers, and a subclass overrides those that it changes."""

    child: Node

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.child.schema

    @cached_property
    def children(self) -> tuple[Node, ...]:  # type: ignore[override]
        return (self.child,)

    def scores(self, scoring: Scoring) -> Scores:
        return self.child.scores(scoring)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        return self.child.without_each(encoded)

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        return self.child.staged_scores(encoded)

    @cached_property
    def width_without_each(self) -> int:
        return self.child.width_without_each

    @cached_property
    def members(self) -> tuple[Node, ...]:
        """Each of the child's members, in a wrapper like this one."""
        return tuple(replace(self, child=member) for member in self.child.members)

    @property
    def member_weights(self) -> MemberWeights | None:
        return self.child.member_weights

    @cached_property
    def network_weights(self) -> tuple[float, ...]:
        return self.child.network_weights

    def assumed_priors(self) -> np.ndarray | None:
        return self.child.assumed_priors()

    def joint(self) -> JointMixture | None:
        return self.child.joint()

    def log_tables(self) -> LogTables | None:
        return self.child.log_tables()

    @property
    def stored_draws(self) -> StoredDraws | None:
        return self.child.stored_draws
