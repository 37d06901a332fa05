"""The fields of an ad, and its record."""

import re
from typing import Any

import numpy as np
from msgspec.structs import astuple

from cyp_model.ads import Ad
from cyp_model.features.bag import Bag, clear, entries, normalise_field, put, put_number
from cyp_model.features.facts import AD_CODE, AD_FACTORS, SEEN_AD, SEEN_ADVERTISER, find_fact
from cyp_model.features.fields import MAX_RANK, Field
from cyp_model.features.records import COLD, LABEL_COUNT, MAX_WORDS, UNKNOWN, WARM
from cyp_model.features.tokens import line_end, next_character, tokenise
from cyp_model.features.workspace import MAX_PHRASE, Workspace, put_topics
from cyp_model.jit import ZERO, leaf
from cyp_model.kernels.hashing import SEED, extend, key_of, mix, utf8
from cyp_model.kernels.intrinsics import equal_bits
from cyp_model.schema.text import normalise
from cyp_model.tables import Tables

SHORTEST_NGRAM, LONGEST_NGRAM = 3, 5
_SCHEME, _AFTER_HOST = re.compile(r"^(\w+:)?//"), re.compile("[/?#:]")


def ad_line(ad: Ad, stored: bytes = b"") -> bytes:
    """The ad's fields, a line each. Where the ad has none, the line of `stored` stays."""
    if stored:
        pairs = zip(astuple(ad), astuple(ad_of(stored)), strict=True)
        ad = Ad(*[old if new is None else new for new, old in pairs])
    title, body, domain, group, campaign, account, keyword, match_type, category, _ = astuple(ad)
    lines = (
        normalise(title) if title else "",
        normalise(body) if body else "",
        host_of(domain) if domain else "",
        "" if group is None else " ".join(str(group).split()),
        "" if campaign is None else " ".join(str(campaign).split()),
        "" if account is None else " ".join(str(account).split()),
        normalise(keyword) if keyword else "",
        "" if match_type is None else normalise(str(match_type)),
        "" if category is None else normalise(str(category)),
    )
    return utf8("\n".join(lines))


def ad_of(line: bytes) -> Ad:
    return Ad(*[field or None for field in line.decode("utf-8", "surrogatepass").split("\n")])


def host_of(domain: str) -> str:
    """A display URL is the same advertiser as its domain."""
    host = normalise(domain)
    if _AFTER_HOST.search(host):
        host = _AFTER_HOST.split(_SCHEME.sub("", host))[0]
    return host.removeprefix("www.")


@leaf
def short_key(key: np.uint64) -> np.uint16:
    """Sixteen bits tell the few words of two texts apart. Zero marks the end of a record's words."""
    return np.uint16(key % np.uint64(0xFFFF) + np.uint64(1))


@leaf
def _brand(work: Workspace, line: np.ndarray, start: int, end: int) -> np.uint64:
    """The domain's longest label but the last, without hyphens: shop.blue-fox.co.uk gives bluefox."""
    first, last, label = start, end, start
    for at in range(start, end):
        if line[at] == 46:
            if last == end or at - label >= last - first:
                first, last = label, at
            label = at + 1
    count, key = tokenise(line, first, last, work.tokens, ZERO), SEED
    for n in range(min(count, MAX_PHRASE)):
        key = extend(key, line[work.tokens.starts[n] : work.tokens.ends[n]])
    return mix(key) if count else np.uint64(0)


@leaf
def _put_ngrams(bag: Bag, title: np.ndarray) -> None:
    start = 0
    while start < len(title):
        key, end = SEED, start
        for length in range(1, LONGEST_NGRAM + 1):
            if end == len(title):
                break
            after = next_character(title, end)
            key, end = extend(key, title[end:after]), after
            if length >= SHORTEST_NGRAM:
                put(bag, Field.NGRAM, key, 1.0)
        start = next_character(title, start)


@leaf
def _put_length(bag: Bag, field: Any, length: int, edges: np.ndarray) -> None:
    """As a bin, and as a number that is centred on training's lengths and never runs past them."""
    size, own, count = np.log2(length) if length else np.nan, edges[field + 0], 0
    put_number(bag, field, size, edges)
    for edge in own:
        count += edge < np.inf
    if length and count:
        put(
            bag,
            Field.TEXT_SIZE,
            np.uint64(field - Field.TITLE_LENGTH),
            min(max(size, own[0]), own[count - 1]) - own[count // 2],
        )


@leaf
def _put_style(bag: Bag, title: np.ndarray, body: np.ndarray, edges: np.ndarray) -> None:
    _put_length(bag, Field.TITLE_LENGTH, len(title), edges)
    _put_length(bag, Field.BODY_LENGTH, len(body), edges)
    used = np.uint64(0)
    for text in (title, body):
        for byte in text:
            bit = np.uint64(1) << np.uint64(byte & 63)
            if 32 < byte < 64 and not used & bit:
                used |= bit
                put(bag, Field.MARK, np.uint64(byte), 1.0)


@leaf
def _describe_text(tables: Tables, work: Workspace, line: np.ndarray, record: Any) -> int:
    """Returns where the text ends."""
    bag, words = work.bag, work.tokens.keys
    title_end = line_end(line, ZERO)
    body_end = line_end(line, title_end + 1)
    in_title = tokenise(line, ZERO, title_end, work.tokens, ZERO)
    count = tokenise(line, title_end + 1, body_end, work.tokens, in_title)
    for n in range(count):
        short = short_key(words[n])
        if not equal_bits(record.words, short):
            put(bag, Field.WORD, words[n], 1.0)
            if record.word_count < MAX_WORDS:
                record.words[record.word_count] = short
                record.word_count += 1
                record.title_word_count += n < in_title
        if n < in_title:
            put(bag, Field.TITLE_WORD, words[n], 1.0)
        before = np.uint64(0) if n == 0 or n == in_title else words[n - 1]
        put(bag, Field.BIGRAM, mix(before) ^ words[n], 1.0)
    _put_style(bag, line[:title_end], line[title_end + 1 : body_end], tables.edges)
    if tables.wanted[Field.NGRAM + 0]:
        _put_ngrams(bag, line[:title_end])
    for field in (Field.WORD, Field.TITLE_WORD, Field.BIGRAM, Field.NGRAM):
        normalise_field(bag, field)

    trained = find_fact(tables.fact_index, AD_CODE, record.labels[0])
    if trained < 0:
        put_topics(tables, work, Field.TOPIC, count)
    else:
        for topic in range(min(tables.dictionary.shape[1] - 1, MAX_RANK)):
            put(bag, Field.TOPIC, np.uint64(topic), float(tables.facts[trained + topic]))
    for entry in entries(bag, Field.TOPIC):
        record.topics[record.topic_count], record.codes[record.topic_count] = (
            bag.keys[entry],
            bag.values[entry],
        )
        record.topic_count += 1
    return body_end


@leaf
def put_record(tables: Tables, bag: Bag, record: Any) -> None:
    """Replaces the ad's fields from AD on with the record's."""
    clear(bag, Field.AD)
    for n in range(LABEL_COUNT):
        if record.labels[n]:
            put(bag, Field.AD + n, record.labels[n], 1.0)
    for n in range(record.topic_count):
        put(bag, Field.TOPIC, np.uint64(record.topics[n]), float(record.codes[n]))
    if tables.wanted[Field.FACTOR + 0]:
        own = find_fact(tables.fact_index, AD_FACTORS, record.labels[0])
        if own >= 0:
            for k in range(tables.form.factor_count):
                put(bag, Field.FACTOR, np.uint64(k), float(tables.facts[own + k]))
        elif tables.form.factors_are_codes:
            for n in range(record.topic_count):
                put(bag, Field.FACTOR, np.uint64(record.topics[n]), float(record.codes[n]))


@leaf
def describe_ad(tables: Tables, work: Workspace, key: np.uint64, line: np.ndarray, record: Any) -> None:
    """Fills the bag, and all of a zeroed record but its profile."""
    clear(work.bag, Field.WORD)
    record.labels[0] = key
    end, known = _describe_text(tables, work, line, record), record.word_count > 0
    for n in range(1, LABEL_COUNT):
        start, end = end + 1, line_end(line, end + 1)
        if end > start:
            record.labels[n] = key_of(line[start:end])
            if Field.AD + n == Field.DOMAIN:
                record.brand = _brand(work, line, start, end)
            if Field.AD + n <= Field.ACCOUNT:
                known = known or find_fact(tables.fact_index, SEEN_ADVERTISER, record.labels[n]) >= 0
    seen = find_fact(tables.fact_index, SEEN_AD, key) >= 0
    record.status = WARM if seen else COLD if known else UNKNOWN
    put_record(tables, work.bag, record)
