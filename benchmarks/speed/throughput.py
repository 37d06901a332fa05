"""Both routes at full load, beside compiled trees, and what options and new ads add to our own time."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import msgspec

from benchmarks.speed.bench import Bench, say
from benchmarks.speed.load import Saturated, Target, route_of, saturate
from benchmarks.speed.processes import SERVER_CORE, pinned_service, running
from benchmarks.speed.results import Comparison, Part
from benchmarks.speed.traffic import DEPTH
from benchmarks.speed.workload import MarketplaceWorkload, Workload
from tests.processes.basics import free_port, is_listening, wait_for

RANK_TARGETS = {10: 2, 100: 4, 1000: 8}  # by the number of lists
COMPOSE_TARGETS = {50: 1.5, 200: 2}  # by the number of candidates
PRICED = {"auction": {"reserve": 0.1}, "log": True}
DEEP = {"max_depth": 20, "positions": list(range(1, 21))}
_MARK = "@" * 12  # bodies.lua puts a new number in its place.
_NUMBERS_A_RUN = 10**8

Side = Callable[[int], Saturated]  # It takes the seconds to run for.


def compose(bench: Bench) -> Part:
    workload = MarketplaceWorkload(bench)
    rows = []
    with (
        _ours(workload.store()) as ours,
        _ours(workload.store("--conversions", "conversions")) as converting,
        _peer(bench, workload) as peer,
    ):
        for size, target in COMPOSE_TARGETS.items():
            bodies = workload.bodies("compose", size)
            plain, theirs, priced, deep, with_conversions = _take_turns(
                bench,
                _side(ours, bodies),
                _side(peer, bodies),
                _side(ours, workload.bodies("compose", size, **PRICED)),
                _side(ours, workload.bodies("compose", size, **DEEP)),
                _side(converting, bodies),
            )
            work = f"`/v1/compose`, {size} candidates"
            rows += [
                Comparison(work, "compiled trees and a sort", "requests/s", target, plain, theirs),
                Comparison(f"{work}, prices and a log row", "plain", "requests/s", 1 / 2, priced, plain),
                Comparison(f"{work}, 20 slots", f"{DEPTH} slots", "requests/s", 1 / 4, deep, plain),
                Comparison(
                    f"{work}, conversion model", "clicks alone", "requests/s", None, with_conversions, plain
                ),
            ]
    return Part(rows)


def rank(bench: Bench) -> Part:
    rows = []
    for workload, columns in ((Workload(bench), "no own columns"), (MarketplaceWorkload(bench), "3 numbers")):
        with _ours(workload.store()) as ours, _peer(bench, workload) as peer:
            for size, target in RANK_TARGETS.items():
                bodies = workload.bodies("rank", size)
                rates = _take_turns(bench, _side(ours, bodies), _side(peer, bodies))
                work = f"`/v1/rank`, {size:,} lists, {columns}"
                rows.append(Comparison(work, "compiled trees", "requests/s", target, *rates))
    return Part(rows)


def new_ads(bench: Bench) -> Part:
    """Each title carries a number that was never sent before, so no cache can help."""
    workload = Workload(bench)
    texts = workload.bodies("rank", 100, cold_share=1)
    marked = workload.lines(
        f"{texts.stem}-marked.jsonl", lambda: map(_marked, texts.read_bytes().splitlines())
    )
    numbers = itertools.count(0, _NUMBERS_A_RUN)
    with _ours(workload.store()) as ours:
        rates = _take_turns(
            bench,
            lambda seconds: saturate(ours, marked, seconds, next(numbers)),
            _side(ours, workload.bodies("rank", 100, cold_share=0)),
        )
    return Part(
        [Comparison("`/v1/rank`, 100 lists, every ad new", "stored ads", "requests/s", 1 / 3, *rates)]
    )


def _marked(body: bytes) -> dict[str, Any]:
    request = msgspec.json.decode(body)
    for ad in request["ads"].values():
        ad["title"] += f" {_MARK}"
    return request


def _side(target: Target, bodies: Path) -> Side:
    """First checks that the server does the work: it tells the lists apart, or shows some candidates."""
    body = bodies.read_bytes().partition(b"\n")[0]
    url = f"http://127.0.0.1:{target.port}{route_of(bodies)}"
    answer = httpx.post(url, content=body, trust_env=False).raise_for_status().json()
    lists = msgspec.json.decode(body).get("lists", [])
    yields = answer.get("click_yields", [])
    if not answer["best"]["ads"] or len(yields) != len(lists) or len(set(yields)) == 1:
        sys.exit(f"{url} did not score {bodies.name}: {answer}")
    return lambda seconds: saturate(target, bodies, seconds)


def _take_turns(bench: Bench, *sides: Side) -> list[list[float]]:
    """Each side's rate in each round, after a warm-up."""
    for side in sides:
        side(1)
    rounds = []
    for _ in range(bench.size.rounds):
        runs = [side(bench.size.seconds) for side in sides]
        say("; ".join(f"{run.rate:,.0f}/s, {run.cpu_seconds * 1e6:,.0f} µs of CPU" for run in runs))
        rounds.append([run.rate for run in runs])
    return list(map(list, zip(*rounds, strict=True)))


@contextmanager
def _ours(store: Path) -> Iterator[Target]:
    with pinned_service(store) as service:
        yield Target(service.port, service.worker_pids[0])


@contextmanager
def _peer(bench: Bench, workload: Workload) -> Iterator[Target]:
    port = free_port()
    command = [bench.trees_python, "-m", "benchmarks.speed.peers.server", port, workload.trees]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with running(*command, env=environment, stdout=sys.stdout, stderr=sys.stdout) as process:
        os.sched_setaffinity(process.pid, {SERVER_CORE})
        wait_for(lambda: is_listening(port) or process.poll() is not None)
        if process.returncode is not None:
            sys.exit("the peer did not start; see servers.log in the work folder")
        yield Target(port, process.pid)
