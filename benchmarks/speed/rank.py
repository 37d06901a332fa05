"""`/v1/rank` at full load: the service, LightGBM on two servers, our scorer on MLServer, and bare uvicorn."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from benchmarks.speed.bench import Bench, say
from benchmarks.speed.load import Saturated, Target, saturate
from benchmarks.speed.processes import SERVER_CORE, pinned, pinned_service
from benchmarks.speed.results import Comparison, Part, spread
from benchmarks.speed.workload import Workload
from cyp_trainer.evaluation import Table
from tests.processes.basics import free_port, wait_for
from tests.processes.service import COMPILE_SECONDS

OURS, BARE, WRAPPED = "cyp serve", "bare uvicorn", "our scorer on MLServer"
ON_FASTAPI, ON_MLSERVER = "LightGBM on FastAPI", "LightGBM on MLServer"
TARGETS = {10: (3, 3), 100: (8, 2), 1000: (12, 1.5)}  # against LightGBM, and against our scorer on MLServer
_INFER = "/v2/models/ranker/infer"


def measure(bench: Bench) -> Part:
    workload, runs = Workload(bench), defaultdict(list)
    with ExitStack() as stack:
        service = stack.enter_context(pinned_service(workload.store))
        targets = {OURS: Target(service.port, service.worker_pids[0])}
        for name, python, module, model, path in (
            (ON_FASTAPI, bench.libraries_python, "on_uvicorn", workload.trees, "/v1/rank"),
            (ON_MLSERVER, bench.mlserver_python, "on_mlserver", workload.trees, _INFER),
            (WRAPPED, bench.mlserver_python, "on_mlserver", workload.store, _INFER),
            (BARE, bench.libraries_python, "on_uvicorn", "", "/v1/rank"),
        ):
            targets[name] = stack.enter_context(_peer(python, module, model, path))
        for lists in TARGETS:
            plain = workload.bodies(lists)
            wrapped = workload.lines(f"v2-{plain.name}", lambda plain=plain: map(_as_tensor, _lines(plain)))
            bodies = {name: wrapped if target.path == _INFER else plain for name, target in targets.items()}
            _check_answers(targets, bodies, lists)
            names = [name for name in targets if name != BARE or lists == 10]
            for name in names:
                saturate(targets[name], bodies[name], 1)
            for _ in range(bench.size.rounds):
                for name in names:
                    runs[lists, name].append(run := saturate(targets[name], bodies[name], bench.size.seconds))
                    say(f"{lists} lists, {name}: {run.rate:,.0f}/s, {run.cpu_seconds * 1e6:,.0f} µs of CPU")
        cold = service.metric("cyp_cold_ads_total") / service.metric("cyp_ads_scored_total")
    return Part(list(_comparisons(runs)), "Every server", _details(runs, cold))


@contextmanager
def _peer(python: Path, module: str, model: Path | str, path: str) -> Iterator[Target]:
    port = free_port()
    command = [python, "-m", f"benchmarks.speed.peers.{module}", str(port), model]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OTEL_SDK_DISABLED": "true"}
    with TemporaryDirectory() as folder:
        with pinned(SERVER_CORE):
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=sys.stdout, stderr=sys.stdout
            )

        def is_ready() -> bool:
            if process.poll() is not None:
                sys.exit(f"{module} did not start; see servers.log in the work folder")
            with suppress(httpx.TransportError):
                probe = path.replace("infer", "ready")
                status = httpx.get(f"http://127.0.0.1:{port}{probe}", trust_env=False).status_code
                return status == 200 or path != _INFER
            return False

        try:
            wait_for(is_ready, COMPILE_SECONDS)
            yield Target(port, process.pid, path)
        finally:
            process.kill()
            process.wait()


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines()


def _as_tensor(body: bytes) -> bytes:
    """One string is the cheapest input that MLServer's protocol has."""
    tensor = {"name": "request", "shape": [1], "datatype": "BYTES", "data": [body.decode()]}
    return json.dumps({"inputs": [tensor]}).encode()


def _check_answers(targets: dict[str, Target], bodies: dict[str, Path], lists: int) -> None:
    """Every ranker scores every list, and those that share a model choose the same one."""
    best = {}
    for name in targets.keys() - {BARE}:
        target, body = targets[name], _lines(bodies[name])[0]
        url, headers = f"http://127.0.0.1:{target.port}{target.path}", {"Content-Type": "application/json"}
        answer = httpx.post(url, content=body, headers=headers, trust_env=False).raise_for_status().json()
        answer = json.loads(answer["outputs"][0]["data"][0]) if target.path == _INFER else answer
        if len(answer["click_yields"]) != lists or len(set(answer["click_yields"])) == 1:
            sys.exit(f"{name} did not score the lists: {answer}")
        best[name] = answer["best"]["index"]
    if best[OURS] != best[WRAPPED] or best[ON_FASTAPI] != best[ON_MLSERVER]:
        sys.exit(f"servers of one model chose different lists: {best}")


def _comparisons(runs: dict[tuple[int, str], list[Saturated]]) -> Iterator[Comparison]:
    def rates(lists: int, name: str) -> list[float]:
        return [run.rate for run in runs[lists, name]]

    def against(lists: int, peer: str, target: float) -> Comparison:
        work = f"`/v1/rank`, {lists:,} lists"
        return Comparison(work, peer, "requests/s", target, rates(lists, OURS), rates(lists, peer))

    for lists, (target, _) in TARGETS.items():
        _, faster = max((median(rates(lists, name)), name) for name in (ON_FASTAPI, ON_MLSERVER))
        yield against(lists, faster, target)
    for lists, (_, target) in TARGETS.items():
        yield against(lists, WRAPPED, target)
    yield against(10, BARE, 0.25)


def _details(runs: dict[tuple[int, str], list[Saturated]], cold: float) -> str:
    rows = []
    for (lists, name), rounds in runs.items():
        columns = zip(*((r.rate, r.p99_seconds * 1e3, r.cpu_seconds * 1e6) for r in rounds), strict=True)
        rows.append([f"{lists:,}", name, *(spread(list(column)) for column in columns)])
    table = Table("", ["Lists", "Server", "Requests/s", "p99 at full load, ms", "CPU a request, µs"], rows)
    return f"{table}\n\nThe service counted {cold:.1%} of the ads as cold."
