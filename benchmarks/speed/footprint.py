"""What a model costs to fit, store, start and hold, at the usual size and at ten times it."""

import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed.bench import Bench, say
from benchmarks.speed.load import Target, saturate
from benchmarks.speed.processes import cyp, megabytes
from benchmarks.speed.reloads import twin_of
from benchmarks.speed.results import Part
from benchmarks.speed.workload import Workload
from cyp_model.stores import open_store
from tests.processes.redis_server import RedisServer
from tests.processes.service import Service

START, RESIDENT, HELP = "Start-up to ready, s", "Resident memory under load, MB", "`cyp --help`, s"
AIMS = {START: 3, RESIDENT: 300, HELP: 0.3}
_LISTS = 100


def usual_size(bench: Bench) -> Part:
    return _measure(bench, Workload(bench), "Usual size")


def ten_times(bench: Bench) -> Part:
    return _measure(bench, Workload(bench, times=10), "Ten times")


def _measure(bench: Bench, workload: Workload, title: str) -> Part:
    model, cost, bodies = workload.model, workload.training_cost, workload.bodies(_LISTS)
    lists, seconds = model.manifest["data"]["lists"], bench.size.seconds
    figures: dict[str, list[float]] = defaultdict(list)
    figures["Distinct lists in the log"] = [lists]
    figures["Fit, s for a million lists"] = [cost.seconds / lists * 1e6]
    figures["Fit's peak memory, MB"] = [cost.peak_megabytes]
    figures["The same for a million lists, MB"] = [cost.peak_megabytes / lists * 1e6]
    with RedisServer() as redis, ExitStack() as stack:
        store, empty = open_store(redis.url, "default"), redis.client.info("memory")["used_memory"]
        versions = [store.publish(model).version]
        figures["Model in Redis, MB"] = [(redis.client.info("memory")["used_memory"] - empty) / 1e6]
        versions.append(store.publish(twin_of(model)).version)

        one = stack.enter_context(Service(redis.url))  # Compiles, if need be.
        for _ in range(bench.size.rounds):
            started = time.perf_counter()
            with Service(redis.url):
                figures[START].append(time.perf_counter() - started)

        pid = one.process.pid
        for turn in range(bench.size.rounds):
            saturate(Target(one.port, pid), bodies, 1)
            figures[RESIDENT].append(megabytes(pid))
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
            store.activate(versions[turn % 2])
            started = time.perf_counter()
            one.wait_until_serving(versions[turn % 2])
            figures["Activation to serving, s"].append(time.perf_counter() - started)
            figures["Peak during a reload, MB"].append(megabytes(pid, "VmHWM"))

        two = stack.enter_context(Service(redis.url, workers=2))
        targets = [Target(service.port, service.process.pid) for service in (one, two)]
        for target in targets:
            saturate(target, bodies, 1, pin=False)
        for _ in range(bench.size.rounds):
            single, double = (saturate(target, bodies, seconds, pin=False).rate for target in targets)
            figures[f"Requests/s of one worker, {_LISTS} lists"].append(single)
            figures["Two workers, times one"].append(double / single)
            say(f"workers: {single:,.0f} and {double:,.0f} requests/s")
    figures[HELP] = [cyp("--help").seconds for _ in range(5)]
    return Part(title=title, footprint=dict(figures))
