"""The scorecard: a table of points for each feature and for a few pairs, fitted together to the class."""
