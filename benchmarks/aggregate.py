"""`cyp aggregate` beside a plain DuckDB query, on simulated events: a row per shown ad, in Parquet.

    python benchmarks/aggregate.py FOLDER [--millions 10] [--days 1] [--runs 1] [--logs repeated distinct]

In the log `repeated` each query has four lists. In `distinct` nearly every list is new, and `features` adds
a user id and two numbers to that.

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

ADS_PER_LIST = 2.5  # from 1 to 4
OF_REQUESTS = {"user_id": "'user' || hash(request, 1) % 1000000"}
OF_SLOTS = {"price": "hash(ad_id) % 10000 / 100", "score": "hash(request, position) % 1000 / 1000"}


class Log(NamedTuple):
    lists_per_query: int
    has_features: bool = False

    @property
    def features(self) -> dict[str, str]:
        return OF_REQUESTS | OF_SLOTS if self.has_features else {}


LOGS = {"repeated": Log(4), "distinct": Log(10**9), "features": Log(10**9, has_features=True)}


def events(log: Log, day: int, requests: int) -> str:
    """20,000 queries with Zipf traffic. Rows are in order of time, as a server writes them."""
    features = "".join(f", {sql} AS {name}" for name, sql in log.features.items())
    return f"""
        SELECT request_id,
            TIMESTAMP '2024-01-01' + to_microseconds(request * {86400 * 10**6} // {requests}) AS time,
            'query number ' || query AS query, position::INTEGER AS position,
            'ad' || (hash(query, list, position) % 10000 * 4 + position) AS ad_id,
            (hash(hash(request_id) // 16 + position) % 20 = 0)::INTEGER AS clicks {features}
        FROM (
            SELECT *, unnest(range(1, 2 + (hash(query, list) % 4)::INTEGER)) AS position FROM (
                SELECT request, floor(pow(20000, hash(request) / 2 ** 64))::INTEGER AS query,
                    hash(request) % {log.lists_per_query} AS list,
                    lpad(hex(hash(hash(request))), 16, '0') AS request_id
                FROM range({day * requests}, {(day + 1) * requests}) AS requests(request)))
    """


def plain_query(log: Log, files: list[str], limit: str) -> list[str]:
    """The command that writes plain.parquet."""
    gathered = "".join(
        f", any_value({name}) AS {name}"
        if name in OF_REQUESTS
        else f", list({name} ORDER BY position) AS {name}"
        for name in log.features
    )
    keys = ", ".join(["query", "ads", *log.features])
    sums = ", ".join(f"sum(clicks[{n}])::BIGINT" for n in range(1, 5))
    sql = f"""
        SET memory_limit = '{limit}'; SET preserve_insertion_order = false; SET enable_progress_bar = false;
        COPY (
            SELECT max(time) AS time, {keys}, count(*) AS impressions, [{sums}][:len(ads)] AS clicks
            FROM (
                SELECT min(time) AS time, any_value(query) AS query, list(ad_id ORDER BY position) AS ads,
                    list(clicks ORDER BY position) AS clicks {gathered}
                FROM read_parquet({files}) GROUP BY request_id)
            GROUP BY epoch_us(time) // 21600000000, {keys}
        ) TO 'plain.parquet'
    """
    return [sys.executable, "-c", "import sys, duckdb; duckdb.execute(sys.argv[1])", sql]


def event_files(folder: Path, name: str, millions: float, days: int) -> list[str]:
    duckdb.execute("SET enable_progress_bar = false")
    paths = [folder / f"{name}-{millions:g}m-{day}.parquet" for day in range(days)]
    for day, path in enumerate(paths):
        if not path.exists():
            print(f"Writing {path}", file=sys.stderr)
            draft = folder / "draft"
            duckdb.sql(events(LOGS[name], day, round(millions * 10**6 / ADS_PER_LIST))).write_parquet(
                str(draft)
            )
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


def digest(files: Path, log: Log) -> tuple:
    # We write a request's value for each of its ads.
    features = [
        f"{name}[1]" if name in OF_REQUESTS and files.name != "plain.parquet" else name
        for name in log.features
    ]
    row = f"hash({', '.join(['time, query, ads, clicks, impressions', *features])})"
    return duckdb.sql(f"SELECT count(*), bit_xor({row}) FROM '{files}'").fetchall()[0]


def cells(costs: list[Cost | None]) -> str:
    if not all(costs):
        return "out of memory | |"
    seconds = [cost.seconds for cost in costs]
    spread = f" ({min(seconds):.1f} to {max(seconds):.1f})" if len(costs) > 1 else ""
    cpu_seconds = statistics.median(cost.cpu_seconds for cost in costs)
    gigabytes = max(cost.gigabytes for cost in costs)
    return f"{statistics.median(seconds):.1f}{spread} | {cpu_seconds:.1f} | {gigabytes:.1f} GB"


def run_once(folder: Path, log: Log, days: list[str], limit: str) -> dict[str, Cost | None]:
    *files, next_day = days
    shutil.rmtree(folder / "days", ignore_errors=True)
    features = [f"--feature={name}" for name in log.features]
    ours = [sys.executable, "-m", "cyp_cli", "aggregate", *features, "--memory-limit", limit, "--out"]
    costs = {
        "Plain query": measure(plain_query(log, files, limit), folder),
        "One file": measure([*ours, "sums.parquet", *files], folder),
        "A folder of days": measure([*ours, "days", *files], folder),
    }
    outputs = ["sums.parquet", "days/*.parquet"]
    if costs["Plain query"]:
        outputs.append("plain.parquet")
    if len({digest(folder / output, log) for output in outputs}) > 1:
        sys.exit("The outputs differ.")
    costs["Adding the next day"] = measure([*ours, "days", next_day], folder)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--millions", type=float, default=10, help="of rows in a day")
    parser.add_argument("--days", type=int, default=1, help="that one run reads")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=["repeated", "distinct"])
    parser.add_argument("--memory-limit", default="4GB")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    print("| Log | Work | Seconds | CPU seconds | Peak memory |")
    print("|---" * 5 + "|")
    for name in arguments.logs:
        days = event_files(folder, name, arguments.millions, arguments.days + 1)
        runs = [run_once(folder, LOGS[name], days, arguments.memory_limit) for _ in range(arguments.runs)]
        for work in runs[0]:
            print(f"| {name} | {work} | {cells([run[work] for run in runs])} |", flush=True)


if __name__ == "__main__":
    main()
