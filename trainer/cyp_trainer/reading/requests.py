"""Rows that share a request_id become one impression, and equal impressions are counted.

Collecting each request's ads with `list(... ORDER BY position)` is slow, and takes much memory. Here
strings become codes and each position a field, so a request is a few integers.
"""

from collections.abc import Collection
from dataclasses import dataclass

from cyp_model.lists import PERIOD_SECONDS
from cyp_trainer.reading.codes import Codes, Field, Packing, make_codes
from cyp_trainer.reading.columns import SETTING
from cyp_trainer.reading.faults import Checks, first_fault
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.times import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace

PERIOD = PERIOD_SECONDS * MICROSECONDS
DIFFERS = "the request's rows differ in {}"
# Conditions on a request. `shown` and `clicked` have a bit for each position.
HAS_GAP = "shown & (shown + 1) <> 0"
ALL_CLICKED = "(clicked = shown AND shown > 0)"
IS_SINGLE = "request_id IS NOT NULL AND impressions = 1"  # a list row that belongs to a request


@dataclass(frozen=True)
class Grouping:
    """SQL conditions on a request's request_id, time, last_time, shown and clicked."""

    wanted: str = "true"
    kept_apart: str = "false"  # these keep their request_id, and are not summed with their like
    may_have_gap: str = "false"  # the rest of these may be in another day's files
    makes_known: str = ""  # a condition on rows, whose ids are first added to the table `known`


def group_requests(work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str] = ()) -> str:
    """Makes the table `requests`, and returns SQL that reads it as lists. A bad request has a `fault`."""
    work.run(f"CREATE OR REPLACE VIEW slots AS {_slots(survey, extras)}")
    if grouping.makes_known:
        work.run(
            f"INSERT INTO known SELECT hash(request_id::VARCHAR) FROM slots WHERE {grouping.makes_known}"
        )
    positions = range(1, survey.depth + 1)
    setting = [name for name in SETTING if name in survey.columns]
    codes = {name: make_codes(work, name) for name in setting}
    codes |= dict.fromkeys((f"ad_{n}" for n in positions), make_codes(work, "ad_id"))
    work.run(_counting(survey, codes, grouping, extras))
    # Spellings are merged only where a request has two, as it takes Python a call for each string.
    causes = work.arrow("SELECT DISTINCT fault FROM requests")[0].to_pylist()
    if any(DIFFERS.format(name) in causes for name in setting):
        codes |= {name: make_codes(work, name, merge_spellings=True) for name in setting}
        work.run(_counting(survey, codes, grouping, extras))
    return _decoded(codes, positions, extras)


def _counting(survey: Survey, codes: dict[str, Codes], grouping: Grouping, extras: Collection[str]) -> str:
    positions = range(1, survey.depth + 1)
    carried = _carried(positions, extras)
    packing = Packing(_fields(codes, positions))
    words = ", ".join(packing.words)
    checked = f"""
        SELECT * REPLACE ({first_fault(_checks(codes, positions, grouping))} AS fault)
        FROM (SELECT *, {packing.unpacked} FROM ({_gathered(survey, codes, packing, carried)}))
    """
    if grouping.kept_apart.lower() == "true":  # There is nothing to count, so a grouping is spared.
        return f"""
            CREATE OR REPLACE TABLE requests AS
            SELECT * RENAME (request_id AS kept_id), 1::BIGINT AS impressions
            FROM ({checked}) WHERE {grouping.wanted} OR fault IS NOT NULL
        """
    return f"""
        CREATE OR REPLACE TABLE requests AS SELECT *, {packing.unpacked} FROM (
            SELECT CASE WHEN fault IS NOT NULL OR {grouping.kept_apart} THEN request_id END AS kept_id,
                fault, {words}, total, rows, max(time) AS time, max(last_time) AS last_time,
                count(*) AS impressions {"".join(f", min({name}) AS {name}" for name in carried)}
            FROM ({checked})
            WHERE {grouping.wanted} OR fault IS NOT NULL
            GROUP BY kept_id, fault, time // {PERIOD}, {words}, total, rows
        )
    """


def _slots(survey: Survey, extras: Collection[str]) -> str:
    """Either shape as a row for each shown ad. An empty list is one row with no position."""
    shared = ", ".join(dict.fromkeys(["request_id", "time", *SETTING, "file", "fault", *extras]))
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


def _fields(codes: dict[str, Codes], positions: range) -> list[Field]:
    return [
        *(Field(name, f"{name}_code", codes[name].bits) for name in SETTING if name in codes),
        *(Field(f"ad_{n}", f"if(position = {n}, ad_id_code, 0)", codes["ad_1"].bits) for n in positions),
        Field("shown", "place", len(positions) + 1),  # The extra bit is for a position out of range.
        Field("clicked", "if(clicks > 0, place, 0)", len(positions) + 1),
    ]


def _gathered(survey: Survey, codes: dict[str, Codes], packing: Packing, carried: dict[str, str]) -> str:
    """A row for each request."""
    depth = survey.depth
    setting = [name for name in SETTING if name in codes]
    places = " ".join(f"WHEN {n + 1} THEN {2**n}" for n in range(depth))
    aggregates = ", ".join(f"{sql} AS {name}" for name, sql in (packing.words | carried).items())
    coded = "".join(f", coalesce({name}_codes.code, 0) AS {name}_code" for name in ("ad_id", *setting))
    joins = " ".join(f"LEFT JOIN {name}_codes ON {name} = {name}_codes.text" for name in ("ad_id", *setting))
    # Every aggregate costs time and memory, so those that cannot matter are left out.
    total = "max(total)" if "per_list" in survey.shapes else "NULL::BIGINT"
    has_bad_row = "bool_or(fault IS NOT NULL)" if survey.counts["bad_rows"] else "false"
    return f"""
        SELECT request_id, min(time) AS time, max(time) AS last_time, count(*) AS rows, {total} AS total,
            {aggregates}, if({has_bad_row}, 'another row of the request is bad', NULL) AS fault
        FROM (
            SELECT slots.* {coded},
                if(position IS NULL, 0, CASE position {places} ELSE {2**depth} END) AS place
            FROM slots {joins}
        )
        GROUP BY request_id
    """


def _checks(codes: dict[str, Codes], positions: range, grouping: Grouping) -> Checks:
    # Rows can contradict each other on an ad only if a position has several.
    clashes = " OR ".join(codes["ad_1"].is_clash(f"ad_{n}") for n in positions)
    twice = " OR ".join(f"ad_{m} = ad_{n} AND ad_{n} > 0" for n in positions for m in range(1, n))
    return [
        *((codes[name].is_clash(name), DIFFERS.format(name)) for name in SETTING if name in codes),
        (f"if(rows > bit_count(shown), {clashes}, false)", "the request has two ads at one position"),
        (f"shown >= {2 ** len(positions)}", "the request has a position outside those of the other requests"),
        (twice or "false", "an ad is in the list twice"),
        (f"if({HAS_GAP}, NOT ({grouping.may_have_gap}), false)", "the request lacks a row for a position"),
    ]


def _decoded(codes: dict[str, Codes], positions: range, extras: Collection[str]) -> str:
    joins = " ".join(
        f"LEFT JOIN (FROM {coded.table} WHERE is_main) AS {name}_text ON requests.{name} = {name}_text.code"
        for name, coded in codes.items()
    )
    depth = " ".join(f"WHEN ad_{n} > 0 THEN {n}" for n in reversed(positions))

    def listed(column: str) -> str:
        return f"[{', '.join(map(column.format, positions))}][:CASE {depth} ELSE 0 END]"

    texts = [
        f"coalesce({name}_text.text, '') AS {name}" if name in codes else f"'' AS {name}" for name in SETTING
    ]
    others = [f"{listed('click_time_{}')} AS {name}" if name == "click_time" else name for name in extras]
    total = "least(greatest(total, bit_count(clicked)), bit_count(shown))"
    carried = "".join(f", min({name}) AS {name}" for name in _carried(positions, extras))
    clicks = ", ".join(
        f"sum((clicked >> {n - 1} & 1) * impressions)::BIGINT AS clicks_{n}" for n in positions
    )
    return f"""
        SELECT kept_id::VARCHAR AS request_id, time, last_time, {", ".join(texts + others)}, impressions,
            {listed("ad_{}_text.text")} AS ads, if(only_total, [total], {listed("clicks_{}")}) AS clicks
        FROM (
            SELECT kept_id, {", ".join(codes)}, total IS NOT NULL AS only_total, max(time) AS time,
                max(last_time) AS last_time, sum(impressions)::BIGINT AS impressions, {clicks} {carried},
                sum({total} * impressions)::BIGINT AS total
            FROM requests WHERE fault IS NULL
            GROUP BY kept_id, time // {PERIOD}, {", ".join(codes)}, total IS NOT NULL
        ) AS requests {joins}
    """
