"""Questions to a fitted network about any of its variables, on raw values."""
