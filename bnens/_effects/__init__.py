"""What each value of a feature does to a model's odds, on average over the rows that have it."""
