"""What Spark's executors run. A task yields (bucket, parcel) pairs for the next stage, then one note."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.aggregation.folder import read_parquet
from cyp_trainer.reading import bad_rows, impressions, rows
from cyp_trainer.reading.columns import log_layout
from cyp_trainer.reading.files import File
from cyp_trainer.reading.formats import open_cells
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.workspace import Workspace, literal, open_workspace

Parcel = tuple[str, bytes]  # the view that some rows belong to, and the rows as Parquet
Output = Iterator[tuple[int | None, Any]]


class Input(NamedTuple):
    number: int
    name: str
    content: bytes | None = None


@dataclass
class Note:
    result: Any = None
    counts: Counter[str] = field(default_factory=Counter)
    ignored_columns: set[str] = field(default_factory=set)
    error: str | None = None  # Raised here, it would be retried, and reach the user as a Java stack trace.


def is_parcel(item: tuple[int | None, Any]) -> bool:
    return item[0] is not None


def parse(options: ReadOptions, buckets: int, inputs: list[Input]) -> Output:
    def body(work: Workspace) -> Survey:
        survey = rows.open_log(work)
        for shape in survey.shapes:
            # One file's ids may be numbers and another's text.
            as_text = (
                f"SELECT * REPLACE (request_id::VARCHAR AS request_id, file::INTEGER AS file) FROM {shape}"
            )
            _deal(work, shape, as_text, "coalesce(request_id, query)", buckets)
        return survey

    return _run(options, body, inputs)


def group(
    options: ReadOptions,
    survey: Survey,
    grouping: Grouping,
    known: Any,
    buckets: int,
    parcels: Iterable[Parcel],
) -> Output:
    def body(work: Workspace) -> pa.Table | None:
        work.database.from_arrow(known.value).create("known")
        faulty = impressions.gather(work, replace(survey, shapes=receive(work, parcels)), grouping)
        _deal(work, "impressions", "FROM impressions", "query", buckets)
        limit = "" if options.skip_bad_rows else "ORDER BY file, record LIMIT 1"
        return work.arrow(f"FROM ({faulty}) {limit}") if faulty else None

    return _run(options, body)


def add_up(options: ReadOptions, parcels: Iterable[Parcel]) -> Output:
    def body(work: Workspace) -> None:
        receive(work, parcels)
        sums = impressions.summed(work, "(FROM impressions WHERE request_id IS NULL)")
        kept_apart = "FROM impressions WHERE request_id IS NOT NULL"
        _deal(work, "impressions", f"({kept_apart}) UNION ALL BY NAME ({sums})", "0", 1)

    return _run(options, body)


def locate(options: ReadOptions, faulty: list[pa.Table], inputs: list[Input]) -> Output:
    """Finds the bad rows' lines in the files."""

    def body(work: Workspace) -> list[bad_rows.BadRow]:
        work.database.from_arrow(pa.concat_tables(faulty)).filter(f"file IN {list(work.files)}").create("bad")
        spoilt = set(work.arrow("SELECT DISTINCT file FROM bad")[0].to_pylist())
        work.files = {number: work.files[number] for number in spoilt}
        list(open_cells(work, log_layout(work.options)))
        work.counts.clear()  # The first reading counted these.
        return list(bad_rows.locate(work, "FROM bad"))

    return _run(options, body, inputs)


def _run(options: ReadOptions, body: Callable[[Workspace], Any], inputs: Iterable[Input] = ()) -> Output:
    try:
        with open_workspace(options) as work:
            work.run("SET threads = 1")
            for number, name, content in inputs:
                path = Path(name) if content is None else work.scratch / f"input-{number}"
                if content is not None:
                    path.write_bytes(content)
                work.files[number] = File(path, number, name)
            result = body(work)
            for path in work.scratch.glob("dealt/*/*/*.parquet"):
                yield int(path.parent.name.removeprefix("bucket=")), (path.parts[-3], path.read_bytes())
            yield None, Note(result, work.counts, work.ignored_columns)
    except (CypError, FileNotFoundError) as error:
        yield None, Note(error=str(error))


def _deal(work: Workspace, view: str, sql: str, key: str, buckets: int) -> None:
    (work.scratch / "dealt").mkdir(exist_ok=True)
    work.run(f"""
        COPY (SELECT *, hash({key}) % {buckets} AS bucket FROM ({sql}))
        TO {literal(work.scratch / "dealt" / view)} (FORMAT parquet, PARTITION_BY bucket)
    """)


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
