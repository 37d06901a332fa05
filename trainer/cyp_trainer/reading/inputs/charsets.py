"""From a file's bytes to text."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from cyp_model.errors import CypError
from cyp_trainer.reading.inputs.compression import open_bytes
from cyp_trainer.reading.options import ReadOptions

CHUNK_BYTES = 1 << 20
MAX_RECORD_BYTES = 16 << 20
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# With more to choose from, a few accented words would often be taken for another alphabet.
DETECTED = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932")


def encoding_of(path: Path, name: str, options: ReadOptions) -> str:
    """As Python's codecs name it. Unicode is sure, so --encoding can name a log's and spare the ads file.

    The file at `path` is not compressed. `name` is for messages.
    """
    sample = _sample(path)
    if not sample:
        return "utf-8"
    import chardet  # This takes as long as reading 100,000 rows.

    guess = chardet.detect(sample, include_encodings=DETECTED, prefer_superset=True, max_bytes=len(sample))
    detected = guess["encoding"]
    if detected and detected.lower().startswith("utf"):
        return codecs.lookup(detected).name
    if detected and not options.encoding:
        options.warn(f"{name} is not UTF-8, and was read as {detected}. If wrong, give --encoding.")
    return codecs.lookup(options.encoding or detected or "utf-8").name


def _sample(path: Path) -> bytes:
    """What shows an encoding best: the file's start, and its first cells that are not ASCII, if any."""
    with path.open("rb") as stream:
        start = stream.readline(200)
        if b"\0" in start or start.startswith(BYTE_ORDER_MARKS):
            return start  # UTF-16 does not split by bytes.
        stream.seek(0)
        for chunk in iter(lambda: stream.read(CHUNK_BYTES) + stream.readline(MAX_RECORD_BYTES), b""):
            if not chunk.isascii():
                cells = [cell for cell in re.split(rb'[\r\n\t,;"]', chunk) if not cell.isascii()]
                return b" ".join([start.decode("ascii", errors="ignore").encode(), *dict.fromkeys(cells)])
    return b""


def read_lines(path: Path, name: str, encoding: str) -> Iterator[str]:
    """With their line ends, and without a byte-order mark."""
    with open_bytes(path) as stream:
        try:
            lines = io.TextIOWrapper(stream, encoding, newline="")
            yield lines.readline().removeprefix("\ufeff")
            yield from lines
        except UnicodeError as error:
            raise CypError(
                f"{name}: some of the text is not {encoding}. Give --encoding, or save it as UTF-8."
            ) from error
