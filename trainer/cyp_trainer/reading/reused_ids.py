"""Tells apart the requests that share an id, as when a counter restarts or a retry gets another list.

A *showing* is a list row, or the row of a top ad with the rows below it. A click on the top ad looks like
one too. Each showing either repeats the request before it, perhaps adding a click, or begins a new *turn*.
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
# For rows without a top row.
NO_SHOWING = "{'time': 0::BIGINT, 'list': NULL::UBIGINT, 'setting': 0::UBIGINT, 'file': 0}"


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


def with_showings(slots: str, setting_codes: list[str]) -> str:
    """SQL that adds `showing` to coded slots. A lower row goes with the last top row, or a nearer one."""
    setting = f"if(list IS NULL, 0, hash({', '.join(['0', *setting_codes])}))"
    showing = f"{{'time': time, 'list': list, 'setting': {setting}, 'file': file}}"
    own = f"if(list IS NOT NULL OR position = 1, {showing}, NULL)"
    in_order = "PARTITION BY request_id ORDER BY time, file, own"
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
