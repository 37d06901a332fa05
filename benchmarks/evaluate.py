"""The CPU time of `cyp evaluate` on a million simulated single requests, with a row per shown ad in Parquet.

    python -m benchmarks.evaluate FOLDER [--requests 1000000]

The logs and the models are written to FOLDER once, and used again.
"""

import argparse
import sys
from pathlib import Path

import duckdb

from benchmarks.timing import timed
from cyp_trainer.evaluation import Table
from cyp_trainer.simulator import Marketplace
from cyp_trainer.simulator.files import write_marketplace

FEATURES = "user_id,segment,member,price,discount,retrieval_score,pctr,rating,free_shipping,style"
MODELS = {"plain": [], "own": ["--feature", FEATURES]}
RUNS = {
    "Default columns": ("plain", []),
    "Default columns, --json": ("plain", ["--json"]),
    "Ten own columns, --baseline": ("own", ["--baseline", "pctr"]),
}


def cyp(folder, *arguments):
    """Runs a command in the folder, and returns its CPU seconds and its peak memory in GB."""
    command = [sys.executable, "-m", "cyp_cli", *arguments, "--ads", "all_ads.csv"]
    return timed(command, folder, quiet=True)[1:]


def prepare(folder, requests):
    """Trains on the first tenth of a month, and leaves the rest to be judged."""
    write_marketplace(Marketplace(requests=requests + requests // 10), folder)
    duckdb.execute("SET enable_progress_bar = false")
    rows = duckdb.read_csv(str(folder / "train.csv"))
    ((cut,),) = rows.aggregate("quantile_disc(time, 1 / 11)::VARCHAR").fetchall()
    rows.filter(f"time < '{cut}'").write_parquet(str(folder / "early.parquet"))
    rows.filter(f"time >= '{cut}'").write_parquet(str(folder / "later.parquet"))
    for name, options in MODELS.items():
        cyp(folder, "train", "early.parquet", "--name", name, *options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--requests", type=int, default=1_000_000)
    args = parser.parse_args()
    if not (args.folder / "cyp-store").exists():
        prepare(args.folder, args.requests)
    rows = []
    for run, (name, options) in RUNS.items():
        cyp(args.folder, "evaluate", "early.parquet", "--name", name)  # compiles the kernels
        seconds, memory = cyp(args.folder, "evaluate", "later.parquet", "--name", name, *options)
        rows.append((run, f"{seconds:.1f}", f"{memory:.1f}"))
    print(Table("", ("cyp evaluate", "CPU seconds", "Peak GB"), rows))


if __name__ == "__main__":
    main()
