"""The learner's metrics, from its report in the store. Every replica shows the same, even if it has died."""

import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from cyp_model.stores.learned import FALLBACKS, ArmTotals
from cyp_service.models import Lineup

_BY_ARM = {
    "impressions": "Impressions whose wait for clicks is over.",
    "clicks": "Clicks on those.",
    "predicted_clicks": "The clicks that were predicted when they were served.",
    "compared_clicks": "Clicks on those that came with a prediction.",
}


def learner_metrics(lineup: Lineup) -> Iterator[Metric]:
    """There are none until a learner has run."""
    report = lineup.learner
    if report is None:
        return
    totals = report.totals
    for name, meaning in _BY_ARM.items():
        by_arm = {arm: getattr(totals.arms.get(arm, ArmTotals()), name) for arm in ("active", "candidate")}
        yield _labelled(CounterMetricFamily(f"cyp_live_{name}", meaning, labels=["arm"]), by_arm)
    yield CounterMetricFamily("cyp_live_late_clicks", "Clicks that came after the wait.", totals.late_clicks)
    yield CounterMetricFamily("cyp_live_conversions", "Conversions joined.", totals.conversions)

    gauges = (
        ("lag_seconds", "How far the learner is behind the stream.", max(time.time() - report.read_until, 0)),
        ("unmatched_clicks", "Clicks in the stream that have no impression.", report.unmatched_clicks),
        ("window_seconds", "How far back repeats and late clicks are matched.", report.window_seconds),
        ("stream_ratio", "The share of the stream's limit that this window takes.", report.stream_share),
        ("weights", "Weights in the overlay.", report.weights),
        ("delta", "The number of the delta that this replica serves, or 0.", lineup.delta or 0),
    )
    for name, meaning, value in gauges:
        yield GaugeMetricFamily(f"cyp_live_{name}", meaning, value)
    losses = GaugeMetricFamily(
        "cyp_live_log_loss", "Of recent slots, before they were learned.", labels=["model"]
    )
    yield _labelled(losses, report.log_losses)
    fallback = GaugeMetricFamily(
        "cyp_live_fallback", "1 if the guard withholds the overlay.", labels=["reason"]
    )
    yield _labelled(fallback, {reason: reason == report.fallback for reason in FALLBACKS})


def _labelled(metric: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        metric.add_metric([label], value)
    return metric
