"""Click logs to the aggregate that fitting reads."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Lists
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading import arrays, impressions, rows
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.paths import Paths, find_files, fingerprint, in_window
from cyp_trainer.reading.times import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, open_workspace

JOINED_IDS = re.compile(r"[^\s,;]+([,;] ?[^\s,;]+)+")


def read_log(paths: Paths, options: ReadOptions | None = None) -> ClickLog:
    """The same arrays whatever the order of the rows, their files, format or shape."""
    options = options or ReadOptions()
    with open_workspace(options, in_window(find_files(paths), options)) as work:
        survey = rows.open_log(work)
        impressions.load(work, survey)
        table = work.arrow(f"SELECT {impressions.COLUMNS} FROM impressions")
        source = describe(work, survey, table)
    log = arrays.to_log(table)
    if "per_list" in survey.shapes:
        _refuse_other_separators(log.lists)
    time = log.lists.time
    period = np.where(time == NO_TIME, NO_TIME, time - time % PERIOD_SECONDS)
    log = arrays.merge(replace(log, lists=replace(log.lists, time=period)))
    shown = log.lists.depth > 0
    if shown.any() and (log.clicks >= log.impressions)[shown].all():
        raise CypError(rows.CLICKS_ONLY)
    return replace(log, source=source)


def _refuse_other_separators(lists: Lists) -> None:
    """Each list would otherwise be learned as one ad with an odd id."""
    joined = list(filter(JOINED_IDS.fullmatch, lists.ad_ids)) if lists.depth.max() == 1 else []
    if len(joined) > max(len(lists.ad_ids) / 4, 1):
        raise CypError(
            f"No list has two ads, but ids such as {joined[0]!r} look like lists. Separate ads and "
            "their clicks with |. If these are single ids, write a row for each shown ad."
        )


def describe(work: Workspace, survey: rows.Survey, table: pa.Table) -> dict[str, Any]:
    if not len(table):
        raise CypError(rows.NOTHING_LEFT)
    latest = pc.max(table["time"]).as_py()
    return {
        "inputs": [fingerprint(file.path) for file in work.files.values()],
        **rows.tally(work, survey),
        "latest_log_time": None if latest is None else latest // MICROSECONDS,
    }
