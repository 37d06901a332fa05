"""What a model costs to fit, store, start and hold, and how much of it the workers share."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.speed.bench import Bench
from benchmarks.speed.latency import twin_of
from benchmarks.speed.load import Target, saturate
from benchmarks.speed.processes import cyp, megabytes
from benchmarks.speed.results import Comparison, Part
from benchmarks.speed.workload import Workload
from cyp_model.format.model import Model
from cyp_model.stores import Store, open_store
from tests.processes.redis_server import RedisServer
from tests.processes.service import Service

SIZE = "The model's file, MB"
START = "Start-up to ready, s"
RESIDENT = "Resident memory under load, MB"
HELP = "`cyp --help`, s"
AIMS = {SIZE: 30, START: 3, RESIDENT: 300, HELP: 0.3}
_LISTS = 100

Figures = dict[str, list[float]]


def usual_size(bench: Bench) -> Part:
    workload = Workload(bench)
    model = workload.model
    cost = workload.training_cost
    bodies = workload.bodies("rank", _LISTS)
    lists = model.manifest["data"]["lists"]
    figures: Figures = defaultdict(list)
    figures["Distinct lists in the log"] = [lists]
    figures["Fit, s for a million lists"] = [cost.seconds / lists * 1e6]
    figures["Fit's peak memory, MB"] = [cost.peak_megabytes]
    figures["The same for a million lists, MB"] = [cost.peak_megabytes / lists * 1e6]
    figures[SIZE] = [len(model.blob) / 1e6]
    with RedisServer() as redis:
        store = open_store(redis.url)
        versions = [store.publish(version).version for version in (model, twin_of(model))]
        with Service(redis.url):  # Compiles, if need be, which leaves a process larger.
            pass
        for turn in range(bench.size.rounds):
            started = time.perf_counter()
            with Service(redis.url) as service:
                figures[START].append(time.perf_counter() - started)
                saturate(_target(service), bodies, 1)
                figures[RESIDENT].append(service_megabytes(service))
                _measure_reload(service, store, versions[turn % 2], figures)
    figures[HELP] = [cyp("--help").seconds for _ in range(5)]
    return Part(footprint=dict(figures))


def four_workers(bench: Bench) -> Part:
    """The model is padded to ten times its size with weights that nothing reads."""
    workload = Workload(bench)
    model = workload.model
    weights = model.arrays["weights"]
    padding = np.ones(9 * len(model.blob) // weights.itemsize, weights.dtype)
    padded = Model(model.arrays | {"weights": np.append(weights, padding)}, model.manifest)
    row = Comparison("Memory of four workers, ten times the model", "one worker", "MB", 1 / 1.5)
    with TemporaryDirectory(dir=bench.work) as store:
        open_store(store).publish(padded)
        for workers, side in ((1, row.theirs), (4, row.ours)):
            with Service(store, workers=workers) as service:
                for _ in range(bench.size.rounds):
                    saturate(_target(service), workload.bodies("rank", _LISTS), 1)
                    side.append(service_megabytes(service))
    return Part([row])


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
