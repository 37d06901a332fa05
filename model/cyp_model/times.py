"""Lengths of time, in seconds, and how a moment is written."""

from datetime import UTC, datetime, timedelta

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY


def spell_time(seconds: int) -> str:
    """As `--since` and `--until` take it."""
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=int(seconds)):%Y-%m-%dT%H:%MZ}"


def spell_day(seconds: int) -> str:
    return spell_time(seconds).partition("T")[0]
