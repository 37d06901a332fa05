"""What a model costs to fit, store, start and hold, at the usual size and at ten times it."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from benchmarks.speed.bench import Bench, say
from benchmarks.speed.load import Target, saturate
from benchmarks.speed.processes import cyp, megabytes
from benchmarks.speed.reloads import twin_of
from benchmarks.speed.results import Part
from benchmarks.speed.workload import Workload
from cyp_model.stores import Store, open_store
from tests.processes.redis_server import RedisServer
from tests.processes.service import Service

START = "Start-up to ready, s"
RESIDENT = "Resident memory under load, MB"
HELP = "`cyp --help`, s"
AIMS = {START: 3, RESIDENT: 300, HELP: 0.3}
_LISTS = 100

Figures = dict[str, list[float]]


def usual_size(bench: Bench) -> Part:
    return _measure(bench, Workload(bench), "Usual size")


def ten_times(bench: Bench) -> Part:
    return _measure(bench, Workload(bench, times=10), "Ten times")


def _measure(bench: Bench, workload: Workload, title: str) -> Part:
    model = workload.model
    cost = workload.training_cost
    bodies = workload.bodies(_LISTS)
    lists = model.manifest["data"]["lists"]
    figures: Figures = defaultdict(list)
    figures["Distinct lists in the log"] = [lists]
    figures["Fit, s for a million lists"] = [cost.seconds / lists * 1e6]
    figures["Fit's peak memory, MB"] = [cost.peak_megabytes]
    figures["The same for a million lists, MB"] = [cost.peak_megabytes / lists * 1e6]
    with RedisServer() as redis:
        store = open_store(redis.url)
        empty = redis.client.info("memory")["used_memory"]
        versions = [store.publish(model).version]
        figures["Model in Redis, MB"] = [(redis.client.info("memory")["used_memory"] - empty) / 1e6]
        versions.append(store.publish(twin_of(model)).version)

        with Service(redis.url):  # Compiles, if need be, which leaves a process larger.
            pass
        for _ in range(bench.size.rounds):
            started = time.perf_counter()
            with Service(redis.url):
                figures[START].append(time.perf_counter() - started)

        with Service(redis.url) as one:
            for turn in range(bench.size.rounds):
                saturate(_target(one), bodies, 1)
                figures[RESIDENT].append(service_megabytes(one))
                _measure_reload(one, store, versions[turn % 2], figures)
            with Service(redis.url, workers=2) as two:
                _measure_second_worker(bench, one, two, bodies, figures)
    figures[HELP] = [cyp("--help").seconds for _ in range(5)]
    return Part(title=title, footprint=dict(figures))


def _measure_reload(service: Service, store: Store, version: str, figures: Figures) -> None:
    worker = service.worker_pids[0]
    changes = len(service.logged("model changed"))
    store.activate(version)
    started = time.perf_counter()
    worker_seconds = _exact_cpu_seconds(worker)
    peak = service_megabytes(service)
    while len(service.logged("model changed")) == changes:
        assert time.perf_counter() < started + 60, service.log_text
        peak = max(peak, service_megabytes(service))
        time.sleep(0.005)
    figures["Activation to serving, s"].append(time.perf_counter() - started)
    figures["A worker's CPU for a reload, ms"].append((_exact_cpu_seconds(worker) - worker_seconds) * 1e3)
    figures["Peak during a reload, MB"].append(peak)


def _measure_second_worker(bench: Bench, one: Service, two: Service, bodies: Path, figures: Figures) -> None:
    for service in (one, two):
        saturate(_target(service), bodies, 1, pin=False)
    for _ in range(bench.size.rounds):
        single = saturate(_target(one), bodies, bench.size.seconds, pin=False).rate
        double = saturate(_target(two), bodies, bench.size.seconds, pin=False).rate
        figures[f"Requests/s of one worker, {_LISTS} lists"].append(single)
        figures["Two workers, times one"].append(double / single)
        figures["Memory with two workers, MB"].append(service_megabytes(two))
        say(f"workers: {single:,.0f} and {double:,.0f} requests/s")


def service_megabytes(service: Service) -> float:
    """The memory of the supervisor and its workers, with what they share counted once."""
    pids = [service.process.pid, *service.worker_pids]
    heaps = 0
    model_sizes = {}
    for pid in pids:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        heaps += 1024 * int(re.findall(r"Pss_Anon:\s*(\d+)", rollup)[0])
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if "memfd:" in str(link.readlink()):
                    file = link.stat()
                    model_sizes[file.st_ino] = file.st_size
    libraries = max(megabytes(pid, "RssFile") for pid in pids)
    return libraries + (heaps + sum(model_sizes.values())) / 1e6


def _exact_cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def _target(service: Service) -> Target:
    return Target(service.port, service.worker_pids[0])
