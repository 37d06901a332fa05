"""The fields of a search: its query, its request columns and its time."""

import numpy as np

from cyp_model.features.arrays import ModelArrays
from cyp_model.features.bag import clear, put, scale_to_unit_length
from cyp_model.features.click_feedback import put_segments
from cyp_model.features.columns import key_or_missing, put_key
from cyp_model.features.fields import CONTEXT_COUNT, FIRST_CONTEXT_FIELD, Field, built_in_fields
from cyp_model.features.own_columns import put_own_columns
from cyp_model.features.scratch import MAX_PHRASE, MAX_QUERY_WORDS, Scratch, put_topics
from cyp_model.features.statistics import BRAND, find_statistic
from cyp_model.features.tokens import line_end, tokenise
from cyp_model.jit import ZERO, leaf
from cyp_model.kernels.hashing import SEED, extend, key_of, mix
from cyp_model.lists import NO_TIME, PERIOD_SECONDS
from cyp_model.times import DAY

_LONGEST_COUNTED = 6  # words
_FIELDS = built_in_fields("query", "time")


@leaf
def spell_query(scratch: Scratch, query: np.ndarray) -> int:
    """Leaves its words in `scratch.tokens`, and their runs in `scratch.spellings`. Returns how many words."""
    count = min(tokenise(query, ZERO, len(query), scratch.tokens, ZERO), MAX_QUERY_WORDS)
    spelt = 0
    for first in range(count):
        key = SEED
        for last in range(first, min(first + MAX_PHRASE, count)):
            key = extend(key, query[scratch.tokens.starts[last] : scratch.tokens.ends[last]])
            scratch.spellings[spelt] = mix(key)
            spelt += 1
    scratch.spellings[spelt] = 0
    return count


@leaf
def _names_a_brand(model: ModelArrays, spellings: np.ndarray) -> bool:
    n = 0
    while spellings[n] != 0 and find_statistic(model, BRAND, spellings[n]) < 0:
        n += 1
    return spellings[n] != 0


@leaf
def describe_search(
    model: ModelArrays, scratch: Scratch, text: np.ndarray, time: int, values: np.ndarray
) -> None:
    """Fills the bag from `search_text`, epoch seconds or NO_TIME, and the request's own values."""
    bag = scratch.bag
    for field in _FIELDS:
        clear(bag, field)
    end = line_end(text, ZERO)
    put(bag, Field.QUERY_ID, key_of(text[:end]), 1.0)
    count = spell_query(scratch, text[:end])
    for key in scratch.tokens.keys[:count]:
        put(bag, Field.QUERY_WORDS, key, 1.0)
    scale_to_unit_length(bag, Field.QUERY_WORDS)
    put(bag, Field.QUERY_LENGTH, np.uint64(min(count, _LONGEST_COUNTED)), 1.0)

    named = _names_a_brand(model, scratch.spellings)
    put(bag, Field.QUERY_KIND, np.uint64(named), 1.0)
    if named:
        put(bag, Field.QUERY_BRAND, np.uint64(0), 1.0)
    if model.wanted[Field.QUERY_TOPICS + 0] or model.wanted[Field.MATCH_TOPICS + 0]:
        put_topics(model, scratch, Field.QUERY_TOPICS, count)
    if model.wanted[Field.QUERY_SEGMENTS + 0]:
        put_segments(model, scratch, count)

    for column in range(CONTEXT_COUNT):
        start = end + 1
        end = line_end(text, start)
        put_key(bag, FIRST_CONTEXT_FIELD + column, key_or_missing(text[start:end]))
    put_own_columns(model, scratch, range(model.layout.request_features), values)
    if time != NO_TIME:
        put(bag, Field.TIME_WEEKDAY, np.uint64(time // DAY % 7), 1.0)
        put(bag, Field.TIME_DAYPART, np.uint64(time % DAY // PERIOD_SECONDS), 1.0)
