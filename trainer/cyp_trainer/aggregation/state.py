"""What a folder remembers of the requests that it has counted.

The state is Parquet files named DAY.TOKEN.KIND.parquet, which never change once they are written.
"""

import secrets
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from cyp_trainer.aggregation.days import day_name, day_named, day_of
from cyp_trainer.reading.workspace import Workspace, identifier, literal, path_literal

PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1"
# The columns of each kind of file.
KINDS = {
    # A row for each part: what one run read of one request. Sums and other rows without an id are here too.
    "requests": {
        "request_id": "VARCHAR",
        "time": "BIGINT",
        "last_time": "BIGINT",  # of its latest row, if that is later
        "source": "BIGINT",
        "list": "BIGINT",
        "joins": "BIGINT",  # the KEY of the part that it was matched with
        "is_late": "BOOLEAN",  # whether it only adds to another part, and is no impression by itself
    },
    # What was shown and clicked. Many requests share a row, which makes the state quick to write and to sum.
    # There is also `setting`: a struct of the query and the schema's request columns.
    "lists": {"list": "BIGINT", "ads": "VARCHAR[]", "clicks": "BIGINT[]", "impressions": "BIGINT"},
    # The files that were read for the day.
    "sources": {"source": "BIGINT", "name": "VARCHAR"},
}
# The parts of a request share their request_id and this. The id is not enough, as ids can be used again.
KEY = "coalesce(joins, xor(list, coalesce(time, 0)))"
IS_WHOLE = "list_count(ads) = len(ads)"  # A position whose row is in another part has no ad.


@dataclass(frozen=True)
class FolderState:
    """Some state files. `requests`, `lists` and `sources` give SQL for their rows."""

    files: frozenset[Path] = frozenset()

    def __or__(self, other: "FolderState") -> "FolderState":
        return FolderState(self.files | other.files)

    def __sub__(self, other: "FolderState") -> "FolderState":
        return FolderState(self.files - other.files)

    @property
    def days(self) -> set[int]:
        return set(map(_day_of_file, self.files))

    def on(self, days: Collection[int]) -> "FolderState":
        return FolderState(frozenset(path for path in self.files if _day_of_file(path) in days))

    def requests(self) -> str:
        return self._read("requests")

    def lists(self, work: Workspace) -> str:
        """A column that joined the schema after a file was written is blank in that file."""
        blanks = setting_struct(work, "NULL::VARCHAR")
        filled = setting_struct(work, "coalesce(setting.{}, '')")
        return f"(SELECT * REPLACE ({filled} AS setting) FROM {self._read('lists', f'{blanks} AS setting')})"

    def sources(self) -> str:
        return self._read("sources")

    def _read(self, kind: str, *more_columns: str) -> str:
        columns = [f"NULL::{sql_type} AS {name}" for name, sql_type in KINDS[kind].items()]
        empty = f"SELECT {', '.join([*columns, *more_columns])} WHERE false"
        paths = sorted(path for path in self.files if path.name.endswith(f".{kind}.parquet"))
        return f"({empty} UNION ALL BY NAME FROM {read_parquet(paths)})" if paths else f"({empty})"


def setting_struct(work: Workspace, value: str = "{}") -> str:
    """SQL for a struct with a field for each column of the setting. {} in `value` is the column's name."""
    fields = [f"{identifier(name)} := {value.format(identifier(name))}" for name in work.setting]
    return f"struct_pack({', '.join(fields)})"


def read_parquet(paths: Iterable[Path]) -> str:
    names = ", ".join(map(path_literal, paths))
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = true)"


def first_list_number() -> int:
    """Each writer numbers its lists from a random start, so that no two files share a number."""
    return secrets.randbits(62)


def write_state(work: Workspace, kind: str, sql: str, folder: Path) -> FolderState:
    """Writes the rows of `sql`, which has a column `day` besides those of its kind, as files for each day."""
    columns = [f"{name}::{sql_type} AS {name}" for name, sql_type in KINDS[kind].items()]
    if kind == "lists":
        columns.append("setting")
    parts = folder / uuid.uuid4().hex
    rows = f"SELECT day, {', '.join(columns)} FROM ({sql})"
    work.run(f"COPY ({rows}) TO {literal(parts)} ({PARQUET}, PARTITION_BY day)")
    files = set()
    for path in list(parts.glob("day=*/*")):
        day = int(path.parent.name.removeprefix("day="))
        files.add(path.rename(folder / f"{day_name(day)}.{uuid.uuid4().hex}.{kind}.parquet"))
    return FolderState(frozenset(files))


def write_rows(work: Workspace, rows: str, folder: Path) -> FolderState:
    """Writes rows that have the columns of both requests and lists, but for the number `list`."""
    same_list = "day, setting, ads, clicks, impressions"
    dated = f"(SELECT *, {day_of('time')} AS day FROM ({rows}))"
    work.run(f"""
        CREATE OR REPLACE TABLE distinct_lists AS
        SELECT *, {first_list_number()} + row_number() OVER () AS list
        FROM (SELECT DISTINCT {same_list} FROM {dated})
    """)
    lists = write_state(work, "lists", "FROM distinct_lists", folder)
    requests = write_state(work, "requests", f"FROM {dated} JOIN distinct_lists USING ({same_list})", folder)
    return lists | requests


def _day_of_file(path: Path) -> int:
    return day_named(path.name.partition(".")[0])
