"""Directed graphs of variables, and the elimination of variables from a product of tables."""
