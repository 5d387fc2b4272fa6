"""What every layer uses: checks of arguments, labels, limits, hooks, atomic writes and compiling."""
