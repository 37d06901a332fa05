"""From a run's parsed rows to drafts of state files."""

from dataclasses import dataclass
from pathlib import Path

from cyp_trainer.aggregation.days import day_of
from cyp_trainer.aggregation.state import (
    KEY,
    FolderState,
    first_list_number,
    setting_struct,
    write_rows,
    write_state,
)
from cyp_trainer.reading.impressions import gather, window
from cyp_trainer.reading.requests import ALL_CLICKED, HAS_GAP, Grouping
from cyp_trainer.reading.reused_ids import NEAR
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.values import DAY
from cyp_trainer.reading.workspace import Workspace

REQUESTS_TABLE = "FROM duckdb_tables() WHERE table_name = 'requests'"  # `gather` makes it if a row has an id.


@dataclass(frozen=True)
class Drafter:
    """Runs where the rows are: on this machine, or in each of Spark's tasks."""

    drafts: Path
    stored: FolderState
    sources: dict[int, int]  # by the file's number
    only_clicks: bool  # Then a click on the first position waits for its list, as any other does.

    def __call__(self, work: Workspace, survey: Survey) -> tuple[FolderState, str | None]:
        """Returns the drafts, and SQL for the bad rows if there are any."""
        faulty = self._gather(work, survey)
        work.run(f"""
            CREATE TABLE file_sources AS
            SELECT unnest({list(self.sources)}) AS file, unnest({list(self.sources.values())}) AS source;
            CREATE VIEW decoded AS
            SELECT request_id, time, file, {setting_struct(work)} AS setting, ads, clicks, impressions
            FROM impressions
        """)
        drafted = FolderState()
        if work.has_rows(REQUESTS_TABLE):
            drafted |= self._write_requests(work)
        if "per_list" in survey.shapes:
            without_ids = """
                SELECT *, NULL AS last_time, NULL AS joins, false AS is_late
                FROM decoded JOIN file_sources USING (file) WHERE request_id IS NULL
            """
            drafted |= write_rows(work, without_ids, self.drafts)
        return drafted, faulty

    def _gather(self, work: Workspace, survey: Survey) -> str | None:
        """A request may lack positions if the rest of it is stored, or may come in another run's files."""
        at_midnight = f"time % {DAY} NOT BETWEEN {NEAR} AND {DAY - NEAR}"
        may_have_gap = f"coalesce({ALL_CLICKED} OR {at_midnight}, false)"
        wanted = window(work.options, since_of="last_time")
        counts = work.counts.copy()
        faulty = gather(work, survey, Grouping(wanted, True, may_have_gap), ["file"])
        if not (faulty and work.has_rows(REQUESTS_TABLE)):
            return faulty
        work.run(f"""
            CREATE TABLE stored_ids AS SELECT request_id FROM {self.stored.requests()}
            WHERE request_id IN (SELECT kept_id::VARCHAR FROM requests WHERE fault IS NOT NULL AND {HAS_GAP})
        """)
        if not work.has_rows("FROM stored_ids"):
            return faulty
        work.counts = counts
        may_have_gap += " OR request_id::VARCHAR IN (FROM stored_ids)"
        return gather(work, survey, Grouping(wanted, True, may_have_gap), ["file"])

    def _write_requests(self, work: Workspace) -> FolderState:
        self._number_lists(work)
        wanted = f"FROM numbered_requests WHERE {window(work.options)}"
        requests = write_state(work, "requests", wanted, self.drafts)
        lists = write_state(work, "lists", "FROM numbered_lists", self.drafts)
        drafted = requests | lists.on(requests.days)
        # Clicks after midnight are kept on the next day too, so that they outlive a correction of this one.
        is_overnight = f"{day_of('last_time')} = {day_of('time')} + 1"
        if work.has_rows(f"FROM good_requests WHERE {is_overnight}"):
            clicked_ads = "list_transform(ads, lambda ad, n: if(clicks[n] > 0, ad, NULL))"
            late_clicks = f"""
                SELECT request_id, last_time AS time, NULL AS last_time, source, {KEY} AS joins,
                    true AS is_late, setting, clicks, impressions,
                    if(len(clicks) < len(ads), ads, {clicked_ads}) AS ads
                FROM (FROM numbered_requests WHERE {is_overnight}) JOIN {lists.lists(work)} USING (list)
                WHERE list_sum(clicks) > 0
            """
            drafted |= write_rows(work, late_clicks, self.drafts)
        return drafted

    def _number_lists(self, work: Workspace) -> None:
        """Makes the views `numbered_requests` and `numbered_lists`.

        Turning codes back into text is the slow step, so it is done once for each distinct list: the table
        `requests`, which `decoded` reads, is cut to one request of each, whose id is the list's number.
        """
        first = first_list_number()
        words = work.arrow("SELECT COLUMNS('^word_') FROM requests LIMIT 0").column_names
        same_list = ", ".join(["day", "list_total", *words])
        work.run(f"""
            ALTER TABLE requests RENAME TO all_requests;

            CREATE VIEW good_requests AS
            SELECT *, rowid AS row, {day_of("time")} AS day, coalesce(total, -1) AS list_total
            FROM all_requests WHERE fault IS NULL;

            CREATE TABLE numbers AS
            SELECT {same_list}, {first} + min(row) AS list FROM good_requests GROUP BY ALL;

            CREATE TABLE requests AS
            SELECT * REPLACE (({first} + rowid)::VARCHAR AS kept_id) FROM all_requests
            WHERE rowid IN (SELECT list - {first} FROM numbers)
            UNION ALL FROM all_requests WHERE fault IS NOT NULL;

            CREATE VIEW numbered_requests AS
            SELECT day, kept_id::VARCHAR AS request_id, time, nullif(last_time, time) AS last_time,
                source, list, NULL::BIGINT AS joins, {self.only_clicks} AND shown > 0 AS is_late
            FROM good_requests JOIN numbers USING ({same_list}) JOIN file_sources USING (file);

            CREATE VIEW numbered_lists AS
            SELECT *, request_id::BIGINT AS list, {day_of("time")} AS day
            FROM decoded WHERE request_id IS NOT NULL
        """)
