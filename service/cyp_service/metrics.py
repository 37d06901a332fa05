"""Every metric. Each label has a fixed set of values, except the versions that are being served."""

import mmap
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from cyp_model.format.model import VERSION_LENGTH
from cyp_model.requests.messages import ComposeResponse, RankResponse
from cyp_service.cells import RowLayout
from cyp_service.feature_metrics import FeatureMetrics
from cyp_service.learner_metrics import learner_metrics
from cyp_service.models import Lineup, ServedModels

ROUTES = ("rank", "compose")
ROLES = ("active", "candidate")
ARMS = (*ROLES, "shadow")
STATUSES = (200, 401, 405, 408, 413, 415, 422, 500, 503)
FEEDBACK_STATUSES = (202, 401, 408, 413, 415, 422, 500, 503)
SECONDS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0)
YIELDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 1.0)

_layout = RowLayout()
_counter = _layout.counter
_histogram = _layout.histogram

REQUESTS = _counter("cyp_requests_total", "Scoring requests.", route=ROUTES, status=STATUSES)
FEEDBACK_REQUESTS = _counter("cyp_feedback_requests_total", "Bodies of feedback.", status=FEEDBACK_STATUSES)
SHED = _counter("cyp_shed_requests_total", "Requests refused because of overload.")[()]
FALLBACKS = _counter("cyp_candidate_fallbacks_total", "Requests that only the active model could score.")[()]
SHADOWED = _counter(
    "cyp_shadow_requests_total",
    "Whether the candidate, in shadow, chose the list that was served.",
    outcome=("agreed", "differed", "failed", "skipped"),
)
RELOAD_FAILURES = _counter("cyp_reload_failures_total", "Models that could not be loaded.", role=ROLES)
CACHE_FAILURES = _counter("cyp_cache_failures_total", "Failed writes to the cache folder.")[()]
_UNKNOWN_FEATURES = _counter("cyp_unknown_features_total", "Answers that named a feature as unknown.")[()]
_UNSEEN_PLACEMENTS = _counter("cyp_unseen_placements_total", "Answers with an unseen placement.")[()]
HEARTBEATS = _layout.reserve()  # 0 unless the worker is running.

_RELOADS = _counter("cyp_reloads_total", "Models put into service.", role=ROLES)
_VERSION = {role: _layout.reserve() for role in ROLES}  # 48 bits, which a double holds exactly; 0 for none.
_DURATION = _histogram("cyp_request_duration_seconds", "Time to answer.", SECONDS, route=ROUTES, arm=ARMS)
_BY_ARM = (
    _histogram("cyp_predicted_click_yield", "Predicted click yield of the list chosen.", YIELDS, arm=ARMS),
    _counter("cyp_ads_scored_total", "Distinct ads in each answered request.", arm=ARMS),
    _counter("cyp_cold_ads_total", "Scored ads with no click history.", arm=ARMS),
    _counter("cyp_unknown_ads_total", "Scored ads of which nothing is known.", arm=ARMS),
    _counter("cyp_unseen_queries_total", "Answered requests whose query training never saw.", arm=ARMS),
)
_CELLS_OF_ARM = {arm: [cells[arm,] for cells in _BY_ARM] for arm in ARMS}


class Metrics:
    """A row for each worker and a last one for the supervisor, in memory that forked processes share.

    A replacement carries on in the row of the worker that died, so no count is lost.
    """

    def __init__(self, workers: int) -> None:
        memory = mmap.mmap(-1, 8 * (workers + 1) * _layout.size)
        self._rows = np.frombuffer(memory, np.float64).reshape(workers + 1, _layout.size)
        self.cells: Any = self._rows[-1].data  # This process's row.
        self.features = FeatureMetrics(workers)

    def count_as_worker(self, number: int) -> None:
        self.features.count_as_worker(number)
        self.cells = self._rows[number].data

    def heartbeats(self, worker: int) -> float:
        return self._rows[worker, HEARTBEATS]

    def forget_worker(self, number: int) -> None:
        self._rows[number, [HEARTBEATS, *_VERSION.values()]] = 0

    def note_lineup(self, lineup: Lineup) -> None:
        for role in lineup.roles:
            version = int(role.version or "0", 16)
            if version and version != self.cells[_VERSION[role.name]]:
                self.cells[_RELOADS[role.name,]] += 1
            self.cells[_VERSION[role.name]] = version

    def count_answer(
        self, route: str, arm: str, response: RankResponse | ComposeResponse, seconds: float
    ) -> None:
        cells = self.cells
        click_yield = response.best.click_yield
        duration = _DURATION[route, arm]
        yields, scored, cold, unknown, unseen = _CELLS_OF_ARM[arm]
        cells[duration] += seconds
        cells[duration + 1 + bisect_left(SECONDS, seconds)] += 1
        cells[yields] += click_yield
        cells[yields + 1 + bisect_left(YIELDS, click_yield)] += 1
        cells[scored] += response.ads_scored
        cells[cold] += len(response.cold_ads)
        cells[unknown] += len(response.unknown_ads)
        cells[unseen] += response.unseen_query
        if response.unknown_features and arm != "shadow":
            cells[_UNKNOWN_FEATURES] += 1
        if response.unseen_placement and arm != "shadow":
            cells[_UNSEEN_PLACEMENTS] += 1

    def collect(self, models: ServedModels) -> Iterator[Metric]:
        """The metrics of all processes."""
        yield from _layout.families(self._rows.sum(axis=0))
        yield from _worker_gauges(self._rows[self._rows[:, HEARTBEATS] > 0])
        yield from _model_gauges(models)
        yield from learner_metrics(models.lineup)
        yield from self.features.collect(models.active)


def _worker_gauges(rows: np.ndarray) -> Iterator[Metric]:
    ready = rows[:, _VERSION["active"]].all()
    yield GaugeMetricFamily("cyp_workers", "Worker processes.", len(rows))
    yield GaugeMetricFamily("cyp_ready", "1 if every worker has a warm model.", float(ready))
    info = GaugeMetricFamily("cyp_model_info", "Workers that serve a version.", labels=["role", "version"])
    for role, cell in _VERSION.items():
        versions = Counter(int(version) for version in rows[:, cell] if version)
        for version, workers in versions.items():
            info.add_metric([role, f"{version:0{VERSION_LENGTH}x}"], workers)
    yield info


def _model_gauges(models: ServedModels) -> Iterator[Metric]:
    lineup = models.lineup
    yield GaugeMetricFamily("cyp_store_up", "1 if the store answered its last poll.", lineup.store_up)
    in_sync = GaugeMetricFamily("cyp_model_in_sync", "1 if the store's version is served.", labels=["role"])
    age = GaugeMetricFamily("cyp_model_age_seconds", "Time since the model was published.", labels=["role"])
    data_age = GaugeMetricFamily("cyp_model_data_age_seconds", "Time since its log ended.", labels=["role"])
    for role in lineup.roles:
        in_sync.add_metric([role.name], role.in_sync)
        ranker = models.warm.get(role.version)
        if ranker:
            age.add_metric([role.name], time.time() - role.published)
            log_ended = ranker.model.manifest.get("latest_log_time")
            if log_ended:
                data_age.add_metric([role.name], max(time.time() - log_ended, 0))
    yield from (in_sync, age, data_age)
