"""Opens each file by what it holds, whatever its name says."""

import itertools
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import duckdb

from cyp_model.errors import CypError
from cyp_trainer.reading import grids, records
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.records import File
from cyp_trainer.reading.sources import Table, find_columns, path_literal, text_arguments
from cyp_trainer.reading.workspace import Workspace, identifier, literal

PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Schema = tuple[tuple[str, str], ...]


def open_tables(work: Workspace, layout: Layout) -> Iterator[Table]:
    """Parquet files with one schema are one table. An empty file, as a job's part may be, is none."""
    parquet: dict[Schema, list[tuple[File, Path]]] = {}
    for file in work.files.values():
        if not file.path.is_file():
            file.path = _copied(work, file.path.open("rb"))  # A pipe can be read only once.
        with records.open_bytes(file.path) as stream:
            magic = stream.read(4)
        if magic == PARQUET:
            path = (
                _copied(work, records.open_bytes(file.path)) if records.is_gzipped(file.path) else file.path
            )
            parquet.setdefault(_schema(work, file, path), []).append((file, path))
        elif magic in WORKBOOKS:
            yield grids.open_workbook(work, file, layout)
        elif table := _open_text(work, file, layout):
            yield table
    for schema, parts in parquet.items():
        yield _open_parquet(work, schema, parts, layout)


def _copied(work: Workspace, stream: AbstractContextManager[IO[bytes]]) -> Path:
    copy = work.scratch / work.new_name("copy")
    with stream as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy


def _read_parquet(paths: Iterable[Path]) -> str:
    names = ", ".join(map(path_literal, paths))
    return f"read_parquet([{names}], hive_types_autocast = false, binary_as_string = true)"


def _schema(work: Workspace, file: File, path: Path) -> Schema:
    try:
        return tuple(column[:2] for column in work.run(f"DESCRIBE FROM {_read_parquet([path])}").fetchall())
    except duckdb.Error as error:
        raise CypError(f"{file.name}: the Parquet file is damaged or cut short. Copy it again.") from error


def _open_parquet(work: Workspace, schema: Schema, parts: list[tuple[File, Path]], layout: Layout) -> Table:
    files, paths = zip(*parts, strict=True)
    places = find_columns(work, files[0].name, [name for name, _ in schema], layout)
    picked = ", ".join(f"source.{identifier(schema[place][0])} AS {ours}" for ours, place in places.items())
    sql = f"""
        SELECT {picked}, {[file.number for file in files]}[file_index::INTEGER + 1] AS file,
            file_row_number AS record, NULL::VARCHAR AS fault
        FROM {_read_parquet(paths)} AS source
    """
    return Table(sql, {ours: schema[place][1] for ours, place in places.items()}, files[0].name)


def _open_text(work: Workspace, file: File, layout: Layout) -> Table | None:
    encoding = records.find_encoding(file.path)
    if encoding == "cp1252":
        work.options.warn(f"{file.name} is not UTF-8, and was read as Windows-1252.")
    head = list(itertools.islice(records.read_lines(file.path, encoding), grids.MAX_TITLE_ROWS))
    start = "".join(head).lstrip()
    if not start and len(head) < grids.MAX_TITLE_ROWS:
        return None
    if re.match(r"\[\s*\{", start):
        raise CypError(f"{file.name}: this is one JSON array. Write JSON Lines, an object on each line.")
    if not start or start.startswith("{") or {".jsonl", ".ndjson"} & set(file.path.suffixes):
        return _open_json_lines(work, file, layout, encoding)
    return grids.open_delimited(work, file, layout, encoding, head)


def _open_json_lines(work: Workspace, file: File, layout: Layout, encoding: str) -> Table:
    file.records = lambda: records.line_records(records.read_lines(file.path, encoding))
    path = file.path
    if encoding != "utf_8":
        path = work.scratch / work.new_name("decoded")
        with path.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(records.read_lines(file.path, encoding))
    staged = work.new_name("objects")
    # With ignore_errors, a line that is not JSON arrives as NULL and is reported as a bad row.
    work.run(f"""
        CREATE TABLE {staged} AS SELECT json FROM read_ndjson_objects({text_arguments(path)},
            ignore_errors = true, maximum_object_size = {records.MAX_RECORD_BYTES})
    """)
    keys = work.arrow(f"SELECT DISTINCT unnest(json_keys(json)) FROM {staged} ORDER BY 1")[0].to_pylist()
    if not keys:
        raise CypError(f"{file.name}: no line holds a whole JSON object. Write an object on each line.")
    found = find_columns(work, file.name, keys, layout)
    pointers = [literal("/" + keys[place].replace("~", "~0").replace("/", "~1")) for place in found.values()]
    picked = ", ".join(f"cells[{place}] AS {ours}" for place, ours in enumerate(found, 1))
    sql = f"""
        SELECT {picked}, {file.number} AS file, record, fault FROM (
            SELECT json_extract_string(json, [{", ".join(pointers)}]) AS cells, rowid AS record,
                if(starts_with(json, '{{'), NULL, 'the line is not a JSON object') AS fault
            FROM {staged})
    """
    return Table(sql, dict.fromkeys(found, "VARCHAR"), file.name, staged)
