"""A worker process: it answers requests with the models that the supervisor hands it."""

import asyncio
import gc
import logging
import os
import socket
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

import uvicorn
import uvloop

from cyp_model import Ranker
from cyp_model.features.families import Family
from cyp_model.format.model import Model
from cyp_service.app import create_app
from cyp_service.connection import HttpConnection
from cyp_service.logs import log
from cyp_service.metrics import HEARTBEATS, Metrics
from cyp_service.models import Lineup, ServedModels, map_model
from cyp_service.pacing import paced
from cyp_service.settings import ServiceSettings

SHUTDOWN_SECONDS = 20
TICK_SECONDS = 0.1
_COLLECT_AFTER = 5_000  # new objects. At the usual 700, a sixth of ranking 1,000 lists goes to collections.


class WarmUp(NamedTuple):
    """A verified model that is about to be served. The descriptor of its file follows this message."""

    version: str


class LayOver(NamedTuple):
    """An overlay that is about to be served with a warm version. The descriptor of its index follows."""

    version: str
    delta: int
    families: Sequence[Family]


class ReloadDone(NamedTuple):
    """The store has been checked, as the worker with this process id asked."""

    pid: int


Update = WarmUp | LayOver | Lineup | ReloadDone


class Worker:
    """It is made in the supervisor, and run in a fork of it."""

    def __init__(
        self,
        number: int,
        settings: ServiceSettings,
        models: ServedModels,
        metrics: Metrics,
        updates: Connection,
        reload_requests: Connection,
    ) -> None:
        self._number = number
        self._settings = settings
        self._models = models
        self._metrics = metrics
        self._updates = updates
        self._reload_requests = reload_requests
        self._reloads: SimpleQueue[Future[None]] = SimpleQueue()
        self._supervisor_pid = os.getpid()

    def run(self, listener: socket.socket, delay: float) -> None:
        time.sleep(delay)
        log(logging.INFO, "worker started", worker_pid=os.getpid())
        sys.setswitchinterval(0.0005)  # How long a heavy request may keep the GIL from the light ones.
        gc.set_threshold(_COLLECT_AFTER)
        self._metrics.count_as_worker(self._number)
        self._metrics.note_lineup(self._models.lineup)
        Thread(target=self._apply_updates, daemon=True).start()
        uvloop.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        settings = self._settings
        config = uvicorn.Config(
            create_app(settings, self._models, self._metrics, self._reload),
            http=partial(HttpConnection, listener, settings.body_timeout_seconds),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=settings.keep_alive_seconds,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        heartbeat = asyncio.create_task(self._beat(server))
        await server.serve([listener])
        heartbeat.cancel()

    async def _beat(self, server: uvicorn.Server) -> None:
        """Shows the supervisor that the event loop turns, and ends this worker if the supervisor dies."""
        while os.getppid() == self._supervisor_pid:
            self._metrics.cells[HEARTBEATS] += 1
            await asyncio.sleep(TICK_SECONDS)
        log(logging.ERROR, "supervisor died")
        server.config.timeout_lame_duck = 0  # The next service needs the port.
        server.should_exit = True

    async def _reload(self) -> None:
        """Returns when the supervisor has checked the store, and every worker serves what it found."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        self._reloads.put(done)
        self._reload_requests.send(os.getpid())
        await asyncio.wrap_future(done)

    def _apply_updates(self) -> None:
        try:
            while True:
                update = self._updates.recv()
                with paced() if self._models.active else nullcontext():
                    self._apply(update)
                self._updates.send("applied")
        except Exception as error:
            log(logging.ERROR, "worker cannot follow the supervisor", error)
            os._exit(1)  # It must not go on with another model than the rest. Its replacement has theirs.

    def _apply(self, update: Update) -> None:
        if isinstance(update, WarmUp):
            self._warm_up(update.version)
        elif isinstance(update, LayOver):
            descriptor = recv_handle(self._updates)
            self._models.lay_over(*update, descriptor)
            os.close(descriptor)
        elif isinstance(update, Lineup):
            self._models.switch(update)
            self._metrics.note_lineup(update)
        elif update.pid == os.getpid():
            self._reloads.get().set_result(None)

    def _warm_up(self, version: str) -> None:
        descriptor = recv_handle(self._updates)
        model = Model.from_bytes(memoryview(map_model(descriptor)), version)
        os.close(descriptor)
        self._models.keep_warm(version, Ranker(model, verify=False))
