"""An encoded ad: all that scoring needs of it.

Kernels work on `AdRecords`, whose rows have room for the largest ad. A model and the cache of sent ads keep
records packed end to end, each with only the topics and words that it has.
"""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.arrays import ModelLayout
from cyp_model.features.fields import MAX_RANK, RECORDED_NAMES, VALUE_COUNT
from cyp_model.features.terms import LABEL_COUNT
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.intrinsics import copy_bytes

MAX_WORDS = 48  # Distinct words that text match and likeness read, the title's first.
WARM, COLD, UNKNOWN = range(3)  # It has clicks history; it has text or a known advertiser; it has neither.

RECORD = np.dtype(
    [
        ("key", "u8"),  # of its id
        ("site", "u8"),  # the key of its registrable domain, or 0
        ("brand", "u8"),
        ("number", "i4"),  # its place among the model's ads, or -1
        ("status", "u1"),
        ("topic_count", "u1"),
        ("word_count", "u1"),
        ("title_word_count", "u1"),
        ("rewritten", "u1"),  # the percentage of its words that differ from those that earned its clicks
        ("codes", "f4", MAX_RANK),
        ("topics", "u1", MAX_RANK),
        ("words", "u2", MAX_WORDS),
        ("domain", "u8"),  # These two repeat values, for the pair terms.
        ("account", "u8"),
        ("labels", "u4", LABEL_COUNT),  # for them too: some of the user's categories, as in this request
    ],
    align=True,
)
_OFFSETS = {name: field[1] for name, field in (RECORD.fields or {}).items()}
_HEADER = _OFFSETS["rewritten"] + 1
_CODES = _OFFSETS["codes"]
_TOPICS = _OFFSETS["topics"]
_WORDS = _OFFSETS["words"]
_DOMAIN = RECORDED_NAMES.index("domain")
_ACCOUNT = RECORDED_NAMES.index("account")
_SIZE = RECORD.itemsize


class AdRecords(NamedTuple):
    records: np.ndarray  # (ads,) of RECORD
    values: np.ndarray  # uint64 (ads, values): one for each default ad column that is not text
    terms: np.ndarray  # float32 (ads, terms): those of the RECORD_TARGETS, as far as the ad alone decides


@kernel
def new_records(layout: ModelLayout, count: int) -> AdRecords:
    values = np.zeros((count, VALUE_COUNT), np.uint64)
    terms = np.zeros((count, layout.conversion_terms + 1 + layout.position_count), np.float32)
    return AdRecords(np.zeros(count, RECORD), values, terms)


def longest_packed(layout: ModelLayout) -> int:
    """In bytes. A model's records end in as many zeros, so that no read can pass the end."""
    return _SIZE + 8 * VALUE_COUNT + 4 * (layout.conversion_terms + 1 + layout.position_count)


@leaf
def _move(packing: bool, packed: Any, at: int, array: np.ndarray, start: int, size: int) -> int:
    if packing:
        copy_bytes(packed, at, array, start, size)
    else:
        copy_bytes(array, start, packed, at, size)
    return at + size


@leaf
def _move_record(packing: bool, packed: Any, at: int, ads: AdRecords, row: int) -> int:
    """The one statement of a packed record's parts, for both directions. Returns where it ends."""
    record = ads.records[row]
    first = row * _SIZE
    value_bytes = 8 * ads.values.shape[1]
    term_bytes = 4 * ads.terms.shape[1]
    at = _move(packing, packed, at, ads.records, first, _HEADER)
    record.topic_count = min(record.topic_count, MAX_RANK)  # Numba checks no bounds.
    record.word_count = min(record.word_count, MAX_WORDS)
    at = _move(packing, packed, at, ads.values, row * value_bytes, value_bytes)
    at = _move(packing, packed, at, ads.terms, row * term_bytes, term_bytes)
    at = _move(packing, packed, at, ads.records, first + _CODES, 4 * record.topic_count)
    at = _move(packing, packed, at, ads.records, first + _TOPICS, 1 * record.topic_count)
    return _move(packing, packed, at, ads.records, first + _WORDS, 2 * record.word_count)


@leaf
def repeat_values(ads: AdRecords, row: int) -> None:
    ads.records[row].domain = ads.values[row, _DOMAIN]
    ads.records[row].account = ads.values[row, _ACCOUNT]


@leaf
def unpack(packed: np.ndarray, at: int, ads: AdRecords, row: int) -> int:
    """Reads the record that starts at byte `at` into a row, and returns where it ends."""
    for n in range(MAX_WORDS):
        ads.records[row].words[n] = 0
    end = _move_record(False, packed, at, ads, row)
    repeat_values(ads, row)
    return end


@kernel
def pack_records(ads: AdRecords) -> tuple[np.ndarray, np.ndarray]:
    """The records' bytes end to end, and where each starts and the last ends."""
    count = len(ads.records)
    packed = np.empty(ads.records.nbytes + ads.values.nbytes + ads.terms.nbytes, np.uint8)
    starts = np.zeros(count + 1, np.int64)
    for row in range(count):
        starts[row + 1] = _move_record(True, packed, starts[row], ads, row)
    return packed[: starts[count]], starts


@kernel
def unpack_all(layout: ModelLayout, packed: np.ndarray, starts: np.ndarray) -> AdRecords:
    """The records that start at these bytes."""
    ads = new_records(layout, len(starts))
    for row in range(len(starts)):
        unpack(packed, starts[row], ads, row)
    return ads
