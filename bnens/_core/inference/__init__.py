"""The log joint probability of rows under given parameters, with hidden cells summed out."""
