"""The `bnens` command as a process of its own."""

import gc
import io
import sys

from bnens.cli import main


def start() -> int:
    """Tune the process for one short run, and return the exit status of `cli.main`."""
    # Importing the scientific stack makes millions of lasting objects, and searching them is a third of a short run.
    gc.set_threshold(500_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # piped results are files, so they are UTF-8 in any locale
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(start())
