"""Splits a log on one machine, through scratch files."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.large_log import LogParts, Result
from cyp_trainer.progress import Progress
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.grouping.lists import group_lists, group_share, lists_sql, make_view
from cyp_trainer.reading.names import SPARE_COLUMN
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.splitting.plan import Drawn, SplitPlan, list_hashes, slots_in_memory
from cyp_trainer.reading.splitting.spool import Spool
from cyp_trainer.reading.workspace import Workspace, identifiers
from cyp_trainer.threads import read_ahead

Decode = Callable[[pa.Table], ClickLog]
SHARE_OF_MEMORY = 0.6  # The size of a share, beside that of the largest log that is not split.


class SplitLog(NamedTuple):
    plan: SplitPlan
    drawn: Drawn
    parts: Callable[[Decode], LogParts]  # It is told how to decode them once the sample has shown the schema.


def split_locally(work: Workspace, survey: Survey, scratch: Path, progress: Progress) -> SplitLog | pa.Table:
    """A log that fits in memory comes back as one table of lists."""
    limit = slots_in_memory(survey, work.options)
    slots = survey.slots
    if slots <= limit:
        lists, faulty = group_lists(work, survey)
        bad_rows.report(work, faulty)
        return lists
    if survey.slot_values(work.options):
        count = ceil(slots / limit / SHARE_OF_MEMORY)
        shares = _shares_of_rows(work, survey, count, progress)
    else:  # Such lists are grouped and summed within any memory, and their sums may be few.
        bad_rows.report(work, make_view(work, survey))
        work.run(f"CREATE TABLE sums AS {lists_sql(work)}")
        (slots,) = work.one("SELECT coalesce(sum(len(ads)), 0) FROM sums")
        if slots <= limit:
            return work.arrow("FROM sums")
        count = ceil(slots / limit / SHARE_OF_MEMORY)
        shares = _shares_of_sums(work, count)

    first = next(shares)
    plan = SplitPlan.of(first, count, 1, survey, work.options)
    spool = Spool(scratch / "parts", plan.parts)
    drawn = None
    for number, share in enumerate(filter(len, chain([first], read_ahead(shares)))):
        progress("Ordering by time", number / count)
        lists, part, own = plan.split(share)
        spool.add(lists, part)
        drawn = drawn.plus(own) if drawn else own
    if drawn is None:
        return first
    return SplitLog(plan, drawn, lambda decode: _SpooledParts(spool, decode, plan.parts))


def _shares_of_rows(work: Workspace, survey: Survey, count: int, progress: Progress) -> Iterator[pa.Table]:
    """Grouping holds each request's own values in memory, so it gets a share of the requests at a time."""
    batch_rows = ceil(survey.counts["rows"] / count)
    spools = {shape: Spool(work.scratch / shape, count) for shape in survey.shapes}
    for shape, spool in spools.items():
        key = "hash(request_id::VARCHAR)"
        if shape == "per_list":
            content = identifiers(["time", "query", "ads", *survey.slot_values(work.options)])
            key = f"if(request_id IS NULL, hash({content}), {key})"
        rows = work.database.sql(f"SELECT *, ({key} % {count})::INTEGER AS {SPARE_COLUMN} FROM {shape}")
        for number, batch in enumerate(read_ahead(rows.to_arrow_reader(batch_rows))):
            progress("Reading", number / count)
            spool.add(pa.table(batch).drop_columns(SPARE_COLUMN), batch[SPARE_COLUMN].to_numpy())
    for number in range(count):
        for shape, spool in spools.items():
            work.database.register(f"{shape}_share", spool.read(number))
            work.run(f"CREATE OR REPLACE VIEW {shape} AS FROM {shape}_share")
        lists, faulty = group_share(work, survey)
        bad_rows.report(work, faulty)
        yield lists


def _shares_of_sums(work: Workspace, count: int) -> Iterator[pa.Table]:
    spool = Spool(work.scratch / "sums", count)
    (rows,) = work.one("SELECT count(*) FROM sums")
    for batch in work.database.sql("FROM sums").to_arrow_reader(ceil(rows / count)):
        sums = pa.table(batch)
        spool.add(sums, (list_hashes(sums) % np.uint64(count)).astype(np.int64))
    return map(spool.read, range(count))


class _SpooledParts:
    at_once = 1

    def __init__(self, spool: Spool, decode: Decode, count: int) -> None:
        self.count = count
        self._spool = spool
        self._decode = decode
        self._coming: Iterator[ClickLog | None] = iter(())
        self._next_number: int | None = None

    def map(self, step: Callable[[ClickLog], Result], numbers: range) -> list[Result]:
        if numbers.start != self._next_number:
            self._coming = read_ahead(map(self._read, range(numbers.start, self.count)))
        self._next_number = numbers.stop
        return [step(part) for part in islice(self._coming, len(numbers)) if part]

    def _read(self, number: int) -> ClickLog | None:
        lists = self._spool.read(number)
        return self._decode(lists) if len(lists) else None
