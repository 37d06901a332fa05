"""From a run's parsed rows to drafts of state files."""

import re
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
from cyp_trainer.reading.grouping.impressions import gather
from cyp_trainer.reading.grouping.requests import PERIOD, STRAY_CLICK, Grouping
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, identifiers, literal, window

REQUESTS_TABLE = "FROM duckdb_tables() WHERE table_name = 'requests'"  # `gather` makes it if a row has an id.
IS_STRAY = f"fault IS NOT DISTINCT FROM {literal(STRAY_CLICK)}"  # Here it waits for its list.


@dataclass(frozen=True)
class Drafter:
    """Runs where the rows are: on this machine, or in each of Spark's tasks."""

    drafts: Path
    sources: dict[int, int]  # by the file's number
    add: bool

    def __call__(self, work: Workspace, survey: Survey) -> tuple[FolderState, str | None]:
        """Returns the drafts, and SQL for the bad rows if there are any."""
        wanted = window(work.options, last_time="last_time")
        faulty = gather(work, survey, Grouping(wanted, keeps_ids=True), ["file"])
        lists = with_prefixes(work, "impressions", work.options.logged_features)
        blank = [name for name in work.setting if name not in survey.columns]
        work.run(f"""
            CREATE TABLE file_sources AS
            SELECT unnest({list(self.sources)}) AS file, unnest({list(self.sources.values())}) AS source;
            CREATE VIEW decoded AS SELECT COLUMNS(lambda name: name NOT IN {blank}::VARCHAR[]) FROM {lists}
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
        work.run("ALTER TABLE requests RENAME TO all_requests")
        _number_lists(work)
        work.run(f"""
            CREATE VIEW numbered_requests AS
            SELECT day, kept_id::VARCHAR AS request_id, time, nullif(last_time, time) AS last_time,
                source, list, NULL::BIGINT AS joins, {self._is_a_click(work, survey)} AS is_late
            FROM numbered JOIN file_sources USING (file)
        """)
        lists = self._write_lists(work, "singles", "good_requests WHERE is_single")
        lists |= self._write_lists(work, "lists", "good_requests WHERE number IN (SELECT list FROM numbers)")
        wanted = f"WHERE {window(work.options)}"
        days = days_in(work, f"dated_requests {wanted}")
        drafted = write_state(work, "requests", f"FROM numbered_requests {wanted}", self.drafts, days)
        drafted |= lists.on(days)
        drafted |= self._write_overnight_clicks(work, lists)
        work.run(f"CREATE OR REPLACE VIEW requests AS FROM all_requests WHERE NOT ({IS_STRAY})")
        return drafted

    def _write_lists(self, work: Workspace, kind: str, requests: str) -> FolderState:
        """Turning codes back into text is the slow step, so it is done only for one request of each list.

        For that while they stand in for `requests`, which `decoded` reads, with their numbers for ids.
        """
        work.run(f"""
            CREATE OR REPLACE VIEW requests AS
            SELECT * REPLACE (number AS kept_id, NULL AS fault) FROM {requests}
        """)
        lists = f"""
            SELECT *, request_id::BIGINT AS list, time AS shown_at, {day_of("time")} AS day
            FROM decoded WHERE request_id IS NOT NULL
        """
        return write_state(work, kind, lists, self.drafts, days_in(work, requests))

    def _is_a_click(self, work: Workspace, survey: Survey) -> str:
        """In a run of nothing but clicks, one on the first position waits for its list, as any other does."""
        if survey.counts["unclicked"] or work.options.trust_log:
            return IS_STRAY
        return "shown > 0 AND shown & 1 = 0" if self.add else "shown > 0"

    def _write_overnight_clicks(self, work: Workspace, lists: FolderState) -> FolderState:
        """Clicks after midnight are kept on the next day too, to outlive a correction of their own."""
        is_overnight = f"{day_of('last_time')} = day + 1"
        if not work.has_rows(f"FROM dated_requests WHERE {is_overnight}"):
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


def _number_lists(work: Workspace) -> None:
    """Makes the view `numbered`: the good requests, with the `number` of the first like them as `list`.

    It compares the columns in which the reader keeps a request's codes, words and values.
    """
    table = work.database.table("all_requests")
    codes = [name for name in table.columns if re.fullmatch(r"(setting|ad)_\d+", name)]
    values = [f"list_max({name})" for name in table.columns if re.fullmatch(r"value_\d+", name)]
    words = [name for name in table.columns if re.fullmatch(r"word_\d+", name)]
    # The words say all of a list, unless the requests carry lists of values or a depth.
    if "depth" in table.columns or any(kind.id == "list" for kind in table.types):
        words = ["number"]
    keys = ", ".join(["day", "given_total", *words])
    work.run(f"""
        CREATE VIEW dated_requests AS
        SELECT *, {first_list_number()} + rowid AS number, {day_of("time")} AS day,
            coalesce(total, -1) AS given_total,
            hash(time // {PERIOD}, {", ".join(codes + values)}) AS likeness
        FROM all_requests WHERE fault IS NULL OR {IS_STRAY};

        CREATE TABLE repeated_lists AS
        SELECT likeness FROM dated_requests GROUP BY likeness HAVING count(*) > 1;

        CREATE VIEW good_requests AS
        SELECT *, likeness NOT IN (FROM repeated_lists) AND {window(work.options)} IS TRUE AS is_single
        FROM dated_requests;

        CREATE TABLE numbers AS
        SELECT {keys}, min(number) AS list FROM good_requests WHERE NOT is_single GROUP BY ALL;

        CREATE VIEW numbered AS
        SELECT *, number AS list FROM good_requests WHERE is_single
        UNION ALL BY NAME FROM (FROM good_requests WHERE NOT is_single) JOIN numbers USING ({keys})
    """)
