"""Numbers the distinct ads of a request's lists."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.msgpack import encode

from cyp_model.errors import RequestError
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.hashing import key_of
from cyp_model.kernels.index import number_keys
from cyp_model.requests.messagepack import TEXT, header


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


@kernel
def number_ads(packed: bytes) -> NumberedAds:
    data = np.frombuffer(packed, np.uint8)
    _, count, at = header(data, ZERO)
    starts = np.zeros(count + 1, np.int64)
    keys = np.empty(len(data), np.uint64)
    list_of_slot = np.empty(len(data), np.int32)
    slot = 0
    for n in range(count):
        _, depth, at = header(data, at)
        for _ in range(depth):
            kind, length, at = header(data, at)
            if kind != TEXT:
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
