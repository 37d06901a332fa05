"""`cyp aggregate` beside a plain DuckDB query, on simulated events: a row per shown ad, in Parquet.

    python benchmarks/aggregate.py FOLDER [--millions 10 30 100]

The events are written to FOLDER once and used again. Each side runs as a process of its own, under the same
memory limit, and writes the same sums. The plain query checks nothing. A folder of days is more work than
one file, as it also keeps each request, to count it once and to match its late clicks.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import duckdb

ROWS_PER_DAY = 10_000_000
REQUESTS_PER_DAY = ROWS_PER_DAY * 2 // 5  # Lists have 1 to 4 ads.

# 20,000 queries with Zipf traffic, each with four lists. Rows are in order of time, as a server writes them.
EVENTS = f"""
    SELECT request_id,
        TIMESTAMP '2024-01-01' + to_microseconds(request * {86400 * 10**6 // REQUESTS_PER_DAY}) AS time,
        'query number ' || query AS query, position::INTEGER AS position,
        'ad' || (hash(query, list, position) % 10000 * 4 + position) AS ad_id,
        (hash(hash(request_id) // 16 + position) % 20 = 0)::INTEGER AS clicks
    FROM (
        SELECT *, unnest(range(1, 2 + (hash(query, list) % 4)::INTEGER)) AS position FROM (
            SELECT request, floor(pow(20000, hash(request) / 2 ** 64))::INTEGER AS query,
                hash(request) % 4 AS list, lpad(hex(hash(hash(request))), 16, '0') AS request_id
            FROM range($first, $first + {REQUESTS_PER_DAY}) AS requests(request)))
"""
PLAIN = """
import sys, duckdb
out, limit, *files = sys.argv[1:]
database = duckdb.connect(config={"memory_limit": limit, "preserve_insertion_order": False})
database.execute("SET enable_progress_bar = false")
database.execute(f'''
    COPY (
        SELECT max(time) AS time, query, ads, count(*) AS impressions,
            [sum(clicks[1]), sum(clicks[2]), sum(clicks[3]), sum(clicks[4])][:len(ads)]::BIGINT[] AS clicks
        FROM (
            SELECT min(time) AS time, any_value(query) AS query,
                list(ad_id ORDER BY position) AS ads, list(clicks ORDER BY position) AS clicks
            FROM read_parquet({files}) GROUP BY request_id)
        GROUP BY epoch_us(time) // 21600000000, query, ads
    ) TO '{out}'
''')
"""


def event_files(folder: Path, days: int) -> list[str]:
    duckdb.execute("SET enable_progress_bar = false")
    paths = [folder / f"events-{day}.parquet" for day in range(days)]
    for day, path in enumerate(paths):
        if not path.exists():
            print(f"Writing {path}", file=sys.stderr)
            draft = folder / "draft"
            duckdb.sql(EVENTS.replace("$first", str(day * REQUESTS_PER_DAY))).write_parquet(str(draft))
            draft.rename(path)
    return [path.name for path in paths]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def measure(command: list[str], folder: Path) -> Cost | None:
    """None if it ran out of memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if "OutOfMemory" in errors:
        return None
    if status:
        sys.exit(errors)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9)


def digest(files: Path) -> tuple:
    row = "hash(time, query, ads, clicks, impressions)"
    return duckdb.sql(f"SELECT count(*), bit_xor({row}) FROM '{files}'").fetchall()[0]


def cells(costs: list[Cost | None]) -> str:
    if not all(costs):
        return "out of memory | |"
    seconds = [cost.seconds for cost in costs]
    spread = f" ({min(seconds):.1f} to {max(seconds):.1f})" if len(costs) > 1 else ""
    cpu_seconds = statistics.median(cost.cpu_seconds for cost in costs)
    gigabytes = max(cost.gigabytes for cost in costs)
    return f"{statistics.median(seconds):.1f}{spread} | {cpu_seconds:.1f} | {gigabytes:.1f} GB"


def run_once(folder: Path, days: int, limit: str) -> dict[str, Cost | None]:
    *files, next_day = event_files(folder, days + 1)
    shutil.rmtree(folder / "days", ignore_errors=True)
    ours = [sys.executable, "-m", "cyp_cli", "aggregate", "--memory-limit", limit, "--out"]
    costs = {
        "Plain query": measure([sys.executable, "-c", PLAIN, "plain.parquet", limit, *files], folder),
        "`cyp aggregate`, one file": measure([*ours, "sums.parquet", *files], folder),
        "`cyp aggregate`, a folder of days": measure([*ours, "days", *files], folder),
    }
    outputs = ["sums.parquet", "days/*.parquet"]
    if costs["Plain query"]:
        outputs.append("plain.parquet")
    if len({digest(folder / output) for output in outputs}) > 1:
        sys.exit("The outputs differ.")
    costs["Adding the next day's 10 million to that folder"] = measure([*ours, "days", next_day], folder)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--millions", type=int, nargs="+", default=[10, 30, 100], help="multiples of 10")
    parser.add_argument("--memory-limit", default="4GB")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| Rows | Work | Seconds | CPU seconds | Peak memory |")
    print("|---" * 5 + "|")
    for millions in arguments.millions:
        days = millions * 10**6 // ROWS_PER_DAY
        runs = [
            run_once(arguments.folder, days, arguments.memory_limit) for _ in range(3 if days == 1 else 1)
        ]
        for name in runs[0]:
            print(f"| {millions} million | {name} | {cells([run[name] for run in runs])} |", flush=True)


if __name__ == "__main__":
    main()
