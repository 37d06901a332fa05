"""The names that mean something in a log, and those that a user adds with `--feature`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast, get_args

from cyp_model.errors import CypError
from cyp_model.schema import DEFAULT_SCHEMA, Level, Schema
from cyp_model.schema.kinds import KINDS, Encoding

SHOWN = ("request_id", "time", "query", "ads", "positions", "ad_id", "position", "depth")
OFFER = ("lists", "candidates", "offered_positions", "offered_features", "min_relevance")
SPLIT = ("arm", "bucket_key", "candidate_share")
DECISION = ("model_version", *OFFER, "bids", "objective", "constraints", "auction", "ad_propensities", *SPLIT)
LOG_COLUMNS = (*SHOWN, "clicks", "impressions", "click_time", "propensity", *DECISION)
CONVERSIONS = ("conversions", "conversion_value", "conversion_time")
PRICES = ("prices", "bid")  # of a click, read only for an A/B test. The first wins.
SNAPSHOT_DATE = "snapshot_date"  # of a row of the catalogue
NESTED = ("features", "ad_features")  # where a response's log row has the own columns
SPARE_COLUMN = NESTED[0]  # Parsing takes it apart and no feature has its name, so later steps may use it.
OUTCOMES = ("clicks", "impressions", "click_time", *CONVERSIONS)
RESERVED = (
    *LOG_COLUMNS,
    *CONVERSIONS,
    *NESTED,
    SNAPSHOT_DATE,
    "file",
    "record",
    "fault",
    "last_time",
    "input_rows",
)
DEFAULT_COLUMNS = tuple(column.name for column in DEFAULT_SCHEMA.columns)
ALWAYS_READ = ("time", "query", "ads", "positions", "ad_id", "position", "depth", *DEFAULT_COLUMNS)

Renames = Mapping[str, str | Sequence[str]]  # our name for a column: the file's, or several


class OwnColumn(NamedTuple):
    """A feature to read. The data decides what is None."""

    name: str
    kind: str | None = None
    level: Level | None = None

    @property
    def is_text(self) -> bool:
        return self.kind is not None and KINDS[self.kind].encoding == Encoding.WORDS


def name_key(name: str) -> str:
    """The same for `Ad ID` and `ad_id`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def own_columns(schema: Schema, features: Iterable[str], renames: Renames) -> list[OwnColumn]:
    """The schema's added columns, then the `features` that it lacks. `renames` gives the files' names."""
    outcomes = _keys(OUTCOMES, renames)
    always_read = _keys(ALWAYS_READ, renames)
    columns = {name_key(added.name): OwnColumn(added.name, added.kind, added.level) for added in schema.added}
    taken = always_read | set(columns)
    for spelled in ",".join(features).split(","):
        column = _parsed(spelled)
        key = name_key(column.name)
        if column.name and key not in taken and columns.setdefault(key, column) != column:
            raise CypError(f"--feature names {column.name!r} twice, in different ways. Keep one.")
    for name, _, _ in columns.values():
        if _keys([name], renames) & outcomes:
            raise CypError(f"{name!r} is an outcome, unknown when a list is chosen. It cannot be a feature.")
        if name_key(name) in map(name_key, RESERVED):
            raise CypError(
                f"A feature cannot be named {name!r}, which is reserved. "
                f"Call it something else: --feature NEW --column NEW={name}."
            )
    return list(columns.values())


def check_renames(renames: Iterable[str], own: Iterable[OwnColumn]) -> None:
    """Refuses a `--column OURS=THEIRS` whose OURS is no column that is read."""
    known = [*LOG_COLUMNS, *DEFAULT_COLUMNS, *CONVERSIONS, *PRICES, *NESTED, SNAPSHOT_DATE]
    known += [column.name for column in own]
    for ours in renames:
        if ours not in known:
            raise CypError(
                f"--column names {ours!r}, which is not read. Name it with --feature too, "
                f"or choose from {', '.join(known)}."
            )


def their_names(ours: str, renames: Renames) -> Sequence[str]:
    """The names that --column gives for one of our columns, in order."""
    names = renames.get(ours, ())
    return [names] if isinstance(names, str) else names


def _keys(names: Iterable[str], renames: Renames) -> set[str]:
    """Of the names, and of those that the files have for them."""
    return {name_key(spelling) for name in names for spelling in (name, *their_names(name, renames))}


def _parsed(spelled: str) -> OwnColumn:
    """From `NAME`, with `:KIND`, `:LEVEL` or both after it. A name may hold colons of its own."""
    name, colon, suffix = (part.strip() for part in spelled.rpartition(":"))
    if colon and suffix in KINDS:
        return _parsed(name)._replace(kind=suffix)
    if colon and suffix in get_args(Level):
        return _parsed(name)._replace(level=cast(Level, suffix))
    return OwnColumn(spelled.strip())
