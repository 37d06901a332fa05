"""Load on a local server: as much as it takes, from wrk, or at a fixed rate."""

import gc
import select
import socket
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httptools

from benchmarks.speed.processes import LOAD_CORE, cpu_seconds, pinned

CONNECTIONS = 16
_POOL = 256
_PATIENCE_SECONDS = 10


class Target(NamedTuple):
    port: int
    pid: int


class Saturated(NamedTuple):
    rate: float
    cpu_seconds: float  # the server's, for one request


def route_of(bodies: Path) -> str:
    """A file of bodies is named after its route, as rank-10.jsonl is."""
    return f"/v1/{bodies.name.partition('-')[0]}"


def saturate(target: Target, bodies: Path, seconds: int, *extra: int) -> Saturated:
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", f"--timeout={_PATIENCE_SECONDS}", "-s"]
    command += [Path(__file__).with_name("bodies.lua"), f"http://127.0.0.1:{target.port}{route_of(bodies)}"]
    before = cpu_seconds(target.pid)
    with pinned(LOAD_CORE):
        output = subprocess.check_output([*command, "--", bodies, *map(str, extra)], text=True)
    cpu = _cpu_seconds_once_idle(target.pid) - before
    requests, microseconds, failed = map(float, output.splitlines()[-1].split())
    if failed or not requests:
        sys.exit(f"{failed:.0f} of {requests:.0f} requests from {bodies.name} failed:\n{output}")
    return Saturated(requests / microseconds * 1e6, cpu / requests)


def _cpu_seconds_once_idle(pid: int) -> float:
    """The requests that wrk left behind must not slow the next server down."""
    before = -1.0
    while cpu_seconds(pid) > before:
        before = cpu_seconds(pid)
        time.sleep(0.05)
    return before


class _Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)
        self._complete = False
        self.due = 0.0

    def fileno(self) -> int:
        return self.socket.fileno()

    def on_message_complete(self) -> None:
        self._complete = True

    def read_answer(self) -> bool:
        """Whether the answer is now whole."""
        self._complete = False
        data = self.socket.recv(1 << 16)
        if not data:
            sys.exit("the server closed a connection under load")
        self._parser.feed_data(data)
        if self._complete and self._parser.get_status_code() != 200:
            sys.exit(f"a request failed under load: {data.decode()}")
        return self._complete


def at_fixed_rate(target: Target, bodies: Path, rate: float, seconds: float) -> list[float]:
    """Each request's latency, counted from when it was due, whether or not earlier ones were answered."""
    head = f"POST {route_of(bodies)} HTTP/1.1\r\nHost: 127.0.0.1\r\n".encode()
    head += b"Content-Type: application/json\r\n"
    lines = bodies.read_bytes().splitlines()
    requests = [head + b"Content-Length: %d\r\n\r\n" % len(body) + body for body in lines]
    with ExitStack() as stack, pinned(LOAD_CORE):
        idle = deque(_Connection(target.port) for _ in range(_POOL))
        for connection in idle:
            stack.enter_context(connection.socket)
        gc.disable()
        stack.callback(gc.enable)
        busy = set()
        latencies = []
        sent = 0
        total = round(rate * seconds)
        start = time.perf_counter() + 0.2  # The server accepts the connections meanwhile.
        while len(latencies) < total:
            wait = start + sent / rate - time.perf_counter()
            can_send = sent < total and bool(idle)
            if can_send and wait <= 0:
                connection = idle.pop()
                connection.due = start + sent / rate
                connection.socket.sendall(requests[sent % len(requests)])
                busy.add(connection)
                sent += 1
                continue
            # select, unlike epoll, sleeps for less than a millisecond.
            readable = select.select(busy, (), (), wait if can_send else _PATIENCE_SECONDS)[0]
            if not readable and not can_send:
                sys.exit("the server stopped answering")
            for connection in readable:
                if connection.read_answer():
                    latencies.append(time.perf_counter() - connection.due)
                    busy.remove(connection)
                    idle.append(connection)
    return latencies
