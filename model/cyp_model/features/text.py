"""The fields of an ad's text: its words, runs of characters, punctuation and length."""

from typing import Any

import numpy as np

from cyp_model.features.arrays import ModelArrays
from cyp_model.features.bag import Bag, entries, put, put_bin, scale_to_unit_length
from cyp_model.features.fields import Field
from cyp_model.features.records import MAX_WORDS
from cyp_model.features.scratch import Scratch
from cyp_model.features.tokens import next_character, tokenise
from cyp_model.jit import ZERO, leaf
from cyp_model.kernels.hashing import SEED, extend, mix
from cyp_model.kernels.intrinsics import equal_bits

SHORTEST_NGRAM = 3
LONGEST_NGRAM = 5


@leaf
def short_key(key: np.uint64) -> np.uint16:
    """Sixteen bits tell the few words of two texts apart. Zero marks the end of a record's words."""
    return np.uint16(key % np.uint64(0xFFFF) + np.uint64(1))


@leaf
def _put_ngrams(bag: Bag, title: np.ndarray) -> None:
    start = 0
    while start < len(title):
        key = SEED
        end = start
        for length in range(1, LONGEST_NGRAM + 1):
            if end == len(title):
                break
            after = next_character(title, end)
            key = extend(key, title[end:after])
            end = after
            if length >= SHORTEST_NGRAM:
                put(bag, Field.TEXT_NGRAMS, key, 1.0)
        start = next_character(title, start)


@leaf
def _put_marks(bag: Bag, text: np.ndarray) -> None:
    """Puts each digit and punctuation mark once."""
    for byte in text:
        if 32 < byte < 64:
            is_new = True
            for entry in entries(bag, Field.TEXT_MARKS):
                is_new &= bag.keys[entry] != byte
            if is_new:
                put(bag, Field.TEXT_MARKS, np.uint64(byte), 1.0)


@leaf
def put_text(
    model: ModelArrays, scratch: Scratch, text: np.ndarray, is_title: bool, before: int, record: Any
) -> int:
    """Reads one text column. Its words join the `before` that are in `scratch.tokens`; returns how many."""
    bag = scratch.bag
    words = scratch.tokens.keys
    count = tokenise(text, ZERO, len(text), scratch.tokens, before)
    for n in range(before, count):
        short = short_key(words[n])
        if not equal_bits(record.words, short):
            put(bag, Field.TEXT_WORDS, words[n], 1.0)
            if record.word_count < MAX_WORDS:
                record.words[record.word_count] = short
                record.word_count += 1
                record.title_word_count += is_title
        if is_title:
            put(bag, Field.TEXT_TITLE_WORDS, words[n], 1.0)
        previous = np.uint64(0) if n == before else words[n - 1]
        put(bag, Field.TEXT_BIGRAMS, mix(previous) ^ words[n], 1.0)
    _put_marks(bag, text)
    if is_title and model.wanted[Field.TEXT_NGRAMS + 0]:
        _put_ngrams(bag, text)
    return count


@leaf
def _put_length(bag: Bag, field: Any, part: int, length: int, edges: np.ndarray) -> None:
    """As a bin, and as a number that is centred on training's lengths and never runs past them."""
    size = np.log2(length) if length else np.nan
    put_bin(bag, field, size, edges)
    borders = edges[field + 0]
    count = 0
    for border in borders:
        count += border < np.inf
    if length and count:
        clipped = min(max(size, borders[0]), borders[count - 1])
        put(bag, Field.TEXT_SIZE, np.uint64(part), clipped - borders[count // 2])


@leaf
def finish_text(model: ModelArrays, bag: Bag, title_length: int, body_length: int) -> None:
    """Follows the last `put_text` of an ad. The lengths are in bytes."""
    _put_length(bag, Field.TEXT_TITLE_LENGTH, ZERO, title_length, model.edges)
    _put_length(bag, Field.TEXT_BODY_LENGTH, ZERO + 1, body_length, model.edges)
    for field in (Field.TEXT_WORDS, Field.TEXT_TITLE_WORDS, Field.TEXT_BIGRAMS, Field.TEXT_NGRAMS):
        scale_to_unit_length(bag, field)
