"""From probabilities to answers: costs, thresholds, and the shares of the classes where a model is used."""
