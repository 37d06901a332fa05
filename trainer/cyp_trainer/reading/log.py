"""Click logs to the aggregate that fitting reads."""

from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading import arrays, impressions
from cyp_trainer.reading.columns import LOG
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.paths import Paths, find_files, fingerprint
from cyp_trainer.reading.rows import Rows, parse_tables
from cyp_trainer.reading.tables import File, open_tables
from cyp_trainer.reading.times import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, open_workspace


def read_log(paths: Paths, options: ReadOptions | None = None) -> ClickLog:
    """The same arrays whatever the order of the rows, their files, format or shape."""
    files = [File(path) for path in find_files(paths)]
    with open_workspace(options or ReadOptions()) as work:
        rows = parse_tables(work, open_tables(work, files, LOG))
        if not rows.views:
            raise CypError("The log is empty.")
        impressions.gather(work, files, rows)
        table = work.arrow(impressions.summed())
    if not len(table):
        raise CypError("The log is empty.")
    log = arrays.merge(arrays.to_log(table))
    return replace(log, source=describe(work, files, rows, pc.max(table["latest"]).as_py()))


def describe(work: Workspace, files: list[File], rows: Rows, latest: int | None) -> dict[str, Any]:
    return {
        "inputs": [fingerprint(file.path) for file in files],
        "columns": sorted(rows.columns),
        "ignored_columns": sorted(work.ignored_columns),
        "skipped_rows": dict(sorted(work.skipped.items())),
        **{name: work.counts[name] for name in ("rows", "repeated_events", "capped_clicks", "total_rows")},
        "latest_log_time": None if latest is None else latest // MICROSECONDS,
    }
