"""Which of a file's columns is which of ours."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.reading.names import (
    CONVERSIONS,
    DEFAULT_COLUMNS,
    LOG_COLUMNS,
    NESTED,
    SHOWN,
    Renames,
    name_key,
    their_names,
)
from cyp_trainer.reading.options import ReadOptions


@dataclass(frozen=True)
class Layout:
    """A kind of file: the columns that mean something in it, and those that it needs."""

    known: tuple[str, ...]
    needs: Callable[[Collection[str]], Sequence[str]]  # given the columns that it has
    renames: Renames

    def missing(self, found: Collection[str]) -> list[str]:
        return [name for name in self.needs(found) if name not in found]

    def theirs(self, ours: str) -> Sequence[str]:
        return their_names(ours, self.renames)

    def is_taken(self, ours: str) -> bool:
        """Whether a file's column of this name was given for another of ours, and so is not this one."""
        return ours in (*LOG_COLUMNS, *DEFAULT_COLUMNS) and name_key(ours) in self._given_keys

    def match(self, header: Iterable[str]) -> set[str]:
        """Those of our columns that a file with this header may have."""
        keys = set(map(name_key, header))
        return {ours for ours, key in self._possible_keys if key in keys}

    @cached_property
    def _given_keys(self) -> set[str]:
        return {name_key(name) for ours in self.known for name in self.theirs(ours)}

    @cached_property  # The search for a header matches them again at each row.
    def _possible_keys(self) -> list[tuple[str, str]]:
        names = [(ours, name) for ours in self.known for name in (*self.theirs(ours), ours)]
        return [(ours, key) for ours, name in names for key, _ in splits(name)]


def log_layout(options: ReadOptions) -> Layout:
    known = (*LOG_COLUMNS, *_logged_names(options))
    if options.conversions is None:
        return Layout(known, _log_needs, options.columns)
    renames = dict(options.columns)
    if options.conversions != "conversions":
        renames["conversions"] = options.conversions
    return Layout((*known, *CONVERSIONS), lambda found: [*_log_needs(found), "conversions"], renames)


def lists_layout(options: ReadOptions) -> Layout:
    return Layout((*SHOWN, *_logged_names(options)), _lists_need, options.columns)


def ads_layout(options: ReadOptions) -> Layout:
    own = [column.name for column in options.own_columns if column.level != "request"]
    return Layout(("ad_id", *DEFAULT_SCHEMA.names("ad"), *own), lambda found: ["ad_id"], options.columns)


def shape_of(found: Collection[str]) -> Literal["per_list", "per_ad", "lone_ad"]:
    """Rows of single ads make lists only if each has its request and its position."""
    if "ads" in found or not ("ad_id" in found or "position" in found):
        return "per_list"
    return "per_ad" if "request_id" in found and "position" in found else "lone_ad"


def splits(name: str) -> list[tuple[str, list[str]]]:
    """Each way to read `a.b.c` as a column's key and a path inside that column, the whole name first."""
    parts = name.split(".")
    ends = range(len(parts), 0, -1)
    return [(name_key(".".join(parts[:end])), parts[end:]) for end in ends if all(parts[end:])]


def _logged_names(options: ReadOptions) -> tuple[str, ...]:
    return (
        *DEFAULT_SCHEMA.names("request"),
        *options.logged_features,
        *(NESTED if options.own_columns else ()),
    )


def _lists_need(found: Collection[str]) -> list[str]:
    return {"per_list": ["query", "ads"], "per_ad": ["query", "ad_id"], "lone_ad": ["ad_id"]}[shape_of(found)]


def _log_needs(found: Collection[str]) -> list[str]:
    single = shape_of(found) != "per_list" or "request_id" in found or "time" in found
    return [*_lists_need(found), "clicks", *([] if single else ["impressions"])]
