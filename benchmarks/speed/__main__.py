import argparse
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.speed import footprint, latency, report, results, throughput, training
from benchmarks.speed.bench import FULL, QUICK, ROOT, Bench, say
from benchmarks.speed.processes import LOAD_CORE, SERVER_CORE

PARTS = {
    "compose": throughput.compose,
    "rank": throughput.rank,
    "new": throughput.new_ads,
    "reloads": latency.reloads,
    "live": latency.live,
    "workers": footprint.four_workers,
    "footprint": footprint.usual_size,
    "train": training.train,
    "warp": training.warp,
}
PART_SECONDS = 900  # The longest that a part may take, with room to install, compile and fit.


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
    unknown = set(options.only) - set(PARTS)
    if unknown:
        parser.error(f"there is no part named {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if SERVER_CORE == LOAD_CORE:
        parser.error("the server and its load each need a core")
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
    for kind in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):  # Exiting stops every server on its way.
        signal.signal(kind, lambda number, _: sys.exit(f"stopped by {signal.Signals(number).name}"))
    for name in options.only:
        say(f"== {name}")
        signal.alarm(PART_SECONDS)
        with bench.log.open("a") as log, redirect_stdout(log):
            parts[name] = PARTS[name](bench)
        parts = {name: parts[name] for name in PARTS if name in parts}
        results.write(path, parts)
    if not parts:
        sys.exit(f"{path} has no results yet; run a part first")
    print(report.publish(parts, bench.work if options.quick else ROOT / "docs"))


if __name__ == "__main__":
    main()
