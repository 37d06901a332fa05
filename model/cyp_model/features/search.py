"""The fields of a search: its query, context and time."""

import numpy as np

from cyp_model.features.bag import clear, normalise_field, put
from cyp_model.features.facts import BRAND, find_fact
from cyp_model.features.fields import Field
from cyp_model.features.segments import put_segments
from cyp_model.features.tokens import line_end, tokenise
from cyp_model.features.workspace import MAX_PHRASE, MAX_QUERY_WORDS, Workspace, put_topics
from cyp_model.jit import ZERO, leaf
from cyp_model.kernels.hashing import SEED, extend, key_of, mix, utf8
from cyp_model.lists import NO_TIME, PERIOD_SECONDS
from cyp_model.schema.text import normalise
from cyp_model.tables import Tables

_DAY = 86_400


def search_line(query: str, *context: str | int | None) -> bytes:
    """The query, then the placement, device and location."""
    return utf8("\n".join([normalise(query), *["" if c is None else normalise(str(c)) for c in context]]))


@leaf
def _names_a_brand(tables: Tables, work: Workspace, line: np.ndarray, count: int) -> bool:
    tokens, spelt, named = work.tokens, 0, False
    for first in range(count):
        key = SEED
        for last in range(first, min(first + MAX_PHRASE, count)):
            key = extend(key, line[tokens.starts[last] : tokens.ends[last]])
            work.spellings[spelt] = mix(key)
            named = named or find_fact(tables.fact_index, BRAND, mix(key)) >= 0
            spelt += 1
    work.spellings[spelt] = 0
    return named


@leaf
def describe_search(tables: Tables, work: Workspace, line: np.ndarray, time: int) -> None:
    bag = work.bag
    clear(bag, Field.QUERY)
    end = line_end(line, ZERO)
    put(bag, Field.QUERY, key_of(line[:end]), 1.0)
    count = min(tokenise(line, ZERO, end, work.tokens, ZERO), MAX_QUERY_WORDS)
    for key in work.tokens.keys[:count]:
        put(bag, Field.QUERY_WORD, key, 1.0)
    normalise_field(bag, Field.QUERY_WORD)
    put(bag, Field.QUERY_LENGTH, np.uint64(min(count, 6)), 1.0)

    named = _names_a_brand(tables, work, line, count)
    put(bag, Field.QUERY_KIND, np.uint64(named), 1.0)
    if named:
        put(bag, Field.BRAND_QUERY, np.uint64(0), 1.0)
    if tables.wanted[Field.QUERY_TOPIC + 0] or tables.wanted[Field.TOPIC_MATCH + 0]:
        put_topics(tables, work, Field.QUERY_TOPIC, count)
    if tables.wanted[Field.SEGMENT + 0]:
        put_segments(tables, work, count)

    for field in (Field.PLACEMENT, Field.DEVICE, Field.LOCATION):
        start, end = end + 1, line_end(line, end + 1)
        if end > start:
            put(bag, field, key_of(line[start:end]), 1.0)
    if time != NO_TIME:
        put(bag, Field.WEEKDAY, np.uint64(time // _DAY % 7), 1.0)
        put(bag, Field.DAYPART, np.uint64(time % _DAY // PERIOD_SECONDS), 1.0)
