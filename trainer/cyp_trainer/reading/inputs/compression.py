"""A file's bytes, whatever they are compressed with. The first bytes tell which it is, not the name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.s3 import name_of

SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d(1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # A parallel zstd starts with a skippable frame.
    "lz4": rb"\x04\x22\x4d\x18",
    "deflate": rb"\x78[\x01\x9c\xda]",
    "zip": rb"PK\x03\x04",
}
WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # A workbook is a zip file too.
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def is_data(name: str) -> bool:
    """Markers such as _SUCCESS, a job's _temporary parts, checksums and Excel's lock files are not data."""
    return not name.startswith((".", "_", "~$"))


def compression_of(path: Path) -> str | None:
    """A name in SIGNATURES, or None."""
    with path.open("rb") as file:
        start = file.read(10)
    name = next((name for name, signature in SIGNATURES.items() if re.match(signature, start)), None)
    if name == "zip":
        with _reporting_damage(path, name), zipfile.ZipFile(path) as archive:
            return None if WORKBOOK_PARTS & set(archive.namelist()) else name
    return name


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """A binary stream of the content. A checksum is tested once the stream has been read to its end."""
    name = compression_of(path)
    if name is None:
        with path.open("rb") as stream:
            yield stream
    else:
        with _reporting_damage(path, name), _OPENERS[name](path) as stream:
            yield stream


@contextmanager
def _reporting_damage(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        if getattr(error, "errno", None):  # This is the system's error, such as a full disk.
            raise
        message = f"{name_of(path)}: the {name} file is damaged or cut short. Copy or export it again."
        raise CypError(message) from error


def _open_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/")]
        members = [name for name in members if all(map(is_data, PurePosixPath(name).parts))]
        if len(members) != 1:
            raise CypError(
                f"{name_of(path)}: the zip file holds {len(members)} files. Unpack it, and name the folder."
            )
        try:
            return archive.open(members[0])
        except RuntimeError as error:  # It has a password, or a rare method.
            raise CypError(f"{name_of(path)}: the zip file cannot be opened ({error}). Unpack it.") from error


def _with_arrow(codec: str) -> Callable[[Path], Any]:
    return lambda path: io.BufferedReader(pa.input_stream(path, compression=codec))


_OPENERS: dict[str, Callable[[Path], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": _with_arrow("zstd"),
    "lz4": _with_arrow("lz4"),
    "deflate": _with_arrow("gzip"),  # Arrow's gzip also reads zlib's header, which Hadoop writes.
    "zip": _open_zip,
}
