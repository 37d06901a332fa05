"""Whether a log still has the conversions that the active model learned from."""

from collections.abc import Mapping
from typing import Any

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.delays import maturity_of

MAX_RATE_RATIO = 3
ENOUGH_CONVERSIONS = 30  # Where fewer are seen and expected, any ratio may be luck.


def lost_conversions(log: ClickLog, active: Mapping[str, Any]) -> str | None:
    """What is wrong, if anything. `active` is that model's manifest."""
    before = active.get("conversions")
    if not before:
        return None
    conversions = log.conversions
    if conversions is None or not conversions.counts.any():
        return "the active model predicts conversions, and the new one would have none to learn from"
    if before["value"] and not (conversions.values > 0).any():
        return "the active model predicts each conversion's value, and the log has no conversion_value"
    ratio = maturity_of(log, conversions).rate / before["rate"]
    count = conversions.counts.sum()
    evidence = min(max(count, count / ratio), before["count"])
    if evidence >= ENOUGH_CONVERSIONS and max(ratio, 1 / ratio) > MAX_RATE_RATIO:
        return f"conversions look missing or repeated: their rate is {ratio:.2f} times as high"
    return None
