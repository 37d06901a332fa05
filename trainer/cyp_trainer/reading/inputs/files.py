"""From the names and tables that a user gives to local files."""

import glob
import hashlib
import os
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from cyp_model.errors import CypError
from cyp_model.times import DAY
from cyp_trainer import s3
from cyp_trainer.reading.columns import Layout, log_layout
from cyp_trainer.reading.inputs.compression import is_data, open_bytes
from cyp_trainer.reading.options import ReadOptions

STATE = "_state"  # in a folder that `cyp aggregate` writes
START_BYTES = 1 << 16
NO_FOLDER_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")

TABLES = "tables in memory"  # the scratch folder of their copies


@runtime_checkable
class ArrowExportable(Protocol):
    """A table of pandas, Polars, Arrow or any other library with Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Input = str | os.PathLike[str] | ArrowExportable  # a file, a folder, a glob, an s3:// URL of one, or a table
Paths = Input | Iterable[Input]


class TextRow(NamedTuple):
    row: int  # as an editor or a spreadsheet numbers it
    cells: list[str]
    fault: str | None = None


@dataclass
class File:
    path: Path
    number: int  # its place among the files of one read
    name: str  # what the user calls it
    records: Callable[[], Iterable[TextRow]] | None = None  # walks the data again, to show a bad row


def find_files(paths: Paths, scratch: Path) -> list[Path]:
    """Each file once, however often and by whatever link it is named.

    A table is written to `scratch`. An object on S3 gets a placeholder there, which `s3.fetch` fills.
    """
    files: dict[tuple[int, int], Path] = {}
    for name in [paths] if isinstance(paths, str | os.PathLike | ArrowExportable) else paths:
        path = _local_path(name, scratch)
        if STATE in (path.name, path.parent.name):  # The shell's days/* has it, and it repeats the days.
            continue
        found = [file for match in _matches(path) for file in _files_in(match)]
        if not found:
            raise CypError(f"{name}: {'the folder has no files' if path.exists() else 'no such file'}.")
        for file in found:
            status = file.stat()
            files.setdefault((status.st_dev, status.st_ino), file)
    if not files:
        raise CypError("No file was named. Give a file, a folder or a glob.")
    return list(files.values())


def _local_path(name: Input, scratch: Path) -> Path:
    if isinstance(name, ArrowExportable):
        return _written(name, scratch / TABLES / uuid.uuid4().hex / f"the {type(name).__name__}")
    if not isinstance(name, str | os.PathLike):
        raise CypError(
            f"A {type(name).__name__} cannot be read. Give paths, or a pandas, Polars or Arrow table."
        )
    if s3.is_url(name):
        return s3.listed(Path(name), scratch)
    if re.match(r"\w+://", os.fspath(name)):
        raise CypError(f"{name}: only s3:// URLs are read. Copy the files here, or mount them.")
    return Path(name).expanduser()


def _written(table: ArrowExportable, path: Path) -> Path:
    path.parent.mkdir(parents=True)
    try:
        pq.write_table(pa.table(table), path, compression="none", write_statistics=False)
    except (pa.ArrowException, ValueError) as error:
        cause = "; ".join(map(str, error.args))
        raise CypError(
            f"{path.name} cannot be read ({cause}). Give each column one name and one type."
        ) from error
    return path


def name_of(path: Path) -> str:
    """What the user calls a file that `find_files` found."""
    return path.name if TABLES in path.parts else s3.name_of(path)


def _matches(path: Path) -> list[Path]:
    """A wildcard passes over the same names as a folder's listing, at any depth."""
    if path.exists():
        return [path]
    matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    return [match for match in matches if all(part in path.parts or is_data(part) for part in match.parts)]


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if is_data(child.name):
            yield from _files_in(child)


def in_window(paths: list[Path], options: ReadOptions) -> list[Path]:
    """Leaves out the days of `cyp aggregate` that --since and --until rule out, without opening them."""

    def is_wanted(path: Path) -> bool:
        if not (re.fullmatch(r"\d{4}-\d\d-\d\d\.parquet", path.name) and (path.parent / STATE).is_dir()):
            return True
        start = datetime.fromisoformat(path.stem).replace(tzinfo=UTC).timestamp()
        is_early = options.since is not None and start + DAY <= options.since
        is_late = options.until is not None and start >= options.until
        return not (is_early or is_late)

    return list(filter(is_wanted, paths)) or paths[:1]


def without_copies(paths: list[Path], options: ReadOptions) -> list[Path]:
    """Leaves out, with a notice, each file that holds the same bytes as an earlier one, compressed or not.

    Equal files are no copies if their `key=value` folders give a column of the log different values.
    """
    s3.fetch(paths)
    starts = {path: _digest_of_start(path) for path in paths if path.is_file()}
    files_with_start = Counter(starts.values())
    layout = log_layout(options)
    originals: dict[tuple[Any, ...], Path] = {}
    copies: dict[Path, Path] = {}
    for path, start in starts.items():
        if start and files_with_start[start] > 1:
            with open_bytes(path) as stream:
                digest = hashlib.file_digest(stream, "sha256").digest()
            supplied = frozenset(supplied_columns(path, layout).items())
            original = originals.setdefault((digest, supplied), path)
            if original != path:
                copies[path] = original
    if copies:
        example = " is a copy of ".join(map(name_of, next(iter(copies.items()))))
        options.warn(f"Files left out as copies of others: {len(copies):,} ({example})")
    return [path for path in paths if path not in copies]


def _digest_of_start(path: Path) -> bytes:
    """Empty for an empty file. Most files differ early, so few have to be read whole."""
    with open_bytes(path) as stream:
        start = stream.read(START_BYTES)
    return start and hashlib.sha256(start).digest()


def folder_values(path: Path) -> dict[str, str | None]:
    """What the `key=value` folders above a file say, spelt as Hive and Spark write them."""
    pairs = (folder.split("=", 1) for folder in path.absolute().parent.parts if "=" in folder)
    return {unquote(key): None if value in NO_FOLDER_VALUE else unquote(value) for key, value in pairs}


def supplied_columns(path: Path, layout: Layout) -> dict[str, str | None]:
    """Those of `folder_values` that are read as columns."""
    return {key: value for key, value in folder_values(path).items() if layout.match([key])}


def fingerprint(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"name": path.name, "bytes": path.stat().st_size, "sha256": digest}
