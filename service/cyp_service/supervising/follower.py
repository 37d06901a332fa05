"""Keeps the models in service in step with the store."""

import gc
import logging
import os
import sys
import time
from contextlib import ExitStack, nullcontext
from copy import deepcopy

from cyp_model import Ranker
from cyp_model.errors import CypError
from cyp_model.features.families import Family
from cyp_model.format.model import Model
from cyp_model.stores import Entry, State, Store, StoreError, open_store
from cyp_model.stores.learned import PublishedOverlay
from cyp_model.times import HOUR
from cyp_service.logs import log
from cyp_service.metrics import RELOAD_FAILURES, Metrics
from cyp_service.models import Lineup, RoleStatus, ServedModels, map_model
from cyp_service.pacing import paced
from cyp_service.settings import ServiceSettings
from cyp_service.supervising.deltas import DeltaChain
from cyp_service.supervising.model_cache import ModelCache
from cyp_service.supervising.shared_memory import shared_file
from cyp_service.supervising.workers import Workers
from cyp_service.worker import LayOver, ReloadDone, WarmUp

POLLS_AN_AUDIT = 20  # How often the store is asked whether it still holds all of a model in service.
PIN_RENEWAL_SECONDS = HOUR
ABANDONED_SECONDS = 6 * HOUR  # With no learner to fade it, an overlay would keep a sale for ever.
NICENESS = 10  # A load gives way to requests on its core, and still gets a tenth of a core that is full.


class StoreFollower:
    def __init__(
        self,
        settings: ServiceSettings,
        models: ServedModels,
        workers: Workers,
        metrics: Metrics,
        cache: ModelCache | None,
    ) -> None:
        self._settings = settings
        self._models = models
        self._workers = workers
        self._metrics = metrics
        self._store = open_store(settings.store, settings.model_name)
        self._cache = cache
        self._lineup = Lineup()  # A draft, until it is announced.
        self._stamps = {"active": 0, "candidate": 0}  # The latest that each role has followed.
        self._failed: dict[str, str] = {}  # The upload that last failed to load, by role.
        self._rejected: dict[str, str] = {}  # Why, by upload, for those that can never load.
        self._chain = DeltaChain(self._store.learned)
        self._overlay: PublishedOverlay | None = None  # The one that is served.
        self._overlay_problem: str | None = None
        self._pin_due = 0.0
        self._polls = 0

    def run(self) -> None:
        """Polls for ever, and at once when a worker asks."""
        asker = None
        while True:
            due = time.monotonic() + self._settings.poll_seconds
            try:
                with paced() if self._models.active else nullcontext():
                    self._poll()
            except Exception as error:  # Whatever happened, the next model must still be noticed.
                log(logging.ERROR, "poll failed", error)
            self._models.is_warming = False
            if self._polls == 1 and sys.platform == "linux":
                os.nice(NICENESS)  # There it lowers this thread alone, and no worker that is forked later.
            if asker:
                with self._workers.no_forks:
                    self._workers.tell(ReloadDone(asker))
            asker = self._workers.wait_for_reload_request(max(due - time.monotonic(), 0))
            if asker:
                self._failed.clear()
                self._rejected.clear()

    def _poll(self) -> None:
        settings = self._settings
        active = self._lineup.active
        self._polls += 1
        state = self._read_state()
        if state:
            self._renew_pin(state)
            self._follow(active, state, settings.model_version or state.active, state.active_stamp)
        if self._cache and self._polls == 1 and not active.version:
            self._start_from(self._cache)
        self._follow_learner(state)
        self._announce()
        if state:
            is_wanted = settings.candidate_share or settings.shadow_share
            version = state.candidate if is_wanted else None
            self._follow(self._lineup.candidate, state, version, state.candidate_stamp)
            self._announce()

    def _read_state(self) -> State | None:
        lineup = self._lineup
        try:
            state = self._store.state()
        except StoreError as error:
            if not lineup.store_problem:
                log(logging.ERROR, "store unavailable", reason=str(error))
            lineup.store_up = False
            lineup.store_problem = str(error)
            return None
        if lineup.store_problem:
            log(logging.INFO, "store available again")
        lineup.store_up = True
        lineup.store_problem = None
        return state

    def _renew_pin(self, state: State) -> None:
        """Otherwise a few trainings later the version is collected, and no new replica can start."""
        pinned = self._settings.model_version
        if pinned and pinned in state.versions and time.monotonic() >= self._pin_due:
            self._pin_due = time.monotonic() + PIN_RENEWAL_SECONDS
            try:
                self._store.pin(pinned)
            except StoreError as error:
                log(logging.WARNING, "pinned version may be collected", reason=str(error))

    def _follow(self, role: RoleStatus, state: State, version: str | None, stamp: int) -> None:
        problem = None
        try:
            if stamp < self._stamps[role.name] and version != role.version:
                raise StoreError(
                    f"the store has lost its latest change; activate or publish to replace {role.version}"
                )
            if version is None and role.name == "candidate":
                role.version = None
            else:
                self._assign(role, self._store.entry(state, version))
            self._stamps[role.name] = max(self._stamps[role.name], stamp)
        except CypError as error:
            problem = str(error)
        if problem and problem != role.problem:
            log(logging.ERROR, "model out of sync", role=role.name, reason=problem)
        role.problem = problem
        role.in_sync = problem is None

    def _assign(self, role: RoleStatus, entry: Entry) -> None:
        if entry.version not in self._models.warm:
            self._load_unless_rejected(role, entry)
        elif entry.version == role.version and (role.problem or self._polls % POLLS_AN_AUDIT == 0):
            self._store.check_whole(entry)
        role.version = entry.version
        role.published = entry.published

    def _load_unless_rejected(self, role: RoleStatus, entry: Entry) -> None:
        if entry.upload in self._rejected:
            raise CypError(self._rejected[entry.upload])
        try:
            with self._workers.no_forks:
                self._load(self._store, entry)
        except Exception as error:
            reason = str(error) if isinstance(error, CypError) else repr(error)
            problem = f"version {entry.version} cannot be loaded: {reason}"
            if not isinstance(error, StoreError | OSError | MemoryError):  # These may pass.
                self._rejected[entry.upload] = problem
            if self._failed.get(role.name) != entry.upload:
                self._failed[role.name] = entry.upload
                self._metrics.cells[RELOAD_FAILURES[role.name,]] += 1
            raise CypError(problem) from None

    def _load(self, store: Store, entry: Entry) -> None:
        """Fetches and verifies a model, and has every worker warm it. None of them serves it yet."""
        self._models.is_warming = True
        with ExitStack() as files:
            file = files.enter_context(shared_file(store.chunks(entry)))
            model = Model.from_bytes(memoryview(map_model(file.fileno())), entry.version)
            if model.blob is not model.stored_blob:  # It was migrated from an older format.
                file = files.enter_context(shared_file([model.blob]))
                model = model.over(memoryview(map_model(file.fileno())))
            self._models.keep_warm(entry.version, Ranker(model))
            self._workers.tell(WarmUp(entry.version), file)

    def _start_from(self, cache: ModelCache) -> None:
        try:
            entry = cache.store.entry(cache.store.state(), self._settings.model_version)
            with self._workers.no_forks:
                self._load(cache.store, entry)
        except CypError as error:
            log(logging.WARNING, "cache has no model", reason=str(error))
            return
        cache.version = entry.version
        self._lineup.active.version = entry.version
        self._lineup.active.published = entry.published
        log(logging.WARNING, "serving from the cache", model_version=entry.version)

    def _follow_learner(self, state: State | None) -> None:
        """Whatever fails here, the base model is served, and the last overlay too while it still applies."""
        lineup = self._lineup
        try:
            if state:
                learner = self._store.learned.state()
                lineup.learner = learner.report
                if learner.overlay is None:
                    self._overlay = None
                elif learner.overlay != self._overlay and self._applies(learner.overlay, state):
                    self._hand_over(learner.overlay, learner.delta)
                self._overlay_problem = None
        except Exception as error:
            if not self._overlay_problem:
                log(logging.WARNING, "delta not applied", reason=str(error))
            self._overlay_problem = str(error)
        if not (self._overlay and self._applies(self._overlay, state)):
            self._overlay = None
            self._chain.clear()
            lineup.delta = None

    def _applies(self, overlay: PublishedOverlay, state: State | None) -> bool:
        """An overlay belongs to one activation, so a rollback drops it. A pinned replica never changes."""
        report = self._lineup.learner
        return (
            overlay.version == self._lineup.active.version
            and (state is None or overlay.stamp == state.active_stamp)
            and not self._settings.model_version
            and report is not None
            and time.time() < report.read_until + ABANDONED_SECONDS
        )

    def _hand_over(self, published: PublishedOverlay, delta: int) -> None:
        """Has every worker map the overlay. None of them serves it yet."""
        self._chain.fetch(published.deltas)
        families = [Family.from_json(family) for family in published.families]
        update = LayOver(published.version, delta, families)
        with self._workers.no_forks, shared_file([self._chain.index().data]) as file:
            self._models.lay_over(*update, file.fileno())
            self._workers.tell(update, file)
        self._overlay = published
        self._lineup.delta = delta

    def _announce(self) -> None:
        before = self._models.lineup
        if self._lineup == before:
            return
        with self._workers.no_forks:
            self._workers.tell(self._lineup)
            self._models.switch(deepcopy(self._lineup))  # Last, so that no worker pays to free the old model.
        for old, new in zip(before.roles, self._lineup.roles, strict=True):
            if old.version != new.version:
                log(logging.INFO, "model changed", role=new.name, model_version=new.version)
        if before.roles != self._lineup.roles:
            gc.collect()  # A cycle may hold an old model, and this process is too idle to collect by itself.
