"""CSV, TSV and workbooks: a header somewhere near the top, and then cells."""

import csv
import itertools
import mmap
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from cyp_model.errors import CypError
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.inputs.charsets import MAX_RECORD_BYTES
from cyp_trainer.reading.inputs.files import File, TextRow
from cyp_trainer.reading.workspace import Workspace, batches, literal, text_arguments

DELIMITERS = (",", "\t", ";", "|")
MAX_TITLE_ROWS = 50
BATCH_ROWS = 100_000
QUOTING_SAMPLE = 200  # lines


class Sheet(NamedTuple):
    header: list[str]
    staged: str  # the database table of the rows under the header: c0, c1... and fault


def open_delimited(
    work: Workspace, file: File, layout: Layout, utf_8: Path, lines: Callable[[], Iterator[str]]
) -> Sheet:
    """`utf_8` has the file's text for now. `lines` reads it from the file itself, also later."""
    head = list(itertools.islice(lines(), MAX_TITLE_ROWS))
    choices = {mark: list(_delimited_rows(iter(head), mark)) for mark in DELIMITERS}
    delimiter, header = _find_header(choices, layout)
    has_backslashes = _escapes_with_backslashes(utf_8, lines(), delimiter)

    def data() -> Iterator[TextRow]:
        rows = _delimited_rows(map(_doubled_quotes, lines()) if has_backslashes else lines(), delimiter)
        return (row for row in rows if row.row > header.row)

    file.records = data
    width = len(header.cells)
    staged = None
    if header.row == 1:
        staged = _stage_tidy(work, utf_8, delimiter, "\\" if has_backslashes else '"', width)
    return Sheet(header.cells, staged or _stage(work, data(), width))


def _escapes_with_backslashes(utf_8: Path, lines: Iterator[str], delimiter: str) -> bool:
    r"""Spark writes \" where others write "". The way that leaves fewer lines broken is the file's."""
    with utf_8.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(rb"\"") < 0:
            return False
    sample = list(itertools.islice((line for line in lines if r"\"" in line), QUOTING_SAMPLE))
    cell = rf'( *"([^"]|"")*+"|[^"{re.escape(delimiter)}]*+)'
    whole = re.compile(rf"{cell}({re.escape(delimiter)}{cell})*+\s*")

    def soundness(line: str) -> int:
        """A cell may go on in the next line, or have begun in the last."""
        return (
            2 if whole.fullmatch(line) else bool(whole.fullmatch(line + '"') or whole.fullmatch('"' + line))
        )

    return sum(map(soundness, map(_doubled_quotes, sample))) > sum(map(soundness, sample))


def _doubled_quotes(line: str) -> str:
    return "\\".join(part.replace(r"\"", '""') for part in line.split("\\\\"))


def open_workbook(work: Workspace, file: File, layout: Layout, path: Path) -> Sheet:
    """`path` has the file's content, not compressed."""
    sheets = _read_workbook(path, file.name)
    if not sheets:
        raise CypError(f"{file.name}: the workbook is empty. Name a file with data.")
    headers = {name: _find_header({name: rows}, layout)[1] for name, rows in sheets.items()}
    fitting = [name for name, header in headers.items() if _merit(header, layout)[:2] > (True, 1)]
    if len(fitting) > 1:
        raise CypError(f"{file.name}: the sheets {fitting} all have the columns. Save each as its own file.")
    name, header = _find_header(sheets, layout)
    data = sheets[name][header.row :]
    file.records = lambda: data
    return Sheet(header.cells, _stage(work, data, len(header.cells)))


def _find_header(choices: dict[str, list[TextRow]], layout: Layout) -> tuple[str, TextRow]:
    """Among the first rows of each sheet, or of the text split by each delimiter."""
    rows = ((choice, row) for choice, head in choices.items() for row in head[:MAX_TITLE_ROWS])
    return max(rows, key=lambda pair: _merit(pair[1], layout))


def _merit(row: TextRow, layout: Layout) -> tuple[bool, int, int, int]:
    """Whether the row has all the needed columns, and how close it comes."""
    found = layout.match(row.cells)
    names = sum(bool(cell) and not re.search(r"\d", cell) for cell in row.cells)
    return not layout.missing(found), len(found), names, -row.row


def _stage_tidy(work: Workspace, path: Path, delimiter: str, escape: str, width: int) -> str | None:
    """DuckDB reads a well-formed file many times faster than Python. None if this is not one."""
    staged = work.new_name("cells")
    cells = {f"c{place}": "VARCHAR" for place in range(width)}
    try:
        work.run(f"""
            CREATE TABLE {staged} AS SELECT *, NULL::VARCHAR AS fault FROM read_csv(
                {text_arguments(path)}, columns = {cells}, header = true, auto_detect = false,
                delim = {literal(delimiter)}, quote = '"', escape = {literal(escape)}, strict_mode = true)
        """)
    except duckdb.InvalidInputException:
        return None
    return staged


def _stage(work: Workspace, data: Iterable[TextRow], width: int) -> str:
    staged = work.new_name("cells")
    names = [*(f"c{place}" for place in range(width)), "fault"]
    work.run(f"CREATE TABLE {staged} ({', '.join(f'{name} VARCHAR' for name in names)})")
    for batch in batches((_padded(row, width) for row in data), BATCH_ROWS):
        arrays = [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]
        work.database.from_arrow(pa.table(arrays, names)).insert_into(staged)
    return staged


def _padded(row: TextRow, width: int) -> list[str | None]:
    cells = row.cells
    fault = row.fault
    if len(cells) > width and "".join(cells[width:]).strip():
        fault = fault or "the row has more cells than the header"
    return [*cells[:width], *[""] * (width - len(cells)), fault]


def _delimited_rows(lines: Iterator[str], delimiter: str) -> Iterator[TextRow]:
    """Empty lines are passed over. A stray quote spoils its own line, and never swallows the next.

    DuckDB's and Arrow's lenient modes do swallow it, or drop cells without a word.
    """
    csv.field_size_limit(MAX_RECORD_BYTES)
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in iter(lambda: again.popleft() if again else next(lines, ""), ""):
            taken.append(line)
            yield line

    row = 1
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True):
                if cells:
                    yield TextRow(row, cells)
                row += len(taken)
                taken.clear()
            return
        except csv.Error:
            # Warehouses write tab-separated text with no quoting, so there a quote is only a character.
            fault = None if delimiter == "\t" else "a quote is not closed, or not doubled"
            yield TextRow(row, taken[0].rstrip("\r\n").split(delimiter), fault)
            again.extendleft(reversed(taken[1:]))
            taken.clear()
            row += 1


def _read_workbook(path: Path, name: str) -> dict[str, list[TextRow]]:
    """The sheets that have rows, by name."""
    sheets: dict[str, list[TextRow]] = {}
    try:
        with path.open("rb") as content:
            # Calamine tests no checksum.
            if zipfile.is_zipfile(content) and zipfile.ZipFile(content).testzip():
                raise CypError(f"{name}: the workbook is damaged. Copy or export it again.")
            content.seek(0)
            book = CalamineWorkbook.from_filelike(content)
        for sheet in book.sheet_names:
            rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            for row, cells in enumerate(rows, 1):
                sheets.setdefault(sheet, []).append(TextRow(row, list(map(_cell_text, cells))))
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise CypError(
            f"{name}: not a workbook that can be read ({error}). Save it as .xlsx or CSV."
        ) from error
    return sheets


def _cell_text(cell: object) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        # A workbook keeps 15 digits. The exponent marks a longer number, so that it is refused as an id.
        return f"{cell:.14E}" if abs(cell) >= 1e15 else f"{cell:.15g}"
    return str(cell)
