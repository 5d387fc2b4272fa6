"""The Bayes forest: many networks with random cuts, order and parents, each grown by leave-one-out loss."""
