"""Opens a log for training. One that is too large for memory comes as a LargeLog."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from cyp_model.ads import Ad
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.large_log import LargeLog
from cyp_trainer.progress import Progress, quiet
from cyp_trainer.reading.inputs.files import Paths
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import rows
from cyp_trainer.reading.readers import describe_files, find_logs, load_log_and_ads, open_files
from cyp_trainer.reading.splitting.local import SplitLog, split_locally
from cyp_trainer.reading.workspace import open_workspace

LARGE_BYTES = 100 * 10**6  # of files. Left alone, DuckDB would keep all their rows in memory.
MEMORY_FOR_LARGE = 2 * 10**9


@contextmanager
def open_log_and_ads(
    paths: Paths, ads: Paths | None, options: ReadOptions | None = None, progress: Progress = quiet
) -> Iterator[tuple[ClickLog | LargeLog, dict[str, Ad]]]:
    """As `read_log_and_ads`, for a log of any size. Train inside the block, which keeps the scratch files."""
    options = options or ReadOptions()
    with tempfile.TemporaryDirectory(prefix="cyp-") as scratch:
        yield _read(paths, ads, options, Path(scratch), progress)


def _read(
    paths: Paths, ads: Paths | None, options: ReadOptions, scratch: Path, progress: Progress
) -> tuple[ClickLog | LargeLog, dict[str, Ad]]:
    with open_workspace(options) as work:
        found = find_logs(work, paths)
        if not options.memory_limit and sum(path.stat().st_size for path in found) > LARGE_BYTES:
            work.limit_memory(MEMORY_FOR_LARGE)
        survey = open_files(work, found)
        split = split_locally(work, survey, scratch, progress)
        source = describe_files(work) | rows.tally(work, survey)
    if isinstance(split, pa.Table):
        log, described, _ = load_log_and_ads(split, survey, source, ads, options)
        return log, described
    return load_large_log(split, survey, source, ads, options)


def load_large_log(
    split: SplitLog, survey: rows.Survey, source: dict[str, Any], ads: Paths | None, options: ReadOptions
) -> tuple[LargeLog, dict[str, Ad]]:
    drawn = split.drawn
    source = source | {"sample_share": split.plan.sample_share}
    sample, described, decode = load_log_and_ads(drawn.sample, survey, source, ads, options)
    others = sorted(set(drawn.ads["ad_id"].to_pylist()).difference(sample.lists.ad_ids))
    sample = replace(sample, lists=replace(sample.lists, ad_ids=[*sample.lists.ad_ids, *others]))
    clicked = decode(drawn.clicked) if len(drawn.clicked) else None
    return LargeLog(sample, split.parts(decode), clicked, drawn.deepest), described
