"""A day's sums, which follow from the state alone."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from cyp_trainer.aggregation.days import around, day_of
from cyp_trainer.aggregation.state import IS_WHOLE, KEY, PARQUET, FolderState, read_parquet, setting_struct
from cyp_trainer.reading.impressions import summed
from cyp_trainer.reading.requests import PERIOD
from cyp_trainer.reading.workspace import Workspace, literal


@dataclass
class WrittenFile:
    path: str
    lists: int
    impressions: int
    clicks: int


def write_sums(work: Workspace, sums: str, path: Path) -> WrittenFile:
    """Writes the rows of the SQL `sums` as the Parquet that training reads."""
    rows = f"SELECT * REPLACE (make_timestamp(time) AS time) FROM ({sums})"
    work.run(f"COPY ({rows}) TO {literal(path.absolute())} ({PARQUET})")
    totals = work.one(f"""
        SELECT count(*), coalesce(sum(impressions), 0), coalesce(sum(list_sum(clicks)), 0)
        FROM {read_parquet([path])}
    """)
    return WrittenFile(str(path), *totals)


def sum_day(work: Workspace, day: int, state: FolderState, drafts: Path) -> tuple[WrittenFile, int]:
    """Drafts the day's file. Also returns how many requests are left out until the rest of them comes."""
    own = state.on({day})
    nearby = state.on(around([day]))
    (depth,) = work.one(f"SELECT greatest(max(len(ads)), 1) FROM {nearby.lists(work)}")
    work.run(f"""
        CREATE OR REPLACE TABLE joined AS
        SELECT DISTINCT request_id, joins AS key FROM {nearby.requests()} WHERE joins IS NOT NULL
    """)
    in_one_part = own.requests()
    in_several_parts = ""
    if work.has_rows("FROM joined"):
        in_one_part = f"(SELECT *, {KEY} AS key FROM {in_one_part}) ANTI JOIN joined USING (request_id, key)"
        work.run(f"""
            CREATE OR REPLACE TABLE joined_parts AS
            FROM (SELECT *, {KEY} AS key FROM {nearby.requests()}) SEMI JOIN joined USING (request_id, key)
        """)
        in_several_parts = f"UNION ALL BY NAME {_joined_requests(work, nearby, depth, day)}"
    work.run(f"""
        CREATE OR REPLACE TABLE counted AS
        SELECT time, setting, ads, list_transform(clicks, lambda count: count * times) AS clicks,
            impressions * times AS impressions, is_late
        FROM (
            SELECT list, is_late, max(time) AS time, count(*) AS times FROM {in_one_part}
            GROUP BY list, is_late, time // {PERIOD}
        ) JOIN {own.lists(work)} USING (list)
        {in_several_parts}
    """)
    is_complete = f"{IS_WHOLE} AND NOT is_late"
    complete = f"(SELECT time, setting.*, ads, clicks, impressions FROM counted WHERE {is_complete})"
    draft = drafts / uuid.uuid4().hex  # Spark may run two attempts of a task at once.
    written = write_sums(work, summed(work, complete, depth), draft)
    (waiting,) = work.one(f"SELECT coalesce(sum(impressions), 0) FROM counted WHERE NOT ({is_complete})")
    return written, waiting


def _joined_requests(work: Workspace, state: FolderState, depth: int, day: int) -> str:
    """A row for each of the day's requests in `joined_parts`, with the ads and clicks of all parts."""
    positions = range(1, depth + 1)
    setting = setting_struct(work, "first(setting.{0} ORDER BY setting.{0} = '', time)")
    ads = ", ".join(f"max(ads[{n}])" for n in positions)
    clicks = ", ".join(f"max(if(len(clicks) = len(ads), coalesce(clicks[{n}], 0), 0))" for n in positions)
    return f"""
        SELECT time, setting, ads, 1 AS impressions, is_late,
            if(total IS NULL, clicks, [greatest(total, list_sum(clicks))::BIGINT]) AS clicks
        FROM (
            SELECT min(time) AS time, bool_and(is_late) AS is_late, {setting} AS setting,
                [{ads}][:max(len(ads))] AS ads, [{clicks}][:max(len(ads))] AS clicks,
                max(clicks[1]) FILTER (len(clicks) < len(ads)) AS total
            FROM joined_parts JOIN {state.lists(work)} USING (list) GROUP BY request_id, key
        ) WHERE {day_of("time")} = {day}
    """
