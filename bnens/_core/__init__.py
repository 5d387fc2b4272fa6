"""The arithmetic of Bayesian-network classifiers: no scikit-learn, no files."""
