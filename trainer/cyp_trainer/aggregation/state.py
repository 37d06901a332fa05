"""What a folder remembers of the requests that it has counted.

The state is Parquet files named DAY.TOKEN.KIND.parquet, which never change once they are written.
"""

import secrets
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cyp_trainer import s3
from cyp_trainer.aggregation.days import day_name, day_named, day_of
from cyp_trainer.aggregation.list_columns import columns_of, with_whole_setting
from cyp_trainer.reading.workspace import Workspace, identifier, literal, path_literal

# A large dictionary takes longer to build than it saves. Only this job reads the state's newer encodings.
PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, DICTIONARY_SIZE_LIMIT 2000"
STATE_PARQUET = f"{PARQUET}, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false"
FEW_DAYS = 3  # Up to here, a pass for each day is quicker than one that parts the rows by day.
LIST = {"list": "BIGINT", "ads": "VARCHAR[]", "clicks": "BIGINT[]", "impressions": "BIGINT"}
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
    # What was shown and clicked: see `list_columns`. Requests that are alike may share a row.
    "lists": LIST,
    # The same, for a request that had no like in its run and period. These need no summing.
    "singles": LIST | {"shown_at": "BIGINT"},
    # The files that were read for the day.
    "sources": {"source": "BIGINT", "name": "VARCHAR"},
}
# The parts of a request share their request_id and this. The id is not enough, as ids can be used again.
KEY = "coalesce(joins, xor(list, coalesce(time, 0)))"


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

    def of_kind(self, *kinds: str) -> "FolderState":
        return FolderState(frozenset(path for path in self.files if path.name.split(".")[2] in kinds))

    def requests(self) -> str:
        return self._read("requests")

    def lists(self, work: Workspace) -> str:
        """With the singles. A column that a file lacks is NULL, or blank in the setting."""
        return with_whole_setting(work, self._read("singles", "lists"))

    def sources(self) -> str:
        return self._read("sources")

    def _read(self, kind: str, *other_kinds: str) -> str:
        columns = [f"NULL::{sql_type} AS {name}" for name, sql_type in KINDS[kind].items()]
        empty = f"SELECT {', '.join(columns)} WHERE false"
        paths = sorted(self.of_kind(kind, *other_kinds).files)
        return f"({empty} UNION ALL BY NAME FROM {read_parquet(paths)})" if paths else f"({empty})"


def read_parquet(paths: Collection[Path]) -> str:
    s3.fetch(paths)  # Of a folder on S3, a run downloads only what it reads.
    names = ", ".join(map(path_literal, paths))
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = true)"


def first_list_number() -> int:
    """Each writer numbers its lists from a random start, so that no two files share a number."""
    return secrets.randbits(62)


def write_state(work: Workspace, kind: str, sql: str, folder: Path, days: Collection[int]) -> FolderState:
    """Writes the rows of `sql` as files for each day. Its column `day` has no values but `days`."""
    columns = [f"{name}::{sql_type} AS {name}" for name, sql_type in KINDS[kind].items()]
    if kind in ("lists", "singles"):
        columns += [identifier(name) for name in columns_of(work, f"({sql})") if name not in KINDS[kind]]
    picked = ", ".join(columns)
    parts = folder / uuid.uuid4().hex
    if len(days) > FEW_DAYS:
        options = f"{STATE_PARQUET}, PARTITION_BY day"
        work.run(f"COPY (SELECT day, {picked} FROM ({sql})) TO {literal(parts)} ({options})")
        written = {path: int(path.parent.name.removeprefix("day=")) for path in parts.glob("day=*/*")}
    else:
        written = {parts.with_suffix(f".{day}"): day for day in days}
        for path, day in written.items():
            rows = f"SELECT {picked} FROM ({sql}) WHERE day = {day}"
            work.run(f"COPY ({rows}) TO {literal(path)} ({STATE_PARQUET})")
    files = set()
    for path, day in written.items():
        files.add(path.rename(folder / f"{day_name(day)}.{uuid.uuid4().hex}.{kind}.parquet"))
    return FolderState(frozenset(files))


def days_in(work: Workspace, source: str) -> list[int]:
    return work.arrow(f"SELECT DISTINCT day FROM {source}")[0].to_pylist()


def write_rows(work: Workspace, rows: str, folder: Path) -> FolderState:
    """Writes rows that have the columns of both requests and lists, but for the number `list`."""
    work.run(f"CREATE OR REPLACE TABLE written_rows AS {rows}")
    numbered = f"SELECT *, {day_of('time')} AS day, {first_list_number()} + rowid AS list FROM written_rows"
    days = days_in(work, f"({numbered})")
    drafted = write_state(work, "lists", numbered, folder, days)
    drafted |= write_state(work, "requests", numbered, folder, days)
    work.run("DROP TABLE written_rows")
    return drafted


def write_sources(
    work: Workspace, sources: Iterable[tuple[int, str]], days: Collection[int], folder: Path
) -> FolderState:
    """Records that these files, each an id and a name, were read for each of the days."""
    work.database.register("read_sources", pa.table(list(zip(*sources, strict=True)), ["source", "name"]))
    each_day = f"FROM read_sources, (SELECT unnest({list(days)}) AS day)"
    return write_state(work, "sources", each_day, folder, days)


def _day_of_file(path: Path) -> int:
    return day_named(path.name.partition(".")[0])
