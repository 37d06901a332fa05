"""Spark moves the rows, and each of its tasks runs the one-machine SQL on its share.

1. Parse: each task reads some files, and deals their rows into buckets by request_id.
2. Group: each task turns a bucket's rows into impressions, and deals those by query.
3. Sum: each task adds up a bucket. The driver gets only these sums, and the requests near midnight.

Rows travel as Parquet bytes, so the JVM never converts one.
"""

import itertools
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cyp_model.errors import CypError
from cyp_trainer.aggregation import tasks
from cyp_trainer.aggregation.engines import find_inputs
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.rows import NOTHING_LEFT, Survey
from cyp_trainer.reading.workspace import Workspace

BUCKET_BYTES = 128 << 20  # of input
TASK_MEMORY = 2 * 10**9


@contextmanager
def open_spark(master: str | None = None) -> Iterator["SparkEngine"]:
    """Under spark-submit, its master and settings apply."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise CypError("--engine spark needs PySpark. Install this package with its `spark` extra.") from None
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise CypError("--engine spark needs Java 17 or newer. Put it on PATH, or set JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.appName("cyp aggregate")
    with (builder.master(master) if master else builder).getOrCreate() as session:
        yield SparkEngine(session)


@dataclass
class SparkEngine:
    session: Any
    _inputs: Any = None  # an RDD with a task's files in each element
    _parsed: Any = None
    _buckets: int = 1

    def survey(self, work: Workspace, names: list[str], out: Path) -> Survey:
        self._inputs, size = self._open(names, out, work.options)
        self._buckets = max(self.session.sparkContext.defaultParallelism, size // BUCKET_BYTES, 2)
        self._parsed = _kept(self._inputs.flatMap(partial(tasks.parse, _sent(work), self._buckets)))
        return sum(_collect_notes(work, self._parsed), Survey())

    def gather(self, work: Workspace, survey: Survey, grouping: Grouping) -> None:
        options, buckets = _sent(work), self._buckets
        known = self.session.sparkContext.broadcast(work.arrow("FROM known"))
        task = partial(tasks.group, options, replace(survey, unclicked=Counter()), grouping, known, buckets)
        grouped = _kept(_shuffled(self._parsed, buckets).flatMap(task))
        if faulty := _collect_notes(work, grouped):
            located = self._inputs.flatMap(partial(tasks.locate, options, faulty))
            bad_rows.settle(work, sorted(itertools.chain.from_iterable(_collect_notes(work, located))))
        sums = _kept(_shuffled(grouped, buckets).flatMap(partial(tasks.add_up, options)))
        _collect_notes(work, sums)
        if not tasks.receive(work, sums.filter(tasks.is_parcel).values().toLocalIterator()):
            raise CypError(NOTHING_LEFT)

    def _open(self, names: list[str], out: Path, options: ReadOptions) -> tuple[Any, int]:
        """Paths must be mounted on the executors too. A URL is fetched by Spark, and sent as bytes."""
        context = self.session.sparkContext
        if any("://" in name for name in names):
            files = self.session.read.format("binaryFile").option("recursiveFileLookup", True).load(names)
            sizes = dict(files.select("path", "length").collect())
            numbers = {name: number for number, name in enumerate(sorted(sizes))}
            # A file that is named twice is listed twice.
            if len(sizes) < files.count():
                files = files.dropDuplicates(["path"])
            inputs = files.rdd.map(
                lambda file: [tasks.Input(numbers[file.path], file.path, bytes(file.content))]
            )
            return inputs, sum(sizes.values())
        paths = find_inputs(names, out, options)
        size = sum(path.stat().st_size for path in paths)
        inputs = [tasks.Input(number, str(path.absolute())) for number, path in enumerate(paths)]
        count = min(len(inputs), max(context.defaultParallelism, size // BUCKET_BYTES, 2))
        return context.parallelize([inputs[start::count] for start in range(count)], count), size


def _sent(work: Workspace) -> ReadOptions:
    return replace(work.options, warn=print, memory_limit=work.options.memory_limit or TASK_MEMORY)


def _kept(rdd: Any) -> Any:
    from pyspark import StorageLevel

    return rdd.persist(StorageLevel.DISK_ONLY)


def _shuffled(rdd: Any, buckets: int) -> Any:
    return rdd.filter(tasks.is_parcel).groupByKey(buckets, int).values()


def _collect_notes(work: Workspace, rdd: Any) -> list[Any]:
    """Runs a stage. Adds its tasks' tallies to the driver's, and returns what else they had to say."""
    notes = rdd.filter(lambda item: not tasks.is_parcel(item)).values().collect()
    for note in notes:
        if note.error:
            raise CypError(note.error)
        work.counts += note.counts
        work.ignored_columns |= note.ignored_columns
    return [note.result for note in notes if note.result]
