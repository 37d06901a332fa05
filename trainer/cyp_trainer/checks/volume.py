"""A log that is cut short, or lacks a large share of its clicks or impressions."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from cyp_model.lists import NO_TIME
from cyp_model.times import DAY, YEAR
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import coec

MIN_SHARE = 0.5
MAX_YIELD_RATIO = 2.0
FEWER_IMPRESSIONS = 0.6
ODD_DAYS = 2  # So many of the busiest days count only as much as the next.
FEW_QUERIES = 20


def describe_volume(log: ClickLog) -> dict[str, Any]:
    """The size of the log, in figures that a sale or a scraper's night hardly moves."""
    times = log.lists.time
    day = np.unique(times // DAY, return_inverse=True)[1]

    def ordinary(counts: np.ndarray) -> np.ndarray:
        daily = np.bincount(day, counts)
        cap = np.sort(daily)[-1 - ODD_DAYS] if len(daily) > 2 * ODD_DAYS else daily.max()
        return counts * (cap / daily.clip(max(cap, 1)))[day]

    clicks = ordinary(log.clicks)
    # A scraper's queries are seldom clicked twice.
    queries = np.count_nonzero(np.bincount(log.lists.query, clicks) > 1.5)
    dated = times[times != NO_TIME]
    return {
        "impressions": round(ordinary(log.impressions).sum() / log.sample_share),
        "clicks": round(clicks.sum() / log.sample_share),
        "clicked_queries": int(queries),  # in the sample
        "sample_share": log.sample_share,
        "middle_time": int(np.median(dated)) if len(dated) else None,
    }


def truncation(now: Mapping[str, Any], before: Mapping[str, Any]) -> str | None:
    """Why the log looks cut short, if it does. Both arguments come from `describe_volume`."""
    if all(now[key] <= MIN_SHARE * before[key] for key in ("impressions", "clicks")):
        return f"it has about {now['impressions']:,} impressions, against {before['impressions']:,}"
    # A smaller share of the log has fewer queries, though not as many times fewer.
    thinner = min(now["sample_share"] / before.get("sample_share", 1), 1)
    queries = round(before.get("clicked_queries", 0) * thinner)
    if queries >= FEW_QUERIES and now["clicked_queries"] < MIN_SHARE * queries:
        return f"it has about {now['clicked_queries']:,} queries with two clicks or more, against {queries:,}"
    return None


def early_end(end: int | None, middle: int | None, old_end: int | None, old_middle: int | None) -> str | None:
    """Says by how much a log ends before the last one did, unless a wrong clock could explain it."""
    if end is None or middle is None or old_end is None or end >= old_end - DAY:
        return None
    if old_end > time.time() or (old_end > end + YEAR if old_middle is None else middle >= old_middle):
        return None
    return f"it ends {(old_end - end) / DAY:.1f} days earlier"


def yield_change(now: Mapping[str, Any], before: Mapping[str, Any]) -> float | None:
    """The log's click yield over the last log's, if clicks or impressions seem to be lost."""
    expected = now["impressions"] * before["clicks"] / before["impressions"]
    noise = 2 * (1 / (now["clicks"] + 1) + 1 / (before["clicks"] + 1)) ** 0.5
    ratio = (now["clicks"] + 1) / (expected + 1)
    if ratio > 1 and now["impressions"] > FEWER_IMPRESSIONS * before["impressions"]:
        return None  # more clicks, as in a sale or after an outage
    return ratio if abs(np.log(ratio)) > np.log(MAX_YIELD_RATIO) + noise else None


def daily_levels(log: ClickLog, click_yields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each day's clicks over those that these yields, one a list, predict; and those predicted clicks."""
    day = np.unique(log.lists.time // DAY, return_inverse=True)[1]
    expected = np.bincount(day, log.impressions * click_yields)
    return coec(np.bincount(day, log.clicks), expected, prior_clicks=0.5), expected


def is_predicted_level(log: ClickLog, click_yields: np.ndarray) -> bool:
    """Whether the median day has about the clicks that are predicted."""
    levels, expected = daily_levels(log, click_yields)
    median = np.quantile(levels, 0.5, weights=expected + 1e-9, method="inverted_cdf")
    return abs(np.log(median)) < np.log(MAX_YIELD_RATIO)
