"""Splits and streams a log on a Spark cluster. Only the sample and the lessons come to the driver.

The rows are parsed and sent to buckets by request, as for `cyp aggregate`. Each bucket is a share of the log.
Its task sends its lists on to their parts, which stay in Spark's shuffle files. A round is then one job, with
a task for each of its parts, and Spark makes again whatever a lost executor held.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.feather as feather

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_trainer.aggregation import spark_tasks
from cyp_trainer.aggregation.spark import SparkEngine, results_of, stage_of
from cyp_trainer.aggregation.spark_tasks import Parcel, is_parcel
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.large_log import LargeLog, Result
from cyp_trainer.reading.grouping.lists import group_share
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import rows
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.splitting.local import Decode, SplitLog
from cyp_trainer.reading.splitting.opening import load_large_log
from cyp_trainer.reading.splitting.plan import Drawn, SplitPlan
from cyp_trainer.reading.splitting.spool import piles_of, united
from cyp_trainer.reading.workspace import Workspace, open_workspace

BUCKET_BYTES = 32 << 20  # of input. A share's lists are held in memory.


def read_on_spark(
    engine: SparkEngine, names: list[str], ads: str | None, options: ReadOptions
) -> tuple[LargeLog, dict[str, Ad]]:
    """As `open_log_and_ads`. Train while the engine is open."""
    if engine.session.conf.get("spark.executor.pyspark.memory", None):
        raise CypError(
            "spark.executor.pyspark.memory limits address space, of which compiled kernels reserve much. "
            "Leave it unset, and give spark.executor.memoryOverhead 3g for each core."
        )
    with open_workspace(options) as work:
        survey, split = _split_log(engine, work, names)
        inputs = [{"name": Path(name).name, "id": source} for source, name in engine.sources(work).values()]
        read = {"inputs": inputs} | rows.tally(work, survey)
    return load_large_log(split, survey, read, ads, options)


def _split_log(engine: SparkEngine, work: Workspace, names: list[str]) -> tuple[Survey, SplitLog]:
    engine.bucket_bytes = BUCKET_BYTES
    survey = engine.survey(work, names, work.scratch)
    rows.check(work, survey)
    rows.refuse_clicks_only(work, survey)
    if not survey.all_have_ids:
        engine.settle_overlaps(work, survey)
    buckets = engine.buckets()
    at_once = engine.session.sparkContext.defaultParallelism
    planning = partial(_plan, survey=survey, shares=buckets.getNumPartitions(), at_once=at_once)
    planned = stage_of(work, buckets, planning)
    ((_, report),) = planned.context.runJob(planned, list, _first_filled(buckets))
    if report.error:
        raise CypError(report.error)
    plan = report.result

    split = stage_of(work, buckets, partial(_split, survey=survey, plan=plan))
    results = results_of(work, split)
    engine.report_bad_rows(work, [faulty for _, faulty in results])
    drawn = reduce(Drawn.plus, [own for own, _ in results])
    parts = split.filter(is_parcel).partitionBy(plan.parts, int).values()
    return survey, SplitLog(plan, drawn, partial(_SparkParts, parts, plan.parts, at_once))


def _first_filled(buckets: Any) -> list[int]:
    """A log of a few requests leaves some buckets empty."""
    return buckets.mapPartitionsWithIndex(lambda number, items: [number for _ in items]).take(1)


def _plan(work: Workspace, parcels: Iterable[Parcel], survey: Survey, shares: int, at_once: int) -> SplitPlan:
    lists, _ = group_share(work, replace(survey, shapes=spark_tasks.receive(work, parcels)))
    return SplitPlan.of(lists, shares, at_once, survey, work.options)


def _split(
    work: Workspace, parcels: Iterable[Parcel], survey: Survey, plan: SplitPlan
) -> tuple[Drawn, pa.Table | None]:
    """Sends a bucket's lists on. Returns what the driver keeps of them, and the bad rows."""
    share, faulty = group_share(work, replace(survey, shapes=spark_tasks.receive(work, parcels)))
    lists, part, drawn = plan.split(share)
    for number, batch in enumerate(piles_of(lists, part, plan.parts) if len(lists) else []):
        if len(batch):
            feather.write_feather(pa.table(batch), spark_tasks.parcel_path(work, "lists", number))
    return drawn, spark_tasks.fetch(work, faulty)


@dataclass
class _SparkParts:
    parcels: Any  # an RDD with a partition for each part
    count: int
    at_once: int
    decode: Decode

    def map(self, step: Callable[[ClickLog], Result], numbers: range) -> list[Result]:
        task = partial(_run, self.decode, step)
        results = self.parcels.context.runJob(self.parcels, task, list(numbers))
        for error in (result for result in results if isinstance(result, CypError)):
            raise error
        return results


def _run(decode: Decode, step: Callable[[ClickLog], Result], parcels: Iterator[Parcel]) -> list[Any]:
    """An error is returned, because Spark would try the task again, and then show a Java stack trace."""
    tables = [feather.read_table(io.BytesIO(content)) for _, content in parcels]
    try:
        return [step(decode(united(tables)))] if tables else []
    except CypError as error:
        return [error]
