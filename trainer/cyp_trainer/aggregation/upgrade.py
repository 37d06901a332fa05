"""The state that every run starts from, made whole where a day has only its sums or is in an older form.

That form is release 0.1.0's: a row for each request or sum, in a file for each day.
"""

import secrets
from pathlib import Path

from cyp_model.errors import CypError
from cyp_trainer.aggregation.days import day_name
from cyp_trainer.aggregation.folder import Folder
from cyp_trainer.aggregation.list_columns import columns_of, with_prefixes
from cyp_trainer.aggregation.merging import merge
from cyp_trainer.aggregation.state import FolderState, read_parquet, write_rows, write_sources
from cyp_trainer.aggregation.sums import sum_day
from cyp_trainer.reading.names import RESERVED
from cyp_trainer.reading.workspace import Workspace

LEAST_SHARE_KEPT = 0.9  # Less than 1, as a click that was counted as a list may now find its impression.


def read_state(work: Workspace, folder: Folder) -> FolderState:
    """The folder's state, with drafts in today's form for what is older. No day's sums are changed."""
    if not folder.drafts.is_dir():  # On Spark this is the first step that an executor runs in the folder.
        raise CypError(
            f"The executors cannot see {folder.path}. Mount it on them, or write one .parquet file."
        )
    state = folder.state()
    old_files = folder.old_state_files()
    for path in old_files:
        drafted = _draft_old_state(work, path, folder)
        # An old file could hold a request's impression and its click as two rows, so the days go one by one.
        for day in sorted(drafted.days):
            state |= merge(work, drafted.on({day}), state, folder.drafts, add=True).added
    if old_files:
        names = {path.stem for path in old_files}
        in_doubt = [day for day in state.days if day_name(day) not in names or day not in folder.days()]
        state -= state.on([day for day in in_doubt if not _accounts_for(work, state, day, folder)])
    # A day whose state was deleted, or that was copied here alone, still has its sums.
    for day in folder.days() - state.days:
        state |= _draft_sums(work, folder.day_file(day), folder)
    return state


def _accounts_for(work: Workspace, state: FolderState, day: int, folder: Folder) -> bool:
    """Old files also held strays of other days, which are all that is left where a day's own was deleted."""
    written, _ = sum_day(work, day, state, folder.drafts, {})
    if day not in folder.days():
        return not written.lists  # Clicks may be waiting there.
    (summed,) = work.one(f"SELECT sum(impressions) FROM {read_parquet([folder.day_file(day)])}")
    return written.impressions >= LEAST_SHARE_KEPT * (summed or 0)


def _draft_old_state(work: Workspace, path: Path, folder: Folder) -> FolderState:
    """A part of a request had NULL for the ads that it lacked."""
    shown = "list_filter(range(1, len(ads) + 1), lambda n: ads[n] IS NOT NULL)"
    rows = f"""
        SELECT * REPLACE (list_select(ads, {shown}) AS ads,
                if(len(clicks) = len(ads), list_select(clicks, {shown}), clicks) AS clicks),
            list_count(ads) < len(ads) AS is_late, if(is_late, {shown}, NULL) AS positions
        FROM {read_parquet([path])}
    """
    return _draft(work, rows, path, folder)


def _draft_sums(work: Workspace, path: Path, folder: Folder) -> FolderState:
    sums = read_parquet([path])
    ours = {*RESERVED, *work.setting}
    features = [name for name in work.database.sql(f"FROM {sums}").columns if name not in ours]
    times = "epoch_us(time) AS time"
    if "conversion_time" in columns_of(work, sums):
        times += ", list_transform(conversion_time, lambda time: epoch_us(time)) AS conversion_time"
    rows = f"""
        SELECT * REPLACE ({times}), NULL AS request_id, false AS is_late
        FROM {with_prefixes(work, sums, features)}
    """
    return _draft(work, rows, path, folder)


def _draft(work: Workspace, rows: str, path: Path, folder: Folder) -> FolderState:
    source = secrets.randbits(62)
    rows = f"SELECT *, NULL AS last_time, {source} AS source, NULL AS joins FROM ({rows})"
    drafted = write_rows(work, rows, folder.drafts)
    name = f"an earlier run ({path.stem})"
    return drafted | write_sources(work, [(source, name)], drafted.days, folder.drafts)
