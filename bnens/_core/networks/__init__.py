"""One Bayesian network: its structure, its parameters, and inference in it."""
