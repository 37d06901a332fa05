"""`cyp aggregate` beside a plain DuckDB query, on simulated events: a row per shown ad, in Parquet.

    python benchmarks/aggregate.py FOLDER [--millions 10 30 100]

The events are written to FOLDER once and used again. Each side runs as a process of its own, under the same
memory limit, and writes the same sums. The plain query checks nothing. A folder of days is more work than
one file, as it also keeps requests for clicks that come later.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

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


def measure(command: list[str], folder: Path) -> tuple[float, float] | None:
    """Seconds and peak gigabytes, or None if it ran out of memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if "OutOfMemory" in errors:
        return None
    if status:
        sys.exit(errors)
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def digest(files: Path) -> tuple:
    row = "hash(time, query, ads, clicks, impressions)"
    return duckdb.sql(f"SELECT count(*), bit_xor({row}) FROM '{files}'").fetchall()[0]


def cells(runs: list, plain: list) -> str:
    if not all(runs):
        return "out of memory | | "
    seconds, memory = zip(*runs, strict=True)
    median = statistics.median(seconds)
    spread = f" ({min(seconds):.1f} to {max(seconds):.1f})" if len(runs) > 1 else ""
    speed_up = f"{statistics.median(run[0] for run in plain) / median:.1f}" if all(plain) else ""
    return f"{median:.1f}{spread} | {max(memory):.1f} GB | {speed_up}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--millions", type=int, nargs="+", default=[10, 30, 100], help="multiples of 10")
    parser.add_argument("--memory-limit", default="4GB")
    arguments = parser.parse_args()
    folder, limit = arguments.folder, arguments.memory_limit
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["| Rows | Work | Seconds | Peak memory | Speed-up |", "|---" * 5 + "|"]
    for millions in arguments.millions:
        files = event_files(folder, millions * 10**6 // ROWS_PER_DAY)
        ours = [sys.executable, "-m", "cyp_cli", "aggregate", *files, "--memory-limit", limit, "--out"]
        commands = {
            "Plain query": [sys.executable, "-c", PLAIN, "plain.parquet", limit, *files],
            "`cyp aggregate`, one file": [*ours, "sums.parquet"],
            "`cyp aggregate`, a folder of days": [*ours, "days"],
            "The same with `--late-hours 2`": [*ours, "late", "--late-hours", "2"],
        }
        runs = {name: [] for name in commands}
        for _ in range(3 if millions <= 10 else 1):
            for out in ("days", "late"):
                shutil.rmtree(folder / out, ignore_errors=True)
            for name, command in commands.items():
                runs[name].append(measure(command, folder))
        plain = runs["Plain query"]
        outputs = [
            "sums.parquet",
            "days/*.parquet",
            "late/*.parquet",
            *(["plain.parquet"] if all(plain) else []),
        ]
        if len({digest(folder / output) for output in outputs}) > 1:
            sys.exit("The outputs differ.")
        lines += [f"| {millions} million | {name} | {cells(side, plain)} |" for name, side in runs.items()]
    print("\n".join(lines))


if __name__ == "__main__":
    main()
