"""Times the reading of made-up logs with a row per shown ad: `python benchmarks/reading_slots.py`."""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np

from cyp_trainer.reading import ReadOptions, read_log, read_slots, write_slot_scores

DEPTH = 4
DAYS = 14
NUMBERS = [f"number_{n}" for n in range(8)]
FEATURES = ReadOptions(features=["user_id", "segment", "brand", *NUMBERS])


def write_log(path: Path, slots: int, ids_restart: bool = False) -> Path:
    """Each request has a user of its own."""
    requests = slots // DEPTH
    request_id = f"request % {requests // DAYS}" if ids_restart else "request"
    numbers = ", ".join(f"hash(slot, {n}) % 10000 / 100 AS {name}" for n, name in enumerate(NUMBERS))
    duckdb.sql(f"""
        SELECT 'r' || {request_id} AS request_id, 1704067200 + request * {DAYS * 86400} // {requests} AS time,
            'q' || hash(request) % 2000 AS query, position, 'a' || ad AS ad_id,
            (hash(slot) % 30 = 0)::INTEGER AS clicks, 'u' || request AS user_id,
            's' || request % 5 AS segment, 'b' || ad % 300 AS brand, {numbers}
        FROM (
            SELECT slot, slot // {DEPTH} AS request, slot % {DEPTH} + 1 AS position,
                hash(slot, 'ad') % 1500 * {DEPTH} + position AS ad
            FROM range({slots}) AS slots(slot))
    """).write_parquet(str(path))
    return path


def report(job: str, run: Callable[[], object]) -> None:
    started = time.perf_counter()
    used = time.process_time()
    run()
    print(f"{job:<46}{time.perf_counter() - started:6.1f} s{time.process_time() - used:6.1f} CPU s")


def read_and_write_slots(path: Path, options: ReadOptions) -> None:
    """All that `cyp score --slots` does besides scoring."""
    lists, ids, slot = read_slots(path, options)
    rates = np.random.default_rng(0).random(len(lists.ad))
    write_slot_scores(ids, slot, {"click_rate": rates}, io.BytesIO())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=4_000_000)
    slots = parser.parse_args().slots
    with tempfile.TemporaryDirectory() as folder:
        log = write_log(Path(folder, "log.parquet"), slots)
        restarting = write_log(Path(folder, "restarting.parquet"), slots, ids_restart=True)
        print(f"{slots:,} slots, {slots // DEPTH:,} users")
        report("A log to train on", lambda: read_log(log))
        report("  with ids that restart each day", lambda: read_log(restarting))
        report("  with 11 features", lambda: read_log(log, FEATURES))
        report("Slots to score, read and written", lambda: read_and_write_slots(log, ReadOptions()))
        report("  with 11 features", lambda: read_and_write_slots(log, FEATURES))


if __name__ == "__main__":
    main()
