"""p99 at half of full load, with and without new models arriving through Redis."""

import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event

import numpy as np

from benchmarks.speed.bench import QUICK, Bench, say
from benchmarks.speed.load import Target, at_fixed_rate, saturate
from benchmarks.speed.processes import LOAD_CORE, pinned_service
from benchmarks.speed.results import Comparison, Part, figure, spread
from benchmarks.speed.workload import Workload
from cyp_model.format.model import Model
from cyp_model.stores import open_store
from cyp_trainer.evaluation import Table
from tests.processes.basics import wait_for
from tests.processes.redis_server import RedisServer

SECONDS_BETWEEN_ACTIVATIONS = 1


def twin_of(model: Model) -> Model:
    """Another version of the same size, which the service must fetch, verify and warm like any other."""
    return Model(model.arrays, model.manifest | {"twin": True})


def _yield_to_the_load(pid: int, policy: int) -> None:
    """Redis and the operator would be on other machines. Here they get what the load leaves of its core."""
    os.sched_setaffinity(pid, {LOAD_CORE})
    os.sched_setscheduler(pid, policy, os.sched_param(0))


def _activate_in_turn(url: str, versions: list[str], policy: int, started: Event, stop: Event) -> None:
    _yield_to_the_load(0, policy)
    store = open_store(url, "default")
    started.set()
    while not stop.is_set():
        next_one = time.monotonic() + SECONDS_BETWEEN_ACTIVATIONS
        # Only the pointer moves: `activate` would first load the model here, and stall the load generator.
        store._update(lambda state: state.activate(versions[versions[0] == state.active]))
        stop.wait(next_one - time.monotonic())


@contextmanager
def _activations(url: str, versions: list[str], policy: int) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    started = context.Event()
    stop = context.Event()
    process = context.Process(target=_activate_in_turn, args=(url, versions, policy, started, stop))
    process.start()
    try:
        wait_for(lambda: started.is_set() or not process.is_alive(), 120)
        yield
    finally:
        stop.set()
        process.join()


def measure(bench: Bench) -> Part:
    """The supervisor shares the worker's core, as it does in a container that has one."""
    workload = Workload(bench)
    seconds = bench.size.seconds + 2
    comparisons = []
    rows = []
    # A smoke test may share the machine, where an idle process would never run.
    policy = os.SCHED_OTHER if bench.size.queries == QUICK.queries else os.SCHED_IDLE
    with RedisServer() as redis:
        store = open_store(redis.url, "default")
        model = workload.model
        versions = [store.publish(version).version for version in (model, twin_of(model))]
        with pinned_service(redis.url) as service:
            _yield_to_the_load(redis.process.pid, policy)
            target = Target(service.port, service.worker_pids[0])
            for lists in (10, 100):
                bodies = workload.bodies(lists)
                quiet = []
                reloading = []
                reloads = []
                saturate(target, bodies, 1)
                rate = saturate(target, bodies, bench.size.seconds).rate / 2
                for _ in range(bench.size.rounds):
                    saturate(target, bodies, 1)  # The last reload emptied the cache of cold ads.
                    quiet.append(at_fixed_rate(target, bodies, rate, seconds))
                    before = service.metric("cyp_reloads_total")
                    with _activations(redis.url, versions, policy):
                        reloading.append(at_fixed_rate(target, bodies, rate, seconds))
                        reloads.append(service.metric("cyp_reloads_total") - before)
                    if not reloads[-1]:
                        sys.exit("no reload ended within the run, so it shows nothing; is the machine busy?")
                    service.wait_until_serving(store.state().active)
                    say(f"{lists} lists: p99 {_ms(quiet, 99)[-1]:.2f} and {_ms(reloading, 99)[-1]:.2f} ms")
                work = f"p99 during reloads, {lists} lists"
                comparisons.append(
                    Comparison(work, "no reload", "ms", 1 / 2, _ms(reloading, 99), _ms(quiet, 99))
                )
                for count, runs in (("0", quiet), (spread(reloads), reloading)):
                    percentiles = (spread(_ms(runs, percent)) for percent in (50, 99.9, 100))
                    rows.append([str(lists), figure(rate), count, *percentiles])
    columns = ["Lists", "Requests/s", f"Reloads in {seconds} s", "Median, ms", "p99.9, ms", "Longest, ms"]
    return Part(comparisons, "Latency at half of full load", str(Table("", columns, rows)))


def _ms(runs: list[list[float]], percent: float) -> list[float]:
    return [float(np.percentile(latencies, percent)) * 1e3 for latencies in runs]
