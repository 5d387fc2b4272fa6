"""Writing a file so that a failure leaves the earlier one whole."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without error.

    Nobody who cannot read the file that it replaces can read it, at any time.
    """
    if Path(path).is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a folder; give a file name", str(path))
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        yield Path(path)
        return
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Its folder does not exist", str(path))
    earlier = final.stat() if final.exists() else None
    temporary = final.with_name(f".{secrets.token_hex(6)}.partial{final.suffix}")
    try:
        temporary.touch(0o666 if earlier is None else 0o600, exist_ok=False)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if earlier is not None:
            _copy_permissions(earlier, temporary)
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_permissions(earlier: os.stat_result, path: Path) -> None:
    mode = stat.S_IMODE(earlier.st_mode)
    if path.stat().st_gid != earlier.st_gid:
        try:
            os.chown(path, -1, earlier.st_gid)
        except OSError:  # the group's rights must not pass to another group
            mode &= ~stat.S_IRWXG
    path.chmod(mode)
