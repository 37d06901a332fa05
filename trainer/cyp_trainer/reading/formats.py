"""Opens each file by what it holds, whatever its name says, as a table of cells under our column names."""

import codecs
import itertools
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import duckdb

from cyp_model.errors import CypError
from cyp_model.schema import Schema
from cyp_trainer.reading import files, spreadsheets
from cyp_trainer.reading.columns import Layout, name_key
from cyp_trainer.reading.files import File, TextRow
from cyp_trainer.reading.workspace import Workspace, identifier, literal, path_literal, text_arguments

PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

ColumnTypes = tuple[tuple[str, str], ...]  # each column's name and SQL type
# With more to choose from, a few accented words would often be taken for another alphabet.
DETECTED = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932")


@dataclass
class Cells:
    """One or more files, not yet parsed."""

    sql: str  # selects our columns, and file, record (from 0) and fault
    types: dict[str, str]  # the SQL type of each of our columns that is there
    name: str
    staged: str | None = None  # the database table that holds a text file's cells
    is_spreadsheet: bool = False
    distinct: dict[str, str] = field(default_factory=dict)  # by column, a table of its values, if known


def open_cells(work: Workspace, layout: Layout) -> Iterator[Cells]:
    """Parquet files with the same columns come as one. An empty file, as a job's part may be, is left out."""
    return (_with_features(cells, layout, work.options.schema) for cells in _open_files(work, layout))


def _with_features(cells: Cells, layout: Layout, schema: Schema) -> Cells:
    """A response's log row has the schema's added columns inside `features`."""
    if "features" in cells.types:
        del cells.types["features"]
        names = [column.name for column in schema.added if column.name in layout.known]
        names = [name for name in names if name not in cells.types]
        nested = [
            f"json_extract_string(try(features::JSON), {_pointer(name)}) AS {identifier(name)}"
            for name in names
        ]
        cells.sql = f"SELECT {', '.join(['* EXCLUDE features', *nested])} FROM ({cells.sql})"
        cells.types |= dict.fromkeys(names, "VARCHAR")
    return cells


def _pointer(key: str) -> str:
    """SQL for the JSON pointer to a key."""
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def _open_files(work: Workspace, layout: Layout) -> Iterator[Cells]:
    parquet: dict[tuple[ColumnTypes, tuple[str, ...]], dict[int, Path]] = {}
    for file in work.files.values():
        if not file.path.is_file():
            file.path = _copied(work, file.path.open("rb"))  # A pipe can be read only once.
        with files.open_bytes(file.path) as stream:
            magic = stream.read(4)
        if magic == PARQUET:
            path = _copied(work, files.open_bytes(file.path)) if files.is_gzipped(file.path) else file.path
            folders = tuple(files.folder_values(Path(file.name)))
            parquet.setdefault((_column_types(work, file, path), folders), {})[file.number] = path
        elif magic in WORKBOOKS:
            yield _from_sheet(work, file, layout, spreadsheets.open_workbook(work, file, layout))
        else:
            yield from _open_text(work, file, layout)
    for (types, _), paths in parquet.items():
        yield _open_parquet(work, dict(types), paths, layout)


def _copied(work: Workspace, stream: AbstractContextManager[IO[bytes]]) -> Path:
    copy = work.scratch / work.new_name("copy")
    with stream as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy


def _pick(work: Workspace, name: str, layout: Layout, header: Sequence[str]) -> dict[str, int]:
    """The place of each of our columns. The others are noted as ignored."""
    found = layout.resolve(name, header)
    others = {column.strip() for place, column in enumerate(header) if place not in found.values()}
    work.ignored_columns |= others - {""}
    return found


def _read_parquet(paths: Iterable[Path]) -> str:
    names = ", ".join(map(path_literal, paths))
    return f"read_parquet([{names}], hive_partitioning = false, binary_as_string = true)"


def _column_types(work: Workspace, file: File, path: Path) -> ColumnTypes:
    try:
        return tuple(column[:2] for column in work.run(f"DESCRIBE FROM {_read_parquet([path])}").fetchall())
    except duckdb.Error as error:
        raise CypError(f"{file.name}: the Parquet file is damaged or cut short. Copy it again.") from error


def _open_parquet(work: Workspace, types: dict[str, str], paths: dict[int, Path], layout: Layout) -> Cells:
    """A `key=value` folder supplies a column that the files lack. DuckDB's own would hide a real one."""

    def by_file(values: Iterable[str]) -> str:
        return f"[{', '.join(values)}][file_index::INTEGER + 1]"

    names = [work.files[number].name for number in paths]
    folders = [files.folder_values(Path(name)) for name in names]
    sources = {name: f"c{place}" for place, name in enumerate(types)}  # Theirs may be named file_index.
    renamed = ", ".join(sources.values())
    for key in folders[0]:
        if name_key(key) not in ("ads", *map(name_key, sources)):  # `ads` would change the log's shape.
            sources[key] = by_file("NULL::VARCHAR" if of[key] is None else literal(of[key]) for of in folders)
    header = list(sources)
    theirs = {ours: header[place] for ours, place in _pick(work, names[0], layout, header).items()}
    picked = ", ".join(f"{sources[name]} AS {identifier(ours)}" for ours, name in theirs.items())
    sql = f"""
        SELECT {picked}, {by_file(map(str, paths))} AS file, file_row_number AS record, NULL::VARCHAR AS fault
        FROM {_read_parquet(paths.values())} AS source({renamed})
    """
    return Cells(sql, {ours: types.get(name, "VARCHAR") for ours, name in theirs.items()}, names[0])


def _open_text(work: Workspace, file: File, layout: Layout) -> Iterator[Cells]:
    encoding = _encoding(work, file)
    head = list(itertools.islice(files.read_lines(file.path, encoding), spreadsheets.MAX_TITLE_ROWS))
    start = "".join(head).lstrip()
    if not start and len(head) < spreadsheets.MAX_TITLE_ROWS:
        return
    if re.match(r"\[\s*\{", start):
        raise CypError(f"{file.name}: this is one JSON array. Write JSON Lines, an object on each line.")
    if not start or start.startswith("{") or {".jsonl", ".ndjson"} & set(file.path.suffixes):
        yield _open_json_lines(work, file, layout, encoding)
    else:
        yield _from_sheet(work, file, layout, spreadsheets.open_delimited(work, file, layout, encoding, head))


def _encoding(work: Workspace, file: File) -> str:
    """As Python's codecs name it. Unicode is sure, so --encoding can name a log's and spare the ads file."""
    sample = files.text_sample(file.path)
    if not sample:
        return "utf-8"
    import chardet  # This takes as long as reading 100,000 rows.

    guess = chardet.detect(sample, include_encodings=DETECTED, prefer_superset=True, max_bytes=len(sample))
    detected = guess["encoding"]
    if detected and detected.lower().startswith("utf"):
        return codecs.lookup(detected).name
    if detected and not work.options.encoding:
        work.options.warn(f"{file.name} is not UTF-8, and was read as {detected}. If wrong, give --encoding.")
    return codecs.lookup(work.options.encoding or detected or "utf-8").name


def _from_sheet(work: Workspace, file: File, layout: Layout, sheet: spreadsheets.Sheet) -> Cells:
    found = _pick(work, file.name, layout, sheet.header)
    sql = spreadsheets.data_rows(work, file, sheet, found)
    return Cells(sql, dict.fromkeys(found, "VARCHAR"), file.name, sheet.staged, is_spreadsheet=True)


def _open_json_lines(work: Workspace, file: File, layout: Layout, encoding: str) -> Cells:
    def lines() -> Iterator[str]:
        return files.read_lines(file.path, encoding)

    file.records = lambda: (
        TextRow(row, [line.strip()]) for row, line in enumerate(lines(), 1) if line.strip()
    )
    path = file.path
    if encoding != "utf-8":
        path = work.scratch / work.new_name("decoded")
        with path.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(lines())
    staged = work.new_name("objects")
    # With ignore_errors, a line that is not JSON arrives as NULL and is reported as a bad row.
    work.run(f"""
        CREATE TABLE {staged} AS SELECT json FROM read_ndjson_objects({text_arguments(path)},
            ignore_errors = true, maximum_object_size = {files.MAX_RECORD_BYTES})
    """)
    keys = work.arrow(f"SELECT DISTINCT unnest(json_keys(json)) FROM {staged} ORDER BY 1")[0].to_pylist()
    if not keys:
        raise CypError(f"{file.name}: no line holds a whole JSON object. Write an object on each line.")
    found = _pick(work, file.name, layout, keys)
    pointers = [_pointer(keys[place]) for place in found.values()]
    picked = ", ".join(f"line.cells[{place}] AS {identifier(ours)}" for place, ours in enumerate(found, 1))
    sql = f"""
        SELECT {picked}, {file.number} AS file, record, fault FROM (
            SELECT json_extract_string(json, [{", ".join(pointers)}]) AS cells, rowid AS record,
                if(starts_with(json, '{{'), NULL, 'the line is not a JSON object') AS fault
            FROM {staged}) AS line
    """
    return Cells(sql, dict.fromkeys(found, "VARCHAR"), file.name, staged)
