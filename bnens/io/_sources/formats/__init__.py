"""One Source class for each file format."""
