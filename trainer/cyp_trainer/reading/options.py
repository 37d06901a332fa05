"""What a user can say about their files."""

import logging
from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from cyp_model.errors import CypError
from cyp_model.format.model import Model
from cyp_model.limits import MAX_DEPTH
from cyp_model.schema import DEFAULT_SCHEMA, Schema
from cyp_trainer.reading import names

_NUMBERS = {"since": "epoch seconds", "until": "epoch seconds", "memory_limit": "bytes", "max_depth": "ads"}


@dataclass(frozen=True)
class ReadOptions:
    # Our name for a column: the file's. Of several, text is joined, and else the first that is filled counts.
    columns: names.Renames = field(default_factory=dict)
    skip_bad_rows: bool = False
    bad_rows_file: Path = Path("cyp-bad-rows.csv")
    since: int | None = None  # epoch seconds, included
    until: int | None = None  # epoch seconds, left out
    date_order: Literal["dmy", "mdy"] | None = None  # for dates such as 01/02/2024
    memory_limit: int | None = None  # bytes
    # Every file that one command reads adds to the same bad-rows file. It is replaced by the first.
    started_files: set[Path] = field(default_factory=set, repr=False, compare=False)
    warn: Callable[[str], None] = logging.getLogger("cyp").warning
    encoding: str | None = None  # of text that is not Unicode; detected by default
    trust_log: bool = False  # passes every check of a log's plausibility
    schema: Schema = DEFAULT_SCHEMA  # the columns of requests and ads
    max_depth: int = MAX_DEPTH  # A log's longer lists are cut.
    features: Sequence[str] = ()  # more columns, as `--feature` names them; the data decides their kinds
    conversions: str | None = None  # the column that counts them
    trained_on: tuple[str, ...] = ()  # A log that lacks one of these features gets a notice.
    standing_columns: Collection[str] = ()  # those of `columns` that files with our own names may lack
    matched_columns: set[str] = field(default_factory=set, repr=False, compare=False)  # of them, so far
    # Raw tables, to be joined to the log. Each is given as a log is.
    clicks: Any = None
    conversion_events: Any = None
    catalogue: Any = None  # dated snapshots of the ads
    reported_tables: set[str] = field(default_factory=set, repr=False, compare=False)  # as to their bad rows
    written_rows: array = field(default_factory=lambda: array("q"), repr=False, compare=False)  # identities
    is_second_reading: bool = False

    def __post_init__(self) -> None:
        if self.conversion_events is not None and self.conversions is None:
            object.__setattr__(self, "conversions", "conversions")
        for name, unit in _NUMBERS.items():  # These go into SQL.
            value = getattr(self, name)
            if not (value is None or (isinstance(value, Real) and isfinite(value))):
                raise CypError(f"ReadOptions' {name} cannot be {value!r}. Give a number of {unit}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise CypError(f"ReadOptions' date_order cannot be {self.date_order!r}. Give 'dmy' or 'mdy'.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise CypError(
                f"--encoding {self.encoding!r} is not known. Write it like cp1251 or gbk."
            ) from None

    @property
    def has_window(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def has_raw_tables(self) -> bool:
        return any(table is not None for table in (self.clicks, self.conversion_events, self.catalogue))

    @cached_property
    def own_columns(self) -> list[names.OwnColumn]:
        """Every feature to read that is not a default column."""
        features = [self.features] if isinstance(self.features, str) else self.features
        renames = {**self.columns, "conversions": self.conversions or "conversions"}
        return names.own_columns(self.schema, features, renames)

    @property
    def named_features(self) -> list[names.OwnColumn]:
        """Those that the schema lacks."""
        return self.own_columns[len(self.schema.added) :]

    @property
    def logged_features(self) -> list[str]:
        """The names of those that a log may have. Text comes only from the ads file."""
        return [column.name for column in self.own_columns if not column.is_text]

    def for_model(self, model: Model) -> "ReadOptions":
        """To read the columns that a model learned from, each with the level and kind that it had."""
        return self.for_columns(model.schema, model.manifest.get("data", {}).get("columns", ()))

    def for_columns(self, schema: Schema, logged: Collection[str]) -> "ReadOptions":
        """The same, from a training log's schema and the names of the columns that it had."""
        trained_on = tuple(column.name for column in schema.added if column.name in logged)
        # The options may be those of the next training, with features that this model lacks.
        unread = {own.name for own in self.named_features} - {column.name for column in schema.added}
        columns = {ours: theirs for ours, theirs in self.columns.items() if ours not in unread}
        return replace(self, columns=columns, schema=schema, features=(), trained_on=trained_on)

    def again(self) -> "ReadOptions":
        """For a second reading of some files, which reports only the bad rows that the first did not meet."""
        return replace(self, is_second_reading=True)
