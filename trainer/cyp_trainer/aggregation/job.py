"""One run of `cyp aggregate`."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cyp_model.errors import CypError
from cyp_trainer.aggregation.days import around, day_name, days_in, is_on
from cyp_trainer.aggregation.engines import Engine, LocalEngine
from cyp_trainer.aggregation.folder import Folder, open_folder, read_parquet, write_parquet
from cyp_trainer.aggregation.matching import IS_WHOLE, join_parts
from cyp_trainer.aggregation.states import draft_states
from cyp_trainer.reading import rows
from cyp_trainer.reading.impressions import list_columns, summed, window
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.workspace import Workspace, open_workspace


@dataclass
class Written:
    path: str
    lists: int
    impressions: int
    clicks: int


@dataclass
class Summary:
    files: list[Written] = field(default_factory=list)
    waiting: int = 0  # parts of requests whose other rows have not been seen
    read: dict[str, Any] = field(default_factory=dict)

    def remarks(self) -> list[str]:
        figures = {
            "Rows read": self.read["rows"],
            "Repeated events, merged": self.read["repeated_events"],
            "Clicks past the impressions, capped": self.read["capped_clicks"],
            "Total rows, left out": self.read["total_rows"],
            "Parts of requests, waiting for another day's files": self.waiting,
        }
        lines = [f"{label}: {figure:,}" for label, figure in figures.items() if figure]
        ignored = self.read["ignored_columns"]
        return [*lines, f"Ignored columns: {', '.join(ignored)}"] if ignored else lines


def aggregate(
    names: list[str],
    out: Path,
    options: ReadOptions | None = None,
    engine: Engine | None = None,
    late_hours: int = 24,
    force: bool = False,
) -> Summary:
    """Into one file if `out` ends in .parquet, and otherwise into a folder with a file for each day."""
    engine = engine or LocalEngine()
    with open_workspace(options or ReadOptions()) as work:
        survey = engine.survey(work, names, out)
        rows.check(work, survey)
        work.run("SET preserve_insertion_order = false")  # Rows are numbered by now, and order costs memory.
        work.run("CREATE TABLE known (id UBIGINT)")
        if out.suffix == ".parquet" and not out.is_dir():
            summary = _into_file(work, engine, survey, out)
        else:
            with open_folder(out) as folder:
                states = draft_states(work, engine, survey, folder, late_hours, force)
                summary = _publish(work, folder, states)
        summary.read = rows.tally(work, survey)
        return summary


def _into_file(work: Workspace, engine: Engine, survey: rows.Survey, out: Path) -> Summary:
    rows.refuse_clicks_only(work, survey)
    engine.gather(work, survey, Grouping(window(work.options)))
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as drafts:
        draft = Path(drafts) / out.name
        written = _write_lists(work, f"SELECT {list_columns(work)} FROM impressions", draft, out)
        if not written.lists:
            raise CypError(rows.NOTHING_LEFT)
        draft.replace(out)
    return Summary([written])


def _write_lists(work: Workspace, sums: str, draft: Path, target: Path) -> Written:
    lists = write_parquet(work, f"SELECT * REPLACE (make_timestamp(time) AS time) FROM ({sums})", draft)
    totals = work.one(f"SELECT sum(impressions), sum(list_sum(clicks)) FROM {read_parquet([draft])}")
    return Written(str(target), lists, totals[0] or 0, totals[1] or 0)


def _publish(work: Workspace, folder: Folder, drafts: dict[str, Path]) -> Summary:
    """Writes again each day that the old or the new state of the run's days has a hand in."""
    stored = folder.state_files()
    changed = read_parquet([*drafts.values(), *(stored[name] for name in drafts if name in stored)])
    state = read_parquet((stored | drafts).values())
    touched = days_in(work, changed)
    if set(stored) - set(drafts):
        near = f"(FROM {state} WHERE {is_on(around(touched))})"
        touched |= days_in(work, f"{near} AS near SEMI JOIN {changed} AS changed USING (request_id)")
    joined = join_parts(work, f"(FROM {state} WHERE {is_on(around(touched))})")
    summary = Summary()
    files: dict[str, Path | None] = {}
    for day in sorted(touched):
        name = day_name(day)
        source = f"(FROM {joined} WHERE {is_on({day})} AND {IS_WHOLE})"
        written = _write_lists(
            work, summed(work, source), folder.drafts / name, folder.path / f"{name}.parquet"
        )
        files[name] = folder.drafts / name if written.lists else None
        summary.files += [written] if written.lists else []
    (summary.waiting,) = work.one(
        f"SELECT count(*) FROM {joined} WHERE {is_on(touched)} AND NOT ({IS_WHOLE})"
    )
    folder.commit(files, drafts)
    return summary
