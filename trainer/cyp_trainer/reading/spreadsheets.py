"""CSV, TSV and workbooks: a header somewhere near the top, then cells, then perhaps totals."""

import csv
import io
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import duckdb
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from cyp_model.errors import CypError
from cyp_trainer.reading import files
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.files import File, TextRow
from cyp_trainer.reading.workspace import Workspace, batches, identifier, literal, text_arguments

DELIMITERS = (",", "\t", ";", "|")
MAX_TITLE_ROWS = 50
MAX_TOTAL_ROWS = 50
BATCH_ROWS = 100_000
BLANKS = ("", "--")  # Ad platforms' reports write dashes for no value.
TOTAL = re.compile(r"(grand |sub-?)?totals?( ?[:(].*| [-\u2013] .*)?", re.IGNORECASE)
FIGURE = re.compile(r"[-+$€£\d\s.,'%|]*")


class Sheet(NamedTuple):
    header: list[str]
    staged: str  # the database table of the rows under the header: c0, c1... and fault


def open_delimited(work: Workspace, file: File, layout: Layout, encoding: str, head: list[str]) -> Sheet:
    """`head` is the file's first lines."""
    choices = {mark: list(_delimited_rows(iter(head), mark)) for mark in DELIMITERS}
    delimiter, header = _find_header(choices, layout)

    def data() -> Iterator[TextRow]:
        rows = _delimited_rows(files.read_lines(file.path, encoding), delimiter)
        return (row for row in rows if row.row > header.row)

    file.records = data
    width = len(header.cells)
    may_be_tidy = encoding.startswith("utf-8") and header.row == 1
    staged = may_be_tidy and _stage_tidy(work, file, delimiter, width)
    return Sheet(header.cells, staged or _stage(work, data(), width))


def open_workbook(work: Workspace, file: File, layout: Layout) -> Sheet:
    sheets = _read_workbook(file)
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


def data_rows(work: Workspace, file: File, sheet: Sheet, found: dict[str, int]) -> str:
    """SQL for the columns in `found`, without the empty rows and the totals at the end."""
    (end,) = work.one(f"SELECT count(*) FROM {sheet.staged}")
    last_rows = f"FROM {sheet.staged} WHERE rowid >= {end - MAX_TOTAL_ROWS} ORDER BY rowid DESC"
    for *row, _ in work.run(last_rows).fetchall():
        cells = [(cell or "").strip() for cell in row]
        if any(cells) and not _is_total(cells, found):
            break
        work.counts["total_rows"] += any(cells)
        end -= 1
    # The comparisons spare nearly every cell the slow trim().
    filled = " ".join(
        f"WHEN c{place} > '!' THEN true WHEN trim(c{place}) <> '' THEN true"
        for place in range(len(sheet.header))
    )
    picked = ", ".join(
        f"CASE WHEN c{place} >= '.' THEN c{place} WHEN trim(c{place}) <> '--' THEN c{place} END "
        f"AS {identifier(ours)}"
        for ours, place in found.items()
    )
    return f"""
        SELECT {picked}, {file.number} AS file, rowid AS record, fault FROM {sheet.staged}
        WHERE rowid < {end} AND CASE {filled} ELSE fault IS NOT NULL END
    """


def _is_total(cells: list[str], found: dict[str, int]) -> bool:
    """A label and figures, with a gap where a list or an ad is named. A search for "total" has no gap."""
    label, *others = [cell for cell in cells if cell not in BLANKS] or [""]
    if not TOTAL.fullmatch(label) or not all(map(FIGURE.fullmatch, others)):
        return False
    if label.islower() and not others:
        return False
    names = [cells[found[name]] for name in ("query", "ads", "ad_id") if name in found]
    return any(name in BLANKS for name in names) or cells[found.get("ad_id", -1)] == label


def _find_header(choices: dict[str, list[TextRow]], layout: Layout) -> tuple[str, TextRow]:
    """Among the first rows of each sheet, or of the text split by each delimiter."""
    rows = ((choice, row) for choice, head in choices.items() for row in head[:MAX_TITLE_ROWS])
    return max(rows, key=lambda pair: _merit(pair[1], layout))


def _merit(row: TextRow, layout: Layout) -> tuple[bool, int, int, int]:
    """Whether the row has all the needed columns, and how close it comes."""
    found = layout.match(row.cells)
    names = sum(bool(cell) and not re.search(r"\d", cell) for cell in row.cells)
    return not layout.missing(found), len(found), names, -row.row


def _stage_tidy(work: Workspace, file: File, delimiter: str, width: int) -> str | None:
    """DuckDB reads a well-formed file many times faster than Python. None if this is not one."""
    staged = work.new_name("cells")
    cells = {f"c{place}": "VARCHAR" for place in range(width)}
    try:
        work.run(f"""
            CREATE TABLE {staged} AS SELECT *, NULL::VARCHAR AS fault FROM read_csv(
                {text_arguments(file.path)}, columns = {cells}, header = true, auto_detect = false,
                delim = {literal(delimiter)}, quote = '"', escape = '"', strict_mode = true)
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
    _, cells, fault = row
    if len(cells) > width and "".join(cells[width:]).strip():
        fault = fault or "the row has more cells than the header"
    return [*cells[:width], *[""] * (width - len(cells)), fault]


def _delimited_rows(lines: Iterator[str], delimiter: str) -> Iterator[TextRow]:
    """Empty lines are passed over. A stray quote spoils its own line, and never swallows the next.

    DuckDB's and Arrow's lenient modes do swallow it, or drop cells without a word.
    """
    csv.field_size_limit(files.MAX_RECORD_BYTES)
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


def _read_workbook(file: File) -> dict[str, list[TextRow]]:
    """The sheets that have rows, by name."""
    with files.open_bytes(file.path) as stream:
        content = io.BytesIO(stream.read())
    sheets: dict[str, list[TextRow]] = {}
    try:
        if zipfile.is_zipfile(content) and zipfile.ZipFile(content).testzip():  # Calamine tests no checksum.
            raise CypError(f"{file.name}: the workbook is damaged. Copy or export it again.")
        content.seek(0)
        book = CalamineWorkbook.from_filelike(content)
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for row, cells in enumerate(rows, 1):
                sheets.setdefault(name, []).append(TextRow(row, list(map(_cell_text, cells))))
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise CypError(
            f"{file.name}: not a workbook that can be read ({error}). Save it as .xlsx or CSV."
        ) from error
    return sheets


def _cell_text(cell: object) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        # A workbook keeps 15 digits. The exponent marks a longer number, so that it is refused as an id.
        return f"{cell:.14E}" if abs(cell) >= 1e15 else f"{cell:.15g}"
    return str(cell)
