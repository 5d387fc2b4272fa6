"""Families of distributions: what a variable is given its parents, with its prior and posterior."""
