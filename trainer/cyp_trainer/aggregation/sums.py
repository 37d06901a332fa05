"""A day's sums, which follow from the state alone."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

from cyp_trainer.aggregation.days import day_name
from cyp_trainer.aggregation.kept_features import Levels
from cyp_trainer.aggregation.list_columns import COUNTS, FEATURE, columns_of
from cyp_trainer.aggregation.parts import split_requests
from cyp_trainer.aggregation.state import PARQUET, FolderState, read_parquet
from cyp_trainer.reading.cells.formats import LEVELS_KEY
from cyp_trainer.reading.grouping.impressions import sums_by_period
from cyp_trainer.reading.grouping.requests import PERIOD
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.workspace import Workspace, identifier, identifiers, literal

MAX_UNREAD_SHARE = 0.01  # of a day's impressions, read without conversions, that may count as having none


@dataclass
class WrittenFile:
    path: str
    lists: int
    impressions: int
    clicks: int


def summed(work: Workspace, source: str, depth: int) -> str:
    """A row for each period and list of at most `depth` ads, with the time of its latest impression.

    A list with a conversion stays apart, because the conversion's delay counts from its own time.
    """
    columns = columns_of(work, source)
    keys = identifiers(name for name in columns if name not in COUNTS)
    has_conversion = "coalesce(list_sum(conversions), 0) > 0" if "conversions" in columns else "false"
    return f"""
        {sums_by_period(f"(FROM {source} WHERE NOT ({has_conversion}))", keys, depth)}
        UNION ALL
        SELECT time, {keys}, clicks, impressions FROM {source} WHERE {has_conversion}
    """


def write_sums(work: Workspace, sums: str, path: Path, levels: Levels) -> WrittenFile:
    """Writes the rows of the SQL `sums` as the Parquet that training reads."""
    first = [*work.setting, "ads", *COUNTS]
    others = [name for name in columns_of(work, f"({sums})") if name not in first]
    columns = {"time": "make_timestamp(time)"}
    columns |= {name.removeprefix(FEATURE): identifier(name) for name in first + others}
    if "conversion_time" in columns:
        columns["conversion_time"] = "list_transform(conversion_time, lambda time: make_timestamp(time))"
    picked = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
    options = f"{PARQUET}, KV_METADATA {{{LEVELS_KEY}: {literal(json.dumps(levels))}}}"
    work.run(f"COPY (SELECT {picked} FROM ({sums})) TO {literal(path.absolute())} ({options})")
    totals = work.one(f"""
        SELECT count(*), coalesce(sum(impressions), 0), coalesce(sum(list_sum(clicks)), 0)
        FROM {read_parquet([path])}
    """)
    return WrittenFile(str(path), *totals)


def sum_day(
    work: Workspace, day: int, state: FolderState, drafts: Path, levels: Levels
) -> tuple[WrittenFile, int]:
    """Drafts the day's file. Also returns how many requests are left out until the rest of them comes."""
    own = state.on({day})
    waiting = split_requests(work, state, day)
    shared_lists = own.of_kind("lists").lists(work)
    # Requests share no list that has features or conversions, so only these two columns are multiplied.
    shared = f"""
        SELECT * REPLACE (impressions * times AS impressions,
            list_transform(clicks, lambda n: n * times) AS clicks)
        FROM (
            SELECT list, max(time) AS time, count(*) AS times
            FROM in_one_part SEMI JOIN {shared_lists} USING (list) GROUP BY list, time // {PERIOD}
        ) JOIN {shared_lists} USING (list)
    """
    singles = f"""
        SELECT *, shown_at AS time FROM {own.of_kind("singles").lists(work)} ANTI JOIN set_aside USING (list)
    """
    if work.has_rows("FROM completed"):
        shared += " UNION ALL BY NAME FROM completed"
    if _count_writers(work, own) > 1:  # A list that is single in one run may be in another too.
        shared += f" UNION ALL BY NAME {singles}"
        singles += " WHERE false"
    lengths = f"SELECT clicks FROM {own.lists(work)} UNION ALL SELECT clicks FROM completed"
    (depth,) = work.one(f"SELECT greatest(max(len(clicks)), 1) FROM ({lengths})")
    sums = f"({summed(work, f'({shared})', depth)}) UNION ALL BY NAME {singles}"
    if _lacks_conversions(work, f"({shared} UNION ALL BY NAME {singles})"):
        sums = f"SELECT * EXCLUDE ({identifiers(CONVERSIONS)}) FROM ({sums})"
        work.options.warn(
            f"{day_name(day)} is written without conversions, as some of it was read without them. "
            "Aggregate all of its files again with --conversions."
        )
    draft = drafts / uuid.uuid4().hex  # Spark may run two attempts of a task at once.
    return write_sums(work, sums, draft, levels), waiting


def _count_writers(work: Workspace, state: FolderState) -> int:
    """How many runs, or tasks of a run, stored impressions."""
    files = state.of_kind("requests").files
    return sum(work.has_rows(f"FROM {read_parquet([path])} WHERE NOT is_late") for path in files)


def _lacks_conversions(work: Workspace, counted: str) -> bool:
    """Rows that were read without conversions would look as if none of their clicks had converted."""
    if "conversions" not in columns_of(work, counted):
        return False
    unread = "sum(impressions) FILTER (conversions IS NULL)"
    (share,) = work.one(f"SELECT {unread} / sum(impressions) FROM {counted}")
    return (share or 0) > MAX_UNREAD_SHARE
