"""The CPU time of `cyp score --slots` as a whole process, beside that of compiled trees' predict alone.

    python -m benchmarks.score FOLDER [--requests 1930000] [--work build/bench]

That many simulated requests have 10 million slots. FOLDER is as for `benchmarks.evaluate`, and the trees are
those of `make bench`, which are made in `--work` if they are not there.
"""

import argparse
import subprocess
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.evaluate import cyp, prepare
from benchmarks.speed.bench import FULL, ROOT, Bench
from benchmarks.speed.workload import MarketplaceWorkload
from cyp_trainer.evaluation import Table

MODELS = {"Default columns": "plain", "Ten own columns": "own"}


def trees_seconds(work, rows):
    bench = Bench(work, FULL, None, keep_models=True)
    workload = MarketplaceWorkload(bench)
    arguments = [workload.trees, workload.bodies("compose", 200), str(rows)]
    command = [bench.trees_python, "-m", "benchmarks.speed.peers.predict", *arguments]
    return float(subprocess.check_output(command, cwd=ROOT))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--requests", type=int, default=1_930_000)
    parser.add_argument("--work", type=Path, default=ROOT / "build/bench")
    args = parser.parse_args()
    if not (args.folder / "cyp-store").exists():
        prepare(args.folder, args.requests)
    slots = pq.read_metadata(args.folder / "later.parquet").num_rows
    peer = trees_seconds(args.work.absolute(), slots)
    rows = [("Compiled trees' predict alone", f"{peer:.1f}", "", "")]
    for run, name in MODELS.items():
        cyp(args.folder, "score", "early.parquet", "--slots", "--name", name)  # compiles the kernels
        seconds, memory = cyp(args.folder, "score", "later.parquet", "--slots", "--name", name)
        rows.append((run, f"{seconds:.1f}", f"{peer / seconds:.2f}", f"{memory:.1f}"))
    print(Table("", (f"{slots:,} slots", "CPU seconds", "Rate over the trees'", "Peak GB"), rows))


if __name__ == "__main__":
    main()
