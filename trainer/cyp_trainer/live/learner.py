"""The learner's loop. A restart, a takeover and a new model are all one thing: a replay of the stream."""

import logging
import time
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Event

from cyp_model import Ranker
from cyp_model.errors import ModelError
from cyp_model.stores import State, Store, StoreError
from cyp_model.stores.learned import ArmTotals, Checkpoint, LearnerReport
from cyp_model.stores.stream import DEFAULT_STREAM_BYTES, StreamPosition
from cyp_model.times import DAY
from cyp_trainer.live.archive import Archive
from cyp_trainer.live.joining import Joined, Joiner
from cyp_trainer.live.lease import Lease
from cyp_trainer.live.overlay_fit import FitSettings, OverlayFit, why_not_learnable
from cyp_trainer.live.publishing import Publisher
from cyp_trainer.live.rows import LoggedRows, rows_of

WINDOW_SECONDS = 3 * DAY  # The stream keeps an entry this long, if it has room.
KEPT_SHARE = 0.75  # Of the stream's limit. The rest is for what arrives while no learner runs.
TRIMMED_SHARE = 0.7  # A little less, since each trim takes a file in the archive.
POLL_SECONDS = 0.1
PUBLISH_SECONDS = 0.4
RETRY_SECONDS = 1
ENTRIES_A_READ = 64
EVENTS_A_STEP = 5_000
ROWS_AT_ONCE = 1_000
REFIT_REST = 5  # Between two replays for late clicks, the learner works this many times as long on the rest.

logger = logging.getLogger("cyp")


@dataclass(frozen=True)
class LearnSettings:
    archive: Path
    wait_seconds: float = 60
    retention_days: float = 30
    stream_bytes: int = DEFAULT_STREAM_BYTES
    lease_seconds: float = 5
    fit: FitSettings = FitSettings()  # noqa: RUF009


def learn(store: Store, settings: LearnSettings, stop: Event) -> None:
    """Learns until `stop` is set. It outlasts faults of the store, and stands by while another learns."""
    settings.archive.mkdir(mode=0o750, parents=True, exist_ok=True)
    lease = Lease(store.learned, settings.lease_seconds)
    problem = None
    while not stop.is_set():
        try:
            if lease.take(stop):
                with lease.renewing():
                    Learner(store, lease, settings).run(stop)
        except StoreError as error:
            if str(error) != problem:
                logger.error("Trying again: %s", error)
            problem = str(error)
            stop.wait(RETRY_SECONDS)


class Learner:
    """One holding of the lease."""

    def __init__(self, store: Store, lease: Lease, settings: LearnSettings) -> None:
        self._store = store
        self._lease = lease
        self._settings = settings
        self._joiner = Joiner()
        self._archive = Archive(settings.archive, settings.retention_days * DAY)
        self._publisher = Publisher(store.learned, lease)
        checkpoint = lease.state.checkpoint
        self._totals = deepcopy(checkpoint.totals)
        self._cutoff = checkpoint.cutoff  # Impressions up to this time are settled.
        self._read_until = checkpoint.cutoff
        self._followed: State | None = None  # As it was when the active model was loaded.
        self._base: Ranker | None = None
        self._fit: OverlayFit | None = None
        self._next_refit = 0.0
        self._next_publish = 0.0

        while self._read(checkpoint.position):
            pass
        self._joiner.settle(self._cutoff)  # The archive has these already.

    def run(self, stop: Event) -> None:
        logger.info("Learning from %s, and archiving to %s", self._store.location, self._settings.archive)
        while not stop.is_set():
            if not self.step():
                stop.wait(POLL_SECONDS)
        self.checkpoint()

    def step(self) -> bool:
        """Takes in what has arrived. Returns whether more is waiting."""
        now = time.time()
        is_behind = self._read()
        self._read_until = self._joiner.position[0] / 1000 if is_behind else now
        self._cutoff = max(self._cutoff, self._read_until - self._settings.wait_seconds)
        joined = self._joiner.settle(self._cutoff)
        for first in range(0, len(joined), ROWS_AT_ONCE):
            self._take(joined[first : first + ROWS_AT_ONCE])
        if self._archive.is_due or self._is_crowded():
            self.checkpoint()
        if self._followed is None and is_behind:
            return True  # The last learner's overlay serves until this one has a better one.
        if time.monotonic() >= self._next_publish:
            self._follow_active_model()
            self.publish()
        return is_behind

    def checkpoint(self) -> None:
        """Archives, commits and trims. In that order, a crash can repeat a row but never lose one."""
        self._archive.write(self._read_until)
        self._lease.commit(checkpoint=Checkpoint(self._joiner.position, self._cutoff, self._totals))
        window = min(WINDOW_SECONDS, self._settings.retention_days * DAY)
        size = int(TRIMMED_SHARE * self._settings.stream_bytes)
        last = self._joiner.forget(self._cutoff, self._read_until - window, size)
        if last:
            self._store.stream.trim(last.position)
            if self._fit and self._fit.conversions:
                self._fit.conversions.clicks.forget(last.arrived)
        self._archive.expire(time.time())

    def _read(self, until: StreamPosition | None = None) -> bool:
        """Adds the next entries to the joiner. Returns whether there may be more."""
        events = 0
        while True:
            entries = self._store.stream.read(self._joiner.position, ENTRIES_A_READ)
            for entry in entries:
                if until and entry.position > until:
                    return False
                if events >= EVENTS_A_STEP:
                    return True
                events += self._joiner.add(entry)
            if len(entries) < ENTRIES_A_READ:
                return False

    def _is_crowded(self) -> bool:
        """Whether the stream needs room, and a second's worth of it can go."""
        is_large = self._joiner.size > KEPT_SHARE * self._settings.stream_bytes
        return is_large and (self._joiner.oldest_arrival or 0) < self._cutoff - 1

    def _take(self, joined: list[Joined]) -> None:
        rows = rows_of([item.shown for item in joined])
        self._archive.add(rows)
        self._count(joined, rows)
        if self._fit:
            self._fit.learn(joined, rows)

    def _count(self, joined: list[Joined], rows: LoggedRows) -> None:
        totals = self._totals
        for item, logged_arm, click_rates in zip(joined, rows["arm"], rows["click_rates"], strict=True):
            name = logged_arm or "active"
            if name not in totals.arms:
                totals.arms[name] = ArmTotals()
            arm = totals.arms[name]
            clicks = item.new_clicks.bit_count()
            arm.clicks += clicks
            totals.conversions += item.new_conversions
            if click_rates:
                arm.compared_clicks += clicks
            if item.is_late:
                totals.late_clicks += clicks
            else:
                arm.impressions += 1
                arm.predicted_clicks += sum(click_rates or ())

    def _follow_active_model(self) -> None:
        state = self._store.state()
        if self._followed is None or state.active_stamp != self._followed.active_stamp:
            self._followed = state
            self._base = self._load(state)
            self._refit(state)
        elif self._fit and self._fit.needs_hindsight and time.monotonic() >= self._next_refit:
            self._refit(state)

    def _load(self, state: State) -> Ranker | None:
        if state.active is None:
            logger.info("No model is active yet, so feedback is only archived")
            return None
        try:
            model = self._store.load(state.active)
            problem = why_not_learnable(model)
            if not problem:
                return Ranker(model, warm_options=False)
        except ModelError as error:
            problem = str(error)
        logger.warning("Feedback is only archived under %s: %s", state.active, problem)
        return None

    def _refit(self, state: State) -> None:
        """A new overlay, from all of the stream that came after the model's log, with its late clicks."""
        self._fit = None
        if self._base is None:
            return
        began = time.monotonic()
        # A rollback may be the cure for bad feedback, so what came before it is not learned again.
        rolled_back = state.active_stamp / 1e6 if state.held else 0
        published = self._store.entry(state).published
        log_ended = min(self._base.model.manifest.get("latest_log_time") or 0, published)
        fit = OverlayFit(self._base, self._settings.fit, log_ended, rolled_back)
        settled = self._joiner.settled()
        for joined in iter(lambda: list(islice(settled, ROWS_AT_ONCE)), []):
            for item in joined:
                item.shown.is_learned = False
            wanted = [item for item in joined if fit.wants(item.shown)]
            fit.learn(wanted, rows_of([item.shown for item in wanted]))
        self._fit = fit
        seconds = time.monotonic() - began
        self._next_refit = time.monotonic() + REFIT_REST * seconds
        logger.info("%s caught up on %d impressions in %.1f s", fit.version, fit.impressions, seconds)

    def publish(self) -> None:
        """Commits the report, and a delta if any weight has changed."""
        self._next_publish = time.monotonic() + PUBLISH_SECONDS
        report = LearnerReport(
            read_until=self._read_until,
            totals=self._totals,
            unmatched_clicks=self._joiner.unmatched_clicks,
            window_seconds=self._read_until - (self._joiner.oldest_arrival or self._read_until),
            stream_share=self._joiner.size / self._settings.stream_bytes,
        )
        fit = self._fit
        if fit:
            if fit.conversions:
                fit.conversions.learn(self._read_until)
            fit.fade_while_idle()
            report.weights = fit.weights.count
            report.fallback = fit.guard.fallback
            report.log_losses = fit.guard.log_losses
        before = self._lease.state.report
        if report.fallback != (before.fallback if before else None):
            logger.warning(
                "The guard %s", f"fell back: {report.fallback}" if report.fallback else "is content"
            )
        self._publisher.publish(fit, self._followed.active_stamp if self._followed else 0, report)
