"""What every format is opened as: an SQL relation with our column names, and cells not yet parsed."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cyp_trainer.reading import columns
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.records import is_gzipped
from cyp_trainer.reading.workspace import Workspace, literal


@dataclass
class Table:
    sql: str  # selects our columns, and file, record (from 0) and fault
    types: dict[str, str]
    name: str
    staged: str | None = None  # the database table that holds a text file's cells
    distinct: dict[str, str] = field(default_factory=dict)  # by column, a table of its values, if known


def find_columns(work: Workspace, file: str, header: Sequence[str], layout: Layout) -> dict[str, int]:
    found = columns.resolve(file, header, layout, work.options.columns)
    others = {name.strip() for place, name in enumerate(header) if place not in found.values()}
    work.ignored_columns |= others - {""}
    return found


def path_literal(path: Path) -> str:
    """DuckDB takes every name as a glob."""
    return literal(glob.escape(str(path.absolute())))


def text_arguments(path: Path) -> str:
    compression = "gzip" if is_gzipped(path) else "uncompressed"
    return f"{path_literal(path)}, compression = '{compression}', hive_partitioning = false"
