"""From parsed rows to checked impressions, and from those to sums by list."""

from collections.abc import Collection
from dataclasses import replace

from cyp_trainer.reading import rows
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import IS_SINGLE, PERIOD, Grouping, group_requests
from cyp_trainer.reading.rows import CAP, Survey
from cyp_trainer.reading.values import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, identifiers

# A list without one of its rows would be a list that was never shown, so a bad request's rows all go.
WITH_BAD_REQUESTS = """
    LEFT JOIN turns USING (file, record)
    LEFT JOIN (SELECT kept_id::VARCHAR AS id, turn, fault AS cause FROM requests WHERE fault IS NOT NULL)
        AS bad ON bad.id = request_id AND bad.turn = coalesce(turns.turn, 0)
"""


def list_columns(work: Workspace) -> str:
    """The columns of a row per list, for SQL."""
    return f"time, {identifiers(work.setting)}, ads, clicks, impressions"


def window(options: ReadOptions, since_of: str = "time") -> str:
    """A request is inside if it began inside, wherever its clicks landed. NULL for an undated one."""
    since = "true" if options.since is None else f"{since_of} >= {options.since * MICROSECONDS}"
    until = "true" if options.until is None else f"time < {options.until * MICROSECONDS}"
    return f"({since} AND {until})"


def gather(work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str] = ()) -> str | None:
    """Makes the view `impressions`, and returns SQL for the bad rows if there are any.

    The view has `list_columns`, and request_id and last_time if the grouping keeps ids. `clicks` has
    a count for each ad, or one total. With `extras`, rows that have no request_id are not summed either.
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
        counted = f"""(
            FROM (
                SELECT time, time AS last_time, {identifiers(work.setting)} {others}, ads, impressions,
                    list_transform(clicks[:len(ads)], lambda n: least(n, {CAP})) AS clicks
                FROM per_list WHERE fault IS NULL AND NOT ({IS_SINGLE}) AND impressions > 0
            ) WHERE {grouping.wanted}
        )"""
        parts.append(f"FROM {counted}" if extras else summed(work, counted, survey.depth))
    # Sums have neither of these columns.
    parts.append("SELECT NULL::VARCHAR AS request_id, NULL::BIGINT AS last_time WHERE false")
    united = " UNION ALL BY NAME ".join(f"({part})" for part in parts)
    if work.options.has_window and survey.counts["undated_rows"]:
        (undated,) = work.one(f"SELECT coalesce(sum(impressions), 0) FROM ({united}) WHERE time IS NULL")
        work.counts["undated_impressions"] += undated
        united = f"FROM ({united}) WHERE time IS NOT NULL"
    work.run(f"CREATE OR REPLACE VIEW impressions AS {united}")
    return bad_rows


def summed(work: Workspace, source: str, depth: int | None = None) -> str:
    """A row for each period and list of at most `depth` ads. Its `time` is that of its latest impression."""
    keys = identifiers(work.setting)
    sums = ", ".join(f"sum(clicks[{n + 1}])::BIGINT" for n in range(depth or work.options.max_depth))
    return f"""
        SELECT max(time) AS time, {keys}, ads, [{sums}][:len(clicks)] AS clicks,
            sum(impressions)::BIGINT AS impressions
        FROM {source} GROUP BY time // {PERIOD}, {keys}, ads, len(clicks)
    """
