"""From a run's parsed rows to drafts of state files."""

from dataclasses import dataclass
from pathlib import Path

from cyp_trainer.aggregation.days import day_of
from cyp_trainer.aggregation.list_columns import columns_of, places, with_prefixes
from cyp_trainer.aggregation.state import (
    KEY,
    FolderState,
    days_in,
    first_list_number,
    write_rows,
    write_state,
)
from cyp_trainer.reading.impressions import gather, window
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.requests import STRAY_CLICK, Grouping
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.workspace import Workspace, identifiers, literal

REQUESTS_TABLE = "FROM duckdb_tables() WHERE table_name = 'requests'"  # `gather` makes it if a row has an id.
IS_STRAY = f"fault IS NOT DISTINCT FROM {literal(STRAY_CLICK)}"  # Here it waits for its list.
MAX_DISTINCT_SHARE = 0.7  # With more distinct lists, finding the equal ones costs more than it saves.


@dataclass(frozen=True)
class Drafter:
    """Runs where the rows are: on this machine, or in each of Spark's tasks."""

    drafts: Path
    sources: dict[int, int]  # by the file's number
    add: bool

    def __call__(self, work: Workspace, survey: Survey) -> tuple[FolderState, str | None]:
        """Returns the drafts, and SQL for the bad rows if there are any."""
        wanted = window(work.options, since_of="last_time")
        faulty = gather(work, survey, Grouping(wanted, keeps_ids=True), ["file"])
        work.run(f"""
            CREATE TABLE file_sources AS
            SELECT unnest({list(self.sources)}) AS file, unnest({list(self.sources.values())}) AS source;
            CREATE VIEW decoded AS FROM {with_prefixes(work, "impressions", work.options.logged_features)}
        """)
        drafted = FolderState()
        if work.has_rows(REQUESTS_TABLE):
            drafted |= self._write_requests(work, survey)
        if "per_list" in survey.shapes:
            without_ids = """
                SELECT * REPLACE (NULL AS last_time), NULL AS joins, false AS is_late
                FROM decoded JOIN file_sources USING (file) WHERE request_id IS NULL
            """
            drafted |= write_rows(work, without_ids, self.drafts)
        return drafted, faulty

    def _write_requests(self, work: Workspace, survey: Survey) -> FolderState:
        """Turning codes back into text is the slow step, so it is done once for each distinct list.

        For that while, `requests`, which `decoded` reads, has one request of each, with the list's number
        for an id.
        """
        first = first_list_number()
        work.run(f"""
            ALTER TABLE requests RENAME TO all_requests;
            CREATE VIEW good_requests AS
            SELECT *, {first} + rowid AS number, {day_of("time")} AS day
            FROM all_requests WHERE fault IS NULL OR {IS_STRAY}
        """)
        numbered, distinct = _number_lists(work)
        work.run(f"""
            CREATE VIEW requests AS SELECT * REPLACE (number AS kept_id, NULL AS fault) FROM {distinct};
            CREATE VIEW numbered_requests AS
            SELECT day, kept_id::VARCHAR AS request_id, time, nullif(last_time, time) AS last_time,
                source, list, NULL::BIGINT AS joins, {self._is_a_click(work, survey)} AS is_late
            FROM {numbered} JOIN file_sources USING (file)
        """)
        with_days = f"SELECT *, request_id::BIGINT AS list, {day_of('time')} AS day FROM decoded"
        lists = write_state(
            work,
            "lists",
            f"{with_days} WHERE request_id IS NOT NULL",
            self.drafts,
            days_in(work, "good_requests"),
        )
        wanted = f"WHERE {window(work.options)}"
        days = days_in(work, f"good_requests {wanted}")
        drafted = write_state(work, "requests", f"FROM numbered_requests {wanted}", self.drafts, days)
        drafted |= lists.on(days)
        drafted |= self._write_overnight_clicks(work, lists)
        work.run(f"""
            DROP VIEW requests;
            CREATE VIEW requests AS FROM all_requests WHERE NOT ({IS_STRAY})
        """)
        return drafted

    def _is_a_click(self, work: Workspace, survey: Survey) -> str:
        """In a run of nothing but clicks, one on the first position waits for its list, as any other does."""
        if survey.counts["unclicked"] or work.options.trust_log:
            return IS_STRAY
        return "shown > 0 AND shown & 1 = 0" if self.add else "shown > 0"

    def _write_overnight_clicks(self, work: Workspace, lists: FolderState) -> FolderState:
        """Clicks after midnight are kept on the next day too, to outlive a correction of their own."""
        is_overnight = f"{day_of('last_time')} = day + 1"
        if not work.has_rows(f"FROM good_requests WHERE {is_overnight}"):
            return FolderState()
        columns = columns_of(work, lists.lists(work))
        by_ad = {name: name for name in ("ads", *CONVERSIONS) if name in columns}
        by_ad["positions"] = places(columns)
        picked = ", ".join(f"list_select({sql}, picks) AS {name}" for name, sql in by_ad.items())
        clicks = f"""
            SELECT request_id, last_time AS time, NULL AS last_time, source, {KEY} AS joins, true AS is_late,
                {identifiers(work.setting)}, {picked}, list_filter(clicks, lambda n: n > 0) AS clicks,
                impressions
            FROM (
                SELECT *, list_filter(range(1, len(ads) + 1),
                    lambda n: len(clicks) < len(ads) OR clicks[n] > 0) AS picks
                FROM (FROM numbered_requests WHERE {is_overnight}) JOIN {lists.lists(work)} USING (list)
                WHERE list_sum(clicks) > 0)
        """
        return write_rows(work, clicks, self.drafts)


def _number_lists(work: Workspace) -> tuple[str, str]:
    """SQL for the good requests with the number `list`, and for one request of each list."""
    requests = work.database.sql("FROM good_requests")
    words = ", ".join(name for name in requests.columns if name.startswith("word_"))
    # The words say all of a list, unless the requests carry lists of values or a depth.
    if "depth" not in requests.columns and not any(kind.id == "list" for kind in requests.types):
        (share,) = work.one(
            f"SELECT approx_count_distinct(hash({words})) / (count(*) + 1) FROM good_requests"
        )
        if share < MAX_DISTINCT_SHARE:
            keyed = "(SELECT *, coalesce(total, -1) AS given_total FROM good_requests)"
            keys = f"day, given_total, {words}"
            work.run(f"CREATE TABLE numbers AS SELECT {keys}, min(number) AS list FROM {keyed} GROUP BY ALL")
            return f"{keyed} JOIN numbers USING ({keys})", "good_requests SEMI JOIN numbers ON number = list"
    return "(SELECT *, number AS list FROM good_requests)", "good_requests"
