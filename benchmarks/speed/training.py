"""Training beside a LightGBM pipeline, and an epoch of the paper preset beside LightFM's."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.bench import ROOT, Bench
from benchmarks.speed.processes import run
from benchmarks.speed.results import Comparison, Part
from benchmarks.speed.workload import Workload

_PIPELINE = """
import runpy, sys
peer = runpy.run_path(sys.argv[1])
peer["peer_scores"](peer["read_lists"](sys.argv[2]), [], peer["read_ads"](sys.argv[3]), seeds=1)
"""


def train(bench: Bench) -> Part:
    """Once, since the peer takes most of a minute."""
    row = Comparison("`cyp train`, whole process", "a LightGBM pipeline", "s", 2)
    if not bench.pipeline:
        row.note = "--peer was not given"
        return Part([row])
    workload = Workload(bench)
    with TemporaryDirectory(dir=bench.work) as store:
        row.ours.append(workload.train(Path(store)).seconds)
    peer = (bench.libraries_python, "-c", _PIPELINE, bench.pipeline, workload.log, workload.ads)
    row.theirs.append(run(*peer).seconds)
    return Part([row])


def warp(bench: Bench) -> Part:
    with TemporaryDirectory() as folder:
        path = Path(folder, "seconds.json")
        run(
            bench.libraries_python,
            ROOT / "benchmarks/warp_epoch.py",
            "--queries",
            bench.size.queries,
            "--json",
            path,
        )
        seconds = json.loads(path.read_text())
    sides = [[1e3 * value for value in seconds[side]] for side in ("ours", "peer")]
    return Part([Comparison("A WARP epoch of the paper preset", "lightfm-next", "ms", 2, *sides)])
