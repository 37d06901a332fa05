"""All the files' parsed rows, as a view for each shape, and whether they are plausible as a click log."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from cyp_model.errors import CypError
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.cells import mapping
from cyp_trainer.reading.cells.formats import Cells
from cyp_trainer.reading.columns import log_layout, shape_of
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import ad_tables, event_tables, spreading
from cyp_trainer.reading.parsing.parser import parse_log
from cyp_trainer.reading.workspace import Workspace

CAP = "impressions * CASE WHEN len(clicks) = 1 THEN len(ads) ELSE 1 END"  # of one entry in `clicks`
CLICKS_ONLY = (
    "Every impression in the log was clicked, so it looks like an export of clicks only. "
    "Export the impressions that had no click too, or pass --trust-log."
)
NOTHING_LEFT = "No impressions are left to read. Check --since, --until and any skipped rows."
LIKE_IMPRESSIONS = re.compile(
    r"(?i)(n|num|total)?[ _]?(imps?|imprs?|impressions?|views|shows|count)\.?([ _]?count)?"
)
LIKE_REQUEST_ID = re.compile(r"(?i)(request|req|search|srch|auction|page[ _]?view)[ _]?id")
OF_OTHER_SHAPES = {
    "per_list": {"ad_id", "position"},
    "per_ad": {"positions", "depth"},
    "lone_ad": {"positions"},
}
MIN_MISSED_ROWS = 10  # Where ten rows without clicks are expected, one log in 20,000 has none by chance.
MIN_SHARE_FOUND = 0.05  # of those expected
TALLIED = (
    "rows",
    "repeated_events",
    "capped_clicks",
    "total_rows",
    "reused_ids",
    "undated_rows",
    "cut_texts",
    "cut_slots",
)
JOIN_TALLIES = (*event_tables.TALLIED, "slots_without_snapshot")
# A row's depth and last position, whether it shows an ad going unclicked, its clicks past the cap, and
# whether it has an id. Last come its clicks, up to 3, or NULL for a clicked single impression, which tells
# nothing of missing rows.
TRAITS = {
    "per_ad": "position, position, clicks = 0, greatest(clicks - 1, 0), true, if(clicks = 0, 0, NULL)",
    "per_list": f"""len(ads), coalesce(positions[-1], len(ads)),
        list_sum(clicks) < impressions * len(ads),
        list_sum(list_transform(clicks, lambda n: greatest(n - {CAP}, 0))), request_id IS NOT NULL,
        if(len(ads) > 0 AND impressions > least(list_sum(clicks), 1), least(list_sum(clicks), 3), NULL)""",
}


@dataclass
class Survey:
    """What one pass over the rows shows. Surveys of parts of a log add up."""

    shapes: set[str] = field(default_factory=set)  # the views that exist: `per_ad`, `per_list` or both
    columns: set[str] = field(default_factory=set)  # those that any file has
    counts: Counter[str] = field(default_factory=Counter)
    deepest: Counter[str] = field(default_factory=Counter)  # by shape, and `listed` for positions in lists
    # Features that a row per list gives once, and that a response's log row has under `ad_features`.
    of_requests: set[str] = field(default_factory=set)
    of_ads: set[str] = field(default_factory=set)
    counts_from_zero: bool = False  # as the log's other files have shown

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.shapes | other.shapes,
            self.columns | other.columns,
            self.counts + other.counts,
            self.deepest | other.deepest,
            self.of_requests | other.of_requests,
            self.of_ads | other.of_ads,
        )

    @property
    def first_position(self) -> int:
        if self.counts_from_zero:
            return 0
        return spreading.first_position(self.counts["per_ad 0"], self.counts["per_ad 1"])

    @property
    def page_position(self) -> str:
        """SQL for the position of a row of `per_ad`, counted from 1."""
        return f"position + {1 - self.first_position}"

    @property
    def all_have_ids(self) -> bool:
        """Whether every good row has a request_id."""
        return self.counts["in_requests"] + self.counts["bad_rows"] == self.counts["rows"]

    @property
    def slots(self) -> int:
        """How many shown ads the rows hold, repeats included."""
        per_ad = sum(rows for name, rows in self.counts.items() if name.startswith("per_ad "))
        depths = range(self.deepest["per_list"] + 1)
        return per_ad + sum(depth * self.counts[f"per_list {depth}"] for depth in depths)

    @property
    def last_position(self) -> int:
        """Counted from 1, among the rows that have a request_id."""
        return max(self.deepest["listed"], self.deepest["per_ad"] + 1 - self.first_position, 1)

    def list_details(self, options: ReadOptions) -> list[str]:
        """The columns of `per_list` that only some logs fill."""
        positions = ["positions"] if {"positions", "position"} & self.columns else []
        depth = ["depth"] if "depth" in self.columns else []
        return [*positions, *depth, *self.slot_values(options)]

    def slot_values(self, options: ReadOptions) -> list[str]:
        """The columns, besides its clicks, that go with each ad of a list."""
        features = [name for name in options.logged_features if name in self.columns]
        return [*features, *(CONVERSIONS if "conversions" in self.columns else ())]


def open_log(work: Workspace, extras: Collection[str] = ()) -> Survey:
    """Makes and surveys the views of the workspace's files."""
    return survey_rows(work, open_rows(work, event_tables.open_log_cells(work), extras))


def open_rows(
    work: Workspace, tables: Iterable[Cells], extras: Collection[str] = (), read_once: bool = False
) -> Survey:
    """Makes the views. The survey has only their shapes and columns so far."""
    parts: dict[str, list[str]] = {}
    survey = Survey()
    levels: dict[str, str] = {}
    snapshots = ad_tables.open_snapshots(work)
    for cells in tables:
        spreading.take_out_features(work, cells)
        levels |= {name: level for name, level in cells.levels.items() if level}
        survey.of_ads |= {name for name, level in cells.levels.items() if level == "slot"}
        shape = "per_ad" if shape_of(cells.types) == "per_ad" else "per_list"
        if shape_of(cells.types) == "per_list":
            survey.of_requests |= set(cells.types) & set(work.options.logged_features)
        if snapshots:
            survey.of_ads |= ad_tables.add_snapshots(work, cells, snapshots)
        survey.columns |= _used_columns(work, cells)
        sql = parse_log(work, cells, extras)
        if shape == "per_list":
            sql = f"SELECT *, {shape_of(cells.types) == 'lone_ad'} AS {spreading.IS_LONE} FROM ({sql})"
        work.distinct = {} if parts else cells.distinct
        sources = parts.setdefault(shape, [])
        if cells.staged is None or read_once:
            sources.append(sql)
            continue
        # Text is parsed once and kept. Parquet is quicker to read again.
        if f"FROM {shape}_text" in sources:
            work.run(f"INSERT INTO {shape}_text {sql}")
        else:
            work.run(f"CREATE TABLE {shape}_text AS {sql}")
            sources.append(f"FROM {shape}_text")
        work.run(f"DROP TABLE {cells.staged}")
    for shape, sources in parts.items():
        united = " UNION ALL ".join(f"({sql})" for sql in sources)
        if shape == "per_list":
            levels |= dict.fromkeys(survey.of_ads, "slot")
            united, by_ad = spreading.spread(work, united, survey.columns, levels)
            survey.of_requests -= by_ad
        work.run(f"CREATE VIEW {shape} AS {united}")
    survey.shapes = set(parts)
    return survey


def _used_columns(work: Workspace, cells: Cells) -> set[str]:
    """Those of another shape are noted as ignored."""
    unused = set(cells.types) & OF_OTHER_SHAPES[shape_of(cells.types)]
    work.ignored_columns |= unused
    return set(cells.types) - unused


def survey_rows(work: Workspace, survey: Survey) -> Survey:
    """Completes the survey. Unless they are to be skipped, bad rows stop the run here."""
    counts = survey.counts
    for shape in survey.shapes:
        kinds = f"SELECT time IS NULL, fault IS NOT NULL, {TRAITS[shape]}, count(*) FROM {shape}"
        found = work.run(f"{kinds} GROUP BY ALL").fetchall()
        for is_undated, is_bad, depth, last_position, is_unclicked, excess, has_id, clicks, rows in found:
            counts["rows"] += rows
            if is_bad:
                counts["bad_rows"] += rows
                continue
            counts["capped_clicks"] += (excess or 0) * rows
            counts["in_requests"] += has_id * rows
            counts["unclicked"] += bool(is_unclicked) * rows
            counts["undated_rows"] += is_undated * rows
            counts[f"{shape} {depth}"] += rows
            counts[f"{clicks} clicks"] += rows
            survey.deepest[shape] = max(survey.deepest[shape], depth)
            if shape == "per_list" and has_id:
                survey.deepest["listed"] = max(survey.deepest["listed"], last_position)
    if counts["bad_rows"] and not work.options.skip_bad_rows:
        bad_rows.report(work, faulty(survey.shapes))
    return survey


def faulty(shapes: Collection[str], joins: str = "", fault: str = "fault") -> str:
    """SQL for the rows whose `fault` is not NULL, as `bad_rows.report` takes them."""
    shown = {"per_ad": "position, ad_id", "per_list": "ads::VARCHAR"}
    return " UNION ALL ".join(
        f"""SELECT file, record, {fault} AS fault, content FROM (
            SELECT file, record, fault, request_id::VARCHAR AS request_id,
                concat_ws(',', request_id::VARCHAR, query, {shown[shape]}) AS content FROM {shape}
        ) {joins} WHERE {fault} IS NOT NULL"""
        for shape in sorted(shapes)
    )


def check(work: Workspace, survey: Survey) -> None:
    """Refuses a log that is empty, lacks times for the window, or whose counts are implausible."""
    if not survey.counts["rows"]:
        names = ", ".join(file.name for file in list(work.files.values())[:3]) or "The log"
        raise CypError(f"{names}: there are no rows. Name a log that has some.")
    mapping.report(work, log_layout(work.options))
    if "time" not in survey.columns and work.options.has_window:
        raise CypError("--since and --until need a time column. Name it with --column time=THEIRS.")
    if not work.options.trust_log:
        _refuse_uncounted_sums(work, survey)
        _refuse_clicked_rows_only(survey.counts)


def _refuse_uncounted_sums(work: Workspace, survey: Survey) -> None:
    counts = survey.counts
    if "impressions" in survey.columns or counts["in_requests"]:
        return
    theirs = min(filter(LIKE_IMPRESSIONS.fullmatch, work.ignored_columns), default=None)
    # A few more clicks than impressions are double clicks.
    if theirs or counts["capped_clicks"] > min(counts["rows"], 20 + counts["rows"] / 10):
        raise CypError(
            "The clicks look like sums, but with no impressions column each row is one impression. "
            f"Add it, or name it with --column impressions={theirs or 'THEIRS'}."
        )


def _refuse_clicked_rows_only(counts: Counter[str]) -> None:
    """Sums with one click and with two tell how many should have none, whatever their mix of rates.

    This is Chao's lower bound for unseen classes. It is near 0 for large sums, which all have many clicks.
    """
    ones = counts["1 clicks"]
    expected = min(ones * (ones - 1) / (2 * (counts["2 clicks"] + 1)), ones)
    if expected >= MIN_MISSED_ROWS and counts["0 clicks"] < MIN_SHARE_FOUND * expected:
        raise CypError(
            f"{ones:,} rows have exactly one click and {counts['0 clicks']:,} have none, so the log looks "
            "like a report that leaves out rows with no click. Export those rows too, or pass --trust-log."
        )


def refuse_clicks_only(work: Workspace, survey: Survey) -> None:
    """It is apart from `check`, because a folder of days takes a file of late clicks."""
    shows_ads = survey.deepest.total() + survey.counts["per_ad 0"] > 0
    if shows_ads and not survey.counts["unclicked"] and not work.options.trust_log:
        raise CypError(CLICKS_ONLY)


def notice_cut_slots(work: Workspace) -> None:
    if work.counts["cut_slots"]:
        limit = work.options.max_depth
        work.options.warn(f"Shown ads cut from lists of over {limit}: {work.counts['cut_slots']:,}")


def tally(work: Workspace, survey: Survey) -> dict[str, Any]:
    """What was read, for a summary, with notices of what a user may not expect. It holds no user's text."""
    counts = work.counts + survey.counts
    if "time" not in survey.columns:
        del counts["undated_rows"]
    if counts["undated_rows"]:
        left_out = f". --since and --until leave out their {counts['undated_impressions']:,} impressions."
        notice = f"Rows with no time: {counts['undated_rows']:,}"
        work.options.warn(notice + left_out if work.options.has_window else notice)
    if counts["reused_ids"]:
        work.options.warn(f"Impressions that use an earlier one's request_id again: {counts['reused_ids']:,}")
    notice_cut_slots(work)
    theirs = min(filter(LIKE_REQUEST_ID.fullmatch, work.ignored_columns), default=None)
    if theirs and "position" in survey.columns and "request_id" not in survey.columns:
        work.options.warn(f"Each ad was read alone. To read lists, pass --column request_id={theirs}.")
    return {
        "columns": sorted(survey.columns),
        "ignored_columns": sorted(work.ignored_columns),
        "skipped_rows": dict(sorted(work.skipped.items())),
        **{name: counts[name] for name in TALLIED},
        **{name: work.counts[name] for name in JOIN_TALLIES if name in work.counts},
    }
