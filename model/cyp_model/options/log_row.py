"""A decision as a row of a click log, and the way back from the row to its request."""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from cyp_model.ads import Ad
from cyp_model.composing.exploration import Draw
from cyp_model.composing.objective import mix_of
from cyp_model.requests.decoding import build_request
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import (
    DEFAULT_RULE,
    Auction,
    ComposedList,
    ComposeRequest,
    Constraints,
    LoggedAuction,
    LogRow,
    RankRequest,
)
from cyp_model.requests.moment import with_zone
from cyp_model.requests.own_features import features_by_ad
from cyp_model.schema import DEFAULT_SCHEMA

_NO_TEXT = Ad()
_CONTEXT = DEFAULT_SCHEMA.names("request")
_REPEATED = ("request_id", "time", "query", *_CONTEXT, "features", "bids", "objective", "min_relevance")


def log_row(encoded: EncodedRequest, shown: ComposedList, drawn: Draw | None) -> LogRow:
    request = encoded.request
    moment = with_zone(request.time or datetime.fromtimestamp(encoded.time, UTC))
    context: dict[str, Any] = {name: _text(getattr(request, name)) for name in _CONTEXT}
    row = LogRow(
        request_id=_text(request.request_id) or secrets.token_hex(16),
        time=datetime.combine(moment.date(), moment.timetz()),  # msgspec encodes no subclass.
        query=request.query,
        features=request.features,
        ads=shown.ads,
        ad_texts=_sent_texts(encoded.ads_with_text, shown.ads) if encoded.ads_with_text else None,
        click_rates=shown.click_rates,
        propensity=drawn.propensity if drawn else 1.0,
        ad_propensities=drawn.ad_propensities() if drawn else None,
        bucket_key=_text(request.bucket_key),
        model_version=encoded.snapshot.model.version,
        delta=encoded.snapshot.delta,
        bids=_of_offered(encoded, request.bids),
        objective=mix_of(request.objective) if request.objective else None,
        auction=_logged_auction(encoded, request.auction) if request.auction else None,
        prices=shown.prices,
        min_relevance=request.min_relevance or None,
        **context,
    )
    if request.positions:
        row.positions = request.positions[: len(shown.ads)]
        row.offered_positions = request.positions if len(request.positions) > len(shown.ads) else None
    sent = features_by_ad(request) if encoded.features else None
    if sent:
        offered = _of_offered(encoded, sent) or {}
        row.ad_features = [offered.pop(ad, {}) for ad in shown.ads]
        row.offered_features = offered or None
    if isinstance(request, RankRequest):
        row.lists = [list(map(str, ads)) for ads in request.lists]
    elif isinstance(request, ComposeRequest):
        limits = {name: getattr(request, name) or None for name in Constraints.__struct_fields__}
        limits["max_depth"] = encoded.depth_limit(request.max_depth)
        row.candidates = encoded.ids
        row.constraints = Constraints(**_without_nulls(limits))
    return row


def request_of(row: Mapping[str, Any], **options: Any) -> RankRequest | ComposeRequest:
    """The request that a logged row answered, without `explore`. Pass the ads' text as `ads`."""
    row = _without_nulls(row)
    fields = {name: row[name] for name in _REPEATED if name in row}
    auction = row.get("auction")
    if isinstance(auction, Mapping):  # A log from elsewhere may have an id under this name.
        reserve = auction.get("reserves") or auction.get("reserve")
        fields["auction"] = {"rule": auction.get("rule"), "reserve": reserve}
    fields["positions"] = row.get("offered_positions", row.get("positions"))
    shown = dict(zip(row.get("ads", ()), row.get("ad_features", ()), strict=False))
    features = shown | row.get("offered_features", {})
    if features:
        options["ads"] = _with_features(options.get("ads") or {}, features)
    if "lists" in row:
        return build_request(RankRequest, **fields | {"lists": row["lists"]} | options)
    fields |= {"candidates": row.get("candidates"), **row.get("constraints", {})}
    return build_request(ComposeRequest, **fields | options)


def _logged_auction(encoded: EncodedRequest, auction: Auction) -> LoggedAuction:
    rule = auction.rule or DEFAULT_RULE
    if isinstance(auction.reserve, dict):
        return LoggedAuction(rule=rule, reserves=_of_offered(encoded, auction.reserve))
    return LoggedAuction(rule=rule, reserve=auction.reserve or 0.0)


def _of_offered(encoded: EncodedRequest, by_ad: dict[str, Any] | None) -> dict[str, Any] | None:
    """Leaves out the ads that the request does not offer."""
    if not by_ad:
        return None
    if list(by_ad) == encoded.ids:
        return by_ad.copy()
    return {ad: by_ad[ad] for ad in encoded.ids if ad in by_ad} or None


def _sent_texts(sent: Mapping[str, Ad], shown: list[str]) -> list[Ad | None] | None:
    texts = [msgspec.structs.replace(sent.get(ad_id, _NO_TEXT), features=None) for ad_id in shown]
    return [None if text == _NO_TEXT else text for text in texts] if set(texts) - {_NO_TEXT} else None


def _with_features(ads: Mapping[str, Any], features: Mapping[str, Any]) -> dict[str, Any]:
    merged = msgspec.to_builtins(dict(ads))
    for ad_id, logged in features.items():
        ad = merged.setdefault(ad_id, {})
        ad["features"] = (ad.get("features") or {}) | _without_nulls(logged or {})
    return merged


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A table gives each row the keys of every row, and nulls for those that it lacks."""
    return {
        name: _without_nulls(value) if isinstance(value, Mapping) else value
        for name, value in fields.items()
        if value is not None
    }


def _text(label: str | int | None) -> str | None:
    return None if label is None else str(label)
