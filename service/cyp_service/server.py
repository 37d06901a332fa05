"""Running the service: the socket, the workers and the signals."""

import gc
import logging
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from cyp_model.errors import CypError
from cyp_model.startup import leave_out_scipy
from cyp_model.stores import StoreError, open_store
from cyp_service.logs import log, log_config
from cyp_service.settings import Settings

SHUTDOWN_SECONDS = 20


def serve(settings: Settings) -> None:
    """Serves until SIGINT or SIGTERM."""
    _check_store(settings)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        listener = stack.enter_context(_listen(settings.host, settings.port))
        several = settings.workers > 1
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="cyp-metrics-"))) if several else None
        config = _config(settings, folder)
        log(logging.INFO, "listening", host=settings.host, port=listener.getsockname()[1])
        # uvicorn raises the signal again once it has drained, which would otherwise read as a crash.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if several:
            Multiprocess(config, [listener]).run()
        else:
            uvicorn.Server(config).run([listener])


def _create_app(settings: Settings, metrics_folder: Path | None) -> ASGIApp:
    gc.set_threshold(50_000)  # Neither the imports nor a request's thousands of lists leave much to collect.
    leave_out_scipy()
    from cyp_service.app import create_app  # The parent of several workers is spared Numba's memory.

    return create_app(settings, metrics_folder)


def _config(settings: Settings, metrics_folder: Path | None) -> uvicorn.Config:
    return uvicorn.Config(
        partial(_create_app, settings, metrics_folder),
        factory=True,
        workers=settings.workers,
        loop="uvloop",
        http="httptools",
        ws="none",
        lifespan="on",
        log_config=log_config(settings.log_level),
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=10,  # also the wait for a worker that dies in the middle of a check
    )


def _check_store(settings: Settings) -> None:
    """A malformed URL or a mistyped version stops the start. A store that is down or empty does not."""
    store = open_store(settings.store, settings.model_name)
    if settings.model_version and not settings.cache_dir:
        try:
            state = store.state()
        except StoreError:
            return
        store.entry(state, settings.model_version)


def _listen(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise CypError(
            f"cannot listen on {host}:{port} ({error.strerror}); pick another --port or --host"
        ) from None
    return listener
