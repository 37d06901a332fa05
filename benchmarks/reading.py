"""How long reading takes for each kind of input, on simulated shown ads.

    python -m benchmarks.reading [--rows 1000 1000000]

Prints CPU seconds and wall seconds. Every input holds the same log, and its clicks are checked.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from cyp_trainer.reading import ReadOptions, read_log

TABLES = """
    CREATE TABLE shown AS
    SELECT 'r' || (n // 4) AS request_id, 'query ' || hash(n // 4) % 20000 AS query,
        TIMESTAMP '2024-01-01' + to_seconds(n // 4 * 2400000 // $rows) AS time, n % 4 + 1 AS position,
        'ad' || (hash(n) % 2500 * 4 + n % 4) AS ad_id, (hash(n * 7 + 1) % 20 = 0)::INTEGER AS clicks
    FROM range($rows) AS numbers(n)
"""
CATALOGUE = """
    SELECT ad_id, day AS snapshot_date, hash(ad_id, day) % 100 / 2 AS price
    FROM (SELECT DISTINCT ad_id FROM shown), (SELECT DISTINCT time::DATE AS day FROM shown)
"""
NESTED = """
    SELECT request_id, min(time) AS time, {'text': min(query)} AS search,
        list({'id': ad_id, 'clicks': clicks} ORDER BY position) AS items
    FROM shown GROUP BY request_id
"""
FILES = {
    "log.parquet": "FROM shown",
    "log.csv": "FROM shown",
    "log.csv.zst": "FROM shown",
    "log.jsonl": "FROM shown",
    "nested.parquet": NESTED,
    "nested.jsonl": NESTED,
    "impressions.parquet": "SELECT * EXCLUDE (clicks) FROM shown",
    "clicks.parquet": "SELECT request_id, ad_id, time FROM shown WHERE clicks",
    "catalogue.parquet": CATALOGUE,
}


def inputs(folder: Path) -> Iterator[tuple[str, object, ReadOptions]]:
    for name in ("log.parquet", "log.csv", "log.csv.zst", "log.jsonl"):
        yield name, folder / name, ReadOptions()
    nested = ReadOptions(columns={"query": "search.text", "ads": "items.id", "clicks": "items.clicks"})
    for name in ("nested.parquet", "nested.jsonl"):
        yield name, folder / name, nested
    yield "an Arrow table", pq.read_table(folder / "log.parquet"), ReadOptions()
    clicks = folder / "clicks.parquet"
    yield "with --clicks", folder / "impressions.parquet", ReadOptions(clicks=clicks)
    both = ReadOptions(clicks=clicks, catalogue=folder / "catalogue.parquet", features=["price"])
    yield "and --catalogue", folder / "impressions.parquet", both


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    for rows in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
            database.execute(TABLES, {"rows": rows})
            for name, sql in FILES.items():
                form = "json" if "json" in name else name.split(".")[1]
                database.execute(f"COPY ({sql}) TO '{folder}/{name}' (FORMAT {form})")
            ((clicks,),) = database.execute("SELECT sum(clicks) FROM shown").fetchall()
            for name, source, options in inputs(Path(folder)):
                cpu = time.process_time()
                wall = time.perf_counter()
                log = read_log(source, options)
                assert log.clicks.sum() == clicks
                spent = f"{time.process_time() - cpu:6.2f} CPU s {time.perf_counter() - wall:6.2f} s"
                print(f"{rows:>11,} rows  {name:<16} {spent}")


if __name__ == "__main__":
    main()
