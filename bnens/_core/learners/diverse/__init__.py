"""Ensembles of networks whose graphs differ by a chosen amount."""
