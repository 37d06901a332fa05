"""The joined impressions as Parquet files that `cyp train` reads: DAY/TIME-TOKEN.parquet, by arrival."""

import secrets
import time
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cyp_model.kernels.hashing import starts_of
from cyp_model.requests.stream_form import DETAIL_TYPES
from cyp_model.stores.folder import sync_to_disk
from cyp_trainer.live.joining import Shown, slot_bits
from cyp_trainer.live.rows import LoggedRows

MAX_BYTES = 64 << 20  # held before they are written
LONGEST_PAUSE_SECONDS = 300  # between two files
_NAME = "%Y-%m-%d/%H%M%S"
# Matches only what was written here, so that nothing else in the folder is ever deleted.
_FILES = f"????-??-??/*{'[0-9]' * 6}-{'[0-9a-f]' * 16}.parquet"
_TIME = pa.timestamp("us", "UTC")
_SCALARS: dict[Any, pa.DataType] = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_ARROW_TYPES = _SCALARS | {list[kind]: pa.list_(item) for kind, item in _SCALARS.items()}  # type: ignore[valid-type]


class Archive:
    """Files never change. An impression comes again with a late outcome, and a log's reader merges them."""

    def __init__(self, folder: Path, retention_seconds: float) -> None:
        self._folder = folder
        self._retention = retention_seconds
        self._tables: list[pa.Table] = []
        self._bytes = 0
        self._pause = 1.0  # It doubles, so that a first try shows files at once and a long run has few.
        self._written = time.monotonic()
        self._expired_at = 0.0

    @property
    def is_due(self) -> bool:
        pause = self._pause if self._tables else LONGEST_PAUSE_SECONDS
        return self._bytes > MAX_BYTES or time.monotonic() > self._written + pause

    def add(self, rows: LoggedRows) -> None:
        self._tables.append(_table(rows))
        self._bytes += self._tables[-1].nbytes

    def write(self, arrived: float) -> None:
        """Returns once all that was added would survive a crash."""
        self._written = time.monotonic()
        if not self._tables:
            return
        stamp = datetime.fromtimestamp(arrived, UTC).strftime(_NAME)
        path = self._folder / f"{stamp}-{secrets.token_hex(8)}.parquet"
        draft = path.with_name(f"_{path.name}")  # A log's reader passes over such a name.
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.concat_tables(self._tables), draft, compression="zstd")
        sync_to_disk(draft)
        draft.replace(path)
        sync_to_disk(path.parent)
        sync_to_disk(self._folder)
        self._tables.clear()
        self._bytes = 0
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def expire(self, now: float) -> None:
        """Deletes the files that are past the retention, and the drafts of killed learners with them."""
        if now < self._expired_at + LONGEST_PAUSE_SECONDS:
            return
        self._expired_at = now
        oldest = datetime.fromtimestamp(max(now - self._retention, 0), UTC).strftime(_NAME)
        for path in sorted(self._folder.glob(_FILES)):
            if f"{path.parent.name}/{path.name.lstrip('_')}" < oldest:
                path.unlink(missing_ok=True)
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()


def _table(rows: LoggedRows) -> pa.Table:
    """Every file has every column, with nested values as JSON text, so all have one schema."""
    shown = rows.shown
    ads = [impression.ads for impression in shown]
    starts = starts_of(ads).astype(np.int32)
    times = np.array([impression.time for impression in shown])
    columns = {
        "request_id": pa.array([impression.request_id for impression in shown], pa.string()),
        "time": pa.array(np.round(times * 1e6).astype(np.int64), _TIME),
        "ads": pa.ListArray.from_arrays(starts, pa.array(list(chain.from_iterable(ads)), pa.string())),
    }
    for name, flat_type in DETAIL_TYPES.items():
        kind = _ARROW_TYPES.get(flat_type, pa.string())
        columns[name] = pa.array(rows[name], kind) if name in rows.columns else pa.nulls(len(shown), kind)
    clicks = slot_bits([impression.clicks for impression in shown], starts)
    columns["clicks"] = pa.ListArray.from_arrays(starts, clicks.astype(np.int32))

    counts = np.zeros(starts[-1], np.int32)
    values: list[Any] = [None] * len(shown)
    first_times: list[Any] = [None] * len(shown)
    for n, impression in enumerate(shown):
        if impression.conversions:
            counts[starts[n] : starts[n + 1]], values[n], first_times[n] = _conversions(impression)
    columns["conversions"] = pa.ListArray.from_arrays(starts, counts)
    columns["conversion_value"] = pa.array(values, pa.list_(pa.float64()))
    columns["conversion_time"] = pa.array(first_times, pa.list_(_TIME))
    return pa.table(columns)


def _conversions(shown: Shown) -> tuple[list[int], list[float], list[int | None]]:
    """For each slot: how many, their total value, and the microsecond of the first."""
    depth = len(shown.ads)
    counts = [0] * depth
    values = [0.0] * depth
    times: list[int | None] = [None] * depth
    for conversion in shown.conversions:
        slot = shown.ads.index(conversion.ad_id)
        counts[slot] += 1
        values[slot] += conversion.value or 0
        if conversion.time is not None:
            microsecond = round(conversion.time * 1e6)
            times[slot] = min(times[slot] or microsecond, microsecond)
    return counts, values, times
