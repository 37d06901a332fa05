"""The models in service, and how they follow the store."""

import gc
import logging
import time
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Thread

from cyp_model import Ranker
from cyp_model.errors import CypError
from cyp_model.format.model import Model
from cyp_model.stores import Entry, State, Store, StoreError, open_store
from cyp_service import metrics as m
from cyp_service.logs import log
from cyp_service.pausing import pausing
from cyp_service.settings import Settings

POLLS_AN_AUDIT = 20  # How often the store is asked whether it still holds all of a model in service.
PIN_RENEWAL_SECONDS = 3600
INHERITING_SECONDS = 0.2


@dataclass
class Role:
    name: str
    ranker: Ranker | None = None  # A request reads this once, so it never mixes two models.
    published: float = 0
    stamp: int = 0
    problem: str | None = None  # Why this is not the version that the store names.
    failed: str | None = None  # The upload that last failed to load,
    rejected: bool = False  # and whether it did so for good.


class Models:
    """Only one thread calls `sync`."""

    def __init__(self, settings: Settings, metrics: m.Metrics) -> None:
        self.active, self.candidate = Role("active"), Role("candidate")
        self.store_problem: str | None = None
        self._store = open_store(settings.store, settings.model_name)
        self._cache = open_store(settings.cache_dir, settings.model_name) if settings.cache_dir else None
        self._cached: str | None = None
        self._saver = Thread()
        self._pinned = settings.model_version
        self._pin_due = 0.0
        self._wants_candidate = bool(settings.candidate_share or settings.shadow_share)
        self._metrics = metrics
        self._polls = 0

    def sync(self, retry_rejected: bool = False) -> None:
        if retry_rejected:
            self.active.failed = self.candidate.failed = None
        self._polls += 1
        state = self._read_state()
        if state:
            self._renew_pin(state)
            self._follow(self.active, state, self._pinned or state.active, state.active_stamp)
        if self._cache and self._cached is None and not self.active.ranker:
            self._start_from(self._cache)
        if state:
            candidate = state.candidate if self._wants_candidate else None
            self._follow(self.candidate, state, candidate, state.candidate_stamp)
        if self._cache:
            self._save_to(self._cache)

    def _read_state(self) -> State | None:
        state, problem = None, None
        try:
            state = self._store.state()
        except StoreError as error:
            problem = str(error)
        if problem and not self.store_problem:
            log(logging.ERROR, "store unavailable", reason=problem)
        elif self.store_problem and not problem:
            log(logging.INFO, "store available again")
        self.store_problem = problem
        self._metrics.cells[m.STORE_UP] = problem is None
        return state

    def _renew_pin(self, state: State) -> None:
        """Otherwise a few trainings later the version is collected, and no new replica can start."""
        if self._pinned and self._pinned in state.versions and time.monotonic() >= self._pin_due:
            self._pin_due = time.monotonic() + PIN_RENEWAL_SECONDS
            try:
                self._store.pin(self._pinned)
            except StoreError as error:
                log(logging.WARNING, "pinned version may be collected", reason=str(error))

    def _follow(self, role: Role, state: State, version: str | None, stamp: int) -> None:
        serving = role.ranker.version if role.ranker else None
        if stamp < role.stamp and version != serving:
            self._report(
                role, f"the store has lost its latest change; activate or publish to replace {serving}"
            )
            return
        if version is None and role is self.candidate:
            self._put(role, None, 0)
        else:
            try:
                entry = self._store.entry(state, version)
                if version == serving and (role.problem or self._polls % POLLS_AN_AUDIT == 0):
                    self._store.check_whole(entry)
            except StoreError as error:
                self._report(role, str(error))
                return
            if not self._load(role, entry):
                return
        role.stamp = max(role.stamp, stamp)
        self._report(role, None)

    def _load(self, role: Role, entry: Entry) -> bool:
        warm = {other.ranker.version: other.ranker for other in (self.active, self.candidate) if other.ranker}
        if entry.version not in warm and role.failed == entry.upload and role.rejected:
            self._report(role, role.problem or f"version {entry.version} was rejected")
            return False
        try:
            self._put(role, warm.get(entry.version) or self._warm(entry), entry.published)
        except Exception as error:
            role.rejected = not isinstance(error, StoreError)
            reason = str(error) if isinstance(error, CypError) else repr(error)
            if role.failed != entry.upload:
                role.failed = entry.upload
                self._metrics.cells[m.RELOAD_FAILURES[role.name,]] += 1
            self._report(role, f"version {entry.version} cannot be loaded: {reason}")
            return False
        return True

    def _warm(self, entry: Entry) -> Ranker:
        model = self._store.fetch(entry)
        with pausing() if self.active.ranker else nullcontext():
            ranker = Ranker(model)
            if serving := self.active.ranker:
                ranker.encoder.inherit(serving.encoder, INHERITING_SECONDS)
        return ranker

    def _put(self, role: Role, ranker: Ranker | None, published: float) -> None:
        role.published = published
        if ranker is not role.ranker:
            if role is self.active and not role.ranker:
                gc.freeze()  # Otherwise each full collection walks all that Numba and FastAPI have built.
            role.ranker = ranker
            self._metrics.cells[m.RELOADS[role.name,]] += ranker is not None
            log(logging.INFO, "model changed", role=role.name, model_version=ranker and ranker.version)
        if ranker:
            logged = ranker.model.manifest.get("latest_log_time") or 0
            self._metrics.set_serving(role.name, ranker.version, published, logged)
        else:
            self._metrics.set_serving(role.name)

    def _report(self, role: Role, problem: str | None) -> None:
        if problem and problem != role.problem:
            log(logging.ERROR, "model out of sync", role=role.name, reason=problem)
        role.problem = problem
        self._metrics.cells[m.IN_SYNC[role.name]] = problem is None

    def _start_from(self, cache: Store) -> None:
        self._cached = ""
        try:
            entry = cache.entry(cache.state(), self._pinned)
            self._put(self.active, Ranker(cache.fetch(entry)), entry.published)
        except CypError as error:
            log(logging.WARNING, "cache has no model", reason=str(error))
        else:
            self._cached = entry.version
            log(logging.WARNING, "serving from the cache", model_version=entry.version)

    def _save_to(self, cache: Store) -> None:
        """On a thread of its own, so that a slow disk does not hold up the next model."""
        ranker = self.active.ranker
        if ranker and ranker.version != self._cached and not self._saver.is_alive():
            self._cached = ranker.version
            self._saver = Thread(
                target=self._save, args=(cache, ranker.model, self.active.published), daemon=True
            )
            self._saver.start()

    def _save(self, cache: Store, model: Model, published: float) -> None:
        try:
            cache.publish(model, keep=1, published=published)
        except CypError as error:
            self._metrics.cells[m.CACHE_FAILURES] += 1
            log(logging.ERROR, "cache not written", reason=str(error))
