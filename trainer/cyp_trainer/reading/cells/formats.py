"""Opens each file by what it holds, whatever its name says, as a table of cells under our column names."""

import itertools
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from cyp_model.errors import CypError
from cyp_trainer.reading.cells import mapping, spreadsheets
from cyp_trainer.reading.cells.mapping import FileColumns
from cyp_trainer.reading.cells.nested import Field, pointer
from cyp_trainer.reading.cells.totals import total_rows
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.inputs import charsets
from cyp_trainer.reading.inputs.compression import compression_of, open_bytes
from cyp_trainer.reading.inputs.files import File, TextRow, folder_values
from cyp_trainer.reading.names import name_key
from cyp_trainer.reading.workspace import Workspace, identifier, literal, path_literal, text_arguments

LEVELS_KEY = "cyp_levels"  # in the metadata of the Parquet files that `cyp aggregate` writes
PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ARROW_FORMATS = {rb"ARROW1\x00": "arrow", rb"ORC[^\w ,;|]": "orc"}  # by their first bytes
BINARY = rb"(?s).{0,15}[\x00-\x08]|.{257}ustar"  # a control byte, or a tar file
UTF_16 = rb"(?s)\xff\xfe|\xfe\xff|(\x00[^\x00]){2}|([^\x00]\x00){2}"


@dataclass
class Cells:
    """One or more files, not yet parsed."""

    sql: str  # selects our columns, and file, record (from 0) and fault
    types: dict[str, str]  # the SQL type of each of our columns that is there
    name: str
    staged: str | None = None  # the database table that holds a text file's cells
    is_spreadsheet: bool = False
    distinct: dict[str, str] = field(default_factory=dict)  # by column, a table of its values, if known
    levels: dict[str, str | None] = field(default_factory=dict)  # of features, where the file says


def open_cells(work: Workspace, layout: Layout) -> Iterator[Cells]:
    """Parquet files with the same columns come as one. An empty file, as a job's part may be, is left out."""
    parquet: dict[str, dict[int, Path]] = {}  # the files of each set of columns
    for file in work.files.values():
        if not file.path.is_file():
            file.path = _copied(work, file.path.open("rb"))  # A pipe can be read only once.
        path = _copied(work, open_bytes(file.path)) if compression_of(file.path) else file.path
        with path.open("rb") as stream:
            start = stream.read(512)
        arrow_format = next((name for first, name in ARROW_FORMATS.items() if re.match(first, start)), None)
        if arrow_format or start.startswith(PARQUET):
            path = _as_parquet(work, file, path, arrow_format) if arrow_format else path
            columns = [_parquet_columns(work, file, path), list(folder_values(Path(file.name)))]
            parquet.setdefault(str(columns), {})[file.number] = path
            continue
        if start.startswith(WORKBOOKS):
            yield _from_sheet(work, file, layout, spreadsheets.open_workbook(work, file, layout, path))
        elif re.match(BINARY, start) and not re.match(UTF_16, start):
            raise CypError(f"{file.name}: the format is not known. Unpack it, or export Parquet or CSV.")
        else:
            yield from _open_text(work, file, layout, path)
        if path != file.path:
            path.unlink()
    for paths in parquet.values():
        yield _open_parquet(work, paths, layout)


def _copied(work: Workspace, stream: AbstractContextManager[IO[bytes]]) -> Path:
    copy = work.scratch / work.new_name("copy")
    with stream as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy


def _selected(picked: dict[str, Field], faults: Sequence[str]) -> str:
    cells = [f"{cell.sql} AS {identifier(ours)}" for ours, cell in picked.items()]
    return ", ".join([*cells, f"coalesce({', '.join([*faults, 'NULL::VARCHAR'])}) AS fault"])


def _cells(work: Workspace, sql: str, picked: dict[str, Field], name: str, **origin: Any) -> Cells:
    types = {ours: str(cell.type) for ours, cell in picked.items()}
    return Cells(mapping.with_text_cut(work, sql, types), types, name, **origin)


def _with_folders(header: list[tuple[str, Field]], names: Sequence[str]) -> list[tuple[str, Field]]:
    """A `key=value` folder supplies a column that the files lack. DuckDB's own would hide a real one."""
    folders = [folder_values(Path(name)) for name in names]
    taken = {"ads", *(name_key(name) for name, _ in header)}  # `ads` would change the log's shape.
    supplied = {}
    for key in folders[0]:
        values = ["NULL::VARCHAR" if folder[key] is None else literal(folder[key]) for folder in folders]
        if name_key(key) not in taken:
            supplied[name_key(key)] = (key, Field(_by_file(values)))
    return [*header, *supplied.values()]


def _by_file(values: Sequence[object]) -> str:
    """SQL for the value of a row's own file, among the Parquet files that are read as one."""
    if len(values) == 1:
        return str(values[0])
    return f"[{', '.join(map(str, values))}][file_index::INTEGER + 1]"


def _read_parquet(paths: Iterable[Path]) -> str:
    names = ", ".join(map(path_literal, paths))
    return f"read_parquet([{names}], hive_partitioning = false, binary_as_string = true)"


def _parquet_columns(work: Workspace, file: File, path: Path) -> dict[str, Any]:
    """Each column's type, by its name."""
    try:
        rows = work.database.sql(f"FROM {_read_parquet([path])}")
        return dict(zip(rows.columns, rows.types, strict=True))
    except duckdb.Error as error:
        raise CypError(f"{file.name}: the Parquet file is damaged or cut short. Copy it again.") from error


def _as_parquet(work: Workspace, file: File, path: Path, arrow_format: str) -> Path:
    from pyarrow import dataset  # It is slow to import, and seldom needed.

    copy = work.scratch / work.new_name("copy")
    try:
        table = dataset.dataset(path, format=arrow_format)
        with pq.ParquetWriter(copy, table.schema) as writer:
            for batch in table.to_batches():
                writer.write_batch(batch)
    except (pa.ArrowException, OSError) as error:
        raise CypError(f"{file.name}: the file cannot be read ({error}). Export it again.") from error
    return copy


def _open_parquet(work: Workspace, paths: dict[int, Path], layout: Layout) -> Cells:
    files = [work.files[number] for number in paths]
    first = files[0]
    types = _parquet_columns(work, first, paths[first.number])
    # By their places, because one of theirs may be named file_index.
    header = [(name, Field(f"c{place}", kind)) for place, (name, kind) in enumerate(types.items())]
    rows = f"{_read_parquet(paths.values())} AS source({', '.join(cell.sql for _, cell in header)})"
    header = _with_folders(header, [file.name for file in files])
    picked, faults = mapping.pick(work, layout, FileColumns(first.name, rows, header))
    place = f"{_by_file(list(paths))} AS file, file_row_number AS record"
    cells = _cells(work, f"SELECT {_selected(picked, faults)}, {place} FROM {rows}", picked, first.name)
    if work.options.own_columns:
        for path in paths.values():
            cells.levels |= json.loads((pq.read_metadata(path).metadata or {}).get(LEVELS_KEY.encode(), "{}"))
    return cells


def _open_text(work: Workspace, file: File, layout: Layout, path: Path) -> Iterator[Cells]:
    """`path` has the file's content, not compressed."""
    encoding = charsets.encoding_of(path, file.name, work.options)
    lines = partial(charsets.read_lines, file.path, file.name, encoding)
    start = "".join(itertools.islice(filter(str.strip, lines()), 2)).lstrip()
    if start.strip() in ("", "[]"):
        return
    is_array = re.match(r"\[\s*\{", start)
    is_json = start.startswith("{") or {".jsonl", ".ndjson"} & set(Path(file.name).suffixes)
    utf_8 = path
    if encoding != "utf-8":
        utf_8 = work.scratch / work.new_name("decoded")
        with utf_8.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(lines())
    if is_array:
        yield _open_json(work, file, layout, f"{text_arguments(utf_8)}, format = 'array'")
    elif is_json:
        file.records = lambda: (
            TextRow(n, [line.strip()]) for n, line in enumerate(lines(), 1) if line.strip()
        )
        # With ignore_errors, a line that is not JSON arrives as NULL and is reported as a bad row.
        arguments = f"{text_arguments(utf_8)}, format = 'newline_delimited', ignore_errors = true"
        yield _open_json(work, file, layout, arguments)
    else:
        yield _from_sheet(work, file, layout, spreadsheets.open_delimited(work, file, layout, utf_8, lines))
    if utf_8 != path:
        utf_8.unlink()


def _from_sheet(work: Workspace, file: File, layout: Layout, sheet: spreadsheets.Sheet) -> Cells:
    cells = [f"c{place}" for place in range(len(sheet.header))]
    # Ad platforms write dashes for no value. The comparisons spare nearly every cell the slow trim().
    fields = [
        Field(f"CASE WHEN {c} >= '.' THEN {c} WHEN trim({c}) NOT IN ('', '--') THEN {c} END") for c in cells
    ]
    filled = " ".join(f"WHEN {c} > '!' THEN true WHEN trim({c}) <> '' THEN true" for c in cells)
    header = _with_folders(list(zip(sheet.header, fields, strict=True)), [file.name])
    picked, faults = mapping.pick(work, layout, FileColumns(file.name, sheet.staged, header))
    totals = total_rows(work, sheet.staged, cells, picked)
    work.counts["total_rows"] += len(totals)
    if totals:  # They become empty rows, so that the others keep their numbers.
        emptied = ", ".join(f"{cell} = NULL" for cell in [*cells, "fault"])
        work.run(f"UPDATE {sheet.staged} SET {emptied} WHERE rowid IN (SELECT unnest({totals}))")
    sql = f"""
        SELECT {_selected(picked, ["fault", *faults])}, {file.number} AS file, rowid AS record
        FROM {sheet.staged} WHERE CASE {filled} ELSE {sheet.staged}.fault IS NOT NULL END
    """
    return _cells(work, sql, picked, file.name, staged=sheet.staged, is_spreadsheet=True)


def _open_json(work: Workspace, file: File, layout: Layout, arguments: str) -> Cells:
    objects = work.new_name("objects")
    reader = f"read_json_objects({arguments}, maximum_object_size = {charsets.MAX_RECORD_BYTES})"
    try:
        work.run(f"CREATE TABLE {objects} AS SELECT json FROM {reader}")
    except duckdb.InvalidInputException as error:
        raise CypError(f"{file.name}: the JSON is damaged or cut short. Export it again.") from error
    keys = work.arrow(f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} ORDER BY 1")[0].to_pylist()
    if not keys:
        raise CypError(f"{file.name}: no line holds a whole JSON object. Write an object on each line.")
    # One call takes all the cells that may be needed, so that each line is parsed once.
    needed = [key for key in keys if layout.match([key])]
    header = [(key, Field("NULL::VARCHAR")) for key in keys if key not in needed]
    for place, key in enumerate(needed, 1):
        header.append((key, Field(f"cells[{place}]", json=f"json_extract(json, {pointer(key)})")))
    pointers = f"[{', '.join(map(pointer, needed))}]::VARCHAR[]"
    rows = f"(SELECT json, json_extract_string(json, {pointers}) AS cells, rowid AS record FROM {objects})"
    header = _with_folders(header, [file.name])
    picked, faults = mapping.pick(work, layout, FileColumns(file.name, rows, header))
    faults = ["if(starts_with(json, '{'), NULL, 'the line is not a JSON object')", *faults]
    staged = work.new_name("cells")
    work.run(f"""
        CREATE TABLE {staged} AS
        SELECT {_selected(picked, faults)}, {file.number} AS file, record FROM {rows};
        DROP TABLE {objects}
    """)
    return _cells(work, f"FROM {staged}", picked, file.name, staged=staged)
