"""Tells apart the requests that share an id, as when a counter restarts or a retry gets another list.

Each of their `showings` either repeats the request before it, perhaps adding a click, or begins a new *turn*.
"""

from cyp_model.errors import CypError
from cyp_trainer.reading.values import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace

NEAR = 10 * 60 * MICROSECONDS  # Rows this close that agree are one request, unless servers share ids.
MANY = 0.1  # of the requests
FEW = 10
MIN_UNCLICKED_SHARE = 0.25  # of the later showings that agree
MIN_NEW_SHARE = 0.9  # of all later showings
IS_PLAINLY_NEW = f"(differs OR gap > {NEAR} AND is_no_click)"


def with_verdicts(later: str, requests: int) -> str:
    """SQL that adds `is_new` to a table of later showings: whether each is a request of its own.

    A row compares one with an earlier showing of its id. It has `gap` (microseconds, NULL without times),
    `differs` and `is_no_click`. One that agrees may be a repeat, a click, or a new request that got the same
    list. The others with a gap of its size tell which. `requests` is the size of the log.
    """
    gap_size = f"if(gap <= {NEAR}, sign(gap), floor(log2(greatest(gap, 1))))"
    counted = """
        SELECT gap_size, count(*) AS showings,
            count(*) FILTER (differs) AS differing,
            count(*) FILTER (differs AND is_no_click) AS differing_unclicked,
            count(*) FILTER (NOT differs AND is_no_click) AS unclicked,
            count(*) FILTER (NOT differs AND NOT is_no_click) AS clicked
        FROM sized WHERE gap IS NOT NULL GROUP BY gap_size
    """
    ids_come_back = f"""differing + unclicked >= {MIN_NEW_SHARE} * showings
        OR unclicked >= greatest({MIN_UNCLICKED_SHARE} * (unclicked + clicked), 1)"""
    # Where ids restart, a size of gap with few showings may hide that they come back after it.
    usual_gap = f"""
        SELECT median(gap) FROM sized WHERE gap > {NEAR} AND {IS_PLAINLY_NEW}
        HAVING count(*) > {max(MANY * requests, FEW)}
    """
    is_new_if_far = f"is_no_click OR {ids_come_back} OR gap >= ({usual_gap}) / 2"
    # Servers that each count their own requests give most of an id's near showings another list.
    least_share = f"if(differing > {MANY * requests}, 0.5, {MIN_NEW_SHARE})"
    servers_share_ids = f"differing > {FEW} AND differing >= {least_share} * (differing + unclicked)"
    clicked_by_chance = "(unclicked + 1) * (differing - differing_unclicked) / (differing_unclicked + 1)"
    is_new_if_near = f"{servers_share_ids} AND (is_no_click OR clicked <= 3 * {clicked_by_chance})"
    return f"""
        WITH sized AS MATERIALIZED (SELECT *, {gap_size} AS gap_size FROM {later})
        SELECT sized.*, (differs OR if(gap > {NEAR}, {is_new_if_far}, {is_new_if_near})) IS TRUE AS is_new
        FROM sized LEFT JOIN ({counted}) AS counted ON counted.gap_size = sized.gap_size AND gap IS NOT NULL
    """


def with_turns(showings: str, fields: list[str], requests: int) -> str:
    """SQL for each showing's request_id, time and `turn`. `fields` are its codes, 0 where it has none."""
    # Each list has a lane of its own, so that a click finds its list after a retry got another. Rows that
    # may name only the clicked ads take the lane of the list before them.
    listed = f"""
        SELECT *, clicked = shown AND shown > 0 AS only_clicks,
            if(bool_and(only_clicks) OVER same_list, NULL, showing.list) AS list
        FROM ({showings}) WINDOW same_list AS (PARTITION BY request_id, showing.list)
    """
    laned = f"""
        SELECT *, coalesce(list, lag(list IGNORE NULLS) OVER id, lead(list IGNORE NULLS) OVER id) AS lane,
            row_number() OVER id AS number, time - lag(time) OVER id AS id_gap
        FROM ({listed})
        WINDOW id AS (PARTITION BY request_id ORDER BY time, only_clicks, {", ".join(fields)}, showing)
    """
    lane = "WINDOW lane AS (PARTITION BY request_id, lane ORDER BY number)"
    contradicts = [f"nullif({name}, 0) <> lag(nullif({name}, 0) IGNORE NULLS) OVER lane" for name in fields]
    # A click's list row names the unclicked ads again. In a log with a row per ad, only a showing does.
    shown_before = "bit_or(shown) OVER (lane ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    repeats_unclicked_ad = f"showing.list IS NULL AND (shown - clicked) & coalesce({shown_before}, 0) > 0"
    compared = f"""
        SELECT request_id, showing, time, lane, number, coalesce(time - lag(time) OVER lane, id_gap) AS gap,
            coalesce(lag(number) OVER lane IS NULL OR {" OR ".join(contradicts)}, false) AS differs,
            clicked + coalesce(total, 0) = 0 OR {repeats_unclicked_ad} AS is_no_click,
            lag(only_clicks) OVER lane AND NOT only_clicks AS shows_more
        FROM ({laned}) {lane}
    """
    begins = f"is_new OR gap > {NEAR} AND shows_more"
    return f"""
        SELECT request_id, showing, time, max(if({begins}, number, 0)) OVER lane AS turn
        FROM ({with_verdicts(f"({compared})", requests)}) {lane}
    """


def count(work: Workspace) -> None:
    """Counts the later turns in `showings`. Without times, those that agree by chance would be lost."""
    later_turns = "SELECT min(time) AS time FROM showings WHERE turn > 1 GROUP BY request_id, turn"
    reused, dated = work.one(f"SELECT count(*), count(time) FROM ({later_turns})")
    (requests,) = work.one("SELECT coalesce(sum(impressions), 0) FROM requests")
    work.counts["reused_ids"] += reused
    if reused - dated > max(MANY * requests, FEW) and not work.options.trust_log:
        raise CypError(
            "Request ids start again, and with no times a new request cannot be told from a repeated row. "
            "Add a time column, or make the ids unique."
        )
