"""Searching for any acyclic graph over some variables, none of which need be a class."""
