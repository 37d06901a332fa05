"""Numbers the distinct ads of a request's lists.

Visiting each id from Python costs more than scoring its slot. So msgspec copies the lists to MessagePack in
one call, where each list and each id follows its length, and a kernel walks that.
"""

from typing import Any, NamedTuple

import numpy as np
from msgspec.msgpack import encode

from cyp_model.errors import RequestError
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.kernels.hashing import key_of
from cyp_model.kernels.index import number_keys

# The first byte of an array or a string. A short one's has its length; the others' lengths follow it.
_SHORT_ARRAY = 0x90
_ARRAY_16 = 0xDC
_ARRAY_32 = 0xDD
_SHORT_TEXT = 0xA0
_TEXT_8 = 0xD9
_TEXT_16 = 0xDA
_NOT_TEXT = -1


class NumberedAds(NamedTuple):
    """A request's distinct ads are its rows, in the order that they first come."""

    keys: np.ndarray  # uint64 (ads,)
    places: np.ndarray  # (ads, 2): the list and the position where each ad first is
    slots: np.ndarray  # (slots,): the row of each slot's ad
    starts: np.ndarray  # (lists + 1,): where each list's slots start
    repeating: int  # the first list that has an ad twice, or the number of lists
    all_text: bool  # If an id is an integer, the walk stops there, and the rest is empty.


def pack_ids(lists: list[list[Any]]) -> bytes:
    """What `number_ads` reads."""
    try:
        return encode(lists)
    except OverflowError:  # An integer past 64 bits stops the walk as any other does.
        return encode([[0]])
    except UnicodeEncodeError:
        raise RequestError("invalid_request", "an id is not valid Unicode") from None


@leaf
def _length(data: np.ndarray, at: int) -> tuple[int, int]:
    """The length of the array or string at `at`, or _NOT_TEXT for a number, and where its content starts."""
    first = data[at] + ZERO
    if _SHORT_TEXT <= first < _SHORT_TEXT + 32:
        return first - _SHORT_TEXT, at + 1
    if _SHORT_ARRAY <= first < _SHORT_ARRAY + 16:
        return first - _SHORT_ARRAY, at + 1
    size = 1 if first == _TEXT_8 else 2 if first in (_TEXT_16, _ARRAY_16) else 4 if first == _ARRAY_32 else 0
    length = 0 if size else _NOT_TEXT
    for byte in data[at + 1 : at + 1 + size]:
        length = length * 256 + byte
    return length, at + 1 + size


@kernel
def number_ads(packed: bytes) -> NumberedAds:
    data = np.frombuffer(packed, np.uint8)
    count, at = _length(data, ZERO)
    starts = np.zeros(count + 1, np.int64)
    keys = np.empty(len(data), np.uint64)
    list_of_slot = np.empty(len(data), np.int32)
    slot = 0
    for n in range(count):
        depth, at = _length(data, at)
        for _ in range(depth):
            length, at = _length(data, at)
            if length == _NOT_TEXT:
                return NumberedAds(keys[:0], np.empty((0, 2), np.int64), starts[:0], starts[:1], ZERO, False)
            keys[slot] = key_of(data[at : at + length])
            list_of_slot[slot] = n
            at += length
            slot += 1
        starts[n + 1] = slot

    rows, distinct = number_keys(keys[:slot])
    slots = np.empty(slot, np.int64)
    places = np.empty((len(distinct), 2), np.int64)
    latest_list = np.full(len(distinct), -1)  # of each ad
    repeating = count
    for slot in range(len(slots)):
        row = np.uint64(rows[slot])
        n = list_of_slot[slot]
        slots[slot] = row
        if latest_list[row] < 0:
            places[row, 0] = n
            places[row, 1] = slot - starts[n]
        elif latest_list[row] == n:
            repeating = min(repeating, n)
        latest_list[row] = n
    return NumberedAds(distinct, places, slots, starts, repeating, True)
