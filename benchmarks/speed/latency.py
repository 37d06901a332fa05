"""p99 at half of full load: alone, while new models arrive, and while feedback and deltas flow.

The supervisor shares the worker's core, as it does in a container that has one.
"""

import itertools
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import msgspec
import numpy as np

from benchmarks.speed.bench import QUICK, Bench, say
from benchmarks.speed.load import Target, at_fixed_rate, saturate
from benchmarks.speed.processes import LOAD_CORE, pinned_service, running
from benchmarks.speed.results import Comparison, Part, figure
from benchmarks.speed.throughput import PRICED
from benchmarks.speed.workload import MarketplaceWorkload
from cyp_client.feedback_sender import BATCH_BYTES
from cyp_model.format.model import Model
from cyp_model.stores import open_store
from tests.processes.basics import CYP, wait_for
from tests.processes.redis_server import RedisServer
from tests.processes.service import COMPILE_SECONDS

SECONDS_BETWEEN_ACTIVATIONS = 1
TARGET = 1 / 1.5
_CANDIDATES = 50
_SAMPLED_ANSWERS = 1_000
_MARK = b"@" * 12  # It stands for a batch's number in each request id.


def twin_of(model: Model) -> Model:
    """Another version of the same size, which the service must fetch, verify and warm like any other."""
    return Model(model.arrays, model.manifest | {"twin": True})


def reloads(bench: Bench) -> Part:
    workload = MarketplaceWorkload(bench)
    model = workload.model
    loads = {
        "10 lists": workload.bodies("rank", 10),
        f"{_CANDIDATES} candidates": workload.bodies("compose", _CANDIDATES),
    }
    rows = []
    with RedisServer() as redis:
        store = open_store(redis.url)
        versions = [store.publish(version).version for version in (model, twin_of(model))]
        with pinned_service(redis.url) as service:
            _yield_to_the_load(bench, redis.process.pid)
            target = Target(service.port, service.worker_pids[0])

            @contextmanager
            def reloading(_: float) -> Iterator[None]:
                before = service.metric("cyp_reloads_total")
                with _in_background(bench, _activate_in_turn, redis.url, versions):
                    yield
                    _require(service.metric("cyp_reloads_total") - before, "reloads")
                service.wait_until_serving(store.state().active)

            for name, bodies in loads.items():
                rows.append(_compare(bench, f"p99 during reloads, {name}", target, bodies, reloading))
    return Part(rows)


def live(bench: Bench) -> Part:
    """Every answer is reported back as an impression, with clicks at its predicted rates."""
    workload = MarketplaceWorkload(bench)
    bodies = workload.bodies("compose", _CANDIDATES, **PRICED)
    with RedisServer() as redis, TemporaryDirectory() as archive:
        store = open_store(redis.url)
        store.publish(workload.model)
        learn = (*CYP, "learn", "--store", redis.url, "--wait", 0, "--archive", archive)
        with pinned_service(redis.url) as service, running(*learn, stderr=sys.stdout) as learner:
            target = Target(service.port, service.worker_pids[0])
            batches, events = _batches(service.http, bodies)

            def learned_everything() -> bool:
                delta = store.learned.state().delta
                time.sleep(1)
                return delta > 0 and delta == store.learned.state().delta

            @contextmanager
            def learning(rate: float) -> Iterator[None]:
                before = store.learned.state().delta
                with _in_background(bench, _report, service.url, batches, events / rate):
                    yield
                    _require(store.learned.state().delta - before, "deltas")
                wait_for(learned_everything, COMPILE_SECONDS)

            _post(service.http, batches[0])
            wait_for(learned_everything, COMPILE_SECONDS)  # The learner has compiled what it needs.
            for process in (redis.process, learner):
                _yield_to_the_load(bench, process.pid)
            work = f"p99 during feedback and deltas, {_CANDIDATES} candidates"
            return Part([_compare(bench, work, target, bodies, learning)])


def _compare(bench: Bench, work: str, target: Target, bodies: Path, disturbance: Callable) -> Comparison:
    """`disturbance` takes the rate of requests, and gives a context manager."""
    row = Comparison(work, "the same load alone", "ms", TARGET)
    saturate(target, bodies, 1)
    rate = saturate(target, bodies, bench.size.seconds).rate / 2

    def p99() -> float:
        latencies = 1e3 * np.array(at_fixed_rate(target, bodies, rate, 2 * bench.size.seconds))
        percentiles = ", ".join(map(figure, np.percentile(latencies, [50, 99, 99.9, 100])))
        say(f"{rate:,.0f}/s: median, p99, p99.9 and longest are {percentiles} ms")
        return float(np.percentile(latencies, 99))

    for _ in range(bench.size.rounds):
        row.theirs.append(p99())
        with disturbance(rate):
            row.ours.append(p99())
    return row


def _require(count: float, events: str) -> None:
    say(f"{count:.0f} {events} meanwhile")
    if not count:
        sys.exit(f"there were no {events} within the run, so it shows nothing; is the machine busy?")


def _batches(http: httpx.Client, bodies: Path) -> tuple[list[bytes], int]:
    """Bodies of feedback as large as the client sends, and how many impressions each has."""
    rng = np.random.default_rng(0)
    impressions = []
    for n, body in enumerate(bodies.read_bytes().splitlines()[:_SAMPLED_ANSWERS]):
        row = http.post("/v1/compose", content=body).raise_for_status().json()["log"]
        clicks = rng.binomial(1, row["click_rates"]).tolist()
        impressions.append(
            row | {"request_id": f"{_MARK.decode()}-{n}", "time": time.time(), "clicks": clicks}
        )
    count = BATCH_BYTES * len(impressions) // len(msgspec.json.encode(impressions))
    firsts = range(0, len(impressions) - count + 1, count)
    return [
        msgspec.json.encode({"impressions": impressions[first : first + count]}) for first in firsts
    ], count


def _post(http: httpx.Client, batch: bytes) -> None:
    http.post("/v1/feedback", content=batch.replace(_MARK, b"%d" % time.monotonic_ns())).raise_for_status()


def _report(stop: Event, url: str, batches: list[bytes], pause: float) -> None:
    due = time.monotonic()
    with httpx.Client(base_url=url, trust_env=False) as http:
        for batch in itertools.cycle(batches):
            _post(http, batch)
            due += pause
            if stop.wait(due - time.monotonic()):
                break
    if time.monotonic() > due + 1:
        sys.exit("the feedback fell behind the requests")


def _activate_in_turn(stop: Event, url: str, versions: list[str]) -> None:
    store = open_store(url)
    while not stop.is_set():
        due = time.monotonic() + SECONDS_BETWEEN_ACTIVATIONS
        # Only the pointer moves: `activate` would first load the model here, and stall the load generator.
        store._update(lambda state: state.activate(versions[versions[0] == state.active]))
        stop.wait(due - time.monotonic())


@contextmanager
def _in_background(bench: Bench, work: Callable, *arguments: object) -> Iterator[None]:
    context = multiprocessing.get_context("fork")
    stop = context.Event()
    process = context.Process(target=work, args=(stop, *arguments), daemon=True)
    process.start()
    try:
        _yield_to_the_load(bench, process.pid)
        yield
    finally:
        stop.set()
        process.join()
    if process.exitcode:
        sys.exit(f"{work.__name__} failed")


def _yield_to_the_load(bench: Bench, pid: int) -> None:
    """Such a process would be on another machine. Here it gets what the load leaves of its core."""
    # A smoke test may share the machine, where an idle process would never run.
    policy = os.SCHED_OTHER if bench.size.queries == QUICK.queries else os.SCHED_IDLE
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {LOAD_CORE})
        os.sched_setscheduler(int(thread.name), policy, os.sched_param(0))
