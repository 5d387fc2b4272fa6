"""Learners: which tables a model needs, and which structures it picks from them."""
