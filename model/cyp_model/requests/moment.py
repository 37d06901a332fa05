"""The time of a request, in the spellings that an ad server also logs."""

import re
from datetime import UTC, datetime
from typing import Any

_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_EARLIEST = 10**8  # 1973, in seconds
_LATEST = 2**32 * 1000  # 2106, in milliseconds
_MILLISECONDS_FROM = 10**11
_has_date = re.compile(_DATE).match


class Moment(datetime):
    """A type of its own, so that msgspec hands its value to `decode_moment`."""


def with_zone(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def moment_schema(_: type) -> dict[str, Any]:
    epoch = {"type": "number", "minimum": _EARLIEST, "maximum": _LATEST}
    return {"anyOf": [{"type": "string", "pattern": _DATE}, epoch]}


def decode_moment(_: type, value: Any) -> Moment:
    if isinstance(value, str) and _has_date(value):
        return Moment.fromisoformat(value.upper())
    if isinstance(value, int | float) and _EARLIEST <= value <= _LATEST:
        return Moment.fromtimestamp(value if value < _MILLISECONDS_FROM else value / 1000, UTC)
    raise ValueError("Expected an ISO 8601 time or date, or epoch seconds or milliseconds")
