"""What Spark's executors run. A task yields (bucket, parcel) pairs for the next stage, then one report."""

import resource
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.aggregation import overlaps
from cyp_trainer.aggregation.drafting import Drafter
from cyp_trainer.aggregation.engines import Source, identify, sum_rows
from cyp_trainer.aggregation.state import FolderState, read_parquet
from cyp_trainer.aggregation.sums import summed
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.cells.formats import open_cells
from cyp_trainer.reading.columns import log_layout
from cyp_trainer.reading.inputs.files import File
from cyp_trainer.reading.names import SPARE_COLUMN
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import rows
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, literal, open_workspace

TASK_MEMORY = 2 * 10**9  # by default
LEAST_TASK_MEMORY = 250 * 10**6
LIBRARY_BYTES = 450 * 10**6  # the address space that Python and its libraries take

Parcel = tuple[str, bytes]  # the view that some rows belong to, and the rows as Parquet
Output = Iterator[tuple[int | None, Any]]
Step = Callable[[Workspace, Any], Any]


class InputFile(NamedTuple):
    number: int
    name: str
    content: bytes | None = None  # of a URL, which Spark has fetched


@dataclass
class TaskReport:
    result: Any = None
    counts: Counter[str] = field(default_factory=Counter)
    ignored_columns: set[str] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    error: str | None = None  # Raised here, it would be retried, and reach the user as a Java stack trace.


def is_parcel(item: tuple[int | None, Any]) -> bool:
    return item[0] is not None


def run(options: ReadOptions, step: Step, item: Any) -> Output:
    """Runs a step in a database of its own, on one core."""
    pa.set_cpu_count(1)
    notices: list[str] = []
    try:
        with open_workspace(
            replace(options, memory_limit=_task_memory(options), warn=notices.append)
        ) as work:
            work.run("SET threads = 1")
            result = step(work, item)
            for path in work.scratch.glob("parcels/*/*/*"):
                bucket = int(path.parent.name.removeprefix(f"{SPARE_COLUMN}="))
                view = path.parent.parent.name
                yield bucket, (view, path.read_bytes())
            yield None, TaskReport(result, work.counts, work.ignored_columns, notices)
    except (CypError, FileNotFoundError, PermissionError) as error:
        yield None, TaskReport(error=str(error))


def _task_memory(options: ReadOptions) -> int:
    """Spark divides spark.executor.pyspark.memory among an executor's cores, as a limit on address space."""
    wanted = options.memory_limit or TASK_MEMORY
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space == resource.RLIM_INFINITY:
        return wanted
    if address_space < LIBRARY_BYTES + LEAST_TASK_MEMORY:
        raise CypError(
            f"spark.executor.pyspark.memory leaves each core {address_space // 10**6} MB, too little. "
            "Leave it unset, and give spark.executor.memoryOverhead 2g for each core."
        )
    return min(wanted, address_space - LIBRARY_BYTES)


def identify_files(work: Workspace, files: list[InputFile]) -> dict[int, Source]:
    _open(work, files)
    return {number: identify(file.path, file.name, work.options) for number, file in work.files.items()}


def parse(work: Workspace, files: list[InputFile], buckets: int) -> Survey:
    _open(work, files)
    survey = rows.open_log(work)
    for shape in survey.shapes:
        # One file's ids may be numbers and another's text.
        as_text = f"SELECT * REPLACE (request_id::VARCHAR AS request_id, file::INTEGER AS file) FROM {shape}"
        _send(work, shape, as_text, "coalesce(request_id, record::VARCHAR)", buckets)
    return survey


def draft(
    work: Workspace, parcels: Iterable[Parcel], survey: Survey, drafter: Drafter
) -> tuple[FolderState, pa.Table | None]:
    """Writes a bucket's requests into the output folder. Returns those files, and the bad rows."""
    drafted, faulty = drafter(work, replace(survey, shapes=receive(work, parcels)))
    return drafted, fetch(work, faulty)


def send_fingerprints(work: Workspace, parcels: Iterable[Parcel]) -> None:
    if "per_list" in receive(work, parcels):
        _send(work, "fingerprints", overlaps.FINGERPRINTS, "0", 1)


def compare_files(work: Workspace, parcels: Iterable[Parcel], names: dict[int, str]) -> None:
    receive(work, parcels)
    overlaps.refuse_overlapping_files(work, "FROM fingerprints", names)


def group(work: Workspace, parcels: Iterable[Parcel], survey: Survey, buckets: int) -> pa.Table | None:
    """Sends a bucket's sums on by list. Returns the bad rows."""
    survey = replace(survey, shapes=receive(work, parcels))
    sums, faulty = sum_rows(work, survey)
    _send(work, "sums", sums, "query, ads", buckets)
    return fetch(work, faulty)


def add_up(work: Workspace, parcels: Iterable[Parcel], depth: int) -> None:
    receive(work, parcels)
    _send(work, "sums", summed(work, "sums", depth), "0", 1)


def locate(work: Workspace, files: list[InputFile], faulty: pa.Table) -> list[bad_rows.BadRow]:
    """Finds the lines of the bad rows that are in these files."""
    with_bad_rows = set(faulty["file"].to_pylist())
    _open(work, [file for file in files if file.number in with_bad_rows])
    work.options = replace(work.options, warn=print)  # The first reading gave the notices and the counts.
    list(open_cells(work, log_layout(work.options)))
    work.counts.clear()
    work.database.register("bad", faulty)
    return list(bad_rows.locate(work, f"FROM bad WHERE file IN {list(work.files)}"))


def receive(work: Workspace, parcels: Iterable[Parcel]) -> set[str]:
    """Makes a view of each kind of parcel, and returns their names."""
    views: dict[str, list[Path]] = {}
    for view, content in parcels:
        path = work.scratch / work.new_name("parcel")
        path.write_bytes(content)
        views.setdefault(view, []).append(path)
    for view, paths in views.items():
        work.run(f"CREATE VIEW {view} AS FROM {read_parquet(paths)}")
    return set(views)


def _open(work: Workspace, files: Iterable[InputFile]) -> None:
    for number, name, content in files:
        path = Path(name)
        if content is not None:
            path = work.scratch / f"input-{number}{''.join(path.suffixes)}"
            path.write_bytes(content)
        work.files[number] = File(path, number, name)  # The name's key=value folders supply columns.


def _send(work: Workspace, view: str, sql: str, key: str, buckets: int) -> None:
    folder = work.scratch / "parcels" / view
    folder.parent.mkdir(exist_ok=True)
    work.run(f"""
        COPY (SELECT *, hash({key}) % {buckets} AS {SPARE_COLUMN} FROM ({sql}))
        TO {literal(folder)} (FORMAT parquet, PARTITION_BY {SPARE_COLUMN})
    """)


def parcel_path(work: Workspace, view: str, bucket: int) -> Path:
    """Where to write a file that is to be sent to the bucket."""
    folder = work.scratch / "parcels" / view / f"{SPARE_COLUMN}={bucket}"
    folder.mkdir(parents=True)
    return folder / "parcel"


def fetch(work: Workspace, faulty: str | None) -> pa.Table | None:
    limit = "" if work.options.skip_bad_rows else "ORDER BY file, record LIMIT 1"
    return work.arrow(f"FROM ({faulty}) {limit}") if faulty else None
