"""A day's sums, which follow from the state alone."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

from cyp_trainer.aggregation.days import around, day_name, day_of
from cyp_trainer.aggregation.kept_features import Levels
from cyp_trainer.aggregation.list_columns import COUNTS, FEATURE, columns_of, places, values_by_ad
from cyp_trainer.aggregation.state import KEY, PARQUET, FolderState, read_parquet
from cyp_trainer.reading.formats import LEVELS_KEY
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.requests import PERIOD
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
    sums = ", ".join(f"sum(clicks[{n + 1}])::BIGINT" for n in range(depth))
    has_conversion = "coalesce(list_sum(conversions), 0) > 0" if "conversions" in columns else "false"
    return f"""
        SELECT max(time) AS time, {keys}, [{sums}][:len(clicks)] AS clicks,
            sum(impressions)::BIGINT AS impressions
        FROM {source} WHERE NOT ({has_conversion}) GROUP BY time // {PERIOD}, {keys}, len(clicks)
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
    nearby = state.on(around([day]))
    work.run(f"""
        CREATE OR REPLACE TABLE joined AS
        SELECT DISTINCT request_id, joins AS key FROM {nearby.requests()} WHERE joins IS NOT NULL
    """)
    in_one_part = own.requests()
    in_several_parts = ""
    waiting = 0
    lengths = f"SELECT len(clicks) AS depth FROM {own.lists(work)}"
    if work.has_rows("FROM joined"):
        in_one_part = f"(SELECT *, {KEY} AS key FROM {in_one_part}) ANTI JOIN joined USING (request_id, key)"
        _join_parts(work, nearby, day)
        (waiting,) = work.one("SELECT count(*) FROM joined_requests WHERE is_late")
        if work.has_rows("FROM joined_requests WHERE NOT is_late"):
            in_several_parts = "UNION ALL BY NAME FROM joined_requests WHERE NOT is_late"
            lengths += " UNION ALL SELECT len(clicks) FROM joined_requests"
    waiting += work.one(f"SELECT count(*) FROM {in_one_part} WHERE is_late")[0]
    (depth,) = work.one(f"SELECT greatest(max(depth), 1) FROM ({lengths})")
    # Only lists without features and conversions are shared by requests.
    counted = f"""(
        SELECT * REPLACE (impressions * times AS impressions,
            if(times = 1, clicks, list_transform(clicks, lambda n: n * times)) AS clicks)
        FROM (
            SELECT list, max(time) AS time, count(*) AS times FROM {in_one_part} WHERE NOT is_late
            GROUP BY list, time // {PERIOD}
        ) JOIN {own.lists(work)} USING (list)
        {in_several_parts}
    )"""
    if _lacks_conversions(work, counted):
        counted = f"(SELECT * EXCLUDE ({identifiers(CONVERSIONS)}) FROM {counted})"
        work.options.warn(
            f"{day_name(day)} is written without conversions, as some of it was read without them. "
            "Aggregate all of its files again with --conversions."
        )
    draft = drafts / uuid.uuid4().hex  # Spark may run two attempts of a task at once.
    return write_sums(work, summed(work, counted, depth), draft, levels), waiting


def _lacks_conversions(work: Workspace, counted: str) -> bool:
    """Rows that were read without conversions would look as if none of their clicks had converted."""
    if "conversions" not in columns_of(work, counted):
        return False
    (share,) = work.one(
        f"SELECT sum(impressions) FILTER (conversions IS NULL) / sum(impressions) FROM {counted}"
    )
    return (share or 0) > MAX_UNREAD_SHARE


def _join_parts(work: Workspace, state: FolderState, day: int) -> None:
    """Makes the table `joined_requests`: the day's requests in `joined`, with all that their parts say."""
    work.run(f"""
        CREATE OR REPLACE TABLE parts AS
        FROM (
            FROM (SELECT *, {KEY} AS key FROM {state.requests()}) SEMI JOIN joined USING (request_id, key)
            QUALIFY {day_of("min(time) OVER (PARTITION BY request_id, key)")} = {day}
        ) JOIN {state.lists(work)} USING (list)
    """)
    columns = columns_of(work, "parts")
    # The next day's files may have columns that none of these parts has.
    values = [name for name in values_by_ad(columns) if work.has_rows(f"FROM parts WHERE {_given(name)}")]
    of_slot = {"ads": "max(ads[n])", "clicks": "max(click)", "positions": "place"}
    for name in values:
        value = f"{identifier(name)}[n]"
        # A later row may hold values from after the click, so a feature comes from the earliest ones.
        of_slot[name] = f"arg_min({value}, click) FILTER (is_earliest)"
        if name in CONVERSIONS:
            order = "coalesce(conversion_time[n], time, 0), conversion_value[n] IS NULL, list"
            of_slot[name] = f"first({value} ORDER BY {order}) FILTER (conversions[n] > 0)"
    lists = [f"list({identifier(name)} ORDER BY positions) AS {identifier(name)}" for name in of_slot]
    of_request = {name: f"first({name} ORDER BY {name} = '', time)" for name in work.setting}
    if "depth" in columns:
        of_request["depth"] = "max(depth)"
    finished = {
        "ads": "coalesce(ads, [])",
        "clicks": "if(total IS NULL, coalesce(clicks, []), [greatest(total, list_sum(clicks))::BIGINT])",
    }
    work.run(f"""
        CREATE OR REPLACE TABLE joined_requests AS
        WITH slots AS (
            SELECT *, {places(columns)}[n] AS place, if(len(clicks) = len(ads), clicks[n], 0) AS click,
                rank() OVER (PARTITION BY request_id, key, place ORDER BY time) = 1 AS is_earliest
            FROM (SELECT *, unnest(range(1, len(ads) + 1)) AS n FROM parts)),
        by_place AS (SELECT request_id, key, {_named(of_slot)} FROM slots GROUP BY request_id, key, place),
        lists AS (SELECT request_id, key, {", ".join(lists)} FROM by_place GROUP BY request_id, key),
        requests AS (
            SELECT request_id, key, min(time) AS time, bool_and(is_late) AS is_late, {_named(of_request)},
                max(clicks[1]) FILTER (len(clicks) < len(ads)) AS total
            FROM parts GROUP BY request_id, key)
        SELECT * EXCLUDE (request_id, key, total) REPLACE ({_named(finished)},
            if(positions[-1] > len(ads), positions, NULL) AS positions), 1::BIGINT AS impressions
        FROM requests LEFT JOIN lists USING (request_id, key)
    """)
    if not work.has_rows("FROM joined_requests WHERE positions IS NOT NULL AND NOT is_late"):
        work.run("ALTER TABLE joined_requests DROP positions")


def _given(name: str) -> str:
    return f"{identifier(name)} IS NOT NULL"


def _named(columns: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
