"""The `bnens` command as a process of its own."""

import gc

from bnens.cli import main


def start() -> int:
    # Importing the scientific stack makes millions of lasting objects, and searching them is a third of a short run.
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(start())
