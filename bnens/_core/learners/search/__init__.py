"""Searching for one network by hill climbing."""
