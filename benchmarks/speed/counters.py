"""What counting one answer costs: the service's cells, beside prometheus-client's multiprocess mode.

Run it as `python -m benchmarks.speed.counters`.
"""

import os
import time
import timeit
from collections.abc import Callable
from tempfile import TemporaryDirectory

from cyp_model.requests.messages import RankedList, RankResponse

REQUESTS = 100_000
ROUNDS = 5
SECONDS = 0.0002
RESPONSE = RankResponse(
    best=RankedList(index=0, ads=["a"], click_yield=0.12, click_rates=[0.12]),
    click_yields=[0.12],
    ads_scored=12,
    cold_ads=["a"],
    unknown_ads=[],
    unseen_query=False,
    model_version="0",
)


def with_cells() -> Callable[[], None]:
    from cyp_service import metrics

    counts = metrics.Metrics(workers=1)

    def count() -> None:
        counts.count_answer("rank", "active", RESPONSE, SECONDS)
        counts.cells[metrics.REQUESTS["rank", 200]] += 1

    return count


def with_library() -> Callable[[], None]:
    """At its fastest: no label is looked up, and no zero is added."""
    from prometheus_client import Counter, Histogram

    from cyp_service import metrics

    durations = Histogram("durations", "", buckets=metrics.SECONDS)
    yields = Histogram("yields", "", buckets=metrics.YIELDS)
    requests = Counter("requests", "")
    scored = Counter("scored", "")
    cold = Counter("cold", "")

    def count() -> None:
        durations.observe(SECONDS)
        yields.observe(RESPONSE.best.click_yield)
        requests.inc()
        scored.inc(RESPONSE.ads_scored)
        cold.inc(len(RESPONSE.cold_ads))

    return count


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # The library reads it when it is imported.
        for name, count in {"cells": with_cells(), "prometheus-client": with_library()}.items():
            seconds = min(timeit.repeat(count, timer=time.process_time, number=REQUESTS, repeat=ROUNDS))
            print(f"{name}: {seconds / REQUESTS * 1e6:.2f} µs of CPU a request")


if __name__ == "__main__":
    main()
