"""Spark moves the rows, and each of its tasks runs the one-machine SQL on its share.

Tasks parse the files and send their rows to buckets by request_id, as Parquet bytes that the JVM never
converts. For a folder of days, each bucket's task then writes its requests into the folder. For one file,
the buckets' sums are added up by list and sent to the driver. No request ever goes to the driver.
"""

import itertools
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.aggregation import kept_features, spark_tasks
from cyp_trainer.aggregation.drafting import Drafter
from cyp_trainer.aggregation.engines import Result, Source, find_inputs, greatest_depth
from cyp_trainer.aggregation.spark_tasks import InputFile, Step, is_parcel
from cyp_trainer.aggregation.state import FolderState
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.parsing.rows import NOTHING_LEFT, Survey
from cyp_trainer.reading.workspace import Workspace

BUCKET_BYTES = 128 << 20  # of input
# By default these allocators reserve more address space than Spark may allow a task.
TASK_SETTINGS = {
    "spark.executorEnv.MALLOC_ARENA_MAX": "1",
    "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
}


@dataclass
class SparkEngine:
    session: Any
    bucket_bytes: int = BUCKET_BYTES
    _files: Any = None  # an RDD with a task's files in each element
    _sources: dict[int, Source] = field(default_factory=dict)
    _parsed: Any = None
    _buckets: int = 1

    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey:
        if work.options.has_raw_tables:
            raise CypError("Raw tables are joined on one machine. Join them in Spark, or leave --engine out.")
        is_url = any("://" in name for name in names)
        files = self._open_urls(names, out) if is_url else self._open_paths(names, out, work.scratch)
        identified = results_of(work, stage_of(work, files, spark_tasks.identify_files))
        sources = sorted(itertools.chain.from_iterable(found.items() for found in identified))
        first_copies = {source.id: number for number, source in reversed(sources)}
        self._sources = {number: source for number, source in sources if first_copies[source.id] == number}
        wanted = set(self._sources)
        if len(wanted) < len(sources):
            work.options.warn(f"Files left out as copies of others: {len(sources) - len(wanted):,}")
        self._files = files.map(lambda group: [file for file in group if file.number in wanted]).filter(len)
        self._parsed = stage_of(work, self._files, partial(spark_tasks.parse, buckets=self._buckets))
        surveys = results_of(work, self._parsed)
        kept_features.refuse_mixed_spellings(work, surveys)
        return sum(surveys, Survey())

    def sources(self, work: Workspace) -> dict[int, Source]:
        return self._sources

    def buckets(self) -> Any:
        """An RDD with the parcels of each bucket, which has whole requests."""
        return self._shuffled(self._parsed)

    def settle_overlaps(self, work: Workspace, survey: Survey) -> None:
        names = {number: source.name for number, source in self._sources.items()}
        if len(names) > 1:
            sent = stage_of(work, self.buckets(), spark_tasks.send_fingerprints)
            results_of(work, sent)
            results_of(
                work, stage_of(work, self._shuffled(sent), partial(spark_tasks.compare_files, names=names))
            )

    def sum_lists(self, work: Workspace, survey: Survey) -> str:
        step = partial(spark_tasks.group, survey=survey, buckets=self._buckets)
        grouped = stage_of(work, self.buckets(), step)
        self.report_bad_rows(work, results_of(work, grouped))
        sums = stage_of(
            work, self._shuffled(grouped), partial(spark_tasks.add_up, depth=greatest_depth(survey))
        )
        results_of(work, sums)
        if not spark_tasks.receive(work, sums.filter(is_parcel).values().toLocalIterator()):
            raise CypError(NOTHING_LEFT)
        return "FROM sums"

    def draft(self, work: Workspace, survey: Survey, drafter: Drafter) -> FolderState:
        step = partial(spark_tasks.draft, survey=survey, drafter=drafter)
        results = results_of(work, stage_of(work, self.buckets(), step))
        self.report_bad_rows(work, [faulty for _, faulty in results])
        # Only the files of each task's last attempt are here, so a retry counts nothing twice.
        return FolderState(frozenset().union(*(drafted.files for drafted, _ in results)))

    def map(
        self, work: Workspace, step: Callable[[Workspace, Any], Result], items: Iterable[Any]
    ) -> list[Result]:
        items = list(items)
        return results_of(
            work, stage_of(work, self.session.sparkContext.parallelize(items, len(items)), step)
        )

    def _open_paths(self, names: list[str], out: Path, scratch: Path) -> Any:
        paths = find_inputs(names, out, scratch)
        self._count_buckets(sum(path.stat().st_size for path in paths))
        files = [InputFile(number, str(path.absolute())) for number, path in enumerate(paths)]
        tasks = min(len(files), self._buckets)
        return self.session.sparkContext.parallelize([files[first::tasks] for first in range(tasks)], tasks)

    def _open_urls(self, names: list[str], out: Path) -> Any:
        files = self.session.read.format("binaryFile").option("recursiveFileLookup", True).load(names)
        out_url = f"file:{out.absolute()}"  # The output may sit among the logs.
        listed = files.select("path", "length").collect()
        sizes = {url: size for url, size in listed if not Path(url).is_relative_to(out_url)}
        if len(dict(listed)) < len(listed):  # A file that is named twice is listed twice.
            files = files.dropDuplicates(["path"])
        self._count_buckets(sum(sizes.values()))
        numbers = {url: number for number, url in enumerate(sorted(sizes))}
        logs = files.rdd.filter(lambda file: file.path in numbers)
        return logs.map(lambda file: [InputFile(numbers[file.path], file.path, bytes(file.content))])

    def _count_buckets(self, input_bytes: int) -> None:
        self._buckets = max(self.session.sparkContext.defaultParallelism, input_bytes // self.bucket_bytes, 2)

    def _shuffled(self, stage: Any) -> Any:
        return stage.filter(is_parcel).groupByKey(self._buckets, int).values()

    def report_bad_rows(self, work: Workspace, faulty: list[pa.Table | None]) -> None:
        found = [table for table in faulty if table]
        if found:
            located = stage_of(work, self._files, partial(spark_tasks.locate, faulty=pa.concat_tables(found)))
            bad_rows.settle(work, sorted(itertools.chain.from_iterable(results_of(work, located))))


@contextmanager
def open_spark(master: str | None = None) -> Iterator[SparkEngine]:
    """Under spark-submit, its master and settings apply."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise CypError("--engine spark needs PySpark. Install this package with its `spark` extra.") from None
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise CypError("--engine spark needs Java 17 or newer. Put it on PATH, or set JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.appName("cyp").config(map=TASK_SETTINGS)
    if master:
        builder = builder.master(master)
    with builder.getOrCreate() as session:
        yield SparkEngine(session)


def stage_of(work: Workspace, items: Any, step: Step) -> Any:
    """An RDD of what the step gives for each item. It is kept, as reports and parcels are read separately."""
    from pyspark import StorageLevel

    options = replace(work.options, warn=print)
    return items.flatMap(partial(spark_tasks.run, options, step)).persist(StorageLevel.DISK_ONLY)


def results_of(work: Workspace, stage: Any) -> list[Any]:
    """Runs a stage, adds its tasks' tallies to the driver's, and returns their results."""
    reports = stage.filter(lambda item: not is_parcel(item)).values().collect()
    for report in reports:
        if report.error:
            raise CypError(report.error)
        for notice in report.notices:
            work.options.warn(notice)
        work.counts += report.counts
        work.ignored_columns |= report.ignored_columns
    return [report.result for report in reports]
