"""Text files and workbooks, a record at a time. This finds headers, and reads what DuckDB will not."""

import codecs
import csv
import gzip
import io
import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, cast

from cyp_model.errors import CypError

MAX_MESS = 0.9  # Queries are not prose: the usual 0.2 refuses a log that is rich in accents.
SAMPLE_BYTES = 1 << 20
MAX_RECORD_BYTES = 16 << 20


class Record(NamedTuple):
    row: int  # as an editor or a spreadsheet numbers it
    cells: list[str]
    fault: str | None = None


@dataclass
class File:
    path: Path
    number: int  # its place among the files of one read
    name: str  # what the user calls it
    records: Callable[[], Iterable[Record]] | None = None  # walks the data again, to show a bad row


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CypError(f"{path}: the gzip file is damaged or cut short. Copy or export it again.") from error


def find_encoding(path: Path) -> str:
    """Judged from the first stretch that is not plain ASCII. What is valid UTF-8 is never anything else."""
    with open_bytes(path) as file:
        while sample := file.read(SAMPLE_BYTES) + file.readline(MAX_RECORD_BYTES):
            if sample.isascii() and b"\0" not in sample:
                continue
            is_wide = b"\0" in sample[:4]
            if not is_wide and sample.decode(errors="ignore").encode() == sample:
                return "utf_8_sig" if sample.startswith(codecs.BOM_UTF8) else "utf_8"
            from charset_normalizer import from_bytes

            sample += file.read(is_wide * len(sample) % 2)  # the other half of a line break
            choices = ["utf_16", "utf_16_le", "utf_16_be"] if is_wide else ["utf_16", "cp1252"]
            best = from_bytes(sample, cp_isolation=choices, threshold=MAX_MESS).best()
            if best is None:
                raise CypError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
            return best.encoding
    return "utf_8"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_bytes(path) as file:
        try:
            yield from io.TextIOWrapper(file, encoding, newline="")
        except UnicodeError as error:
            raise CypError(f"{path}: the text changes encoding or is damaged. Save it as UTF-8.") from error


def delimited_records(lines: Iterator[str], delimiter: str) -> Iterator[Record]:
    """Empty lines are passed over. A stray quote spoils its own line, and never swallows the next."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    row = 1
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True):
                if cells:
                    yield Record(row, cells)
                row += len(taken)
                taken.clear()
            return
        except csv.Error:
            # Warehouses write tab-separated text with no quoting, so there a quote is only a character.
            fault = None if delimiter == "\t" else "a quote is not closed, or not doubled"
            yield Record(row, taken[0].rstrip("\r\n").split(delimiter), fault)
            again.extendleft(reversed(taken[1:]))
            taken.clear()
            row += 1


def line_records(lines: Iterator[str]) -> Iterator[Record]:
    return (Record(row, [line.strip()]) for row, line in enumerate(lines, 1) if line.strip())


def sheets(path: Path) -> dict[str, list[Record]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        rows = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise CypError(
            f"{path}: not a workbook that can be read ({error}). Save it as .xlsx or CSV."
        ) from error
    return {
        name: list(map(Record, itertools.count(1), ([_cell_text(cell) for cell in row] for row in cells)))
        for name, cells in rows.items()
    }


def _cell_text(cell: object) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        # A workbook keeps 15 digits. The exponent marks a longer number, so that it is refused as an id.
        return f"{cell:.14E}" if abs(cell) >= 1e15 else f"{cell:.15g}"
    return str(cell)
