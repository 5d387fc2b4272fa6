"""The studies themselves. They use only the public API, as a reader's own script would."""
