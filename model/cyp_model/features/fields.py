"""The fields that describe a slot. Each holds some (key, value) entries; most hold one, or none.

Families and stored models refer to fields by name. A built-in field is named after its member of `Field`, as
`query.words` is after QUERY_WORDS. Each column of the schema adds a field, such as `request[device]` or
`ad[campaign]`. The first word of a name says at which stage the field is known.
"""

import re
from collections.abc import Sequence
from enum import IntEnum, auto

import numpy as np

from cyp_model.schema import ADVERTISER_COLUMNS, Column, Schema
from cyp_model.schema.kinds import Encoding

MAX_RANK = 16  # The most topics, or free factors, that one ad holds.
MAX_BINS = 12
MAX_FIELDS = 320  # The built-in fields, and room for a schema's columns and for click histories.


class Stage(IntEnum):
    """A search and an ad are each described once, and then every ad as a match for the search."""

    SEARCH = 0
    AD = 1
    MATCH = 2


class Field(IntEnum):
    CONSTANT = 0

    QUERY_ID = auto()
    QUERY_WORDS = auto()
    QUERY_LENGTH = auto()
    QUERY_KIND = auto()  # Whether it names a brand, as 0 or 1.
    QUERY_BRAND = auto()  # Present only if it does.
    QUERY_TOPICS = auto()
    QUERY_SEGMENTS = auto()
    TIME_WEEKDAY = auto()
    TIME_DAYPART = auto()

    # An ad's record does not keep these, so they cannot be crossed with a search.
    TEXT_WORDS = auto()
    TEXT_TITLE_WORDS = auto()
    TEXT_BIGRAMS = auto()
    TEXT_NGRAMS = auto()
    TEXT_MARKS = auto()  # The digits and punctuation that it uses.
    TEXT_SIZE = auto()  # The lengths of the title and body, not quantised.
    TEXT_TITLE_LENGTH = auto()
    TEXT_BODY_LENGTH = auto()

    AD_ID = auto()
    AD_TOPICS = auto()
    AD_FACTORS = auto()

    MATCH_TEXT = auto()
    MATCH_TITLE = auto()
    MATCH_TOPICS = auto()
    MATCH_OVERLAP = auto()  # The first two of those, not quantised.
    MATCH_BRAND = auto()
    MATCH_KEYWORD = auto()
    MATCH_WORDS = auto()
    MATCH_UNSEEN = auto()  # Which of the query, the ad and the two together training never saw.

    HISTORY_POSTERIOR = auto()
    HISTORY_IMPUTED_MEAN = auto()
    HISTORY_IMPUTED_VARIANCE = auto()


BUILT_IN_NAMES = [field.name.lower().replace("_", ".", 1) for field in Field]

_STAGES = {
    **dict.fromkeys(["constant", "query", "time", "request"], Stage.SEARCH),
    **dict.fromkeys(["text", "ad"], Stage.AD),
    **dict.fromkeys(["match", "history"], Stage.MATCH),
}
_USUAL_CAPACITY = 2
_CAPACITIES: dict[int, int] = {
    Field.QUERY_WORDS: 32,
    Field.QUERY_TOPICS: MAX_RANK,
    Field.QUERY_SEGMENTS: 32,
    Field.TEXT_WORDS: 128,
    Field.TEXT_TITLE_WORDS: 128,
    Field.TEXT_BIGRAMS: 128,
    Field.TEXT_NGRAMS: 512,
    Field.TEXT_MARKS: 64,
    Field.AD_TOPICS: MAX_RANK,
    Field.AD_FACTORS: MAX_RANK,
    Field.MATCH_WORDS: 32,
    Field.HISTORY_POSTERIOR: MAX_RANK,
    Field.HISTORY_IMPUTED_MEAN: 32,
    Field.HISTORY_IMPUTED_VARIANCE: 32,
}
# Where each field's entries start in a bag.
FIELD_STARTS = np.cumsum([0] + [_CAPACITIES.get(field, _USUAL_CAPACITY) for field in range(MAX_FIELDS)])


def group_of(name: str) -> str:
    """The first word of a field's name."""
    return re.split(r"[.\[]", name)[0]


def built_in_fields(*groups: str) -> np.ndarray:
    """The numbers of the built-in fields whose names start with one of these words."""
    return np.flatnonzero([group_of(name) in groups for name in BUILT_IN_NAMES])


def stage_of(names: Sequence[str]) -> Stage:
    """The earliest stage at which all these fields are known."""
    groups = set(map(group_of, names))
    stages = {_STAGES[group] for group in groups}
    if len(stages) <= 1:
        return max(stages, default=Stage.SEARCH)
    if "text" in groups:
        raise ValueError("an ad's text can be crossed only with other fields of the ad")
    return Stage.MATCH


def field_of(column: Column) -> str:
    return f"{column.level}[{column.name}]"


def recorded_columns(schema: Schema) -> list[Column]:
    """The ad columns that have a field of their own, and a value in each ad's record: all but the text."""
    return [column for column in schema.at("ad") if column.encoding != Encoding.WORDS]


def advertiser_places(schema: Schema) -> list[int]:
    return [n for n, column in enumerate(recorded_columns(schema)) if column.name in ADVERTISER_COLUMNS]


def column_fields(schema: Schema) -> list[str]:
    """The fields that follow the built-in ones: those of the request's columns, and then of the ad's."""
    return [field_of(column) for column in (*schema.at("request"), *recorded_columns(schema))]
