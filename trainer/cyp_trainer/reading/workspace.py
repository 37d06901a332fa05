"""One read's database, scratch folder and tallies."""

import glob
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from cyp_model.errors import CypError
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer import s3
from cyp_trainer.reading.inputs.files import File, Paths, find_files, name_of
from cyp_trainer.reading.names import check_renames
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.values import MICROSECONDS

# DuckDB's limit covers its buffers. The rest is for its readers and writers.
DATABASE_SHARE = 0.7
PYTHON_BYTES = 100 * 10**6
THREAD_BYTES = 250 * 10**6  # With less for each thread, DuckDB fails where it would have spilled.


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """DuckDB takes every name as a glob."""
    return literal(glob.escape(str(path.absolute())))


def text_arguments(path: Path) -> str:
    """For DuckDB's readers of text, which would take hints from the name."""
    return f"{path_literal(path)}, compression = 'uncompressed', hive_partitioning = false"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def identifiers(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


def window(options: ReadOptions, time: str = "time", last_time: str | None = None) -> str:
    """SQL for whether a time is within --since and --until, which is NULL for a row without one.

    With `last_time`, a request that began before --since is within them if it lasted until then.
    """
    since = "true" if options.since is None else f"{last_time or time} >= {options.since * MICROSECONDS}"
    until = "true" if options.until is None else f"{time} < {options.until * MICROSECONDS}"
    return f"({since} AND {until})"


def batches(rows: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(rows)
    return iter(lambda: list(itertools.islice(remaining, size)), [])


@dataclass
class Workspace:
    options: ReadOptions
    database: duckdb.DuckDBPyConnection
    scratch: Path
    files: dict[int, File]  # by number
    counts: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)  # rows by cause
    ignored_columns: set[str] = field(default_factory=set)
    distinct: dict[str, str] = field(default_factory=dict)  # by column, a table of its values, if known
    joined_files: list[File] = field(default_factory=list)  # those of raw tables
    _serial: Iterator[int] = field(default_factory=itertools.count)

    @property
    def setting(self) -> tuple[str, ...]:
        """The columns that say what a list was shown for: the query and its context."""
        return ("query", *DEFAULT_SCHEMA.names("request"))

    def limit_memory(self, limit: int) -> None:
        """In bytes. The rest spills to the scratch folder."""
        self.run(f"SET memory_limit = '{int((limit - PYTHON_BYTES) * DATABASE_SHARE)}B'")
        self.run(f"SET threads = {max(min(pa.cpu_count(), limit // THREAD_BYTES), 1)}")

    def new_name(self, stem: str) -> str:
        return f"{stem}_{next(self._serial)}"

    def run(self, sql: str) -> duckdb.DuckDBPyConnection:
        return self.database.execute(sql)

    def one(self, sql: str) -> tuple[Any, ...]:
        return self.run(sql).fetchall()[0]

    def has_rows(self, sql: str) -> bool:
        return bool(self.run(f"SELECT 1 FROM ({sql}) LIMIT 1").fetchall())

    def arrow(self, sql: str) -> pa.Table:
        return self.database.sql(sql).to_arrow_table()


def number_files(paths: list[Path]) -> dict[int, File]:
    s3.fetch(paths)
    return {number: File(path, number, name_of(path)) for number, path in enumerate(paths)}


@contextmanager
def open_workspace(options: ReadOptions, paths: Paths | None = None) -> Iterator[Workspace]:
    check_renames(options.columns, options.own_columns)
    with tempfile.TemporaryDirectory(prefix="cyp-") as scratch:
        config: dict[str, Any] = {"temp_directory": f"{scratch}/spill", "autoinstall_known_extensions": False}
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")
            files = {} if paths is None else number_files(find_files(paths, Path(scratch)))
            work = Workspace(options, database, Path(scratch), files)
            if options.memory_limit:
                work.limit_memory(options.memory_limit)
            try:
                yield work
            except duckdb.OutOfMemoryException as error:
                raise CypError(
                    "Reading ran out of memory or of scratch space. Raise --memory-limit, "
                    "or point TMPDIR at a larger disk."
                ) from error
            except (duckdb.IOException, duckdb.InvalidInputException) as error:
                raise CypError(str(error).splitlines()[0]) from error
