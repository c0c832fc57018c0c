"""Open a text file that may be compressed, and size it up before it is parsed."""

import io
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from steersman.reading.source_table import ReadingOptions

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}


def is_compressed(path: Path) -> bool:
    """Whether the file's name says so."""
    return path.suffix.lower() in COMPRESSIONS


def unpacked_name(path: Path) -> Path:
    """The file's name without its folder or its compression: `a.csv` for `data/a.csv.gz`."""
    return Path(path.stem if is_compressed(path) else path.name)


def open_bytes(path: Path) -> Any:
    """The file's bytes, unpacked."""
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression == "xz":
        return lzma.open(path)
    return pa.input_stream(path, compression=compression) if compression else pa.memory_map(str(path))


def open_text(path: Path, options: ReadingOptions) -> io.TextIOWrapper:
    """The file's text."""
    return io.TextIOWrapper(open_bytes(path), encoding=options.encoding, newline="")


def chunks(path: Path) -> Iterator[bytes]:
    """The file's bytes, a little at a time."""
    with open_bytes(path) as stream:
        yield from iter(lambda: stream.read(1 << 20), b"")
