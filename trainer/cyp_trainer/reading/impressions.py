"""From parsed rows to checked impressions, and from those to sums by list."""

from collections.abc import Collection

from cyp_model.limits import MAX_DEPTH
from cyp_trainer.reading import faults, rows
from cyp_trainer.reading.columns import SETTING
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import IS_SINGLE, PERIOD, Grouping, group_requests
from cyp_trainer.reading.rows import CAP, Survey
from cyp_trainer.reading.times import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace

KEYS = ", ".join(SETTING)
COLUMNS = f"time, {KEYS}, ads, clicks, impressions"


def window(options: ReadOptions, since_of: str = "time") -> str:
    """A request is inside if it began inside, wherever its clicks landed."""
    since = "true" if options.since is None else f"{since_of} >= {options.since * MICROSECONDS}"
    until = "true" if options.until is None else f"time < {options.until * MICROSECONDS}"
    return f"({since} AND {until})"


def gather(work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str] = ()) -> str | None:
    """Makes the view `impressions`, and returns SQL for the bad rows if there are any.

    The view has COLUMNS, and request_id and last_time for requests that are kept apart. `clicks` has a count
    for each ad, or one total. With `extras`, rows that have no request_id are not summed either.
    """
    parts = []
    bad_rows = rows.bad_rows(survey.shapes) if survey.counts["bad_rows"] else None
    if "per_ad" in survey.shapes or survey.counts["in_requests"]:
        parts.append(group_requests(work, survey, grouping, extras))
        repeated = "(rows - greatest(bit_count(shown), 1)) * impressions"
        repeats, bad = work.one(f"SELECT sum({repeated}) FILTER (fault IS NULL), count(fault) FROM requests")
        work.counts["repeated_events"] += repeats or 0
        if bad:
            bad_rows = _with_their_requests(survey)
    if "per_list" in survey.shapes:
        no_times = "list_transform(ads, lambda ad: NULL::BIGINT) AS click_time"
        others = "".join(f", {no_times if name == 'click_time' else name}" for name in extras)
        counted = f"""(
            FROM (
                SELECT time, time AS last_time, {KEYS} {others}, ads, impressions,
                    list_transform(clicks[:len(ads)], lambda n: least(n, {CAP})) AS clicks
                FROM per_list WHERE fault IS NULL AND NOT ({IS_SINGLE}) AND impressions > 0
            ) WHERE {grouping.wanted}
        )"""
        parts.append(f"FROM {counted}" if extras else summed(counted, survey.depth))
    # Sums have neither of these columns.
    parts.append("SELECT NULL::VARCHAR AS request_id, NULL::BIGINT AS last_time WHERE false")
    united = " UNION ALL BY NAME ".join(f"({part})" for part in parts)
    work.run(f"CREATE OR REPLACE VIEW impressions AS {united}")
    return bad_rows


def _with_their_requests(survey: Survey) -> str:
    """A list without one of its rows would be a list that was never shown, so they all go."""
    bad = "(SELECT kept_id::VARCHAR AS id, fault AS cause FROM requests WHERE fault IS NOT NULL)"
    of_request = f"(SELECT min(cause) FROM {bad} WHERE id = request_id::VARCHAR)"
    is_bad = f"fault IS NOT NULL OR request_id::VARCHAR IN (SELECT id FROM {bad})"
    return rows.bad_rows(survey.shapes, is_bad, f"coalesce(fault, {of_request})")


def load(work: Workspace, survey: Survey, kept_apart: bool = False, extras: Collection[str] = ()) -> None:
    """`gather`, for a whole log on one machine."""
    rows.check(work, survey)
    rows.refuse_clicks_only(survey)
    grouping = Grouping(window(work.options), str(kept_apart))
    if bad_rows := gather(work, survey, grouping, extras):
        faults.report(work, bad_rows)


def summed(source: str, depth: int = MAX_DEPTH) -> str:
    """A row for each period and list. Its `time` is that of its latest impression."""
    sums = ", ".join(f"sum(clicks[{n}])::BIGINT" for n in range(1, depth + 1))
    return f"""
        SELECT max(time) AS time, {KEYS}, ads, [{sums}][:len(clicks)] AS clicks,
            sum(impressions)::BIGINT AS impressions
        FROM {source} GROUP BY time // {PERIOD}, {KEYS}, ads, len(clicks)
    """
