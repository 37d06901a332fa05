"""Sorts the rows of an id that may name several requests into *showings*.

A showing is a list row, or the row of a top ad with the rows below it. A click on the top ad looks like one
too. `reused_ids` then decides which showings are one request.
"""

from cyp_trainer.reading.grouping.reused_ids import NEAR
from cyp_trainer.reading.workspace import Workspace

# For rows without a top row.
NO_SHOWING = "{'time': 0::BIGINT, 'list': NULL::UBIGINT, 'setting': 0::UBIGINT, 'file': 0}"
MIN_TOP_SHARE = 0.01  # of the ids. A position at which fewer lists begin has lost the rows above it.


def make_showings(work: Workspace, slots: str, setting_codes: list[str], top: int) -> str:
    """Returns SQL for `slots`, the coded rows of the table `doubted`, with the column `showing`.

    It reads the tables `by_time` and `moves`. `setting_codes` are the columns of the query and the context.
    `top` is the log's highest position.
    """
    work.run(f"CREATE OR REPLACE TABLE marked AS {_with_own_showing(work, slots, setting_codes, top)}")
    work.run(f"CREATE OR REPLACE TABLE by_time AS {_placed_by_time()}; DROP TABLE marked")
    work.run(f"CREATE OR REPLACE TABLE moves AS {_moves(query=setting_codes[0])}")
    return """(
        SELECT by_time.* EXCLUDE (earlier) REPLACE (coalesce(moves.showing, by_time.showing) AS showing)
        FROM by_time LEFT JOIN moves USING (input_order, position))
    """


def _with_own_showing(work: Workspace, slots: str, setting_codes: list[str], top: int) -> str:
    """Adds `mark`, a number for the showing that a row begins, or 0 if it is a lower row."""
    tops = {top, *_usual_tops(work)}
    is_top = f"page_position IN {sorted(tops)}"
    if len(tops) > 1:
        is_top += " AND page_position = min(page_position) OVER (PARTITION BY request_id, time)"
    setting = f"if(list IS NULL, 0, hash({', '.join(setting_codes)}))"
    return f"""
        SELECT *, {setting} AS setting, if(list IS NOT NULL OR {is_top}, hash(list, setting) | 1, 0) AS mark
        FROM {slots}
    """


def _usual_tops(work: Workspace) -> list[int]:
    """The positions at which lists begin, going by each id's first minutes. Placements may differ in it."""
    began = "SELECT request_id, min(time) AS began FROM doubted WHERE clicks = 0 GROUP BY request_id"
    tops = work.arrow(f"""
        SELECT top FROM (
            SELECT min(page_position) AS top FROM doubted JOIN ({began}) USING (request_id)
            WHERE list IS NULL AND coalesce(time <= began + {NEAR}, true) GROUP BY request_id)
        WHERE top IS NOT NULL GROUP BY top QUALIFY count(*) >= {MIN_TOP_SHARE} * sum(count(*)) OVER ()
    """)
    return tops["top"].to_pylist()


def _placed_by_time() -> str:
    """A lower row goes with the last top row, or a nearer one. Sorting is slow, so equal rows sort as one."""
    own = "if(mark > 0, {'time': time, 'list': list, 'setting': setting, 'file': file}, NULL)"
    moments = f"""
        SELECT request_id, time, file, mark, {own} AS own
        FROM (SELECT DISTINCT request_id, time, file, mark, list, setting FROM marked)
    """
    placed = f"""
        SELECT request_id, time, file, mark, earlier, CASE
                WHEN own IS NOT NULL THEN own
                WHEN later.time - time > {NEAR} THEN earlier
                WHEN time - earlier.time <= later.time - time THEN earlier
                ELSE coalesce(later, earlier)
            END AS nearest, later
        FROM (
            SELECT *, lag(own IGNORE NULLS) OVER id AS earlier, lead(own IGNORE NULLS) OVER id AS later
            FROM ({moments}) WINDOW id AS (PARTITION BY request_id ORDER BY time, file, mark DESC))
    """
    return f"""
        SELECT marked.* EXCLUDE (setting), earlier,
            coalesce(nearest, if(clicks = 0, later, NULL), {NO_SHOWING}) AS showing
        FROM marked JOIN ({placed}) AS placed ON marked.request_id = placed.request_id
            AND marked.time IS NOT DISTINCT FROM placed.time
            AND marked.file = placed.file AND marked.mark = placed.mark
    """


def _moves(query: str) -> str:
    """Time alone can put a click with a retry, or with the id's next use. It goes to the list with its ad."""
    is_click = "list IS NULL AND clicks > 0"
    is_later_click = f"{is_click} AND time <> showing.time"
    nearest_first = "(abs(time - showing.time), clicks)"
    judged = f"""
        SELECT input_order, request_id, position, ad_id_code,
            list IS NULL AND bool_and(clicks > 0) OVER same_showing AS is_among_clicks,
            coalesce({is_later_click} AND (
                ad_id_code <> arg_min(ad_id_code, {nearest_first}) OVER same_position
                OR nullif({query}, 0) <> max(if(mark > 0, nullif({query}, 0), NULL)) OVER same_showing
            ), false) AS is_misplaced,
            bool_and(coalesce({is_later_click}, false)) OVER same_position AS is_unshown
        FROM by_time SEMI JOIN (FROM by_time WHERE {is_click}) USING (request_id, showing)
        WINDOW same_showing AS (PARTITION BY request_id, showing),
            same_position AS (PARTITION BY request_id, showing, position)
    """
    suspects = f"FROM ({judged}) WHERE is_among_clicks OR is_misplaced OR is_unshown"
    same_ad = "request_id, position, ad_id_code"
    last_shown = "lag(if(is_misplaced IS NULL, showing, NULL) IGNORE NULLS)"
    with_homes = f"""
        SELECT *, if({query} = 0, {last_shown} OVER (PARTITION BY {same_ad} ORDER BY time, clicks),
            {last_shown} OVER (PARTITION BY {same_ad}, {query} ORDER BY time, clicks)) AS home
        FROM (FROM by_time SEMI JOIN suspects USING ({same_ad}))
        LEFT JOIN suspects USING (input_order, {same_ad})
    """
    # Clicks on the top ad may be a new request. They pass over another use of the id only if they come much
    # sooner than ids come back.
    gap = "time - earlier.time"
    usual_gap = f"SELECT median({gap}) FROM by_time WHERE mark > 0 AND clicks = 0 AND {gap} > {NEAR}"
    reach = f"if(home = earlier, {NEAR}, greatest({NEAR}, ({usual_gap}) / 2))"
    # Where an ad is logged as it scrolls into view, a clicked one may be a part of the nearest list.
    scrolls = "EXISTS (FROM by_time WHERE clicks = 0 AND time <> showing.time)"
    return f"""
        WITH suspects AS MATERIALIZED ({suspects})
        SELECT input_order, position, CASE
            WHEN is_misplaced THEN coalesce(home, {NO_SHOWING})
            WHEN bool_and(is_among_clicks AND coalesce(time - home.time <= {reach}, false))
                OVER (PARTITION BY request_id, showing) THEN home
            WHEN is_unshown AND (showing.time - home.time <= {NEAR} OR NOT {scrolls}) THEN home
        END AS showing
        FROM ({with_homes}) WHERE is_misplaced IS NOT NULL
    """
