"""Rows that share a request_id become one impression, and equal impressions are counted.

Collecting each request's ads with `list(... ORDER BY position)` is slow, and cannot spill to disk. Here
strings become small integers and each position a column, so a request is a few fixed-width values.
"""

from collections.abc import Collection
from dataclasses import dataclass

from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import PERIOD_SECONDS
from cyp_trainer.reading.columns import SETTING
from cyp_trainer.reading.faults import Checks, first_fault
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.times import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace

PERIOD = PERIOD_SECONDS * MICROSECONDS
# Conditions on a request. `shown` and `clicked` have a bit for each position.
MISPLACED = 1 << MAX_DEPTH
HAS_GAP = "shown & (shown + 1) <> 0"
ALL_CLICKED = "(clicked = shown AND shown > 0)"
IS_SINGLE = "request_id IS NOT NULL AND impressions = 1"  # a list row that belongs to a request


@dataclass(frozen=True)
class Grouping:
    """SQL conditions on a request's request_id, time, last_time, shown and clicked."""

    wanted: str = "true"
    kept_apart: str = "false"  # these keep their request_id, and are not summed with their like
    may_have_gap: str = "false"  # the rest of these may be in another day's files


def group_requests(work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str] = ()) -> str:
    """Makes the table `requests`, and returns SQL that reads it as lists. A bad request has a `fault`."""
    work.run(f"CREATE OR REPLACE VIEW slots AS {_slots(survey, extras)}")
    setting = [name for name in SETTING if name in survey.columns]
    for name in ("ad_id", *setting):
        work.run(f"CREATE OR REPLACE TABLE {name}_codes AS SELECT DISTINCT {name} AS text FROM slots")
    positions = range(1, survey.depth + 1)
    keys = ", ".join([*setting, *(f"ad_{n}" for n in positions)])
    carried = _carried(positions, extras)
    work.run(f"""
        CREATE OR REPLACE TABLE requests AS
        SELECT CASE WHEN fault IS NOT NULL OR {grouping.kept_apart} THEN request_id END AS kept_id,
            fault, {keys}, total IS NOT NULL AS only_total, max(time) AS time, max(last_time) AS last_time,
            count(*) AS impressions, sum(rows - greatest(bit_count(shown), 1))::BIGINT AS repeats,
            {", ".join(f"sum(clicked >> {n - 1} & 1)::BIGINT AS clicks_{n}" for n in positions)},
            sum(least(greatest(total, bit_count(clicked)), bit_count(shown)))::BIGINT AS total
            {"".join(f", min({name}) AS {name}" for name in carried)}
        FROM (
            SELECT * REPLACE ({first_fault(_checks(setting, positions, grouping))} AS fault)
            FROM ({_pivot(survey, setting, positions, carried)})
        )
        WHERE {grouping.wanted} OR fault IS NOT NULL
        GROUP BY kept_id, fault, time // {PERIOD}, {keys}, total IS NOT NULL
    """)
    return _decoded(setting, positions, extras)


def _slots(survey: Survey, extras: Collection[str]) -> str:
    """Either shape as a row for each shown ad. An empty list is one row with no position."""
    shared = ", ".join(["request_id", "time", *SETTING, "fault", *extras])
    parts = []
    if "per_ad" in survey.shapes:
        parts.append(f"""
            SELECT {shared}, position + {1 - survey.first_position} AS position, ad_id, clicks,
                NULL::BIGINT AS total
            FROM per_ad
        """)
    if "per_list" in survey.shapes:
        parts.append(f"""
            SELECT {shared}, if(ads[n] IS NULL, NULL, n) AS position, ads[n] AS ad_id,
                if(len(clicks) = len(ads), clicks[n], 0) AS clicks,
                if(len(clicks) < len(ads), clicks[1], NULL) AS total
            FROM (SELECT *, unnest(range(1, greatest(len(ads), 1) + 1)) AS n FROM per_list WHERE {IS_SINGLE})
            WHERE ads[n] IS NOT NULL OR n = 1 AND coalesce(list_count(ads), 0) = 0
        """)
    return " UNION ALL ".join(parts)


def _carried(positions: range, extras: Collection[str]) -> dict[str, str]:
    """Aggregates for the columns that only single impressions have."""
    carried = {name: f"min({name})" for name in extras if name != "click_time"}
    if "click_time" in extras:
        carried |= {f"click_time_{n}": f"min(if(position = {n}, click_time, NULL))" for n in positions}
    return carried


def _pivot(survey: Survey, setting: list[str], positions: range, carried: dict[str, str]) -> str:
    # A blank has no code, so a click event need not repeat the query or the context.
    codes = {name: f"{name}_codes.rowid::INTEGER" for name in setting}
    codes |= {f"ad_{n}": f"if(position = {n}, ad_id_codes.rowid::INTEGER, NULL)" for n in positions}
    joins = " ".join(
        f"LEFT JOIN (SELECT rowid, text FROM {name}_codes WHERE text <> '') AS {name}_codes"
        f" ON slots.{name} = {name}_codes.text"
        for name in ("ad_id", *setting)
    )
    bit = f"CASE WHEN position BETWEEN 1 AND {len(positions)} THEN 1 << (position::INTEGER - 1)"
    bit += f" WHEN position IS NULL THEN 0 ELSE {MISPLACED} END"
    ranges = ", ".join(f"min({code}) AS {name}, max({code}) AS other_{name}" for name, code in codes.items())
    # Every aggregate costs time and memory, so those that cannot matter are left out.
    total = "max(total)" if "per_list" in survey.shapes else "NULL::BIGINT"
    has_bad_row = "bool_or(slots.fault IS NOT NULL)" if survey.counts["bad_rows"] else "false"
    return f"""
        SELECT request_id, min(time) AS time, max(time) AS last_time, count(*) AS rows, {total} AS total,
            bit_or({bit}) AS shown, bit_or(if(clicks > 0, {bit}, 0)) AS clicked, {ranges}
            {"".join(f", {sql} AS {name}" for name, sql in carried.items())},
            if({has_bad_row}, 'another row of the request is bad', NULL) AS fault
        FROM slots {joins} GROUP BY request_id
    """


def _checks(setting: list[str], positions: range, grouping: Grouping) -> Checks:
    clashes = " OR ".join(f"ad_{n} <> other_ad_{n}" for n in positions)
    twice = " OR ".join(f"ad_{m} = ad_{n}" for n in positions for m in range(1, n))
    return [
        *((f"{name} <> other_{name}", f"the request's rows differ in {name}") for name in setting),
        (clashes, "the request has two ads at one position"),
        (f"shown >= {MISPLACED}", "the request has a position outside those of the log's other requests"),
        (twice or "false", "an ad is in the list twice"),
        (f"{HAS_GAP} AND NOT ({grouping.may_have_gap})", "the request lacks a row for one of its positions"),
    ]


def _decoded(setting: list[str], positions: range, extras: Collection[str]) -> str:
    tables = {name: name for name in setting} | {f"ad_{n}": "ad_id" for n in positions}
    joins = " ".join(
        f"LEFT JOIN {table}_codes AS {name}_text ON requests.{name} = {name}_text.rowid"
        for name, table in tables.items()
    )
    depth = " ".join(f"WHEN ad_{n} IS NOT NULL THEN {n}" for n in reversed(positions))

    def listed(column: str) -> str:
        return f"[{', '.join(map(column.format, positions))}][:CASE {depth} ELSE 0 END]"

    texts = [
        f"coalesce({name}_text.text, '') AS {name}" if name in setting else f"'' AS {name}"
        for name in SETTING
    ]
    others = [f"{listed('click_time_{}')} AS {name}" if name == "click_time" else name for name in extras]
    return f"""
        SELECT kept_id::VARCHAR AS request_id, time, last_time, {", ".join(texts + others)},
            {listed("ad_{}_text.text")} AS ads, if(only_total, [total], {listed("clicks_{}")}) AS clicks,
            impressions
        FROM requests {joins} WHERE fault IS NULL
    """
