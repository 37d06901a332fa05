"""All the files' parsed rows, as a view for each shape: `per_ad` and `per_list`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH
from cyp_trainer.reading import faults
from cyp_trainer.reading.columns import LOG, has_row_per_ad
from cyp_trainer.reading.parsing import parse
from cyp_trainer.reading.sources import Table
from cyp_trainer.reading.tables import open_tables
from cyp_trainer.reading.times import HOUR
from cyp_trainer.reading.workspace import Workspace

CAP = "impressions * CASE WHEN len(clicks) = 1 THEN len(ads) ELSE 1 END"  # of one entry in `clicks`
CLICKS_ONLY = (
    "Every impression in the log was clicked, so it looks like an export of clicks only. "
    "Export the impressions that had no click too."
)
NOTHING_LEFT = "No impressions are left to read. Check --since, --until and any skipped rows."
LIKE_IMPRESSIONS = re.compile(
    r"(?i)(n|num|total)?[ _]?(imps?|imprs?|impressions?|views|shows|count)\.?([ _]?count)?"
)
# A row's depth, whether it shows an ad going unclicked, its clicks past the cap, and whether it has an id.
TRAITS = {
    "per_ad": "position, clicks = 0, greatest(clicks - 1, 0), true",
    "per_list": f"""len(ads), list_sum(clicks) < impressions * len(ads),
        list_sum(list_transform(clicks, lambda n: greatest(n - {CAP}, 0))), request_id IS NOT NULL""",
}


@dataclass
class Survey:
    """What one pass over the rows shows. Surveys of parts of a log add up."""

    shapes: set[str] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)  # those that any file has
    counts: Counter[str] = field(default_factory=Counter)
    deepest: Counter[str] = field(default_factory=Counter)  # by shape
    # Rows that show an ad going unclicked, by file and hour since the epoch.
    unclicked: Counter[tuple[int, int | None]] = field(default_factory=Counter)

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.shapes | other.shapes,
            self.columns | other.columns,
            self.counts + other.counts,
            self.deepest | other.deepest,
            self.unclicked + other.unclicked,
        )

    @property
    def first_position(self) -> int:
        """A stray 0 among positions that count from 1 is a bad row, not a change of custom."""
        return 0 if self.counts["per_ad 0"] > self.counts["per_ad 1"] / 2 else 1

    @property
    def depth(self) -> int:
        deepest = max(self.deepest["per_list"], self.deepest["per_ad"] + 1 - self.first_position)
        return min(max(deepest, 1), MAX_DEPTH)


def open_rows(work: Workspace, tables: Iterable[Table], extras: Collection[str] = ()) -> Survey:
    """Makes the views. The survey has only their shapes and columns so far."""
    parts: dict[str, list[str]] = {}
    columns: set[str] = set()
    for table in tables:
        shape = "per_ad" if has_row_per_ad(table.types) else "per_list"
        columns |= set(table.types)
        sql = parse(work, table, extras)
        work.distinct = {} if parts else table.distinct
        sources = parts.setdefault(shape, [])
        if table.staged is None:
            sources.append(sql)
            continue
        # Text is parsed once and kept. Parquet is quicker to read again.
        if f"FROM {shape}_text" in sources:
            work.run(f"INSERT INTO {shape}_text {sql}")
        else:
            work.run(f"CREATE TABLE {shape}_text AS {sql}")
            sources.append(f"FROM {shape}_text")
        work.run(f"DROP TABLE {table.staged}")
    for shape, sources in parts.items():
        work.run(f"CREATE VIEW {shape} AS {' UNION ALL '.join(f'({sql})' for sql in sources)}")
    return Survey(set(parts), columns)


def open_log(work: Workspace, extras: Collection[str] = ()) -> Survey:
    return survey_rows(work, open_rows(work, open_tables(work, LOG), extras))


def survey_rows(work: Workspace, survey: Survey) -> Survey:
    """Completes the survey. Unless they are to be skipped, bad rows stop the run here."""
    for shape in survey.shapes:
        kinds = f"SELECT file, time // {HOUR}, fault IS NOT NULL, {TRAITS[shape]}, count(*) FROM {shape}"
        found = work.run(f"{kinds} GROUP BY ALL").fetchall()
        for file, hour, is_bad, depth, is_unclicked, excess, has_id, rows in found:
            survey.counts["rows"] += rows
            if is_bad:
                survey.counts["bad_rows"] += rows
                continue
            survey.counts["capped_clicks"] += (excess or 0) * rows
            survey.counts["in_requests"] += has_id * rows
            survey.counts[f"{shape} {depth}"] += rows
            survey.deepest[shape] = max(survey.deepest[shape], depth)
            if is_unclicked:
                survey.unclicked[file, hour] += rows
    if survey.counts["bad_rows"] and not work.options.skip_bad_rows:
        faults.report(work, bad_rows(survey.shapes))
    return survey


def bad_rows(shapes: Collection[str], where: str = "fault IS NOT NULL", fault: str = "fault") -> str:
    """As `faults.report` takes them."""
    shown = {"per_ad": "position, ad_id", "per_list": "ads::VARCHAR"}
    return " UNION ALL ".join(
        f"""SELECT file, record, {fault} AS fault,
            concat_ws(',', request_id::VARCHAR, query, {shown[shape]}) AS content
        FROM {shape} WHERE {where}"""
        for shape in sorted(shapes)
    )


def check(work: Workspace, survey: Survey) -> None:
    if not survey.counts["rows"]:
        names = ", ".join(file.name for file in list(work.files.values())[:3]) or "The log"
        raise CypError(f"{names}: there are no rows. Name a log that has some.")
    counts = survey.counts
    is_uncounted = "impressions" not in survey.columns and not counts["in_requests"]
    theirs = min(filter(LIKE_IMPRESSIONS.fullmatch, work.ignored_columns), default=None)
    # A few more clicks than impressions are double clicks.
    if is_uncounted and (theirs or counts["capped_clicks"] > min(counts["rows"], 20 + counts["rows"] / 10)):
        raise CypError(
            "The clicks look like sums, but with no impressions column each row is one impression. "
            f"Add it, or name it with --column impressions={theirs or 'THEIRS'}."
        )
    if "time" not in survey.columns and (work.options.since, work.options.until) != (None, None):
        raise CypError("--since and --until need a time column. Name it with --column time=THEIRS.")


def refuse_clicks_only(survey: Survey) -> None:
    """Such an export also has gaps in its positions, so this comes before the check for those."""
    if survey.deepest.total() + survey.counts["per_ad 0"] and not survey.unclicked:
        raise CypError(CLICKS_ONLY)


def tally(work: Workspace, survey: Survey) -> dict[str, Any]:
    """What was read, for a summary. It holds no user's text."""
    counts = work.counts + survey.counts
    return {
        "columns": sorted(survey.columns),
        "ignored_columns": sorted(work.ignored_columns),
        "skipped_rows": dict(sorted(work.skipped.items())),
        **{name: counts[name] for name in ("rows", "repeated_events", "capped_clicks", "total_rows")},
    }
