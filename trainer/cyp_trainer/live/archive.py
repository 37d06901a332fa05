"""The joined impressions as Parquet files that `cyp train` reads: DAY/TIME-TOKEN.parquet, by arrival."""

import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import astuple

from cyp_model.stores.folder import sync_to_disk
from cyp_trainer.live.joining import Shown
from cyp_trainer.live.rows import ARROW_TYPES, NULL

MAX_BYTES = 64 << 20  # held before they are written
LONGEST_PAUSE_SECONDS = 300  # between two files
_NAME = "%Y-%m-%d/%H%M%S"
# Matches only what was written here, so that nothing else in the folder is ever deleted.
_FILES = f"????-??-??/*{'[0-9]' * 6}-{'[0-9a-f]' * 16}.parquet"
_TIME = pa.timestamp("us", "UTC")
_CONVERSIONS = {
    "conversions": pa.list_(pa.int32()),
    "conversion_value": pa.list_(pa.float64()),
    "conversion_time": pa.list_(_TIME),
}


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

    def add(self, impressions: Sequence[Shown], rows: Sequence[Any]) -> None:
        """`rows` has the LoggedRow of each."""
        self._tables.append(_table(impressions, rows))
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


def _table(impressions: Sequence[Shown], rows: Sequence[Any]) -> pa.Table:
    """Every file has every column, with nested values as JSON text, so all have one schema."""
    columns = {}
    for (name, kind), values in zip(ARROW_TYPES.items(), zip(*map(astuple, rows), strict=True), strict=True):
        if kind is None:
            columns[name] = pa.array([None if raw is NULL else bytes(raw) for raw in values], pa.string())
        elif name in ("placement", "device", "location"):
            columns[name] = pa.array([None if label is None else str(label) for label in values], kind)
        else:
            columns[name] = pa.array(values, kind)
    columns["time"] = pa.array(np.round(columns["time"].to_numpy() * 1e6).astype(np.int64), _TIME)
    clicks = [_slot_clicks(shown.clicks, len(shown.ads)) for shown in impressions]
    columns["clicks"] = pa.array(clicks, pa.list_(pa.int32()))
    by_column = zip(*map(_conversions, impressions), strict=True)
    for (name, kind), values in zip(_CONVERSIONS.items(), by_column, strict=True):
        columns[name] = pa.array(values, kind)
    return pa.table(columns)


@lru_cache(4096)
def _slot_clicks(clicks: int, depth: int) -> list[int]:
    return [clicks >> slot & 1 for slot in range(depth)]


def _conversions(shown: Shown) -> tuple[list[int], list[float] | None, list[int | None] | None]:
    """For each slot: how many, their total value, and the microsecond of the first."""
    depth = len(shown.ads)
    if not shown.conversions:
        return _slot_clicks(0, depth), None, None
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
