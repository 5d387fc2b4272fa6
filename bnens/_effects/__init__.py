"""What each value of a feature does to a model's probabilities, on average over some rows."""
