"""Finds files whose rows have no request_id and cover the same traffic, as two exports of a week may."""

from cyp_model.errors import CypError
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, identifiers

# Of the rows that one file has once, a file of other traffic has at most 1/e once too, whatever their rates.
MIN_SHARED = 0.75
MIN_SHARED_ROWS = 10
MAX_HOLDERS = 32  # A row that more files have is a common one, and comparing them would be quadratic.
WITHOUT_IDS = "per_list WHERE request_id IS NULL AND fault IS NULL AND impressions > 0"
STAMP = "coalesce(time, 0)"


def count_once(work: Workspace, survey: Survey) -> None:
    """Takes out of the view `per_list` the rows that another file has too, with a notice.

    Two files overlap if most rows are the same in the time that both cover. If there each also has rows
    that the other lacks, neither can be trusted to be whole, and the log is refused.
    """
    if len(work.files) < 2 or "per_list" not in survey.shapes:
        return
    if not has_concurrent_files(work, f"SELECT file AS source, time FROM {WITHOUT_IDS}"):
        return
    said = identifiers(
        ["time", *work.setting, "ads", "clicks", "impressions", *survey.list_details(work.options)]
    )
    work.run(f"""
        CREATE TABLE fingerprints AS
        SELECT file, record, {STAMP} AS stamp, hash({said}) AS content FROM {WITHOUT_IDS};
        CREATE TABLE contents AS
        SELECT file, stamp, content, count(*) AS copies FROM fingerprints GROUP BY ALL
    """)
    pairs = _overlapping_files(work)
    if not pairs:
        return
    work.run("CREATE TABLE repeated (file INTEGER, record BIGINT)")
    for one, other in pairs:
        _note_repeats(work, one, other)
    (rows,) = work.one("SELECT count(DISTINCT (file, record)) FROM repeated")
    if not rows:
        return
    work.run("""
        ALTER VIEW per_list RENAME TO every_list;
        CREATE VIEW per_list AS FROM every_list ANTI JOIN repeated USING (file, record)
    """)
    work.counts["repeated_events"] += rows
    names = " and ".join(work.files[number].name for number in pairs[0])
    work.options.warn(f"Rows that are in two files, counted once: {rows:,} ({names} overlap)")


def has_concurrent_files(work: Workspace, rows: str) -> bool:
    """Whether two files cover the same time. `rows` is SQL for each row's `source` and `time`."""
    before = "ORDER BY first ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    return work.has_rows(f"""
        FROM (SELECT min({STAMP}) AS first, max({STAMP}) AS last FROM ({rows}) GROUP BY source)
        QUALIFY first <= max(last) OVER ({before})
    """)


def _overlapping_files(work: Workspace) -> list[tuple[int, int]]:
    """Pairs of the files' numbers."""
    singles = "SELECT sum(rows) FROM stamps WHERE file = pairs.{} AND stamp BETWEEN first AND last"
    return work.run(f"""
        WITH shared AS (
            FROM contents WHERE copies = 1
            QUALIFY count(*) OVER (PARTITION BY content) BETWEEN 2 AND {MAX_HOLDERS}),
        stamps AS (SELECT file, stamp, count(*) AS rows FROM contents WHERE copies = 1 GROUP BY ALL),
        pairs AS (
            SELECT one.file AS one, other.file AS other, min(one.stamp) AS first, max(one.stamp) AS last,
                count(*) AS common
            FROM shared AS one JOIN shared AS other ON one.content = other.content AND one.file < other.file
            GROUP BY ALL HAVING common >= {MIN_SHARED_ROWS})
        SELECT one, other FROM pairs
        WHERE common >= {MIN_SHARED} * least(({singles.format("one")}), ({singles.format("other")}))
        ORDER BY ALL
    """).fetchall()


def _note_repeats(work: Workspace, one: int, other: int) -> None:
    """Adds to `repeated` the rows of whichever file the other holds whole, for the time that both cover."""
    first, last = work.one(f"""
        SELECT max(first), min(last) FROM (
            SELECT min(stamp) AS first, max(stamp) AS last FROM contents
            WHERE file IN {[one, other]} GROUP BY file)
    """)
    rows = f"FROM fingerprints WHERE file = {{}} AND stamp BETWEEN {first} AND {last}"
    for part, whole in ((other, one), (one, other)):
        if not work.has_rows(
            f"SELECT content {rows.format(part)} EXCEPT ALL SELECT content {rows.format(whole)}"
        ):
            work.run(f"INSERT INTO repeated SELECT file, record {rows.format(part)}")
            return
    if not work.options.trust_log:
        raise CypError(
            f"{work.files[one].name} and {work.files[other].name} have mostly the same rows for the time "
            "that both cover, and no request ids to match them by. "
            "Leave one out, or pass --trust-log to count both."
        )
