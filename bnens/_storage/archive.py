"""The container of a saved model: manifest.json, flat .npy arrays and a checksum, in a zip."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bnens._basics.atomic import PathLike, atomic_path
from bnens._basics.limits import MAX_MANIFEST_BYTES, MAX_MODEL_BYTES
from bnens._core.nodes.node import require
from bnens.exceptions import ModelFileError

NEWEST_FORMAT = 3
_MANIFEST, _CHECKSUM = "manifest.json", "sha256"


class Arrays:
    """The arrays beside a manifest, which refers to them by name."""

    def __init__(self, entries: dict[str, bytes] | None = None) -> None:
        self.entries = entries or {}

    def put(self, parts: Iterable[np.ndarray], dtype: str = "<f8") -> str:
        """Store the parts end to end, each in C order."""
        name, stream = f"arrays/{len(self.entries)}.npy", io.BytesIO()
        flat = np.concatenate([np.empty(0, dtype), *(np.ravel(part) for part in parts)]).astype(dtype, copy=False)
        np.lib.format.write_array(stream, flat, version=(1, 0))
        self.entries[name] = stream.getvalue()
        return name

    def get(
        self, name: str, shapes: Sequence[tuple[int, ...]], dtype: str = "<f8", *, is_finite: bool = True
    ) -> list[np.ndarray]:
        """The parts that `put` stored, which must have exactly these shapes."""
        stream = io.BytesIO(self.entries[name])
        np.lib.format.read_magic(stream)
        shape, _, stored = np.lib.format.read_array_header_1_0(stream)
        require(stored == np.dtype(dtype), f"{name} has the wrong type")
        flat = np.frombuffer(self.entries[name], dtype, offset=stream.tell()).copy()
        sizes = [int(np.prod(part, dtype=object)) for part in shapes]
        require(shape == flat.shape == (sum(sizes),), f"{name} has the wrong size")
        require(not is_finite or np.isfinite(flat).all(), f"{name} is not finite")
        parts = np.split(flat, np.cumsum(sizes))[:-1]
        return [part.reshape(wanted) for part, wanted in zip(parts, shapes, strict=True)]


def _digest(entries: dict[str, bytes]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(entries):
        digest.update(f"{name} {len(entries[name])}\n".encode())
        digest.update(entries[name])
    return digest.hexdigest().encode()


def is_archive(path: PathLike) -> bool:
    """Whether a file looks like a saved model."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _MANIFEST in archive.namelist()


def write_archive(path: PathLike, manifest: dict[str, Any], arrays: Arrays) -> None:
    entries = {_MANIFEST: json.dumps({"format": NEWEST_FORMAT, **manifest}).encode(), **arrays.entries}
    for size, limit in (
        (len(entries[_MANIFEST]), MAX_MANIFEST_BYTES),
        (sum(map(len, entries.values())) + 64, MAX_MODEL_BYTES),
    ):
        if size > limit:  # the 64 bytes are the checksum's
            raise ModelFileError(
                f"This model would unpack to {size:,} bytes, past the limit of {limit:,} that load reads. Fit a "
                "smaller one, or store it with pickle."
            )
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in {**entries, _CHECKSUM: _digest(entries)}.items():
            # ZipInfo's fixed date gives one model the same bytes every time.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_archive(path: Path, stream: io.BufferedReader) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest, and the entries that hold the arrays."""
    with zipfile.ZipFile(stream) as archive:
        require(_MANIFEST in archive.namelist(), f"it has no {_MANIFEST}")
        for size, limit in (
            (archive.getinfo(_MANIFEST).file_size, MAX_MANIFEST_BYTES),
            (sum(entry.file_size for entry in archive.infolist()), MAX_MODEL_BYTES),
        ):
            require(size <= limit, f"it unpacks to {size:,} bytes, past the limit of {limit:,}")
        entries = {entry.filename: archive.open(entry).read(entry.file_size + 1) for entry in archive.infolist()}
    manifest = json.loads(entries[_MANIFEST])
    if isinstance(manifest["format"], int) and manifest["format"] > NEWEST_FORMAT:
        raise ModelFileError(
            f"{path} has format {manifest['format']}, and this bnens reads up to format {NEWEST_FORMAT}. Upgrade bnens."
        )
    require(manifest["format"] in range(1, NEWEST_FORMAT + 1), "its format number is not known")
    require(entries.pop(_CHECKSUM, None) == _digest(entries), "its contents do not match their checksum")
    return manifest, entries
