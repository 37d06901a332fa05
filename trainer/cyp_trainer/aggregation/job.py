"""One run of `cyp aggregate`."""

import json
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cyp_model.errors import CypError
from cyp_trainer.aggregation import days
from cyp_trainer.aggregation.days import DAY_OF, around, day_name, is_on
from cyp_trainer.aggregation.engines import Engine, LocalEngine
from cyp_trainer.aggregation.folder import Folder, open_folder, read_parquet, write_parquet
from cyp_trainer.aggregation.matching import IS_WHOLE, join_parts
from cyp_trainer.reading import rows
from cyp_trainer.reading.impressions import COLUMNS, KEYS, summed, window
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.times import DAY
from cyp_trainer.reading.workspace import Workspace, open_workspace

LATE_HOURS = 2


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
    late_hours: int = LATE_HOURS,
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
                states = _draft_states(work, engine, survey, folder, late_hours, force)
                summary = _publish(work, folder, states)
        summary.read = rows.tally(work, survey)
        return summary


def _into_file(work: Workspace, engine: Engine, survey: rows.Survey, out: Path) -> Summary:
    rows.refuse_clicks_only(survey)
    engine.gather(work, survey, Grouping(window(work.options)))
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as drafts:
        draft = Path(drafts) / out.name
        written = _write_lists(work, "impressions", draft, out)
        if not written.lists:
            raise CypError(rows.NOTHING_LEFT)
        draft.replace(out)
    return Summary([written])


def _write_lists(work: Workspace, source: str, draft: Path, target: Path) -> Written:
    time = "make_timestamp(time) AS time"
    lists = write_parquet(work, f"SELECT * REPLACE ({time}) FROM ({summed(source)})", draft)
    totals = work.one(f"SELECT sum(impressions), sum(list_sum(clicks)) FROM {read_parquet([draft])}")
    return Written(str(target), lists, totals[0] or 0, totals[1] or 0)


def _draft_states(
    work: Workspace, engine: Engine, survey: rows.Survey, folder: Folder, late_hours: int, force: bool
) -> dict[str, Path]:
    covered = days.covered_days(survey, work.options, late_hours)
    if survey.unclicked and not covered:
        raise CypError(rows.NOTHING_LEFT)
    for day, hours in covered.items():
        if not force:
            folder.check_replacement(work, day, hours)
    replaced = set(map(day_name, covered))
    if others := [path for name, path in folder.state_files().items() if name not in replaced]:
        near = is_on(around(set(covered))) if covered else "true"
        kept = f"FROM {read_parquet(others)} WHERE request_id IS NOT NULL AND {near}"
        work.run(f"INSERT INTO known SELECT hash(request_id) {kept}")
    any_known = bool(work.one("SELECT count(*) FROM known")[0])
    if not (covered or any_known):
        raise CypError(rows.CLICKS_ONLY)
    engine.gather(work, survey, days.grouping(set(covered), work.options, late_hours, any_known))
    work.run("CREATE TABLE gathered AS FROM impressions")
    if not covered:
        return _draft_late_clicks(work, folder)
    return {day_name(day): _draft_state(work, folder, day, covered) for day in covered}


def _draft_state(work: Workspace, folder: Folder, day: int, covered: dict[int, Counter[int]]) -> Path:
    """The day's rows, the strays that are nearest to it, and its clicks on the day before."""
    present = work.arrow(f"SELECT DISTINCT {DAY_OF} FROM gathered")[0].to_pylist()
    own = {other for other in present if min(covered, key=lambda near: (abs(near - other), near)) == day}
    clicked = (
        "if(len(clicks) < len(ads), ads, list_transform(ads, lambda ad, n: if(clicks[n] > 0, ad, NULL)))"
    )
    draft = folder.drafts / f"state-{day}"
    sql = f"""
        SELECT request_id, {COLUMNS} FROM gathered WHERE {is_on(own)} AND {window(work.options)}
        UNION ALL
        SELECT request_id, last_time, {KEYS}, {clicked}, clicks, impressions FROM gathered
        WHERE last_time // {DAY} = {day} AND time // {DAY} < {day} AND list_sum(clicks) > 0
    """
    write_parquet(work, sql, draft, note=json.dumps(sorted(covered[day].items())))
    return draft


def _draft_late_clicks(work: Workspace, folder: Folder) -> dict[str, Path]:
    """Files of nothing but clicks replace no day. They add to the requests that are already here."""
    if work.one("SELECT count(*) FROM gathered WHERE coalesce(hash(request_id) NOT IN (FROM known), true)")[
        0
    ]:
        raise CypError(rows.CLICKS_ONLY)
    name = f"{day_name(work.one(f'SELECT min({DAY_OF}) FROM gathered')[0])}-clicks"
    sql = f"SELECT request_id, {COLUMNS} FROM gathered"
    if stored := folder.state_files().get(name):
        sql += f" UNION FROM {read_parquet([stored])}"
    write_parquet(work, sql, folder.drafts / name)
    return {name: folder.drafts / name}


def _publish(work: Workspace, folder: Folder, drafts: dict[str, Path]) -> Summary:
    """Writes again each day that the old or the new state of the run's days has a hand in."""
    stored = folder.state_files()
    changed = read_parquet([*drafts.values(), *(stored[name] for name in drafts if name in stored)])
    state = read_parquet((stored | drafts).values())
    touched = set(work.arrow(f"SELECT DISTINCT {DAY_OF} FROM {changed}")[0].to_pylist())
    if set(stored) - set(drafts):
        touched |= set(
            work.arrow(f"""
                SELECT DISTINCT {DAY_OF} FROM {state} SEMI JOIN {changed} AS changed USING (request_id)
            """)[0].to_pylist()
        )
    joined = join_parts(work, f"(FROM {state} WHERE {is_on(around(touched))})")
    summary = Summary()
    files: dict[str, Path | None] = {}
    for day in sorted(touched):
        name = day_name(day)
        source = f"(FROM {joined} WHERE {is_on({day})} AND {IS_WHOLE})"
        written = _write_lists(work, source, folder.drafts / name, folder.path / f"{name}.parquet")
        files[name] = folder.drafts / name if written.lists else None
        summary.files += [written] if written.lists else []
    (summary.waiting,) = work.one(
        f"SELECT count(*) FROM {joined} WHERE {is_on(touched)} AND NOT ({IS_WHOLE})"
    )
    folder.commit(files, drafts)
    return summary
