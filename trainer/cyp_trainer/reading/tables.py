# ruff: noqa: E501
"""Files of any format as SQL relations with our column names. Values are not yet parsed."""

import glob
import itertools
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.reading import columns, records
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.records import Record
from cyp_trainer.reading.workspace import Workspace, identifier, literal

DELIMITERS = (",", "\t", ";", "|")
MAX_TITLE_ROWS = 50
MAX_TOTAL_ROWS = 50
BATCH_ROWS = 100_000
TOTAL = re.compile(r"(grand |sub-?)?totals?\b.*", re.IGNORECASE)
FIGURE = re.compile(r"[-+$€£\d\s.,'%|]*")


@dataclass
class Table:
    sql: str  # selects our columns, and file, record (from 0) and fault
    types: dict[str, str]
    name: str
    staged: str | None = None  # the database table that holds a text file's cells


@dataclass
class File:
    path: Path
    records: Callable[[], Iterable[Record]] | None = None  # walks the data again, to show a bad row


def open_tables(work: Workspace, files: list[File], layout: Layout) -> Iterator[Table]:
    parquet: dict[tuple[tuple[str, str], ...], dict[int, str]] = {}
    for number, file in enumerate(files):
        with records.open_bytes(file.path) as stream:
            magic = stream.read(4)
        if magic == b"PAR1":
            name = literal(glob.escape(str(_unzipped(work, file.path))))
            try:
                schema = work.run(f"DESCRIBE FROM {_read_parquet([name])}").fetchall()
            except duckdb.Error as error:
                raise CypError(
                    f"{file.path}: the Parquet file is damaged or cut short. Copy it again."
                ) from error
            parquet.setdefault(tuple(column[:2] for column in schema), {})[number] = name
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield _workbook(work, number, file, layout)
        elif table := _text(work, number, file, layout):
            yield table
    for types, names in parquet.items():
        source = _read_parquet(names.values())
        number_of = f"{list(names)}[file_index::INTEGER + 1]"
        yield typed_table(
            work, str(files[min(names)].path), source, dict(types), layout, number_of, "file_row_number"
        )


def _read_parquet(names: Iterable[str]) -> str:
    return f"read_parquet([{', '.join(names)}], hive_types_autocast = false, binary_as_string = true)"


def _unzipped(work: Workspace, path: Path) -> Path:
    if not records.is_gzipped(path):
        return path.absolute()
    copy = work.scratch / work.new_name("unzipped")
    with records.open_bytes(path) as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy


def typed_table(
    work: Workspace, name: str, source: str, types: dict[str, str], layout: Layout, file: str, record: str
) -> Table:
    """A source whose columns have names and types of their own."""
    header = list(types)
    found = {ours: header[place] for ours, place in _resolve(work, name, header, layout).items()}
    picked = ", ".join(f"source.{identifier(theirs)} AS {ours}" for ours, theirs in found.items())
    sql = (
        f"SELECT {picked}, {file} AS file, {record} AS record, NULL::VARCHAR AS fault FROM {source} AS source"
    )
    return Table(sql, {ours: types[theirs] for ours, theirs in found.items()}, name)


def _resolve(work: Workspace, name: object, header: Sequence[str], layout: Layout) -> dict[str, int]:
    found = columns.resolve(name, header, layout, work.options.columns)
    work.ignored_columns |= {
        theirs.strip() for place, theirs in enumerate(header) if place not in found.values()
    } - {""}
    return found


def _text(work: Workspace, number: int, file: File, layout: Layout) -> Table | None:
    encoding = records.find_encoding(file.path)
    head = list(itertools.islice(records.read_lines(file.path, encoding), MAX_TITLE_ROWS))
    start = "".join(head).lstrip()
    if not start:
        return None
    if re.match(r"\[\s*\{", start):
        raise CypError(f"{file.path}: this is one JSON array. Write JSON Lines, an object on each line.")
    if start.startswith("{"):
        return _json_lines(work, number, file, layout, encoding)
    choices = {mark: list(records.delimited_records(iter(head), mark)) for mark in DELIMITERS}
    delimiter, header = _find_header(work, choices, layout)
    found = _resolve(work, file.path, header.cells, layout)
    file.records = lambda: (
        record
        for record in records.delimited_records(records.read_lines(file.path, encoding), delimiter)
        if record.row > header.row
    )
    staged = work.new_name("cells")
    cells = {f"c{place}": "VARCHAR" for place in range(len(header.cells))}
    tidy = encoding.startswith("utf_8") and header.row == 1 and f'{delimiter} "' not in start
    try:
        if tidy:
            work.run(f"""
                CREATE TABLE {staged} AS SELECT *, NULL::VARCHAR AS fault FROM read_csv(
                    {_text_source(file.path)}, columns = {cells}, header = true, auto_detect = false,
                    delim = {literal(delimiter)}, quote = '"', escape = '"', hive_partitioning = false)
            """)
    except duckdb.InvalidInputException:
        tidy = False
    if not tidy:
        _stage(work, staged, file.records(), len(cells))
    return _cells_table(work, number, file, staged, found, len(cells))


def _text_source(path: Path) -> str:
    compression = "gzip" if records.is_gzipped(path) else "uncompressed"
    return f"{literal(glob.escape(str(path.absolute())))}, compression = '{compression}'"


def _find_header(work: Workspace, choices: dict[str, list[Record]], layout: Layout) -> tuple[str, Record]:
    """The first row that has all the needed columns, or else the one that comes closest."""

    def merit(choice: tuple[str, Record]) -> tuple[int, ...]:
        row, cells, _ = choice[1]
        found = columns.match(cells, layout, work.options.columns)
        complete = not layout.missing(found)
        return complete, len(found), sum(map(bool, cells)), -row

    return max(
        ((key, record) for key, head in choices.items() for record in head[:MAX_TITLE_ROWS]), key=merit
    )


def _workbook(work: Workspace, number: int, file: File, layout: Layout) -> Table:
    sheets = records.sheets(file.path)
    headers = {name: _find_header(work, {name: rows}, layout)[1] for name, rows in sheets.items() if rows}
    if not headers:
        raise CypError(f"{file.path}: the workbook is empty.")
    fitting = [
        n
        for n, h in headers.items()
        if not layout.missing(columns.match(h.cells, layout, work.options.columns))
    ]
    if len(fitting) > 1:
        raise CypError(f"{file.path}: the sheets {fitting} all have the columns. Save each as its own file.")
    sheet, header = _find_header(work, sheets, layout)
    found = _resolve(work, file.path, header.cells, layout)
    file.records = lambda: sheets[sheet][header.row :]
    staged = work.new_name("cells")
    _stage(work, staged, file.records(), len(header.cells))
    return _cells_table(work, number, file, staged, found, len(header.cells))


def _stage(work: Workspace, staged: str, data: Iterable[Record], width: int) -> None:
    names = [*(f"c{place}" for place in range(width)), "fault"]
    work.run(f"CREATE TABLE {staged} ({', '.join(f'{name} VARCHAR' for name in names)})")
    rows = (_fit(record, width) for record in data)
    while batch := list(itertools.islice(rows, BATCH_ROWS)):
        arrays = [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]
        work.database.from_arrow(pa.table(arrays, names)).insert_into(staged)


def _fit(record: Record, width: int) -> list[str | None]:
    _, cells, fault = record
    if len(cells) > width and "".join(cells[width:]).strip():
        fault = fault or "more cells than the header has"
    return [*cells[:width], *[""] * (width - len(cells)), fault]


def _cells_table(
    work: Workspace, number: int, file: File, staged: str, found: dict[str, int], width: int
) -> Table:
    (end,) = work.one(f"SELECT count(*) FROM {staged}")
    last = work.run(f"FROM {staged} WHERE rowid >= {end - MAX_TOTAL_ROWS} ORDER BY rowid DESC").fetchall()
    for row in last:
        cells = [(cell or "").strip() for cell in row[:-1]]
        if any(cells) and not _is_total(cells, found):
            break
        work.counts["total_rows"] += any(cells)
        end -= 1
    filled = " OR ".join(f"c{place} > '!' OR trim(c{place}) <> ''" for place in range(width))
    picked = ", ".join(f"c{place} AS {ours}" for ours, place in found.items())
    sql = f"SELECT {picked}, {number} AS file, rowid AS record, fault FROM {staged} WHERE rowid < {end} AND ({filled})"
    return Table(sql, dict.fromkeys(found, "VARCHAR"), str(file.path), staged)


def _is_total(cells: list[str], found: dict[str, int]) -> bool:
    """A label and figures, with a gap where a list would be named. A search for "total" has no gap."""
    label, *others = [cell for cell in cells if cell]
    names = [cells[found[name]] for name in ("query", "ads", "ad_id", "title") if name in found]
    return bool(
        TOTAL.fullmatch(label)
        and all(map(FIGURE.fullmatch, others))
        and any(name in ("", "--") for name in names)
    )


def _json_lines(work: Workspace, number: int, file: File, layout: Layout, encoding: str) -> Table:
    file.records = lambda: records.line_records(records.read_lines(file.path, encoding))
    path = file.path
    if encoding != "utf_8":
        path = work.scratch / work.new_name("decoded")
        with path.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(records.read_lines(file.path, encoding))
    staged = work.new_name("objects")
    work.run(f"""
        CREATE TABLE {staged} AS SELECT json FROM read_ndjson_objects({_text_source(path)}, ignore_errors = true,
            hive_partitioning = false, maximum_object_size = {records.MAX_RECORD_BYTES})
    """)
    keys = [
        key
        for (key,) in work.run(f"SELECT DISTINCT unnest(json_keys(json)) FROM {staged} ORDER BY 1").fetchall()
    ]
    if not keys:
        raise CypError(f"{file.path}: no line holds a whole JSON object. Write an object on each line.")
    found = _resolve(work, file.path, keys, layout)
    pointers = ", ".join(
        literal("/" + keys[place].replace("~", "~0").replace("/", "~1")) for place in found.values()
    )
    picked = ", ".join(f"cells[{place}] AS {ours}" for place, ours in enumerate(found, 1))
    sql = f"""
        SELECT {picked}, {number} AS file, record, fault FROM (
            SELECT json_extract_string(json, [{pointers}]) AS cells, rowid AS record,
                CASE WHEN json IS NULL OR NOT starts_with(json, '{{') THEN 'not a JSON object' END AS fault
            FROM {staged})
    """
    return Table(sql, dict.fromkeys(found, "VARCHAR"), str(file.path), staged)
