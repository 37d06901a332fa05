"""A request whose rows came in several runs is stored in parts. Here they are put together."""

from cyp_trainer.aggregation.days import around, day_of
from cyp_trainer.aggregation.list_columns import columns_of, places, values_by_ad
from cyp_trainer.aggregation.state import KEY, FolderState
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.workspace import Workspace, identifier


def split_requests(work: Workspace, state: FolderState, day: int) -> int:
    """Makes three views of the day, and returns how many of its requests wait for their impression.

    `in_one_part` has the stored rows that are whole requests, and `set_aside` the others. `completed` has
    a list with its time for each request that is in several parts.
    """
    own = state.on({day}).requests()
    nearby = state.on(around([day]))
    work.run(f"""
        CREATE OR REPLACE TABLE joined AS
        SELECT DISTINCT request_id, joins AS key FROM {nearby.requests()} WHERE joins IS NOT NULL
    """)
    is_joined = "false"
    work.run("CREATE OR REPLACE TABLE joined_requests (clicks BIGINT[], is_late BOOLEAN)")
    if work.has_rows("FROM joined"):
        is_joined = f"EXISTS (FROM joined WHERE joined.request_id = own.request_id AND key = {KEY})"
        _join_parts(work, nearby, day)
    work.run(f"""
        CREATE OR REPLACE VIEW in_one_part AS FROM {own} AS own WHERE NOT (is_late OR {is_joined});
        CREATE OR REPLACE TABLE set_aside AS
        SELECT list, {is_joined} AS is_joined FROM {own} AS own WHERE is_late OR {is_joined};
        CREATE OR REPLACE VIEW completed AS FROM joined_requests WHERE NOT is_late
    """)
    (waiting,) = work.one("""
        SELECT (SELECT count(*) FROM set_aside WHERE NOT is_joined) + count(*)
        FROM joined_requests WHERE is_late
    """)
    return int(waiting)


def _join_parts(work: Workspace, state: FolderState, day: int) -> None:
    """Makes the table `joined_requests`: the day's requests in `joined`, with all that their parts say."""
    work.run(f"""
        CREATE OR REPLACE TABLE parts AS
        FROM (
            FROM (SELECT *, {KEY} AS key FROM {state.requests()}) SEMI JOIN joined USING (request_id, key)
            QUALIFY {day_of("min(time) OVER (PARTITION BY request_id, key)")} = {day}
        ) JOIN {state.lists(work)} USING (list)
    """)
    of_request = {name: f"first({name} ORDER BY {name} = '', time)" for name in work.setting}
    if "depth" in columns_of(work, "parts"):
        of_request["depth"] = "max(depth)"
    work.run(f"""
        CREATE OR REPLACE TABLE joined_requests AS
        SELECT 1::BIGINT AS impressions, * EXCLUDE (request_id, key, total) REPLACE (
            coalesce(ads, []) AS ads,
            if(total IS NULL, coalesce(clicks, []), [greatest(total, list_sum(clicks))::BIGINT]) AS clicks,
            if(positions[-1] > len(ads), positions, NULL) AS positions)
        FROM (
            SELECT request_id, key, min(time) AS time, bool_and(is_late) AS is_late, {_named(of_request)},
                max(clicks[1]) FILTER (len(clicks) < len(ads)) AS total
            FROM parts GROUP BY request_id, key
        ) LEFT JOIN ({_joined_lists(work)}) USING (request_id, key)
    """)
    if not work.has_rows("FROM joined_requests WHERE positions IS NOT NULL AND NOT is_late"):
        work.run("ALTER TABLE joined_requests DROP positions")


def _joined_lists(work: Workspace) -> str:
    """SQL for each request's columns that go by ad, with an item for each position that a part has."""
    columns = columns_of(work, "parts")
    of_slot = {"ads": "max(ads[n])", "clicks": "max(click)", "positions": "place"}
    for name in values_by_ad(columns):
        if not _is_given(work, name):  # It is a column of the next day's files.
            continue
        value = f"{identifier(name)}[n]"
        if name in CONVERSIONS:
            order = "coalesce(conversion_time[n], time, 0), conversion_value[n] IS NULL, list"
            of_slot[name] = f"first({value} ORDER BY {order}) FILTER (conversions[n] > 0)"
        else:  # A later row may hold values from after the click.
            of_slot[name] = f"arg_min({value}, click) FILTER (is_earliest)"
    lists = {name: f"list({identifier(name)} ORDER BY place)" for name in of_slot}
    return f"""
        SELECT request_id, key, {_named(lists)} FROM (
            SELECT request_id, key, place, {_named(of_slot)} FROM (
                SELECT *, {places(columns)}[n] AS place, if(len(clicks) = len(ads), clicks[n], 0) AS click,
                    rank() OVER (PARTITION BY request_id, key, place ORDER BY time) = 1 AS is_earliest
                FROM (SELECT *, unnest(range(1, len(ads) + 1)) AS n FROM parts))
            GROUP BY request_id, key, place)
        GROUP BY request_id, key
    """


def _is_given(work: Workspace, name: str) -> bool:
    return work.has_rows(f"FROM parts WHERE {identifier(name)} IS NOT NULL")


def _named(columns: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
