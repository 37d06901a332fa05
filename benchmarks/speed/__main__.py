import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.speed import cold, footprint, offline, rank, reloads, report, results
from benchmarks.speed.bench import FULL, QUICK, ROOT, Bench, say

PARTS = {
    "rank": rank.measure,
    "reloads": reloads.measure,
    "cold": cold.measure,
    "compose": offline.compose,
    "train": offline.train,
    "warp": offline.warp,
    "score": offline.score,
    "footprint": footprint.usual_size,
    "footprint10": footprint.ten_times,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description="Time cyp beside its peers.")
    add = parser.add_argument
    add("--only", default=",".join(PARTS), help=f"some of {','.join(PARTS)}; or report, to run none")
    add("--work", type=Path, default=ROOT / "build/bench", help="where peers, data and models are kept")
    add("--peer", type=Path, help="the LightGBM pipeline, peer.py, that `cyp train` is timed against")
    add("--quick", action="store_true", help="a small smoke test, which leaves the docs alone")
    add("--rounds", type=int, help="how many times each side runs")
    add("--keep-models", action="store_true", help="reuse models although the source has changed")
    options = parser.parse_args()
    options.only = [name for name in options.only.split(",") if name != "report"]
    if unknown := set(options.only) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if options.peer and not options.peer.is_file():
        parser.error(f"{options.peer} is not a file")
    return options


def main() -> None:
    options = arguments()
    size = QUICK if options.quick else FULL
    size = size._replace(rounds=options.rounds or size.rounds)
    bench = Bench(options.work.resolve(), size, options.peer and options.peer.resolve(), options.keep_models)
    path = bench.work / "quick.json" if options.quick else ROOT / "benchmarks/speed/results.json"
    parts = results.read(path)
    for name in options.only:
        say(f"== {name}")
        with bench.log.open("a") as log, redirect_stdout(log):
            parts[name] = PARTS[name](bench)
        results.write(path, parts)
    parts = {name: parts[name] for name in PARTS if name in parts}
    if not parts:
        sys.exit(f"{path} has no results yet; run a part first")
    print(report.publish(parts, bench.work if options.quick else ROOT / "docs"))


if __name__ == "__main__":
    main()
