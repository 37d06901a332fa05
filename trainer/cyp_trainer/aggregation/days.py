"""Days, numbered from the epoch in UTC."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache

from cyp_trainer.reading.values import DAY_MICROS

EPOCH = date(1970, 1, 1)
UNDATED = -2  # the day of rows without a time


def day_of(time: str) -> str:
    """SQL for the day of a time in epoch microseconds."""
    return f"coalesce({time} // {DAY_MICROS}, {UNDATED})"


def day_name(day: int) -> str:
    return "undated" if day == UNDATED else str(EPOCH + timedelta(days=day))


@cache  # Each look at a folder's state asks it of every file.
def day_named(name: str) -> int:
    """Raises ValueError for a name that `day_name` does not give."""
    return UNDATED if name == "undated" else (date.fromisoformat(name) - EPOCH).days


def around(days: Iterable[int]) -> set[int]:
    """The days on which a request of these days can have rows."""
    return {day + step for day in days for step in (-1, 0, 1)}
