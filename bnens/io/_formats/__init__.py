"""One Source a file format."""
