"""The members of a network model, to and from a manifest. Each kind of member and of network writes itself."""

from functools import partial

from bnens._core.counts.counts import Counts, with_origin
from bnens._core.families.posteriors import ESTIMATES
from bnens._core.families.priors import Prior
from bnens._core.learners.boosting.member import BoostedMember
from bnens._core.learners.forest.member import ForestMember
from bnens._core.networks.counted import CountedNetwork
from bnens._core.networks.given import GivenNetwork
from bnens._core.networks.network import SavedTables
from bnens._core.nodes.members import Member, PosteriorPool
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.one_dependence import JointPool
from bnens._core.nodes.potentials import PotentialSum
from bnens._core.nodes.state import Loading, State, require
from bnens._core.nodes.two_dependence import PairPool
from bnens._storage.archive import Arrays
from bnens._storage.combiners import read_combiner, write_combiner
from bnens._storage.statistics import read_counts, read_schema, write_counts, write_schema
from bnens.cards._specs import build, describe
from bnens.exceptions import ModelFileError

# The kinds that a file may hold. Any other is refused, even a subclass of one of these.
_MEMBER_KINDS: dict[str | None, type[Member]] = {
    kind.saved_as: kind for kind in (PosteriorPool, JointPool, PairPool, ForestMember, PotentialSum, BoostedMember)
}
_NETWORK_KINDS = {
    "rows": CountedNetwork.from_saved,
    "expected": CountedNetwork.from_saved,
    "given": GivenNetwork.from_saved,
}


def write_ensemble(ensemble: FittedModel, arrays: Arrays) -> State:
    for member in ensemble.members:
        if _MEMBER_KINDS.get(member.saved_as) is not type(member):
            raise ModelFileError(
                f"This model cannot be saved: a {type(member).__name__} is no kind of member that a file can hold. "
                "Store it with pickle instead."
            )
    saved = ensemble.members[0].saved_tables(ensemble.counts)
    return {
        "schema": write_schema(ensemble.schema),
        "counts": {**write_counts(saved.counts, arrays), "origin": saved.origin},
        "prior": describe(saved.prior),
        "estimate": saved.estimate,
        "members": [{"pool": member.saved_as, **member.to_state(arrays)} for member in ensemble.members],
        "decisions": ensemble.decisions,
        "combiner": write_combiner(ensemble.combiner, arrays),
    }


def read_ensemble(state: State, arrays: Arrays) -> FittedModel:
    schema, origin, prior = read_schema(state["schema"]), state["counts"]["origin"], build(state["prior"])
    require(origin in _NETWORK_KINDS, "its counts are of no known origin")
    require(isinstance(prior, Prior) and state["estimate"] in ESTIMATES, "its prior is malformed")
    counts = with_origin(read_counts(state["counts"], schema, arrays), "expected" if origin == "expected" else "rows")
    saved = SavedTables(origin, counts, prior, state["estimate"])
    loading = Loading(saved, arrays, partial(_NETWORK_KINDS[origin], saved=saved))
    members = []
    for member in state["members"]:
        require(member["pool"] is not None and member["pool"] in _MEMBER_KINDS, "a member is of no known kind")
        members.append(_MEMBER_KINDS[member["pool"]].from_state(member, loading))
    decisions = tuple({**decision, "features": tuple(decision["features"])} for decision in state["decisions"])
    require(members and len(decisions) in (0, len(members)), "its members are absent or do not match its decisions")
    combiner = read_combiner(state["combiner"], len(members), len(schema.classes), arrays)
    shared = Counts(schema) if origin == "given" else counts
    return FittedModel(shared, tuple(members), decisions, combiner)
