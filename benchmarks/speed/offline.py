"""The rows with no server: training, batch scoring, and the two benchmarks that have scripts of their own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.speed.bench import ROOT, Bench, say
from benchmarks.speed.processes import cyp, run
from benchmarks.speed.results import Comparison, Part
from benchmarks.speed.workload import Workload, compile_trainer
from cyp_model import Ranker
from cyp_trainer.reading import ReadOptions, read_ads, read_lists

_LISTS_A_QUERY = 20
_PIPELINE = """
import runpy, sys
peer = runpy.run_path(sys.argv[1])
peer["peer_scores"](peer["read_lists"](sys.argv[2]), [], peer["read_ads"](sys.argv[3]), seeds=1)
"""


def train(bench: Bench) -> Part:
    row = Comparison("`cyp train`, whole process", "a LightGBM pipeline", "s", 2)
    if not bench.pipeline:
        row.note = "--peer was not given"
        return Part([row])
    workload = Workload(bench)
    peer = (bench.libraries_python, "-c", _PIPELINE, bench.pipeline, workload.log, workload.ads)
    compile_trainer()
    for _ in range(bench.size.rounds):
        with TemporaryDirectory(dir=bench.work) as store:
            row.ours.append(workload.train(Path(store)).seconds)
        row.theirs.append(run(*peer).seconds)
        say(f"train: {row.ours[-1]:.1f} s against {row.theirs[-1]:.1f} s")
    return Part([row])


def score(bench: Bench) -> Part:
    workload, count = Workload(bench), bench.size.lists_to_score

    def make_requests() -> Iterator[bytes]:
        requests = workload.traffic.requests(count // _LISTS_A_QUERY, _LISTS_A_QUERY, by_traffic=False)
        return map(msgspec.json.encode, requests)

    requests = workload.lines("score.jsonl", make_requests)
    lists_file = workload.lines("score.csv", lambda: _list_rows(requests))
    ads_file = workload.lines("score-ads.jsonl", lambda: _ad_rows(requests))
    predict = [bench.libraries_python, "-m", "benchmarks.speed.peers.predict", workload.trees, requests]
    lists, ads = read_lists(str(lists_file), ReadOptions()), read_ads(str(ads_file), ReadOptions())
    command = ("score", lists_file, "--ads", ads_file, "--store", workload.store)
    whole, in_process, theirs, output = [], [], [], bench.work / "scores.csv"
    cyp(*command)  # Compiles, if need be.
    Ranker(workload.model).score(lists, ads)
    for _ in range(bench.size.rounds):
        with output.open("wb") as file:
            whole.append(count / cyp(*command, stdout=file).seconds)
        if output.read_bytes().count(b"\n") != count + 1:
            sys.exit(f"{output} does not have a row for each list")
        ranker = Ranker(workload.model)
        started = time.perf_counter()
        ranker.score(lists, ads)
        in_process.append(count / (time.perf_counter() - started))
        theirs.append(float(subprocess.check_output(predict)))
        say(f"score: {whole[-1]:,.0f} and {in_process[-1]:,.0f} lists/s against {theirs[-1]:,.0f}")
    output.unlink()
    sides = {"`cyp score`, whole process": whole, "`Ranker.score`, in process": in_process}
    peer = "LightGBM's predict alone"
    return Part([Comparison(work, peer, "lists/s", 5, ours, theirs) for work, ours in sides.items()])


def _list_rows(requests: Path) -> Iterator[bytes]:
    yield b"query,ads"
    for request in map(msgspec.json.decode, requests.read_bytes().splitlines()):
        yield from (f"{request['query']},{'|'.join(ads)}".encode() for ads in request["lists"])


def _ad_rows(requests: Path) -> Iterator[bytes]:
    ads = {}
    for request in map(msgspec.json.decode, requests.read_bytes().splitlines()):
        ads |= request["ads"]
    return (msgspec.json.encode({"ad_id": ad_id, **ad}) for ad_id, ad in ads.items())


def compose(bench: Bench) -> Part:
    row = Comparison("Composing from 100 candidates, in process", "Vowpal Wabbit slates", "ms", 2)
    return _script(bench, "compose.py", "Composing", row)


def warp(bench: Bench) -> Part:
    row = Comparison("A WARP epoch of the paper preset", "lightfm-next", "ms", 2)
    return _script(bench, "warp_epoch.py", "A WARP epoch", row)


def _script(bench: Bench, name: str, title: str, row: Comparison) -> Part:
    """The script prints its own table, and writes each side's seconds for the summary."""
    script = ROOT / "benchmarks" / name
    if not script.exists():
        row.note = f"there is no benchmarks/{name}"
        return Part([row])
    environment = os.environ | {"CYP_STORE": str(Workload(bench).store)}
    with TemporaryDirectory() as folder:
        path = Path(folder, "seconds.json")
        command = [bench.libraries_python, script, "--json", path]
        table = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
        seconds = json.loads(path.read_text())
    row.ours, row.theirs = ([1e3 * value for value in seconds[side]] for side in ("ours", "peer"))
    return Part([row], title, table.strip())
