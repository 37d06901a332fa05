"""Whether a model is being judged on what it was trained on, where it looks better than it is."""

from collections.abc import Mapping
from typing import Any

from cyp_model.lists import NO_TIME
from cyp_model.times import spell_time
from cyp_trainer.clicklog import ClickLog


def leakage_warnings(trained: Mapping[str, Any], log: ClickLog) -> list[str]:
    """`trained` is a manifest, or a training log's `source`. One file may serve both, if dates split it."""
    fingerprints = {file.get("sha256") for file in trained.get("inputs", [])}  # Training on Spark has none.
    shared = [file["name"] for file in log.source.get("inputs", []) if file["sha256"] in fingerprints]
    end = trained.get("latest_log_time")
    time = log.lists.time if log.last_time is None else log.last_time
    dated = time != NO_TIME
    if shared and (end is None or (time <= end).any()):
        remedy = "Split it by date, with --until and --since." if dated.all() else "Use a later log."
        return [f"The model was trained on {shared[0]}, and the rows that it read flatter it. {remedy}"]
    if end is None:
        return []
    early = log.impressions[dated & (time < end)].sum()
    if not early:
        return []
    return [
        f"{early:,.0f} impressions are older than the end of the model's training log, {spell_time(end)}, "
        "and may flatter it. Use a later log, or --since."
    ]
