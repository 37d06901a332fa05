"""Every metric. Each label has a fixed set of values, except the versions that are being served."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from cyp_model.format.model import VERSION_LENGTH
from cyp_model.requests.messages import ComposeResponse, RankResponse
from cyp_service.cells import Layout, Rows

ROUTES = ("rank", "compose")
ROLES = ("active", "candidate")
ARMS = (*ROLES, "shadow")
STATUSES = (200, 401, 405, 408, 413, 422, 500, 503)
SECONDS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
YIELDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 1.0)

_layout = Layout()
_counter, _histogram = _layout.counter, _layout.histogram

REQUESTS = _counter("cyp_requests_total", "Scoring requests.", route=ROUTES, status=STATUSES)
SHED = _counter("cyp_shed_requests_total", "Requests refused because of overload.")[()]
FALLBACKS = _counter("cyp_candidate_fallbacks_total", "Requests that only the active model could score.")[()]
SHADOWED = _counter(
    "cyp_shadow_requests_total",
    "Whether the candidate, in shadow, chose the list that was served.",
    outcome=("agreed", "differed", "failed", "skipped"),
)
RELOADS = _counter("cyp_reloads_total", "Models put into service.", role=ROLES)
RELOAD_FAILURES = _counter("cyp_reload_failures_total", "Models that could not be loaded.", role=ROLES)
CACHE_FAILURES = _counter("cyp_cache_failures_total", "Failed writes to the cache folder.")[()]
STORE_UP = _layout.cell()

_DURATION = _histogram("cyp_request_duration_seconds", "Time to answer.", SECONDS, route=ROUTES, arm=ARMS)
_BY_ARM = (
    _histogram("cyp_predicted_click_yield", "Predicted click yield of the list chosen.", YIELDS, arm=ARMS),
    _counter("cyp_ads_scored_total", "Distinct ads in each answered request.", arm=ARMS),
    _counter("cyp_cold_ads_total", "Scored ads with no click history.", arm=ARMS),
    _counter("cyp_unknown_ads_total", "Scored ads of which nothing is known.", arm=ARMS),
    _counter("cyp_unseen_queries_total", "Answered requests whose query training never saw.", arm=ARMS),
)
_ANSWER = {(route, arm): (at, *(cells[arm,] for cells in _BY_ARM)) for (route, arm), at in _DURATION.items()}
# A role's version (48 bits, which a double holds exactly), publish time and latest log time; 0 for none.
_SERVING = {role: _layout.cell(3) for role in ROLES}
IN_SYNC = {role: _layout.cell() for role in ROLES}


class Metrics:
    def __init__(self, folder: Path | None = None) -> None:
        self._rows = Rows(_layout.size, folder)
        self.cells = self._rows.own

    def count_answer(
        self, route: str, arm: str, response: RankResponse | ComposeResponse, seconds: float
    ) -> None:
        cells, click_yield = self.cells, response.best.click_yield
        duration, yields, scored, cold, unknown, unseen = _ANSWER[route, arm]
        cells[duration] += seconds
        cells[duration + 1 + bisect_left(SECONDS, seconds)] += 1
        cells[yields] += click_yield
        cells[yields + 1 + bisect_left(YIELDS, click_yield)] += 1
        cells[scored] += response.ads_scored
        cells[cold] += len(response.cold_ads)
        cells[unknown] += len(response.unknown_ads)
        cells[unseen] += response.unseen_query

    def set_serving(self, role: str, version: str = "0", published: float = 0, logged: float = 0) -> None:
        for offset, value in enumerate((int(version, 16), published, logged)):
            self.cells[_SERVING[role] + offset] = value

    def collect(self) -> Iterator[Metric]:
        total, workers = self._rows.read()
        yield from _layout.families(total)
        yield from _gauges(workers)


def _gauges(workers: np.ndarray) -> Iterator[Metric]:
    """Each reports the worst of the workers."""
    ready = workers[:, _SERVING["active"]].all()
    yield GaugeMetricFamily("cyp_workers", "Worker processes.", len(workers))
    yield GaugeMetricFamily("cyp_ready", "1 if every worker has a warm model.", float(ready))
    yield GaugeMetricFamily(
        "cyp_store_up", "1 if the store answered its last poll.", workers[:, STORE_UP].min()
    )

    in_sync = GaugeMetricFamily("cyp_model_in_sync", "1 if the store's version is served.", labels=["role"])
    info = GaugeMetricFamily("cyp_model_info", "Workers that serve a version.", labels=["role", "version"])
    age = GaugeMetricFamily("cyp_model_age_seconds", "Time since the model was published.", labels=["role"])
    data_age = GaugeMetricFamily("cyp_model_data_age_seconds", "Time since its log ended.", labels=["role"])
    for role, at in _SERVING.items():
        in_sync.add_metric([role], workers[:, IN_SYNC[role]].min())
        versions, *times = workers[:, at : at + 3].T
        for version, count in Counter(versions[versions > 0]).items():
            info.add_metric([role, f"{int(version):0{VERSION_LENGTH}x}"], count)
        for gauge, since in zip((age, data_age), times, strict=True):
            if since.any():
                gauge.add_metric([role], time.time() - since[since != 0].min())
    yield from (in_sync, info, age, data_age)
