"""One run of `cyp aggregate`."""

import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cyp_model.errors import CypError
from cyp_trainer import s3
from cyp_trainer.aggregation import kept_features
from cyp_trainer.aggregation.days import around, day_name, day_named
from cyp_trainer.aggregation.drafting import Drafter
from cyp_trainer.aggregation.engines import Engine, LocalEngine
from cyp_trainer.aggregation.folder import Folder, open_folder
from cyp_trainer.aggregation.merging import merge
from cyp_trainer.aggregation.state import FolderState, write_sources
from cyp_trainer.aggregation.sums import WrittenFile, sum_day, write_sums
from cyp_trainer.aggregation.upgrade import read_state
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import rows
from cyp_trainer.reading.parsing.joining import join_lines
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, open_workspace

MAIN_DAY_SHARE = 0.9  # of the rows, for --force to know which day is meant


@dataclass
class Summary:
    files: list[WrittenFile] = field(default_factory=list)
    waiting: int = 0  # parts of requests whose other rows have not been seen
    already_stored: int = 0  # requests, and rows without an id
    read: dict[str, Any] = field(default_factory=dict)

    def remarks(self) -> list[str]:
        figures = {
            "Rows read": self.read["rows"],
            "Repeated events, merged": self.read["repeated_events"],
            "Clicks past the impressions, capped": self.read["capped_clicks"],
            "Total rows, left out": self.read["total_rows"],
            "Requests or sums that were stored already": self.already_stored,
            "Parts of requests, waiting for the rest": self.waiting,
        }
        lines = [f"{label}: {figure:,}" for label, figure in figures.items() if figure]
        lines += [f"Joined {line}" for line in join_lines(self.read)]
        if self.read["ignored_columns"]:
            lines.append(f"Ignored columns: {', '.join(self.read['ignored_columns'])}")
        return lines


class _Flags(NamedTuple):
    replaced: set[int]
    force: bool
    add: bool
    dropped_features: Collection[str]


def aggregate(
    names: list[str],
    out: Path,
    options: ReadOptions | None = None,
    engine: Engine | None = None,
    replace: Collection[str] = (),
    force: bool = False,
    add: bool = False,
    drop_features: Collection[str] = (),
) -> Summary:
    """Sums logs into one file if `out` ends in .parquet, and otherwise adds them to a folder of days.

    `replace` names days, such as 2024-01-31, whose stored rows are dropped first. `force` does so for the one
    day that the logs are of. `add` says that the logs correct nothing, where the folder cannot tell.
    `drop_features` names features of the folder that it is to keep no more of.
    """
    if engine and s3.is_url(out) and out.suffix != ".parquet":
        raise CypError(
            "Spark cannot keep a folder of days on S3. Mount a folder, or write one .parquet file."
        )
    engine = engine or LocalEngine()
    flags = _Flags(set(map(_day_to_replace, replace)), force, add, drop_features)
    with open_workspace(options or ReadOptions()) as work:
        survey = engine.survey(work, names, out)
        rows.check(work, survey)
        work.run("SET preserve_insertion_order = false")  # Rows are numbered by now, and order costs memory.
        if out.suffix == ".parquet" and not out.is_dir():
            with s3.output_file(out) as path:
                summary = _into_file(work, engine, survey, path, add)
            summary.files[0].path = s3.name_of(out)
        else:
            with s3.output_folder(out) as path, open_folder(path) as folder:
                summary = _into_folder(work, engine, survey, folder, flags)
            for file in summary.files:
                file.path = s3.name_of(out / Path(file.path).name)
        summary.read = rows.tally(work, survey)
        return summary


def _day_to_replace(name: str) -> int:
    try:
        return day_named(name)
    except ValueError:
        raise CypError(f"--replace {name!r} is not a day. Write it like 2024-01-31, or undated.") from None


def _into_file(work: Workspace, engine: Engine, survey: Survey, out: Path, add: bool) -> Summary:
    rows.refuse_clicks_only(work, survey)
    if not (add or survey.all_have_ids):
        engine.settle_overlaps(work, survey)
    features = kept_features.of_run(work, survey)
    sums = engine.sum_lists(work, survey)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as drafts:
        draft = Path(drafts) / out.name
        written = write_sums(work, sums, draft, features)
        if not written.lists:
            raise CypError(rows.NOTHING_LEFT)
        draft.replace(out)
    return Summary([written])


def _into_folder(work: Workspace, engine: Engine, survey: Survey, folder: Folder, flags: _Flags) -> Summary:
    replaced, force, add, dropped_features = flags
    features = kept_features.of_folder(work, survey, folder.features(), dropped_features)
    (stored,) = engine.map(work, read_state, [folder])
    may_be_late_clicks = stored.files and (add or survey.all_have_ids)
    if replaced or force or not may_be_late_clicks:
        rows.refuse_clicks_only(work, survey)
    if "per_ad" not in survey.shapes or not survey.counts["unclicked"]:  # It cannot show the top position.
        survey.counts_from_zero = folder.first_position() == 0
    sources = engine.sources(work)
    ids = {number: source.id for number, source in sources.items()}
    drafted = engine.draft(work, survey, Drafter(folder.drafts, ids, add))
    if not drafted.files:
        raise CypError(rows.NOTHING_LEFT)
    drafted |= write_sources(work, sources.values(), drafted.days, folder.drafts)
    if force and not replaced:
        replaced = _main_day(work, drafted, stored)
    if replaced - drafted.days:
        name = day_name(min(replaced - drafted.days))
        raise CypError(f"These files have no rows of {name} to replace it with. Check --replace.")
    stored -= stored.on(replaced)
    (merged,) = engine.map(work, partial(merge, stored=stored, drafts=folder.drafts, add=add), [drafted])
    state = stored | merged.added
    days = sorted((merged.days | around(replaced) | (state.days - folder.days())) & state.days)
    results = engine.map(work, partial(sum_day, state=state, drafts=folder.drafts, levels=features), days)
    sums = {day: Path(written.path) for day, (written, _) in zip(days, results, strict=True)}
    folder.commit(state, sums, features, survey.first_position)
    summary = Summary(already_stored=merged.repeats)
    for day, (written, waiting) in zip(days, results, strict=True):
        written.path = str(folder.day_file(day))
        summary.waiting += waiting
        if written.lists:
            summary.files.append(written)
    return summary


def _main_day(work: Workspace, drafted: FolderState, stored: FolderState) -> set[int]:
    """The day that --force replaces. Beside it, the files may hold only a few rows of other days."""
    rows_by_day = Counter(
        {day: work.one(f"SELECT count(*) FROM {drafted.on({day}).requests()}")[0] for day in drafted.days}
    )
    day, most = rows_by_day.most_common(1)[0]
    if most < MAIN_DAY_SHARE * rows_by_day.total() and stored.days & drafted.days:
        raise CypError(
            "These files hold several days. In place of --force, pass --replace DAY for each to replace."
        )
    return {day}
