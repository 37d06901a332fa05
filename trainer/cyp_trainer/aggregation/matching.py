"""Requests that several days' files each hold a part of."""

from collections import Counter

from cyp_model.limits import MAX_DEPTH
from cyp_trainer.reading.impressions import list_columns
from cyp_trainer.reading.requests import Grouping, group_requests
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.workspace import Workspace

IS_WHOLE = "list_count(ads) = len(ads)"
MAX_REUSED_SHARE, FEW = 0.1, 10


def join_parts(work: Workspace, state: str) -> str:
    """SQL for the rows of `state` with each request once. One that still has a gap is not IS_WHOLE."""
    work.run(f"""
        CREATE TABLE parts AS SELECT *, 0 AS file, 0 AS record, NULL::VARCHAR AS fault FROM {state}
        WHERE request_id IN (
            SELECT request_id FROM {state} WHERE request_id IS NOT NULL GROUP BY 1 HAVING count(*) > 1)
    """)
    (shared,) = work.one("SELECT count(DISTINCT request_id) FROM parts")
    if not shared:
        return state
    work.run("CREATE OR REPLACE VIEW per_list AS FROM parts")
    work.distinct = {}
    survey = Survey({"per_list"}, set(work.setting), deepest=Counter(per_list=MAX_DEPTH))
    joined = group_requests(work, survey, Grouping(kept_apart="true", may_have_gap="true"))
    work.run(f"CREATE TABLE joined AS {joined}")
    # Parts that contradict each other are different impressions, whose ids were used again.
    (reused,) = work.one("SELECT count(fault) FROM requests")
    if reused > max(MAX_REUSED_SHARE * shared, FEW):
        work.options.warn("Request ids start again each day, so no click is matched across days.")
        return state  # The parts that agree do so by chance.
    if reused:
        work.options.warn(f"Request ids that name another list on another day, and count on both: {reused:,}")
    return f"""(
        SELECT {list_columns(work)} FROM {state} ANTI JOIN joined USING (request_id)
        UNION ALL SELECT {list_columns(work)} FROM joined
    )"""
