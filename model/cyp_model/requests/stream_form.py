"""Feedback as the stream holds it: by column, in two compressed parts. Joining reads only the first."""

import zlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, inspect, msgpack

from cyp_model.requests.feedback import Click, Feedback, Impression, check_impression
from cyp_model.requests.messages import LogRow
from cyp_model.schema import DEFAULT_SCHEMA

EVENT_BYTES = 300  # About what the learner holds of an event. It counts towards the stream's limit.
_SPARE_DEPTH = 100  # JSON that is only just shallow enough here could be too deep for the learner.
_SCALARS: dict[Any, Any] = {
    inspect.StrType: str,
    inspect.LiteralType: str,
    inspect.IntType: int,
    inspect.FloatType: float,
}


def _flat_type(kind: Any) -> Any:
    """The type of a scalar or of a list of scalars, and None for anything more deeply nested."""
    if isinstance(kind, inspect.Metadata):
        return _flat_type(kind.type)
    if isinstance(kind, inspect.UnionType):
        return _flat_type(kind.types[0])  # The other is None.
    if isinstance(kind, inspect.ListType) and type(kind.item_type) in _SCALARS:
        return list[_SCALARS[type(kind.item_type)]]  # type: ignore[misc]
    return _SCALARS.get(type(kind))


_LOG_ROW: Any = inspect.type_info(LogRow)
# The fields of a log row that joining does not need. One whose type is None is held as JSON.
DETAIL_TYPES = {
    field.name: _flat_type(field.type)
    for field in _LOG_ROW.fields
    if field.name not in ("request_id", "time", "ads")
}
_LABELS = DEFAULT_SCHEMA.names("request")


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """A click or a conversion."""

    request_id: str
    ad_id: str
    time: float | None
    value: float | None


class Events(Struct, array_like=True, gc=False):
    """Ids are text, and times are epoch seconds. The first three have an item for each impression."""

    request_ids: list[str] = []
    times: list[float] = []
    ads: list[list[str]] = []
    clicks: list[Outcome] = []
    conversions: list[Outcome] = []


_decode_parts = msgpack.Decoder(tuple[memoryview, memoryview, int]).decode
_decode_events = msgpack.Decoder(Events).decode


def stream_form(feedback: Feedback) -> tuple[bytes, int]:
    """The body of the feedback's entry in the stream, and its size. Raises RequestError or RecursionError."""
    impressions = feedback.impressions or []
    events = Events(clicks=_outcomes(feedback.clicks), conversions=_outcomes(feedback.conversions))
    for n, impression in enumerate(impressions):
        impression.ads = list(map(str, impression.ads))
        check_impression(impression, f"impressions[{n}]")
        request_id = str(impression.request_id)
        time = _epoch_seconds(impression.time)
        events.request_ids.append(request_id)
        events.times.append(time)
        events.ads.append(impression.ads)
        for ad_id, count in zip(impression.ads, impression.clicks or (), strict=False):
            if count:
                events.clicks.append(Outcome(request_id, ad_id, time, None))
    details = zlib.compress(msgpack.encode(_details(impressions)), 1)
    body = msgpack.encode([zlib.compress(msgpack.encode(events), 1), details, zlib.crc32(details)])
    return body, len(body) + EVENT_BYTES * (len(impressions) + len(events.clicks) + len(events.conversions))


def events_in(body: bytes) -> Events:
    """Raises zlib.error or ValueError if any of the body is damaged."""
    events, details, checksum = _decode_parts(body)
    if zlib.crc32(details) != checksum:
        raise ValueError("wrong checksum")
    return _decode_events(zlib.decompress(events))


def details_in(body: bytes) -> dict[str, list[Any]]:
    """For each name of DETAIL_TYPES that any of the body's impressions has: each one's value, or None."""
    _, details, _ = _decode_parts(body)
    return msgpack.decode(zlib.decompress(details))


def _details(impressions: list[Impression]) -> dict[str, list[Any]]:
    details = {}
    by_field = zip(*map(msgspec.structs.astuple, impressions), strict=True)
    for name, values in zip(Impression.__struct_fields__, by_field, strict=False):
        if name not in DETAIL_TYPES or values.count(None) == len(values):
            continue
        column = list(values)
        if name in _LABELS:
            column = [None if label is None else str(label) for label in values]
        elif DETAIL_TYPES[name] is None:
            column = [None if value is None else msgspec.json.encode(value) for value in values]
            nested = b"[" * _SPARE_DEPTH + b",".join(filter(None, column)) + b"]" * _SPARE_DEPTH
            msgspec.json.decode(nested, type=msgspec.Raw)
        details[name] = column
    return details


def _outcomes(sent: Iterable[Click] | None) -> list[Outcome]:
    outcomes = []
    for event in sent or ():
        time = None if event.time is None else _epoch_seconds(event.time)
        outcomes.append(Outcome(str(event.request_id), str(event.ad_id), time, getattr(event, "value", None)))
    return outcomes


def _epoch_seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
