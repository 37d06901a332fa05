"""From parsed rows to checked impressions, and from those to sums by list."""

from collections.abc import Collection
from dataclasses import replace

from cyp_trainer.reading.grouping.requests import PERIOD, Grouping, group_requests
from cyp_trainer.reading.grouping.slots import IS_SINGLE
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.parsing import rows
from cyp_trainer.reading.parsing.rows import CAP, Survey
from cyp_trainer.reading.workspace import Workspace, identifier, identifiers

# A list without one of its rows would be a list that was never shown, so a bad request's rows all go.
WITH_BAD_REQUESTS = """
    LEFT JOIN turns USING (file, record)
    LEFT JOIN (SELECT kept_id::VARCHAR AS id, turn, fault AS cause FROM requests WHERE fault IS NOT NULL)
        AS bad ON bad.id = request_id AND bad.turn = coalesce(turns.turn, 0)
"""


def list_columns(work: Workspace) -> str:
    """The columns of the view `impressions` that make a row per list, for SQL."""
    return identifiers(_having(work, "impressions", ["time", "ads", "clicks", "impressions", *CONVERSIONS]))


def _having(work: Workspace, source: str, others: Collection[str] = ()) -> list[str]:
    """The columns of `source` that tell lists apart, and those that it has of `others`."""
    wanted = {*work.setting, "ads", "positions", "depth", *work.options.logged_features, *others}
    return [name for name in work.database.sql(f"FROM {source}").columns if name in wanted]


def gather(work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str] = ()) -> str | None:
    """Makes the view `impressions`, and returns SQL for the bad rows if there are any.

    The view has `list_columns`, and request_id and last_time if the grouping keeps ids. `clicks` has
    a count for each ad, or one total. Where the log has them, the view also has `positions` (from 1, or
    NULL for 1, 2, 3...), `depth`, and each of `Survey.slot_values` as a list with an item for each ad.
    With `extras`, rows that have no request_id are not summed either.
    """
    # Undated impressions pass here, to be counted before they are left out.
    grouping = replace(grouping, wanted=f"({grouping.wanted}) IS NOT false")
    parts = []
    bad_rows = rows.faulty(survey.shapes) if survey.counts["bad_rows"] else None
    if "per_ad" in survey.shapes or survey.counts["in_requests"]:
        parts.append(group_requests(work, survey, grouping, extras))
        repeated = "(rows - greatest(bit_count(shown), 1)) * impressions"
        repeats, bad = work.one(f"SELECT sum({repeated}) FILTER (fault IS NULL), count(fault) FROM requests")
        work.counts["repeated_events"] += repeats or 0
        if bad:
            bad_rows = rows.faulty(survey.shapes, WITH_BAD_REQUESTS, "coalesce(fault, cause)")
    if "per_list" in survey.shapes:
        no_times = "list_transform(ads, lambda ad: NULL::BIGINT) AS click_time"
        others = "".join(f", {no_times if name == 'click_time' else name}" for name in extras)
        kept = identifiers([*work.setting, *survey.list_details(work.options)])
        counted = f"""(
            FROM (
                SELECT time, time AS last_time, {kept} {others}, ads, impressions,
                    list_transform(clicks[:len(ads)], lambda n: least(n, {CAP})) AS clicks
                FROM per_list WHERE fault IS NULL AND NOT ({IS_SINGLE}) AND impressions > 0
            ) WHERE {grouping.wanted}
        )"""
        if extras or "conversions" in survey.columns:
            parts.append(f"FROM {counted}")
        else:
            keys = identifiers(_having(work, counted))
            parts.append(sums_by_period(counted, keys, survey.deepest["per_list"] or 1))
    # Sums have neither of these columns.
    parts.append("SELECT NULL::VARCHAR AS request_id, NULL::BIGINT AS last_time WHERE false")
    united = " UNION ALL BY NAME ".join(f"({part})" for part in parts)
    if work.options.has_window and survey.counts["undated_rows"]:
        (undated,) = work.one(f"SELECT coalesce(sum(impressions), 0) FROM ({united}) WHERE time IS NULL")
        work.counts["undated_impressions"] += undated
        united = f"FROM ({united}) WHERE time IS NOT NULL"
    work.run(f"CREATE OR REPLACE VIEW impressions AS {united}")
    return bad_rows


def sums_by_period(source: str, keys: str, depth: int) -> str:
    """A row for each period and value of `keys`, with the time of its latest impression.

    No list of `source` has more than `depth` ads.
    """
    sums = ", ".join(f"sum(clicks[{n + 1}])::BIGINT" for n in range(depth))
    return f"""
        SELECT max(time) AS time, {keys}, [{sums}][:len(clicks)] AS clicks,
            sum(impressions)::BIGINT AS impressions
        FROM {source} GROUP BY time // {PERIOD}, {keys}, len(clicks)
    """


def cut(work: Workspace, survey: Survey) -> None:
    """Cuts the lists in `impressions` to the greatest depth allowed, and counts the slots that go."""
    limit = work.options.max_depth
    if max(survey.deepest["per_list"], survey.last_position) <= limit:
        return
    work.run("CREATE OR REPLACE TABLE uncut AS FROM impressions")
    is_total = "len(clicks) < len(ads)"
    # A total cannot say which clicks the slots that stay had. A plain 0 can, but is no fair sample of totals.
    has_totals = work.has_rows(f"FROM uncut WHERE {is_total} AND clicks[1] > 0")
    is_lost = f"({has_totals} AND {is_total} AND len(ads) > {limit})"
    by_ad = ["ads", "positions", "click_time", *survey.slot_values(work.options)]
    shorter = [
        f"{identifier(name)}[:{limit}] AS {identifier(name)}"
        for name in _having(work, "uncut", by_ad)
        if name in by_ad
    ]
    work.run(f"""
        CREATE OR REPLACE VIEW impressions AS
        SELECT * REPLACE (clicks[:{limit}] AS clicks, {", ".join(shorter)}) FROM uncut WHERE NOT {is_lost}
    """)
    lost_slots = f"if({is_lost}, len(ads), greatest(len(ads) - {limit}, 0))"
    work.counts["cut_slots"] += work.one(f"SELECT coalesce(sum({lost_slots} * impressions), 0) FROM uncut")[0]
