"""Networks with random tables and their whole joint, against which the kernels that sum out are tested."""

import numpy as np

import bnens
from bnens._core.networks.factors import Factors


class RandomNetwork:
    def __init__(self, seed, max_parents, n_features=7, sizes=(2, 5), always_most=False):
        self._random = random = np.random.default_rng(seed)
        self.sizes = random.integers(*sizes, size=n_features)
        every_state = np.arange(6)[:, None] % self.sizes
        self.schema = bnens.NaiveBayesClassifier(categorical_features="all").fit(every_state, [0, 1, 2] * 2).schema_
        self.families, logs, operands = [], [], []
        for child in range(n_features):
            n_parents = max_parents if always_most or child == 1 else random.integers(max_parents + 1)
            family = [*random.permutation(child)[:n_parents].tolist(), child]
            table = random.dirichlet(np.ones(self.sizes[child]), size=(3, *self.sizes[family[:-1]]))
            self.families.append([self.schema.features[node] for node in family])
            logs.append(np.log(table))
            operands += [table, [n_features, *family]]
        self.factors = Factors(self.schema, self.families, logs, 3)
        self._joint = np.einsum(*operands, list(range(n_features + 1)))

    def rows(self, n_rows):
        """Codes (n_features, n_rows) with about half the cells hidden."""
        sizes = self.sizes[:, None]
        codes = self._random.integers(sizes, size=(len(sizes), n_rows))
        return np.where(self._random.random(codes.shape) < 0.5, sizes, codes).astype(np.uint8)

    def log_marginals(self, codes):
        """log P(observed cells | class), (n_rows, 3)."""
        marginals = []
        for row in codes.T:
            cells = tuple(slice(None) if code == size else code for code, size in zip(row, self.sizes, strict=True))
            marginals.append(self._joint[cells].reshape(-1, 3).sum(axis=0))
        return np.log(marginals)
