"""Structures, priors, and the conjugate posteriors that counts give them."""
