"""The classifiers that learn which features depend on which from the information of pairs: TAN and kDB."""

from typing import Any

from bnens._basics.arguments import check_choice, check_integer
from bnens._core.data.schema import Schema, resolve_feature
from bnens._core.learners.constraints import Constraints, describe_arcs
from bnens._core.learners.single import Learner
from bnens._core.learners.trees import CRITERIA, KDependenceLearner, TreeLearner
from bnens._estimators.network_model import StructureModel
from bnens.exceptions import StructureError


class TANClassifier(StructureModel):
    """Tree-augmented naive Bayes: each feature has at most one other feature as a parent.

    Parameters
    ----------
    root : name or index, default=None
        The feature from which the arcs point away; None takes the most informative.
    criterion : "loglik", "bic" or "aic", default="loglik"
        "loglik" gives the spanning tree of most conditional mutual information. The others charge each arc
        for its parameters, which gives a forest, and is safer beside a column with many levels.
    required, forbidden : lists of (parent, child) pairs, default=()
        Arcs that the network must have, and must not. An arc has a direction, so list both to forbid a link. The
        result is the best tree or forest that meets them, and in which `root`, if it is given, has no parent.

    The other arguments and the attributes are those of `NaiveBayesClassifier`.
    """

    def __init__(
        self,
        *,
        root: Any = None,
        criterion: str = "loglik",
        required: Any = (),
        forbidden: Any = (),
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.root = root
        self.criterion = criterion
        self.required = required
        self.forbidden = forbidden

    def _learner(self, schema: Schema) -> Learner:
        root = None if self.root is None else resolve_feature(schema, self.root, "root")
        constraints = Constraints.of(self.required, self.forbidden, schema, max_parents=1)
        if into_root := [(parent, child) for parent, child in constraints.required if child == root]:
            raise StructureError(
                f"The root {root!r} can have no parent, but required holds {describe_arcs(into_root)}. "
                "Remove that arc, or choose another root."
            )
        return TreeLearner(root, check_choice("criterion", self.criterion, CRITERIA), constraints)


class KDBClassifier(StructureModel):
    """Sahami's k-dependence network: each feature has up to k more informative features as parents.

    Parameters
    ----------
    k : int, default=2
        0 is naive Bayes. `partial_fit` has to count every set of k + 1 features, where `fit` makes two passes.
    required, forbidden : lists of (parent, child) pairs, default=()
        Arcs that the network must have, and must not. A required parent counts toward k, and moves ahead of its
        child in the order of the features. An arc has a direction, so list both to forbid a link.

    The other arguments and the attributes are those of `NaiveBayesClassifier`.
    """

    def __init__(
        self,
        k: int = 2,
        *,
        required: Any = (),
        forbidden: Any = (),
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.k = k
        self.required = required
        self.forbidden = forbidden

    def _learner(self, schema: Schema) -> Learner:
        k = check_integer("k", self.k, 0)
        return KDependenceLearner(k, Constraints.of(self.required, self.forbidden, schema, max_parents=k))
