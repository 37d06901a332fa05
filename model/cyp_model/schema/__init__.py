"""The schema: which columns of requests and ads a model reads, and the kind of each.

The readers, the request types, the feature kernels and the stored records all follow from it.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any, Literal

from cyp_model.errors import CypError, RequestError
from cyp_model.limits import MAX_COLUMNS, MAX_ID_LENGTH, MAX_TEXT_LENGTH
from cyp_model.schema.kinds import KINDS, Encoding, Kind

# A column has a value for each request, for each ad, or for each ad in each request. A model stores the
# values of an ad, and a request may replace them.
Level = Literal["request", "ad", "slot"]


@dataclass(frozen=True)
class Column:
    name: str
    level: Level
    kind: str = "category"  # a name in `KINDS`
    max_length: int = MAX_ID_LENGTH  # in characters

    @property
    def is_label(self) -> bool:
        """Whether its values are ids or short names, which a log may spell as integers."""
        return self.max_length <= MAX_ID_LENGTH

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]

    @property
    def encoding(self) -> Encoding:
        return KINDS[self.kind].encoding

    def clean(self, value: Any) -> str:
        """The value as features read it: one line, which is empty for a blank. Raises RequestError."""
        try:
            return KINDS[self.kind].clean(value if isinstance(value, str) else _as_text(value))
        except ValueError as error:
            raise self._refusal(value, error) from None

    def label(self, value: Any) -> str:
        """As `clean`, for an added column, where None and the likes of "N/A" are blanks too."""
        return "" if value is None or value in self.traits.missing_spellings else self.clean(value)

    def parsed(self, values: list[Any]) -> list[Any]:
        """With a number, or None, for each string, if its kind parses any. Raises RequestError."""
        parse = self.traits.parse
        if parse is None:
            return values
        return [self._number(value.strip(), parse) if isinstance(value, str) else value for value in values]

    def _number(self, text: str, parse: Callable[[str], float]) -> float | None:
        """A plain number stands for itself, since a CSV file cannot tell it from text."""
        if text in self.traits.missing_spellings:
            return None
        try:
            number = float(text)
        except ValueError:
            try:
                number = parse(text)
            except ValueError as error:
                raise self._refusal(text, error) from None
        return number if isfinite(number) else None

    def _refusal(self, value: Any, error: ValueError) -> RequestError:
        message = f"{self.name} cannot be {str(value)[:40]!r}: {error}"
        return RequestError("invalid_request", message, f"features.{self.name}")


def _as_text(value: Any) -> str:
    """As a log spells it. A table with blanks turns the integer 2 into 2.0."""
    if not isinstance(value, Real):
        raise ValueError("send a string, a number or a boolean")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value != value else str(value).lower()


# Requests spell these at the top level, and any others under `features`.
_DEFAULT_COLUMNS = (
    Column("placement", "request"),
    Column("device", "request"),
    Column("location", "request"),
    Column("title", "ad", "text", MAX_TEXT_LENGTH),
    Column("body", "ad", "text", MAX_TEXT_LENGTH),
    Column("domain", "ad", "domain", MAX_TEXT_LENGTH),
    Column("ad_group", "ad", "id"),
    Column("campaign", "ad", "id"),
    Column("account", "ad", "id"),
    Column("keyword", "ad", "category", MAX_TEXT_LENGTH),
    Column("match_type", "ad"),
    Column("category", "ad"),
)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]

    def __post_init__(self) -> None:
        if self.columns[: len(_DEFAULT_COLUMNS)] != _DEFAULT_COLUMNS:
            raise CypError("a schema must start with the default columns; use DEFAULT_SCHEMA.plus(...)")
        names = [column.name.casefold() for column in self.columns]
        if len(names) > MAX_COLUMNS:
            raise CypError(f"the schema has over {MAX_COLUMNS} columns; leave some out")
        for column in self.columns:
            if names.count(column.name.casefold()) > 1:
                raise CypError(f"the schema has the column {column.name!r} twice; rename one")
            if column.kind not in KINDS or column.level not in KINDS[column.kind].levels:
                kinds = ", ".join(name for name, kind in KINDS.items() if column.level in kind.levels)
                raise CypError(f"{column.name!r} cannot be of the kind {column.kind!r}; choose from {kinds}")

    def at(self, level: Level) -> tuple[Column, ...]:
        """The columns of a request, or of an ad, in order."""
        return tuple(column for column in self.columns if column.level == level)

    def names(self, level: Level) -> tuple[str, ...]:
        return tuple(column.name for column in self.at(level))

    @property
    def added(self) -> tuple[Column, ...]:
        """The columns that are not default ones."""
        return self.columns[len(_DEFAULT_COLUMNS) :]

    @cached_property
    def features(self) -> tuple[Column, ...]:
        """The added columns that are not text: those of the request, and then the others."""
        valued = [column for column in self.added if column.encoding != Encoding.WORDS]
        return tuple(sorted(valued, key=lambda column: column.level != "request"))

    @property
    def ad_description(self) -> tuple[Column, ...]:
        """The columns that an ad's record is made from: the default ones, and any added text."""
        return tuple(column for column in self.at("ad") if column not in self.features)

    def plus(self, *columns: Column) -> "Schema":
        return Schema((*self.columns, *columns))

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(column) for column in self.columns]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "Schema":
        return cls(tuple(Column(**column) for column in stored))


DEFAULT_SCHEMA = Schema(_DEFAULT_COLUMNS)
# A new ad is scored from its advertiser's history if the log had its value of one of these.
ADVERTISER_COLUMNS = ("domain", "ad_group", "campaign", "account")
