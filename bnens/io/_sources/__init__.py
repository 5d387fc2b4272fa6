"""From paths to chunks of cells: finding files, opening them, and parsing each format."""
