"""The body of `POST /v1/feedback`."""

from itertools import pairwise
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, defstruct

from cyp_model.ads import AdId, struct_fields
from cyp_model.errors import RequestError
from cyp_model.limits import MAX_QUERY_LENGTH
from cyp_model.requests.messages import AdList, LogRow, Positions, Price, Share
from cyp_model.requests.moment import Moment

_BY_SLOT = ("clicks", "positions", "click_rates", "ad_propensities", "prices", "ad_features", "ad_texts")
_YEARS = range(1974, 2106)  # A log's reader takes any other for that of an unset clock.


class Click(Struct, kw_only=True, omit_defaults=True, gc=False):
    request_id: AdId
    ad_id: AdId
    time: Moment | None = None


class Conversion(Click, kw_only=True):
    """Those of one ad in one request are told apart by their times and values."""

    value: Price | None = None


# Every field of a log row is kept for the archive. Only these are needed, or have stricter limits.
_STRICTER: list[Any] = [
    ("request_id", AdId),
    ("time", Moment),
    ("query", Annotated[str, Meta(max_length=MAX_QUERY_LENGTH)]),
    ("ads", AdList),
    ("positions", Positions | None, None),
    ("offered_positions", Positions | None, None),
    ("click_rates", list[Share] | None, None),
    ("ad_propensities", list[Share] | None, None),
    ("prices", list[Price] | None, None),
    ("delta", Annotated[int, Meta(ge=0, lt=2**53)] | None, None),
    ("propensity", Annotated[float, Meta(gt=0, le=1)] | None, None),
    *struct_fields("request"),
]
_OTHERS = [
    (field.name, field.type | None, None)
    for field in msgspec.structs.fields(LogRow)
    if field.name not in {name for name, *_ in _STRICTER}
]
_LoggedFields: Any = defstruct(
    "LoggedFields", [*_STRICTER, *_OTHERS], kw_only=True, omit_defaults=True, gc=False
)


class Impression(_LoggedFields, Struct, kw_only=True):
    """A response's `log`, sent once its list was shown."""

    clicks: Annotated[
        list[Annotated[int, Meta(ge=0)]] | None, Meta(description="Those known already, for each of `ads`.")
    ] = None


class Feedback(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    impressions: list[Impression] | None = None
    clicks: list[Click] | None = None
    conversions: list[Conversion] | None = None


def check_impression(impression: Impression, path: str) -> None:
    """A row that `cyp train` would refuse must not reach the archive."""
    if len(set(impression.ads)) < len(impression.ads):
        raise RequestError("duplicate_ad", "an ad is in the list twice; remove one", f"{path}.ads")
    if impression.time.year not in _YEARS:
        raise RequestError("invalid_request", "the time is before 1974 or after 2105", f"{path}.time")
    for name in _BY_SLOT:
        values = getattr(impression, name)
        if values is not None and len(values) != len(impression.ads):
            raise RequestError("invalid_request", f"{name} needs an item for each of `ads`", f"{path}.{name}")
    if any(upper >= lower for upper, lower in pairwise(impression.positions or ())):
        raise RequestError("invalid_request", "positions must rise", f"{path}.positions")
