"""Starting, replacing and stopping the workers, and handing models to them.

A worker is a fork of this process. So it shares the libraries and the loaded kernels, and it is born with the
models in service, whatever the state of the store.
"""

import gc
import logging
import multiprocessing
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import send_handle
from typing import IO

from cyp_service.logs import log
from cyp_service.metrics import Metrics
from cyp_service.models import ServedModels
from cyp_service.settings import ServiceSettings
from cyp_service.worker import SHUTDOWN_SECONDS, TICK_SECONDS, Update, Worker

HUNG_SECONDS = 10
STANDBY_SECONDS = 3
RESTART_SECONDS = 1  # The least time between two starts of one worker, in case each dies at once.

_FORK = multiprocessing.get_context("fork")


@dataclass
class WorkerProcess:
    process: BaseProcess
    updates: Connection
    is_dismissed: bool = False
    heartbeats: float = 0
    silent_ticks: int = 0  # Not a time, so that pausing the whole service makes no worker look hung.


class Workers:
    """The main thread starts and stops them. The thread that follows the store talks to them."""

    def __init__(
        self, settings: ServiceSettings, listener: socket.socket, models: ServedModels, metrics: Metrics
    ) -> None:
        # Held while a model is loaded or handed over. A fork copies no other thread, so the worker would
        # keep for ever what that thread held: Numba's locks, half of a change, or a model.
        self.no_forks = threading.Lock()
        self._settings = settings
        self._listener = listener
        self._models = models
        self._metrics = metrics
        self._running: dict[int, WorkerProcess] = {}
        self._next_start = [0.0] * settings.workers
        self._standby_until = 0.0
        self._reload_requests, self._ask_for_reload = _FORK.Pipe(duplex=False)

    def start_standbys(self) -> None:
        """Forks workers that take connections only if the first poll is slow, as when kernels compile.

        Otherwise they are dismissed. Those forked after the poll need not load the kernels again.
        """
        self._standby_until = time.monotonic() + STANDBY_SECONDS
        for number in range(self._settings.workers):
            self._start(number, delay=STANDBY_SECONDS + 0.5)

    def keep_running(self) -> None:
        """Starts each worker that is missing. Call it every TICK_SECONDS."""
        for number in range(self._settings.workers):
            if number in self._running:
                self._check(number)
            is_due = number not in self._running and time.monotonic() >= self._next_start[number]
            if is_due and self.no_forks.acquire(timeout=TICK_SECONDS):
                try:
                    self._next_start[number] = time.monotonic() + RESTART_SECONDS
                    self._start(number)
                finally:
                    self.no_forks.release()

    def are_all_running(self) -> bool:
        kept = [worker for worker in self._running.values() if not worker.is_dismissed]
        return len(kept) == self._settings.workers

    def stop(self) -> None:
        self._listener.close()  # The port then closes with the last worker's copy, at the end of its drain.
        deadline = time.monotonic() + self._settings.drain_seconds + SHUTDOWN_SECONDS + 1
        processes = [worker.process for worker in self._running.values()]
        while processes and time.monotonic() < deadline:
            for process in processes:
                process.terminate()  # Repeated, since a worker that has only just started misses it.
            processes[0].join(TICK_SECONDS)
            processes = [process for process in processes if process.is_alive()]
        for process in processes:
            process.kill()

    def tell(self, update: Update, file: IO[bytes] | None = None) -> None:
        """Returns when every worker has applied the update, or has died. Hold `no_forks`."""
        workers = list(self._running.values())
        if time.monotonic() < self._standby_until:
            self._standby_until = 0
            for worker in workers:
                worker.is_dismissed = True
                worker.process.kill()
        for worker in workers:
            try:
                worker.updates.send(update)
                if file:
                    send_handle(worker.updates, file.fileno(), worker.process.pid)
            except (OSError, RuntimeError):
                worker.process.kill()  # Its replacement will have the update.
        for worker in workers:
            with suppress(OSError, EOFError):
                worker.updates.recv()

    def wait_for_reload_request(self, seconds: float) -> int | None:
        """The process id of a worker that has asked for the store to be checked, if one does in that time."""
        return self._reload_requests.recv() if self._reload_requests.poll(seconds) else None

    def _start(self, number: int, delay: float = 0) -> None:
        ours, theirs = _FORK.Pipe()
        worker = Worker(number, self._settings, self._models, self._metrics, theirs, self._ask_for_reload)
        process = _FORK.Process(target=worker.run, args=(self._listener, delay))
        gc.freeze()  # A collection in the worker would otherwise copy every page that it shares with us.
        process.start()
        theirs.close()
        self._running[number] = WorkerProcess(process, ours)

    def _check(self, number: int) -> None:
        worker = self._running[number]
        process = worker.process
        if not process.is_alive():
            del self._running[number]
            self._metrics.forget_worker(number)
            if not worker.is_dismissed:
                log(logging.ERROR, "worker died", worker_pid=process.pid, exit_code=process.exitcode)
            return
        heartbeats = self._metrics.heartbeats(number)
        worker.silent_ticks = worker.silent_ticks + 1 if heartbeats == worker.heartbeats else 0
        worker.heartbeats = heartbeats
        if worker.silent_ticks == round(HUNG_SECONDS / TICK_SECONDS):
            log(logging.ERROR, "worker hung", worker_pid=process.pid)
            process.kill()
