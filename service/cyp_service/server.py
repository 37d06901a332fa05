"""Running the service: one supervising process, and the workers that answer on its socket."""

import logging
import signal
import socket
import time
from threading import Thread

from cyp_model.errors import CypError
from cyp_model.stores import StoreError, open_store
from cyp_service.logs import log, start_logging
from cyp_service.metrics import Metrics
from cyp_service.models import ServedModels
from cyp_service.settings import ServiceSettings
from cyp_service.supervising.follower import StoreFollower
from cyp_service.supervising.model_cache import ModelCache
from cyp_service.supervising.workers import Workers
from cyp_service.worker import TICK_SECONDS


def serve(settings: ServiceSettings) -> None:
    """Serves until SIGINT or SIGTERM."""
    _check_store(settings)
    listener = _listen(settings.host, settings.port)
    models = ServedModels()
    metrics = Metrics(settings.workers)
    workers = Workers(settings, listener, models, metrics)
    cache = ModelCache(settings.cache_dir, settings.model_name, metrics) if settings.cache_dir else None
    follower = StoreFollower(settings, models, workers, metrics, cache)

    signals_received = []
    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, lambda number, _: signals_received.append(number))
    start_logging(settings.log_level)
    log(logging.INFO, "listening", host=settings.host, port=listener.getsockname()[1])
    try:
        workers.start_standbys()
        Thread(target=follower.run, daemon=True).start()
        while not signals_received:
            workers.keep_running()
            if cache and workers.are_all_running():  # A worker forked meanwhile would never free that model.
                cache.keep_active(models)
            time.sleep(TICK_SECONDS)
    finally:
        workers.stop()


def _check_store(settings: ServiceSettings) -> None:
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
        listener.listen()  # At once, or a second service could bind the same port.
    except OSError as error:
        listener.close()
        raise CypError(
            f"cannot listen on {host}:{port} ({error.strerror}); pick another --port or --host"
        ) from None
    return listener
