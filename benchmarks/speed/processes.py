"""Starting, pinning and weighing processes. Linux only."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from tests.processes.basics import CYP
from tests.processes.service import Service

SERVER_CORE = min(os.sched_getaffinity(0))
LOAD_CORE = max(os.sched_getaffinity(0))


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Pins this thread, and so the processes that it starts meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextmanager
def pinned_service(store: Path | str) -> Iterator[Service]:
    with ExitStack() as stack:
        with pinned(SERVER_CORE):
            service = stack.enter_context(Service(store))
        yield service


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """Resident memory, or with VmHWM its peak. 0 for a process that has ended."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def running(*command: Any, **options: Any) -> Iterator[subprocess.Popen]:
    """A process that does not outlive the block."""
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def run(*command: Any, stdout: Any = subprocess.DEVNULL, **options: Any) -> Cost:
    """Runs a command to its end, and stops the benchmark if it fails."""
    with TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        peak = 0.0
        with running(*command, stdout=stdout, stderr=stderr, **options) as process:
            # getrusage would report this process's own peak, which a child inherits.
            while process.poll() is None:
                with suppress(OSError):
                    peak = max(peak, megabytes(process.pid, "VmHWM"))
                time.sleep(max(0.002, min(0.02, (time.perf_counter() - started) / 200)))
        seconds = time.perf_counter() - started
        if process.returncode:
            stderr.seek(0)
            sys.exit(f"{process.args} failed:\n{stderr.read()[-4000:]}")
    return Cost(seconds, peak)


def cyp(*arguments: Any, **options: Any) -> Cost:
    return run(*CYP, *arguments, **options)
