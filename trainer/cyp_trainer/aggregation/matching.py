"""Rows with a request_id: which of a run's requests are stored already, in whole or in part.

The functions read the views that `merging` makes for one day.
"""

from cyp_trainer.aggregation.days import UNDATED, day_of
from cyp_trainer.aggregation.list_columns import with_traits
from cyp_trainer.aggregation.state import KEY
from cyp_trainer.reading.grouping.reused_ids import FEW, IS_PLAINLY_NEW, MANY, NEAR, with_verdicts
from cyp_trainer.reading.values import DAY_MICROS, HOUR_MICROS
from cyp_trainer.reading.workspace import Workspace, window

MAX_PARTS = 100  # An id with more stored parts is matched only at equal times, or pairs would be quadratic.
# Files that repeat this share of a stored file's requests are taken for another export of that file.
REPEATED_SHARE = 0.5
REPEATED_SHARE_WITH_A_SIGN = 0.1  # if they also have its name, or lack its clicks

# What each of a run's days shows of each stored file. See `compare_with_stored_files`.
COMPARISONS = """comparisons (
    source BIGINT, name VARCHAR, is_rewritten BOOLEAN, day BIGINT, requests BIGINT, repeated BIGINT,
    restated BIGINT, missing BIGINT, missing_within BIGINT, missing_clicks BIGINT)"""


def find_pairs(work: Workspace, compared: list[str]) -> bool:
    """Makes the table `pairs`, with a row for a new and an old part that share an id. False if none do.

    `compared` are the features and conversions that the run has read.
    """
    work.run("""
        CREATE OR REPLACE TABLE shared_ids AS
        SELECT request_id, count(*) AS parts FROM old_requests SEMI JOIN new_requests USING (request_id)
        GROUP BY request_id
    """)
    if not work.has_rows("FROM shared_ids"):
        return False
    same_setting = " AND ".join(
        f"""CASE WHEN new.{field} = old.{field} OR '' IN (new.{field}, old.{field}) THEN true
            ELSE normalise(new.{field}) = normalise(old.{field}) END"""
        for field in work.setting
    )
    same_place = "list_position(old.places, new.places[n])"
    is_misplaced = f"ad <> old.ads[{same_place}] OR new.places[n] <> old.places[list_position(old.ads, ad)]"
    has_fewer_clicks = f"""CASE
        WHEN new.shown = old.shown AND new.converted < old.converted THEN true
        WHEN new.content = old.content OR old.is_unclicked THEN false
        WHEN len(new.clicks) < len(new.ads) OR len(old.clicks) < len(old.ads)
            THEN new.shown = old.shown AND list_sum(new.clicks) < list_sum(old.clicks)
        ELSE true IN list_transform(new.clicks, lambda count, n: count < old.clicks[{same_place}])
    END"""
    adds_values = "list_transform(new.details, lambda it, n: it IS NOT NULL AND old.details[n] IS NULL)"

    def parts(side: str) -> str:
        shared = f"(FROM {side}_requests JOIN shared_ids USING (request_id) JOIN lists USING (list))"
        return f"""(
            SELECT *, {KEY} AS key, if(parts > {MAX_PARTS}, coalesce(time, 0), 0) AS required_time
            FROM {with_traits(work, shared, compared)})"""

    work.run(f"""
        CREATE OR REPLACE TABLE pairs AS
        SELECT request_id, new.time, new.list, new.source, old.source AS old_source, old.key,
            {day_of("old.time")} AS old_day, coalesce(old.last_time, old.time, 0) AS old_last_time,
            coalesce(abs(new.time - old.time), 0) AS gap,
            new.time IS NOT DISTINCT FROM old.time AS is_same_time,
            CASE WHEN new.shown = old.shown THEN true
                WHEN true IN list_transform(new.ads, lambda ad, n: {is_misplaced}) THEN false
                ELSE {same_setting} END AS agrees,
            NOT agrees AS differs,
            is_same_time AND new.shown = old.shown AS is_same_showing,
            is_same_showing AND true IN list_transform(new.details, lambda it, n: it <> old.details[n])
                AS has_other_values,
            is_same_time AND new.content = old.content AS has_same_clicks,
            has_same_clicks AND NOT list_contains({adds_values}, true) AS is_repeat,
            coalesce(agrees AND {has_fewer_clicks}, false) AS lacks_click,
            is_same_showing AND (is_repeat OR lacks_click) AS adds_nothing,
            if(new.time < old.time, old.is_unclicked, new.is_unclicked) AS is_no_click,
            if(new.time < old.time, old.is_a_click OR old.is_late, new.is_a_click OR new.is_late)
                AS later_is_a_click,
            {IS_PLAINLY_NEW} AS is_another_request,
            coalesce(new.time > old.time, false) OR new.is_all_clicked AND NOT has_same_clicks AS follows,
            new.is_late, old.is_late AS old_is_late
        FROM {parts("new")} AS new JOIN {parts("old")} AS old USING (request_id, required_time);

        -- A part that is stored at its own time says nothing about other requests with its id.
        DELETE FROM pairs WHERE is_another_request AND EXISTS (
            FROM pairs AS own WHERE own.is_same_time AND own.agrees AND own.request_id = pairs.request_id
                AND own.list = pairs.list AND own.time IS NOT DISTINCT FROM pairs.time)
    """)
    return True


def _days_with_reused_ids(work: Workspace) -> list[int]:
    """The stored days whose ids name other requests in the new files, as a counter's do after a restart."""
    # Retries may be all that the new files have of a day, so they are weighed only against the stored ids.
    found = work.arrow(f"""
        SELECT old_day FROM (
            SELECT old_day, count(*) AS reused, count(*) FILTER (gap BETWEEN 1 AND {NEAR}) AS retries
            FROM pairs WHERE is_another_request GROUP BY ALL)
        JOIN (SELECT {day_of("time")} AS old_day, count(request_id) AS ids FROM old_requests GROUP BY ALL)
            USING (old_day)
        WHERE reused - retries > {MANY} * least(ids, (SELECT count(request_id) FROM new_requests))
            OR reused > greatest({MANY} * ids, {FEW})
    """)
    return found[0].to_pylist()


def find_contradiction(work: Workspace, day: int) -> str | None:
    """Says how the new files contradict what is stored, if they do."""
    one_is_undated = f"(old_day = {UNDATED}) <> (time IS NULL)"
    # Where ids restart, a few requests agree by chance.
    has_lost_its_time = f"""{one_is_undated} AND agrees AND old_day IN (
        SELECT old_day FROM pairs WHERE {one_is_undated}
        GROUP BY old_day HAVING avg(agrees::INTEGER) > {REPEATED_SHARE_WITH_A_SIGN})"""
    causes = {has_lost_its_time: "is also in {}, and only one of the two has a time"}
    # A change of time zone can move all of a file into the next day.
    is_shifted = f"""is_another_request AND gap IN (
        SELECT gap FROM pairs
        WHERE agrees AND gap BETWEEN 1 AND {DAY_MICROS - 1} AND gap % {HOUR_MICROS // 4} = 0
        GROUP BY gap HAVING count(*) > greatest((SELECT count(*) FROM pairs) / 2, {FEW}))"""
    causes[is_shifted] = "and many others are in {} in another time zone"
    reused_days = _days_with_reused_ids(work)
    # Undated requests of all days are stored together, so ids that restart meet there.
    if day != UNDATED or set(reused_days) <= {UNDATED}:
        is_changed = "is_same_time AND NOT (agrees OR is_late OR old_is_late)"
        causes[is_changed] = "has another list, query or context in {}"
        is_revised = "has_other_values AND NOT (is_late OR old_is_late)"
        causes[is_revised] = "has other features or conversions in {}"
        if day in reused_days:
            causes[f"is_another_request AND old_day = {day}"] = "and many others have other times in {}"
    for condition, cause in causes.items():
        found = work.run(f"""
            SELECT request_id, name FROM pairs JOIN old_sources ON old_sources.source = old_source
            WHERE {condition} ORDER BY request_id LIMIT 1
        """).fetchone()
        if found:
            request_id, name = found
            return f"request {request_id[:80]!r} {cause.format(name)}"
    return None


def compare_with_stored_files(work: Workspace, day: int) -> None:
    """Adds a row to the table `comparisons` for each file that the day has requests from.

    It counts the file's requests that the run has too: exactly (`repeated`), or at most with fewer clicks
    (`restated`). `missing_within` are those that the run lacks though it covers their time.
    """
    first, last, last_click = work.one("""
        SELECT coalesce(min(time), 0), coalesce(max(time), 0), max(coalesce(last_time, time, 0))
        FROM new_requests
    """)
    is_covered = f"{first == last} OR time > {first} AND (time < {last} OR is_rewritten)"
    # A file that was read before is no news, unless it comes with one that has been rewritten.
    is_news = "(source IN (SELECT source FROM unknown_sources) OR EXISTS (FROM rewritten_names))"
    work.run(f"""
        INSERT INTO comparisons BY NAME
        SELECT source, name, is_rewritten, {day} AS day, count(*) AS requests,
            count(*) FILTER (is_repeated) AS repeated,
            count(*) FILTER (is_restated) AS restated,
            count(*) FILTER (is_restated IS NULL) AS missing,
            count(*) FILTER (is_restated IS NULL AND ({is_covered})) AS missing_within,
            count(*) FILTER (misses_click) AS missing_clicks
        FROM old_requests
        JOIN (SELECT *, name IN (FROM rewritten_names) AS is_rewritten FROM known_sources) USING (source)
        LEFT JOIN (
            SELECT request_id, old_source AS source,
                bool_or(is_repeat AND {is_news}) AS is_repeated,
                bool_or(adds_nothing AND {is_news}) AS is_restated,
                bool_or(lacks_click AND old_last_time <= {last_click}) AS misses_click
            FROM pairs WHERE old_day = {day} AND NOT is_another_request GROUP BY request_id, old_source
        ) USING (request_id, source)
        WHERE request_id IS NOT NULL AND {day_of("time")} = {day} AND {window(work.options)}
        GROUP BY source, name, is_rewritten
    """)


def find_corrected_file(work: Workspace, new_requests: int) -> tuple[int, str] | None:
    """A day and a stored file that the run may correct: it repeats the file, but lacks some of it."""
    is_a_part_of_it = f"sum(restated) = {new_requests} AND sum(missing + missing_clicks) > 0"
    repeats_some = f"sum(repeated) >= {REPEATED_SHARE_WITH_A_SIGN} * sum(requests)"
    repeats_most = f"sum(repeated) >= {REPEATED_SHARE} * sum(requests)"
    return work.run(f"""
        SELECT arg_max(day, missing + missing_clicks), name FROM comparisons GROUP BY source, name
        HAVING {is_a_part_of_it}
            OR sum(missing_clicks) > 0 AND (bool_or(is_rewritten) OR {repeats_some})
            OR sum(missing_within) > 0 AND (bool_or(is_rewritten) AND {repeats_some} OR {repeats_most})
        ORDER BY name LIMIT 1
    """).fetchone()


def match(work: Workspace, add: bool) -> None:
    """Makes the table `matches`, with a row for each new part that belongs to a stored request."""
    (requests,) = work.one("SELECT count(request_id) FROM new_requests")
    comparable = f"(FROM pairs WHERE (old_day = {UNDATED}) = (time IS NULL))"
    # With `add`, a part that was waiting as a possible click comes again as an impression.
    work.run(f"""
        CREATE OR REPLACE TABLE matches AS
        SELECT request_id, time, list, arg_min(key, gap) AS key, arg_min(old_day, gap) AS old_day,
            bool_or(follows) AS follows,
            bool_or(is_repeat AND (is_late OR NOT ({add} AND old_is_late))) AS is_repeat
        FROM ({with_verdicts(comparable, requests)})
        WHERE NOT is_new OR later_is_a_click AND NOT is_another_request
        GROUP BY request_id, time, list
    """)
