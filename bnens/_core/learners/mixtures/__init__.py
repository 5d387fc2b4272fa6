"""The Gaussian networks of the boosted forest: one in each class, and mixtures of them with a latent parent."""
