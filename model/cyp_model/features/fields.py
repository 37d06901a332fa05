"""The fields that describe a slot. Each holds some (key, value) entries; most hold one, or none.

Stored models name their fields, so this list can be reordered and extended.
"""

from enum import IntEnum, auto

import numpy as np

MAX_HISTORIES = 24
MAX_RANK = 16  # The most topics, or free factors, that one ad holds.
MAX_BINS = 12
MAX_ERAS = 8


class Field(IntEnum):
    # Of a search: the query and its context.
    CONSTANT = 0
    QUERY = auto()
    QUERY_WORD = auto()
    QUERY_LENGTH = auto()
    QUERY_KIND = auto()  # Whether it names a brand, as 0 or 1.
    BRAND_QUERY = auto()  # Present only if it does.
    QUERY_TOPIC = auto()
    SEGMENT = auto()
    PLACEMENT = auto()
    DEVICE = auto()
    LOCATION = auto()
    WEEKDAY = auto()
    DAYPART = auto()

    # Of an ad's text. These are folded into the ad's record, so they cannot be crossed with a search.
    WORD = auto()
    TITLE_WORD = auto()
    BIGRAM = auto()
    NGRAM = auto()
    MARK = auto()  # The digits and punctuation that it uses.
    TEXT_SIZE = auto()  # The lengths of the title and body, not quantised.
    TITLE_LENGTH = auto()
    BODY_LENGTH = auto()

    # Of an ad's record.
    AD = auto()
    DOMAIN = auto()
    AD_GROUP = auto()
    CAMPAIGN = auto()
    ACCOUNT = auto()
    KEYWORD = auto()
    MATCH_TYPE = auto()
    CATEGORY = auto()
    TOPIC = auto()
    FACTOR = auto()

    # Of a match: an ad as the answer to a search.
    TEXT_MATCH = auto()
    TITLE_MATCH = auto()
    TOPIC_MATCH = auto()
    OVERLAP = auto()  # The first two of those, not quantised.
    BRAND_MATCH = auto()
    KEYWORD_MATCH = auto()
    MATCHED_WORD = auto()
    NOVELTY = auto()  # Which of the query, the ad and the two together training never saw.
    POSTERIOR = auto()
    IMPUTED_MEAN = auto()
    IMPUTED_VARIANCE = auto()
    COEC = auto()  # This and the next are each the first of a field for every history.
    EXPECTED_CLICKS = COEC + MAX_HISTORIES  # type: ignore[operator]


class Level(IntEnum):
    SEARCH = 0
    AD = 1
    MATCH = 2


FIELD_COUNT = Field.EXPECTED_CLICKS + MAX_HISTORIES
FIELD_NAMES = [field.name.lower() for field in Field if field < Field.COEC] + [
    f"{name}_{n}" for name in ("coec", "expected_clicks") for n in range(MAX_HISTORIES)
]

_CAPACITIES: dict[int, int] = {
    Field.QUERY_WORD: 32,
    Field.MATCHED_WORD: 32,
    Field.SEGMENT: 32,
    Field.WORD: 128,
    Field.TITLE_WORD: 128,
    Field.BIGRAM: 128,
    Field.NGRAM: 512,
    Field.MARK: 64,
    Field.TEXT_SIZE: 2,
    Field.OVERLAP: 2,
    Field.QUERY_TOPIC: MAX_RANK,
    Field.TOPIC: MAX_RANK,
    Field.FACTOR: MAX_RANK,
    Field.POSTERIOR: MAX_RANK,
    Field.IMPUTED_MEAN: MAX_HISTORIES,
    Field.IMPUTED_VARIANCE: MAX_HISTORIES,
}
FIELD_STARTS = np.cumsum([0] + [_CAPACITIES.get(field, 1) for field in range(FIELD_COUNT)])


def level_of(fields: tuple[int, ...]) -> Level:
    """The earliest stage of scoring at which all these fields are known."""
    if all(field < Field.WORD for field in fields):
        return Level.SEARCH
    if all(Field.WORD <= field < Field.TEXT_MATCH for field in fields):
        return Level.AD
    if any(Field.WORD <= field < Field.AD for field in fields):
        raise ValueError("an ad's text can be crossed only with other fields of the ad")
    return Level.MATCH
