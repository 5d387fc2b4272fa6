"""The categorical family: a table of probabilities over finitely many states, with a Dirichlet prior."""
