"""Tells apart the requests that share an id, as when a counter restarts or a retry gets another list.

A *showing* is a list row, or the row of a top ad with the rows below it. A click on the top ad looks like
one too. Each showing either repeats the request before it, perhaps adding a click, or begins a new *turn*.
"""

from cyp_model.errors import CypError
from cyp_trainer.reading.values import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace

NEAR = 10 * 60 * MICROSECONDS  # Rows this close that agree are always one request.
# A later showing that agrees and has a click is a late click, or a new request that got the same list. It is
# the second if the log's ids come back after gaps of its size, as these shares of such showings reveal.
MIN_UNCLICKED_SHARE = 0.25  # of those that agree
MIN_NEW_SHARE = 0.9  # of all
# An aggregate over the later showings that have one `gap_size`.
IDS_COME_BACK = f"""avg((differs OR is_no_click)::INTEGER) >= {MIN_NEW_SHARE}
    OR avg(is_no_click::INTEGER) FILTER (NOT differs) >= {MIN_UNCLICKED_SHARE}"""
MAX_UNDATED_SHARE = 0.1  # of the requests
FEW = 10
NO_SHOWING = "{'time': 0::BIGINT, 'list': NULL::UBIGINT, 'setting': 0::UBIGINT}"  # for rows without a top row


def gap_size(gap: str) -> str:
    """SQL for a number that gaps of about the same length share."""
    return f"floor(log2(greatest({gap}, 1)))"


def with_showings(slots: str, setting_codes: list[str]) -> str:
    """SQL that adds `showing` to coded slots. A lower row goes with the last top row, or a nearer one."""
    setting = f"if(list IS NULL, 0, hash({', '.join(['0', *setting_codes])}))"
    own = f"if(list IS NOT NULL OR position = 1, {{'time': time, 'list': list, 'setting': {setting}}}, NULL)"
    in_order = "PARTITION BY request_id ORDER BY time, own"
    by_time = f"""
        SELECT * EXCLUDE (own, later), CASE
            WHEN own IS NOT NULL THEN own
            WHEN later.time - time > {NEAR} THEN coalesce(earlier, if(clicks > 0, {NO_SHOWING}, later))
            WHEN time - earlier.time <= later.time - time THEN earlier
            ELSE coalesce(later, earlier, {NO_SHOWING})
        END AS showing
        FROM (
            SELECT *, lag(own IGNORE NULLS) OVER ({in_order}) AS earlier,
                lead(own IGNORE NULLS) OVER ({in_order}) AS later
            FROM (SELECT *, {own} AS own FROM {slots}))
    """
    return _with_clicks_moved(by_time, query=setting_codes[0])


def _with_clicks_moved(slots: str, query: str) -> str:
    """Time alone can put a click with a retry, or with the id's next use. It goes to the list with its ad."""
    # Sorting is slow, so it is spared the ids with no click that could move.
    movable = """
        SELECT request_id FROM by_time WHERE list IS NULL GROUP BY request_id
        HAVING bool_or(clicks > 0 AND (position = 1 AND earlier IS NOT NULL OR time <> showing.time))
    """
    nearest_first = "(abs(time - showing.time), clicks)"
    judged = f"""
        SELECT *, list IS NULL AND bool_and(clicks > 0) OVER same_showing AS is_among_clicks,
            coalesce(list IS NULL AND clicks > 0 AND time <> showing.time AND (
                ad_id_code <> arg_min(ad_id_code, {nearest_first}) OVER same_position
                OR nullif({query}, 0) <> max(if(position = 1, nullif({query}, 0), NULL)) OVER same_showing
            ), false) AS is_misplaced
        FROM by_time SEMI JOIN movable USING (request_id)
        WINDOW same_showing AS (PARTITION BY request_id, showing),
            same_position AS (PARTITION BY request_id, showing, position)
    """
    last_shown = "lag(if(is_misplaced OR is_among_clicks, NULL, showing) IGNORE NULLS)"
    same_ad = "PARTITION BY request_id, position, ad_id_code"
    # Clicks on the top ad may be a new request. They pass over another use of the id only if they come much
    # sooner than ids come back.
    gap = "time - earlier.time"
    usual_gap = f"SELECT median({gap}) FROM by_time WHERE position = 1 AND clicks = 0 AND {gap} > {NEAR}"
    reach = f"if(home = earlier, {NEAR}, greatest({NEAR}, ({usual_gap}) / 2))"
    return f"""
        WITH by_time AS MATERIALIZED ({slots}), movable AS MATERIALIZED ({movable})
        SELECT * EXCLUDE (earlier) FROM by_time ANTI JOIN movable USING (request_id)
        UNION ALL BY NAME
        SELECT * EXCLUDE (earlier, is_among_clicks, is_misplaced, home) REPLACE (CASE
            WHEN is_misplaced THEN coalesce(home, {NO_SHOWING})
            WHEN bool_and(is_among_clicks AND coalesce(time - home.time <= {reach}, false))
                OVER (PARTITION BY request_id, showing) THEN home
            ELSE showing
        END AS showing)
        FROM (
            SELECT *, if({query} = 0, {last_shown} OVER ({same_ad} ORDER BY time, clicks),
                {last_shown} OVER ({same_ad}, {query} ORDER BY time, clicks)) AS home
            FROM ({judged}))
    """


def with_turns(showings: str, fields: list[str]) -> str:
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
            row_number() OVER id AS number, {gap_size("time - lag(time) OVER id")} AS gap_size
        FROM ({listed}) WINDOW id AS (PARTITION BY request_id ORDER BY time, only_clicks, showing)
    """
    lane = "WINDOW lane AS (PARTITION BY request_id, lane ORDER BY number)"
    contradicts = [f"nullif({name}, 0) <> lag(nullif({name}, 0) IGNORE NULLS) OVER lane" for name in fields]
    # A click's list row names the unclicked ads again. In a log with a row per ad, only a showing does.
    shown_before = "bit_or(shown) OVER (lane ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    repeats_unclicked_ad = f"showing.list IS NULL AND (shown - clicked) & coalesce({shown_before}, 0) > 0"
    compared = f"""
        SELECT request_id, showing, time, lane, number, gap_size,
            coalesce(lag(number) OVER lane IS NULL OR {" OR ".join(contradicts)}, false) AS differs,
            coalesce(time - lag(time) OVER lane > {NEAR}, false) AS is_far,
            clicked + coalesce(total, 0) = 0 OR {repeats_unclicked_ad} AS is_no_click,
            lag(only_clicks) OVER lane AND NOT only_clicks AS shows_more
        FROM ({laned}) {lane}
    """
    ids_come_back = f"""
        SELECT gap_size, {IDS_COME_BACK} AS ids_come_back
        FROM compared WHERE number > 1 AND (differs OR is_far) GROUP BY gap_size
    """
    begins = "differs OR is_far AND (is_no_click OR shows_more OR ids_come_back)"
    return f"""
        WITH compared AS MATERIALIZED ({compared})
        SELECT request_id, showing, time, max(if({begins}, number, 0)) OVER lane AS turn
        FROM compared LEFT JOIN ({ids_come_back}) USING (gap_size) {lane}
    """


def count(work: Workspace) -> None:
    """Counts the later turns in `showings`. Without times, those that agree by chance would be lost."""
    later_turns = "SELECT min(time) AS time FROM showings WHERE turn > 1 GROUP BY request_id, turn"
    reused, dated = work.one(f"SELECT count(*), count(time) FROM ({later_turns})")
    (requests,) = work.one("SELECT coalesce(sum(impressions), 0) FROM requests")
    work.counts["reused_ids"] += reused
    if reused - dated > max(MAX_UNDATED_SHARE * requests, FEW) and not work.options.trust_log:
        raise CypError(
            "Request ids start again, and with no times a new request cannot be told from a repeated row. "
            "Add a time column, or make the ids unique."
        )
