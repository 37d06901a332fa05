"""What a run's files held, drafted as a state file for each day that they cover."""

import json
from collections import Counter
from pathlib import Path

from cyp_model.errors import CypError
from cyp_trainer.aggregation import days
from cyp_trainer.aggregation.days import DAY_OF, around, day_name, days_in, is_on
from cyp_trainer.aggregation.engines import Engine
from cyp_trainer.aggregation.folder import Folder, read_parquet, write_parquet
from cyp_trainer.reading import rows
from cyp_trainer.reading.impressions import list_columns, window
from cyp_trainer.reading.values import DAY
from cyp_trainer.reading.workspace import Workspace, identifiers

MAX_UNSORTED_DAYS = 14
CLICKED_ADS = (
    "if(len(clicks) < len(ads), ads, list_transform(ads, lambda ad, n: if(clicks[n] > 0, ad, NULL)))"
)


def draft_states(
    work: Workspace, engine: Engine, survey: rows.Survey, folder: Folder, late_hours: int, force: bool
) -> dict[str, Path]:
    covered = days.covered_days(survey, work.options, late_hours)
    if survey.unclicked and not covered:
        raise CypError(rows.NOTHING_LEFT)
    if not force:
        for day, hours in covered.items():
            folder.check_replacement(work, day, hours)
    replaced = set(map(day_name, covered))
    others = [path for name, path in folder.state_files().items() if name not in replaced]
    if others:
        near = is_on(around(set(covered))) if covered else "true"
        kept_apart = f"FROM {read_parquet(others)} WHERE request_id IS NOT NULL AND {near}"
        work.run(f"INSERT INTO known SELECT hash(request_id) {kept_apart}")
    elif not covered:
        raise CypError(rows.CLICKS_ONLY)
    engine.gather(work, survey, days.grouping(set(covered), survey, work.options, late_hours, bool(others)))
    # Each day is a scan of its own. In order, the scans of a long backfill skip the other days.
    in_order = f"ORDER BY {DAY_OF}" if len(covered) > MAX_UNSORTED_DAYS else ""
    work.run(f"CREATE TABLE gathered AS FROM impressions {in_order}")
    work.run(f"CREATE TABLE crossing AS FROM gathered WHERE last_time // {DAY} > time // {DAY}")
    present = days_in(work, "gathered")
    if not present:
        raise CypError(rows.NOTHING_LEFT)
    if not covered:
        return _draft_late_clicks(work, folder, present, others)
    nearest = {day: min(covered, key=lambda other: (abs(other - day), other)) for day in present}
    return {
        day_name(day): _draft_day(work, folder, day, {own for own in present if nearest[own] == day}, hours)
        for day, hours in covered.items()
    }


def _draft_day(work: Workspace, folder: Folder, day: int, own: set[int], hours: Counter[int]) -> Path:
    """The day's rows, the strays nearest to it, and its clicks on earlier days, for a repair of those."""
    draft = folder.drafts / f"state-{day}"
    sql = f"""
        SELECT request_id, {list_columns(work)} FROM gathered WHERE {is_on(own)} AND {window(work.options)}
        UNION ALL
        SELECT request_id, last_time, {identifiers(work.setting)}, {CLICKED_ADS}, clicks, impressions
        FROM crossing
        WHERE last_time // {DAY} = {day} AND list_sum(clicks) > 0
    """
    write_parquet(work, sql, draft, note=json.dumps(sorted(hours.items())))
    return draft


def _draft_late_clicks(
    work: Workspace, folder: Folder, present: set[int], others: list[Path]
) -> dict[str, Path]:
    """Files of nothing but clicks replace no day. They add to requests that are already here."""
    shown = f"(FROM {read_parquet(others)} WHERE {is_on(around(present))})"
    if work.one(f"SELECT count(*) FROM gathered ANTI JOIN {shown} AS shown USING (request_id)")[0]:
        raise CypError(rows.CLICKS_ONLY)
    name = f"{day_name(min(present))}-clicks"
    sql = f"SELECT request_id, {list_columns(work)} FROM gathered"
    if stored := folder.state_files().get(name):
        sql += f" UNION FROM {read_parquet([stored])}"
    write_parquet(work, sql, folder.drafts / name)
    return {name: folder.drafts / name}
