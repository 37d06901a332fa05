"""Folders that release 0.1.0 wrote. Their state had a row for each request or sum, in a file for each day."""

import secrets
from pathlib import Path

from cyp_model.errors import CypError
from cyp_trainer.aggregation.days import UNDATED
from cyp_trainer.aggregation.folder import Folder
from cyp_trainer.aggregation.merging import merge
from cyp_trainer.aggregation.state import FolderState, read_parquet, setting_struct, write_rows, write_state
from cyp_trainer.reading.workspace import Workspace, identifier, literal


def read_state(work: Workspace, folder: Folder) -> FolderState:
    """The folder's state, with drafts in today's form for what is older. No day's sums are changed."""
    if not folder.drafts.is_dir():  # On Spark this is the first step that an executor runs in the folder.
        raise CypError(
            f"The executors cannot see {folder.path}. Mount it on them, or write one .parquet file."
        )
    state = folder.state()
    oldest_day = min(folder.days(), default=UNDATED)
    for path in folder.old_state_files():
        drafted = _draft(work, path, "time", folder)
        # An old file could hold a request's impression and its click as two rows, so the days go one by one.
        for day in sorted(drafted.days):
            if day < oldest_day:  # It was dropped, and these are its rows from the next day's files.
                continue
            state |= merge(work, drafted.on({day}), state, folder.drafts, add=True).added
    # A day whose state was deleted, or that was copied here alone, still has its sums.
    for day in folder.days() - state.days:
        state |= _draft(work, folder.day_file(day), "epoch_us(time)", folder)
    return state


def _draft(work: Workspace, path: Path, time: str, folder: Folder) -> FolderState:
    source = secrets.randbits(62)
    columns = ", ".join(f"NULL::VARCHAR AS {identifier(name)}" for name in ("request_id", *work.setting))
    setting = setting_struct(work, "coalesce({}, '')")
    rows = f"""
        SELECT request_id, {time} AS time, {setting} AS setting, ads, clicks, impressions,
            NULL AS last_time, {source} AS source, NULL AS joins, false AS is_late
        FROM (FROM {read_parquet([path])} UNION ALL BY NAME SELECT {columns} WHERE false)
    """
    drafted = write_rows(work, rows, folder.drafts)
    name = literal(f"an earlier run ({path.stem})")
    sources = f"SELECT unnest({list(drafted.days)}) AS day, {source} AS source, {name} AS name"
    return drafted | write_state(work, "sources", sources, folder.drafts)
