"""What every layer uses: checks of arguments, labels, limits, progress, atomic writes and compiling."""
