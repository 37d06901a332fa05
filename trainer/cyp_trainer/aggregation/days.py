"""Which days a run replaces, and which requests must stay matchable with other days' rows."""

from collections import Counter
from datetime import date, timedelta

from cyp_trainer.reading.impressions import window
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.requests import ALL_CLICKED, HAS_GAP, Grouping
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.values import DAY, HOUR
from cyp_trainer.reading.workspace import Workspace

UNDATED = -1
DAY_OF = f"coalesce(time // {DAY}, {UNDATED})"  # days since the epoch
SLIVER = 0.05  # of the busiest day
SPLIT = HOUR // 12  # This close to midnight, a request's rows may be split between two days' files.
EVENING_HOURS = 2  # Rows this close to the end of a day may be strays from the next one's file.


def day_name(day: int) -> str:
    return "undated" if day == UNDATED else str(date(1970, 1, 1) + timedelta(days=day))


def is_on(days: set[int]) -> str:
    """Ranges of `time`, by which Parquet's statistics skip the other days."""
    ranges = [
        "time IS NULL" if day == UNDATED else f"time >= {day * DAY} AND time < {(day + 1) * DAY}"
        for day in days
    ]
    return f"({' OR '.join(ranges) or 'false'})"


def days_in(work: Workspace, source: str) -> set[int]:
    return set(work.arrow(f"SELECT DISTINCT {DAY_OF} FROM {source}")[0].to_pylist())


def around(days: set[int]) -> set[int]:
    return days | {day + step for day in days - {UNDATED} for step in (-1, 1)}


def covered_days(survey: Survey, options: ReadOptions, late_hours: int) -> dict[int, Counter[int]]:
    """The days that the files are the log of, each with its rows by hour of the day.

    A day's file also holds strays from its neighbours, which must not replace them. Clicks are no sign of
    a day. The first and the last need two of three: to be more than a sliver, to be some file's main day,
    and to have rows away from midnight.
    """
    days: dict[int, Counter[int]] = {}
    by_file: dict[int, Counter[int]] = {}
    for (file, hour), rows in survey.unclicked.items():
        if _is_inside(hour, options):
            day, hour_of_day = (UNDATED, 0) if hour is None else divmod(hour, 24)
            days.setdefault(day, Counter())[hour_of_day] += rows
            by_file.setdefault(file, Counter())[day] += rows
    dates_only = all(set(hours) == {0} for hours in days.values())
    daytime = {
        day
        for day, hours in days.items()
        if any(0 < hour < 24 - min(late_hours, EVENING_HOURS) for hour in hours)
    }
    main = {max(rows, key=lambda day: (rows[day], day in daytime, day)) for rows in by_file.values()}
    least = SLIVER * max((hours.total() for day, hours in days.items() if day != UNDATED), default=0)
    large = {day for day, hours in days.items() if hours.total() >= least}
    signs = (large, main, set(days) if dates_only else daytime)
    sure = [day for day in days if day != UNDATED and sum(day in sign for sign in signs) >= 2]
    first, last = min(sure, default=0), max(sure, default=0)
    return {day: hours for day, hours in days.items() if day == UNDATED or first <= day <= last}


def _is_inside(hour: int | None, options: ReadOptions) -> bool:
    if hour is None:
        return options.since is None and options.until is None
    after = options.since is None or (hour + 1) * 3600 > options.since
    return after and (options.until is None or hour * 3600 < options.until)


def _strays_among(covered: set[int], survey: Survey, options: ReadOptions, late_hours: int) -> str:
    """Rows of one covered day in another's file. Their ids show them counted when that file is redone."""
    by_file: dict[int, Survey] = {}
    for (file, hour), rows in survey.unclicked.items():
        by_file.setdefault(file, Survey()).unclicked[file, hour] = rows
    files: dict[int, list[int]] = {}
    for file, alone in by_file.items():
        days = {hour // 24 for _, hour in alone.unclicked if hour is not None}
        for day in (days & covered) - set(covered_days(alone, options, late_hours)):
            files.setdefault(day, []).append(file)
    return " OR ".join(f"{is_on({day})} AND file IN {numbers}" for day, numbers in files.items())


def grouping(
    covered: set[int], survey: Survey, options: ReadOptions, late_hours: int, any_known: bool
) -> Grouping:
    """The table `known` has the hashes of the ids that other days have kept apart."""
    clock = f"time % {DAY}"
    strays = _strays_among(covered, survey, options, late_hours)
    known = "hash(request_id::VARCHAR) IN (FROM known)" if any_known or strays else "false"
    stray = f"{DAY_OF} NOT IN {[UNDATED, *covered]}"
    early = f"{clock} < {late_hours * HOUR}"
    at_midnight = f"{clock} NOT BETWEEN {SPLIT} AND {DAY - SPLIT}"
    may_continue = f"{clock} >= {DAY - late_hours * HOUR} OR last_time // {DAY} > time // {DAY}"
    may_be_a_continuation = f"{early} AND (clicked > 0 OR total > 0) OR {stray} OR {known}"
    may_have_gap = f"coalesce({at_midnight} OR {ALL_CLICKED} AND ({early} OR {stray}) OR {known}, false)"
    return Grouping(
        wanted=window(options, since_of="last_time"),
        kept_apart=f"{may_continue} OR {may_be_a_continuation} OR {at_midnight} OR {HAS_GAP}",
        may_have_gap=may_have_gap,
        makes_known=strays,
    )
