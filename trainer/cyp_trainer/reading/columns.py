"""Which of a file's columns is which of ours."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from cyp_model.errors import CypError
from cyp_model.schema import DEFAULT_SCHEMA, Level
from cyp_trainer.reading.options import ReadOptions

SHOWN = ("request_id", "time", "query", "ads", "position", "ad_id")
DECISION = ("model_version", "lists", "candidates", "bids", "objective", "constraints", "auction")
LOG_COLUMNS = (*SHOWN, "clicks", "impressions", "click_time", "propensity", *DECISION)
RESERVED = (*LOG_COLUMNS, "file", "record", "fault", "last_time", "features")  # beside a schema's


@dataclass(frozen=True)
class Layout:
    """A kind of file: the columns that mean something in it, and those that it needs."""

    known: tuple[str, ...]
    needs: Callable[[Collection[str]], Sequence[str]]  # given the columns that it has
    renames: Mapping[str, str | Sequence[str]]  # our name for a column: the file's, or several

    def missing(self, found: Collection[str]) -> list[str]:
        return [name for name in self.needs(found) if name not in found]

    def theirs(self, ours: str) -> Sequence[str]:
        """The names that --column gives for one of our columns, in order."""
        names = self.renames.get(ours, ())
        return [names] if isinstance(names, str) else names

    def is_taken(self, ours: str) -> bool:
        """Whether a file's column of this name was given for another of ours, and so is not this one."""
        is_built_in = ours in LOG_COLUMNS or any(column.name == ours for column in DEFAULT_SCHEMA.columns)
        given = {name_key(name) for other in self.known for name in self.theirs(other)}
        return is_built_in and name_key(ours) in given

    def match(self, header: Iterable[str]) -> set[str]:
        """Those of our columns that a file with this header may have."""
        keys = set(map(name_key, header))
        return {
            ours
            for ours in self.known
            for name in (*self.theirs(ours), ours)
            if any(column in keys for column, _ in splits(name))
        }


def log_layout(options: ReadOptions) -> Layout:
    return Layout((*LOG_COLUMNS, *_schema_names(options, "request")), _log_needs, options.columns)


def lists_layout(options: ReadOptions) -> Layout:
    return Layout((*SHOWN, *_schema_names(options, "request")), _lists_need, options.columns)


def ads_layout(options: ReadOptions) -> Layout:
    return Layout(("ad_id", *_schema_names(options, "ad")), lambda found: ["ad_id"], options.columns)


def name_key(name: str) -> str:
    """The same for `Ad ID` and `ad_id`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def splits(name: str) -> list[tuple[str, list[str]]]:
    """Each way to read `a.b.c` as a column's key and a path inside that column, the whole name first."""
    parts = name.split(".")
    ends = range(len(parts), 0, -1)
    return [(name_key(".".join(parts[:end])), parts[end:]) for end in ends if all(parts[end:])]


def has_row_per_ad(found: Collection[str]) -> bool:
    return "ads" not in found and ("ad_id" in found or "position" in found)


def _schema_names(options: ReadOptions, level: Level) -> tuple[str, ...]:
    names = options.schema.names(level)
    for name in names:
        if name.lower() in RESERVED:
            raise CypError(f"A schema cannot have a column named {name!r}. Rename it, and use --column.")
    return (*names, "features") if options.schema.added else names


def _lists_need(found: Collection[str]) -> list[str]:
    return ["request_id", "query", "position", "ad_id"] if has_row_per_ad(found) else ["query", "ads"]


def _log_needs(found: Collection[str]) -> list[str]:
    single = has_row_per_ad(found) or "request_id" in found or "time" in found
    return [*_lists_need(found), "clicks", *([] if single else ["impressions"])]
