"""Which of a file's columns is which of ours."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from cyp_model.errors import CypError
from cyp_model.schema import Level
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
    renames: Mapping[str, str]  # our name for a column: the file's

    def missing(self, found: Collection[str]) -> list[str]:
        return [name for name in self.needs(found) if name not in found]

    def match(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Where each of our columns is. A renamed column goes by our own name in a file without theirs."""
        places: dict[str, list[int]] = {}
        for place, name in enumerate(header):
            places.setdefault(name_key(name), []).append(place)
        theirs = {ours: name_key(self.renames[ours]) for ours in self.known if ours in self.renames}
        renamed = {ours: places.get(key) for ours, key in theirs.items()}
        for key in theirs.values():
            places.pop(key, None)
        found = {ours: renamed.get(ours) or places.get(name_key(ours)) for ours in self.known}
        return {ours: place for ours, place in found.items() if place}

    def resolve(self, file: str, header: Sequence[str]) -> dict[str, int]:
        """As `match`, for a header that must be complete and unambiguous."""
        found = self.match(header)
        missing = self.missing(found)
        if missing:
            names = ", ".join(repr(name[:40]) for name in header[:20])
            raise CypError(
                f"{file}: no column for {', '.join(missing)} among {names}. "
                f"Add it, or name it with --column {missing[0]}=THEIRS."
            )
        for ours, places in found.items():
            if len(places) > 1:
                names = " and ".join(repr(header[place]) for place in places)
                raise CypError(f"{file}: the columns {names} both mean {ours}. Remove or rename one.")
        return {ours: places[0] for ours, places in found.items()}


def log_layout(options: ReadOptions) -> Layout:
    return Layout((*LOG_COLUMNS, *_schema_names(options, "request")), _log_needs, options.columns)


def lists_layout(options: ReadOptions) -> Layout:
    return Layout((*SHOWN, *_schema_names(options, "request")), _lists_need, options.columns)


def ads_layout(options: ReadOptions) -> Layout:
    return Layout(("ad_id", *_schema_names(options, "ad")), lambda found: ["ad_id"], options.columns)


def name_key(name: str) -> str:
    """The same for `Ad ID` and `ad_id`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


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
