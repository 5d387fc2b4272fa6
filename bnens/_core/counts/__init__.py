"""Sufficient statistics that add: tables of counts, moments of Gaussian features, and their kernels."""
