"""From paths to chunks of cells: finding files, opening them, and a `Source` class for each format."""
