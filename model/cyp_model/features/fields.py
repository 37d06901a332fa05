"""The fields that describe a slot. Each holds some (key, value) entries; most hold one, or none.

Families and stored models refer to fields by name. A built-in field is named after its member of `Field`, as
`query.words` is after QUERY_WORDS. Each default column has a field, such as `request[device]` or
`ad[campaign]`, and each of a user's columns has four, such as `slot[price]` and `slot[price].fine`. The first
word of a name says at which stage the field is known.
"""

import re
from collections.abc import Sequence
from enum import IntEnum, auto

import numpy as np

from cyp_model.limits import MAX_COLUMNS, MAX_ITEMS
from cyp_model.schema import ADVERTISER_COLUMNS, DEFAULT_SCHEMA, Column
from cyp_model.schema.kinds import Encoding

MAX_RANK = 16  # The most topics, or free factors, that one ad holds.
MAX_BINS = 12
MAX_HISTORIES = 24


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
    MATCH_TREES = auto()  # The boosted trees' score.

    HISTORY_POSTERIOR = auto()
    HISTORY_IMPUTED_MEAN = auto()
    HISTORY_IMPUTED_VARIANCE = auto()


class View(IntEnum):
    """The fields of one of a user's columns. Only a number fills the last three."""

    PLAIN = 0  # a category, the items of a list, or a number on its scale
    COARSE = 1  # a curve through the number's quartiles
    FINE = 2  # one through all its knots
    EXACT = 3  # the number as a category


BUILT_IN_NAMES = [field.name.lower().replace("_", ".", 1) for field in Field]
CONTEXT_NAMES = DEFAULT_SCHEMA.names("request")
# The default ad columns that have a field, and a value in each ad's record.
RECORDED_NAMES = [column.name for column in DEFAULT_SCHEMA.at("ad") if column.encoding != Encoding.WORDS]
ADVERTISER_PLACES = np.array([RECORDED_NAMES.index(name) for name in ADVERTISER_COLUMNS])
CONTEXT_COUNT = len(CONTEXT_NAMES)
VALUE_COUNT = len(RECORDED_NAMES)

FIRST_CONTEXT_FIELD = len(BUILT_IN_NAMES)
FIRST_AD_FIELD = FIRST_CONTEXT_FIELD + CONTEXT_COUNT
FIRST_HISTORY_FIELD = FIRST_AD_FIELD + VALUE_COUNT  # Each history's COEC, then each one's expected clicks.
FIRST_FEATURE_FIELD = FIRST_HISTORY_FIELD + 2 * MAX_HISTORIES
MAX_FIELDS = FIRST_FEATURE_FIELD + len(View) * MAX_COLUMNS

_STAGES = {
    **dict.fromkeys(["constant", "query", "time", "request"], Stage.SEARCH),
    **dict.fromkeys(["text", "ad"], Stage.AD),
    **dict.fromkeys(["match", "history", "slot"], Stage.MATCH),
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
    **dict.fromkeys(range(FIRST_FEATURE_FIELD, MAX_FIELDS, len(View)), MAX_ITEMS),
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


def field_of(column: Column, view: View = View.PLAIN) -> str:
    """Of one of a user's columns. A request may replace any value of an ad, so those wait for the match."""
    name = f"{'request' if column.level == 'request' else 'slot'}[{column.name}]"
    return name if view == View.PLAIN else f"{name}.{view.name.lower()}"


def column_of(field: str) -> str | None:
    """The name of the column that a field reads, if it reads one."""
    return field.partition("[")[2].rpartition("]")[0] or None


def history_fields(count: int) -> list[str]:
    """Each history's COEC, then each one's expected clicks."""
    return [f"history.{name}_{n}" for name in ("coec", "expected_clicks") for n in range(count)]


def field_names(features: Sequence[Column]) -> list[str]:
    """In the order of the numbers that kernels know them by."""
    return [
        *BUILT_IN_NAMES,
        *(f"request[{name}]" for name in CONTEXT_NAMES),
        *(f"ad[{name}]" for name in RECORDED_NAMES),
        *history_fields(MAX_HISTORIES),
        *(field_of(column, view) for column in features for view in View),
    ]
