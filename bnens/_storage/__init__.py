"""Saved models: a zip of a JSON manifest and arrays."""
