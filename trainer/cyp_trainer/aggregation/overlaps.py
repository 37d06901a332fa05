"""Rows without a request_id, such as sums: only their content and their files tell whether they are stored.

All but the first and last functions read the views that `merging` makes for one day.
"""

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.aggregation.days import day_of
from cyp_trainer.aggregation.list_columns import columns_of, with_traits
from cyp_trainer.aggregation.state import FolderState
from cyp_trainer.reading.grouping.requests import PERIOD
from cyp_trainer.reading.parsing.overlaps import MIN_SHARED, MIN_SHARED_ROWS, has_concurrent_files
from cyp_trainer.reading.values import DAY_MICROS, HOUR_MICROS, MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, identifiers, window

# The parsed rows without an id, with a hash for all that they say.
FINGERPRINTS = """
    SELECT file AS source, coalesce(time, 0) AS time,
        hash(*COLUMNS(* EXCLUDE (file, record, fault, request_id))) AS content
    FROM per_list WHERE request_id IS NULL AND fault IS NULL
"""


def find_copies(work: Workspace, drafted: FolderState) -> None:
    """Makes the table `copied_sources`: the run's files that have another's rows, in any format or order."""
    lists = drafted.lists(work)
    work.run(f"""
        CREATE OR REPLACE TABLE copied_sources AS SELECT source FROM (
            SELECT source, sum(hash(time, {identifiers(columns_of(work, lists))})) AS content
            FROM {drafted.requests()} JOIN {lists} USING (list) WHERE request_id IS NULL GROUP BY source)
        QUALIFY source > min(source) OVER (PARTITION BY content)
    """)


def find_unseen_rows(work: Workspace, day: int, compared: list[str]) -> int:
    """Makes the view `unseen_rows`, of the new rows without an id that are not stored, and counts them.

    `compared` are the features and conversions that the run has read.
    """
    for side in ("new", "old"):
        parts = with_traits(work, f"(FROM {side}_requests JOIN lists USING (list))", compared)
        work.run(f"""
            CREATE OR REPLACE VIEW {side}_parts AS
            SELECT *, hash(content, details) AS everything FROM {parts};

            CREATE OR REPLACE TABLE {side}_rows AS
            SELECT source, request_id IS NOT NULL AS has_id, coalesce(time, 0) AS time, hash(ads) AS ads,
                everything AS content, {side}_parts.content AS without_values,
                max(impressions) AS impressions, count(*) AS copies
            FROM {side}_parts
            WHERE {day_of("time")} = {day} AND {window(work.options)} AND NOT (is_late OR is_a_click)
            GROUP BY ALL
        """)
        work.run(f"""
            CREATE OR REPLACE TABLE {side}_spans AS
            SELECT source, name, min(time) AS first, max(time) AS last, sum(copies) AS rows,
                sum(hash(time, without_values)::HUGEINT * copies) AS digest
            FROM {side}_rows JOIN {side}_sources USING (source) WHERE NOT has_id GROUP BY ALL
        """)
    work.run("""
        DELETE FROM new_rows WHERE source IN (SELECT source FROM known_sources UNION FROM copied_sources);

        CREATE OR REPLACE TABLE common AS
        SELECT new.source, old.source AS old_source, sum(least(new.copies, old.copies)) AS rows
        FROM new_rows AS new JOIN old_rows AS old USING (time, content, has_id) WHERE NOT has_id GROUP BY ALL
    """)
    # Two files hold the same traffic if they have the same rows for the time that both cover. Under its own
    # name a file may also have grown, but may not end sooner.
    within = "SELECT sum(copies) FROM {0}_rows WHERE source = {0}.source AND NOT has_id"
    within += " AND time BETWEEN {1}.first AND {1}.last"
    work.run(f"""
        CREATE OR REPLACE TABLE same_traffic AS
        SELECT common.source, old_source FROM common
        JOIN new_spans AS new ON new.source = common.source
        JOIN old_spans AS old ON old.source = old_source
        WHERE common.rows = ({within.format("old", "new")})
            AND if(new.name = old.name, new.last >= old.last, common.rows = ({within.format("new", "old")}))
    """)
    work.run("""
        UPDATE new_rows SET copies = copies - stored.seen FROM (
            SELECT same_traffic.source, time, content, sum(copies) AS seen
            FROM same_traffic JOIN old_rows ON old_rows.source = old_source WHERE NOT has_id GROUP BY ALL
        ) AS stored
        WHERE NOT has_id AND new_rows.source = stored.source
            AND new_rows.time = stored.time AND new_rows.content = stored.content;

        DELETE FROM new_rows WHERE copies <= 0;

        CREATE OR REPLACE VIEW unseen_rows AS
        SELECT new.* FROM new_parts AS new
        JOIN new_rows ON NOT has_id AND new_rows.source = new.source AND new_rows.content = everything
            AND new_rows.time = coalesce(new.time, 0)
        WHERE request_id IS NULL
        QUALIFY row_number() OVER (PARTITION BY new.source, new.time, everything) <= copies
    """)
    return int(work.one("SELECT coalesce(sum(copies), 0) FROM new_rows WHERE NOT has_id")[0])


def find_changed_values(work: Workspace) -> str | None:
    """Names a new file that has a stored file's rows, but for their features or conversions."""
    found = work.run("""
        SELECT new.name, old.name FROM new_spans AS new JOIN old_spans AS old USING (digest)
        WHERE new.source IN (SELECT source FROM new_rows WHERE NOT has_id) ORDER BY ALL LIMIT 1
    """).fetchone()
    if not found:
        return None
    return "{} repeats what is stored from {}, with other features or conversions".format(*found)


def find_doubt(work: Workspace) -> str | None:
    """Names a new and a stored file that may or may not hold the same traffic."""
    # A sum stands for more time than its stamp: until its file's next stamp would come. One stamp does not
    # say when that is. Sums that this job wrote bear their latest time, so they also reach back.
    stamps = """
        SELECT source, has_id, time, max(impressions) AS impressions, sum(copies) AS copies,
            time - lag(time) OVER (PARTITION BY source, has_id ORDER BY time) AS step
        FROM {0}_rows GROUP BY source, has_id, time
    """
    spans = f"""(
        SELECT source, name, has_id, max(impressions) > 1 AS is_summed, sum(copies) AS rows,
            is_summed AND bool_or(time % {HOUR_MICROS // 4} > 0) AS is_summed_by_period,
            if(is_summed_by_period, min(time) // {PERIOD} * {PERIOD}, min(time)) AS first,
            max(time) + if(is_summed, coalesce(min(step), {DAY_MICROS}) - 1, 0) AS last
        FROM ({stamps}) JOIN {{0}}_sources USING (source) GROUP BY source, name, has_id
    )"""
    # Naming a stored file beside a new one says that they differ, unless most of their rows are the same.
    found = work.run(f"""
        SELECT new.name, old.name FROM {spans.format("new")} AS new
        JOIN {spans.format("old")} AS old ON new.first <= old.last AND old.first <= new.last
        LEFT JOIN common ON common.source = new.source AND common.old_source = old.source
        WHERE NOT (new.has_id AND old.has_id)
            AND (new.source, old.source) NOT IN (FROM same_traffic)
            AND (old.source NOT IN (SELECT source FROM new_sources UNION SELECT old_source FROM same_traffic)
                OR common.rows > least(new.rows, old.rows) / 2)
            AND (new.is_summed OR old.is_summed OR new.name = old.name OR (new.source, old.source) IN (
                SELECT new_rows.source, old_rows.source FROM new_rows JOIN old_rows USING (ads)
                WHERE new_rows.time // {MICROSECONDS} = old_rows.time // {MICROSECONDS}
                    AND NOT (new_rows.has_id AND old_rows.has_id)))
        ORDER BY ALL LIMIT 1
    """).fetchone()
    return "without request ids, {} may repeat what is stored from {}".format(*found) if found else None


def find_doubt_within_run(work: Workspace) -> str | None:
    """Names two new files of which one has most of the other's unseen rows, for the time that it covers."""
    # Each row is compared only with the longest file that has it, or pairs would be quadratic.
    # Other traffic has a file's frequent rows too, so short of all, only those that it has once are evidence.
    found = work.run(f"""
        WITH unseen AS (FROM new_rows JOIN new_spans USING (source) WHERE NOT has_id),
        shared AS (
            SELECT time, content, arg_max(source, (rows, source)) AS source,
                arg_max(copies, (rows, source)) AS held
            FROM unseen GROUP BY time, content HAVING count(*) > 1),
        overlapping AS (
            SELECT unseen.source AS part, shared.source, sum(least(copies, held)) AS common,
                count(*) FILTER (copies = 1 AND held = 1) AS common_rare
            FROM unseen JOIN shared USING (time, content) WHERE unseen.source <> shared.source GROUP BY ALL)
        SELECT min(unseen.name), whole.name
        FROM overlapping JOIN new_spans AS whole USING (source)
        JOIN unseen ON unseen.source = part AND time BETWEEN whole.first AND whole.last
        GROUP BY part, whole.source, whole.name, common, common_rare
        HAVING sum(copies) = common
            OR common_rare >= greatest({MIN_SHARED} * count(*) FILTER (copies = 1), {MIN_SHARED_ROWS})
        ORDER BY ALL LIMIT 1
    """).fetchone()
    return "without request ids, {} may repeat a part of {}".format(*found) if found else None


def refuse_overlapping_files(work: Workspace, fingerprints: str, names: dict[int, str]) -> None:
    """For a run that writes one file. Takes SQL for its `FINGERPRINTS`, and the files' names by number."""
    if not has_concurrent_files(work, fingerprints):
        return
    work.database.register("names", pa.table({"source": list(names), "name": list(names.values())}))
    work.run(f"""
        CREATE TABLE new_rows AS
        SELECT source, time, content, false AS has_id, count(*) AS copies FROM ({fingerprints}) GROUP BY ALL;

        CREATE TABLE new_spans AS
        SELECT source, name, min(time) AS first, max(time) AS last, sum(copies) AS rows
        FROM new_rows JOIN names USING (source) GROUP BY ALL
    """)
    doubt = find_doubt_within_run(work)
    if doubt:
        raise CypError(f"Cannot tell what to count: {doubt}. Leave one out, or pass --add to count both.")
    work.run("DROP TABLE new_rows")
