"""Negative correlation learning. Its members are small neural networks, and no Bayesian networks."""
