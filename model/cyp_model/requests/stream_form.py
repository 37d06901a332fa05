"""Feedback as the stream holds it: by column, in two compressed parts. Joining reads only the first."""

import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct, inspect, msgpack
from msgspec.structs import astuple

from cyp_model.errors import RequestError
from cyp_model.requests.decoding import invalid, undecodable
from cyp_model.requests.feedback import Click, Conversion, Impression, check_impression
from cyp_model.requests.messages import LogRow
from cyp_model.requests.moment import decode_moment, with_zone
from cyp_model.schema import DEFAULT_SCHEMA

EVENT_BYTES = 300  # About what the learner holds of an event. It counts towards the stream's limit.
_COMPRESSED_AT_ONCE = 4096  # bytes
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


class StreamForm(NamedTuple):
    body: bytes  # of the entry
    size: int  # what it counts for against the stream's limit
    counts: list[int]  # of the impressions, clicks and conversions that were sent


class _Outline(Struct, forbid_unknown_fields=True, gc=False):
    """A `Feedback` whose events are still JSON."""

    impressions: list[Raw] | None = None
    clicks: list[Raw] | None = None
    conversions: list[Raw] | None = None


Event = TypeVar("Event", bound=Struct)

_decode_outline = msgspec.json.Decoder(_Outline).decode
_skim = msgspec.json.Decoder(Raw).decode
_decode_parts = msgpack.Decoder(tuple[memoryview, memoryview, int]).decode
_decode_events = msgpack.Decoder(Events).decode


def stream_form(body: bytes) -> Iterator[StreamForm | None]:
    """From the JSON of a `Feedback`. It yields None after each small step, and the result last.

    Raises RequestError.
    """
    try:
        yield from _steps(body)
    except RequestError:
        raise
    except (ValueError, RecursionError) as error:
        raise undecodable(error) from None


def _steps(body: bytes) -> Iterator[StreamForm | None]:
    sent = _decode_outline(body)
    events = Events()
    for part, kind in (("clicks", Click), ("conversions", Conversion)):
        for event in _each_of(sent, part, kind):
            getattr(events, part).append(_outcome(event))
            yield None
    details: dict[str, list[Any]] = defaultdict(lambda: [None] * len(sent.impressions or ()))
    for n, impression in enumerate(_each_of(sent, "impressions", Impression)):
        impression.ads = list(map(str, impression.ads))
        check_impression(impression, f"impressions[{n}]")
        _add_impression(events, impression)
        for name, value in zip(Impression.__struct_fields__, astuple(impression), strict=True):
            if value is not None and name in DETAIL_TYPES:
                details[name][n] = _detail(name, value)
        yield None
    packed_events = yield from _compressed(msgpack.encode(events))
    packed_details = yield from _compressed(msgpack.encode(details))
    entry = msgpack.encode([packed_events, packed_details, zlib.crc32(packed_details)])
    event_count = len(events.request_ids) + len(events.clicks) + len(events.conversions)
    yield StreamForm(
        entry, len(entry) + EVENT_BYTES * event_count, [len(part or ()) for part in astuple(sent)]
    )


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


def _each_of(sent: _Outline, part: str, kind: type[Event]) -> Iterator[Event]:
    decode = msgspec.json.Decoder(kind, dec_hook=decode_moment).decode
    for n, text in enumerate(getattr(sent, part) or ()):
        try:
            yield decode(text)
        except msgspec.ValidationError as error:
            raise invalid(error, within=f"{part}[{n}]") from None


def _add_impression(events: Events, impression: Impression) -> None:
    request_id = str(impression.request_id)
    time = with_zone(impression.time).timestamp()
    events.request_ids.append(request_id)
    events.times.append(time)
    events.ads.append(impression.ads)
    for ad_id, count in zip(impression.ads, impression.clicks or (), strict=False):
        if count:
            events.clicks.append(Outcome(request_id, ad_id, time, None))


def _detail(name: str, value: Any) -> Any:
    if name in _LABELS:
        return str(value)
    if DETAIL_TYPES[name] is not None:
        return value
    text = msgspec.json.encode(value)
    _skim(b"[" * _SPARE_DEPTH + text + b"]" * _SPARE_DEPTH)
    return text


def _outcome(event: Click) -> Outcome:
    time = None if event.time is None else with_zone(event.time).timestamp()
    return Outcome(str(event.request_id), str(event.ad_id), time, getattr(event, "value", None))


def _compressed(data: bytes) -> Generator[None, None, bytes]:
    compressor = zlib.compressobj(1)
    parts = []
    for start in range(0, len(data), _COMPRESSED_AT_ONCE):
        parts.append(compressor.compress(data[start : start + _COMPRESSED_AT_ONCE]))
        yield None
    return b"".join(parts) + compressor.flush()
