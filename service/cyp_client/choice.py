"""The list to show, whether the service chose it or the fallback stands in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cyp_model.requests.messages import ComposeResponse, RankResponse
from cyp_model.schema import DEFAULT_SCHEMA

_LOGGED_AS_SENT = ("request_id", "time", "query", "features", "bucket_key", *DEFAULT_SCHEMA.names("request"))


@dataclass(frozen=True, slots=True)
class Choice:
    log: dict[str, Any]  # A row of a click log, once `clicks` is added.
    response: ComposeResponse | RankResponse | None = None  # None for a fallback.
    error: Exception | None = None  # Why it is a fallback.

    @property
    def ads(self) -> list[str]:
        """The ads to show, top slot first."""
        return self.log["ads"]

    @property
    def prices(self) -> list[float] | None:
        """What each ad pays for a click. None without an auction, and for a fallback."""
        return self.log.get("prices")

    @property
    def request_id(self) -> str:
        """Put it in each ad's link, so that a click can name it."""
        return self.log["request_id"]


def fallback_row(request: dict[str, Any], fallback: Sequence[str | int]) -> dict[str, Any]:
    """Its log row has no propensity, so it trains the next model and stays out of off-policy estimates."""
    row = {name: request[name] for name in _LOGGED_AS_SENT if name in request}
    row["request_id"] = str(row["request_id"])
    ads = [str(ad_id) for ad_id in fallback]
    if request.get("positions"):
        ads = ads[: len(request["positions"])]
        row["positions"] = request["positions"][: len(ads)]
    row["ads"] = ads
    texts = [dict(request.get("ads", {}).get(ad_id, {})) for ad_id in ads]
    features = [text.pop("features", None) or {} for text in texts]
    if any(features):
        row["ad_features"] = features
    if any(texts):
        row["ad_texts"] = [text or None for text in texts]
    return row
