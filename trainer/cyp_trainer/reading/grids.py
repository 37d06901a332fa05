"""CSV, TSV and workbooks: a header somewhere near the top, then cells, then perhaps totals."""

import itertools
import re
from collections.abc import Iterable

import duckdb
import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.reading import columns, records
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.records import File, Record
from cyp_trainer.reading.sources import Table, find_columns, text_arguments
from cyp_trainer.reading.workspace import Workspace, literal

DELIMITERS = (",", "\t", ";", "|")
MAX_TITLE_ROWS = 50
MAX_TOTAL_ROWS = 50
BATCH_ROWS = 100_000
TOTAL = re.compile(r"(grand |sub-?)?totals?( ?[:(].*| [-\u2013] .*)?", re.IGNORECASE)
FIGURE = re.compile(r"[-+$€£\d\s.,'%|]*")


def open_delimited(work: Workspace, file: File, layout: Layout, encoding: str, head: list[str]) -> Table:
    choices = {mark: list(records.delimited_records(iter(head), mark)) for mark in DELIMITERS}
    delimiter, header = _find_header(work, choices, layout)
    found = find_columns(work, file.name, header.cells, layout)
    file.records = lambda: (
        record
        for record in records.delimited_records(records.read_lines(file.path, encoding), delimiter)
        if record.row > header.row
    )
    width = len(header.cells)
    tidy = encoding.startswith("utf_8") and header.row == 1
    staged = tidy and _stage_tidy(work, file, delimiter, width)
    return _table(work, file, staged or _stage(work, file.records(), width), found, width)


def open_workbook(work: Workspace, file: File, layout: Layout) -> Table:
    sheets = {name: rows for name, rows in records.sheets(file.path).items() if rows}
    if not sheets:
        raise CypError(f"{file.name}: the workbook is empty. Name a file with data.")
    headers = {name: _find_header(work, {name: rows}, layout)[1] for name, rows in sheets.items()}
    fitting = [name for name, header in headers.items() if _merit(work, header, layout)[:2] > (True, 1)]
    if len(fitting) > 1:
        raise CypError(f"{file.name}: the sheets {fitting} all have the columns. Save each as its own file.")
    sheet, header = _find_header(work, sheets, layout)
    found = find_columns(work, file.name, header.cells, layout)
    file.records = lambda: sheets[sheet][header.row :]
    width = len(header.cells)
    return _table(work, file, _stage(work, file.records(), width), found, width)


def _find_header(work: Workspace, choices: dict[str, list[Record]], layout: Layout) -> tuple[str, Record]:
    rows = ((choice, record) for choice, head in choices.items() for record in head[:MAX_TITLE_ROWS])
    return max(rows, key=lambda row: _merit(work, row[1], layout))


def _merit(work: Workspace, record: Record, layout: Layout) -> tuple[bool, int, int, int]:
    """Whether the row has all the needed columns, and how close it comes."""
    found = columns.match(record.cells, layout, work.options.columns)
    names = sum(bool(cell) and not re.search(r"\d", cell) for cell in record.cells)
    return not layout.missing(found), len(found), names, -record.row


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


def _stage(work: Workspace, data: Iterable[Record], width: int) -> str:
    staged = work.new_name("cells")
    names = [*(f"c{place}" for place in range(width)), "fault"]
    work.run(f"CREATE TABLE {staged} ({', '.join(f'{name} VARCHAR' for name in names)})")
    rows = (_fit(record, width) for record in data)
    while batch := list(itertools.islice(rows, BATCH_ROWS)):
        arrays = [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]
        work.database.from_arrow(pa.table(arrays, names)).insert_into(staged)
    return staged


def _fit(record: Record, width: int) -> list[str | None]:
    _, cells, fault = record
    if len(cells) > width and "".join(cells[width:]).strip():
        fault = fault or "the row has more cells than the header"
    return [*cells[:width], *[""] * (width - len(cells)), fault]


def _table(work: Workspace, file: File, staged: str, found: dict[str, int], width: int) -> Table:
    (end,) = work.one(f"SELECT count(*) FROM {staged}")
    last_rows = f"FROM {staged} WHERE rowid >= {end - MAX_TOTAL_ROWS} ORDER BY rowid DESC"
    for *row, _ in work.run(last_rows).fetchall():
        cells = [(cell or "").strip() for cell in row]
        if any(cells) and not _is_total(cells, found):
            break
        work.counts["total_rows"] += any(cells)
        end -= 1
    filled = " ".join(
        f"WHEN c{place} > '!' THEN true WHEN trim(c{place}) <> '' THEN true" for place in range(width)
    )
    picked = ", ".join(f"c{place} AS {ours}" for ours, place in found.items())
    sql = f"""
        SELECT {picked}, {file.number} AS file, rowid AS record, fault FROM {staged}
        WHERE rowid < {end} AND CASE {filled} ELSE fault IS NOT NULL END
    """
    return Table(sql, dict.fromkeys(found, "VARCHAR"), file.name, staged)


def _is_total(cells: list[str], found: dict[str, int]) -> bool:
    """A label and figures, with a gap where a list or an ad is named. A search for "total" has no gap."""
    label, *others = [cell for cell in cells if cell not in ("", "--")] or [""]
    if not (TOTAL.fullmatch(label) and all(map(FIGURE.fullmatch, others))) or (
        label.islower() and not others
    ):
        return False
    names = [cells[found[name]] for name in ("query", "ads", "ad_id", "title") if name in found]
    return any(name in ("", "--") for name in names) or cells[found.get("ad_id", -1)] == label
