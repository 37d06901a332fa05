"""Numbers the ads of a request's lists.

Visiting each id from Python costs more than scoring its slot. So msgspec copies the lists to MessagePack in
one call, where each list and each id follows its length, and a kernel walks that.
"""

from typing import Any

import numpy as np
from msgspec.msgpack import encode

from cyp_model.errors import RequestError
from cyp_model.jit import kernel
from cyp_model.kernels.hashing import key_of
from cyp_model.kernels.index import number_keys
from cyp_model.limits import MAX_DEPTH

_SHORT_ARRAY, _SHORT_TEXT, _TEXT_8, _TEXT_16 = 0x90, 0xA0, 0xD9, 0xDA
TOO_DEEP, NOT_TEXT = MAX_DEPTH + 1, -1


@kernel
def walk(packed: bytes, count: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The greatest depth, each list's start, each slot's row, and each row's first place and key."""
    data, starts = np.frombuffer(packed, np.uint8), np.zeros(count + 1, np.int64)
    keys, slot, deepest = np.empty(count * MAX_DEPTH, np.uint64), 0, 0
    at = 1 if count < 16 else 3 if count < 1 << 16 else 5  # past the outer list's own length
    for n in range(count):
        depth = data[at] - _SHORT_ARRAY
        if not 0 <= depth <= MAX_DEPTH:
            return TOO_DEEP, starts, starts, starts, keys
        at, deepest = at + 1, max(deepest, depth)
        for _ in range(depth):
            if _SHORT_TEXT <= data[at] < _SHORT_TEXT + 32:
                at, length = at + 1, data[at] - _SHORT_TEXT
            elif data[at] == _TEXT_8:
                at, length = at + 2, np.int64(data[at + 1])
            elif data[at] == _TEXT_16:
                at, length = at + 3, data[at + 1] * 256 + data[at + 2]
            else:
                return NOT_TEXT, starts, starts, starts, keys
            keys[slot] = key_of(data[at : at + length])
            at, slot = at + length, slot + 1
        starts[n + 1] = slot

    rows, distinct = number_keys(keys[:slot])
    members, firsts, seen = np.empty(slot, np.int64), np.empty(len(distinct), np.int64), 0
    for n in range(count):
        for slot in range(starts[n], starts[n + 1]):
            members[slot] = rows[slot]
            if rows[slot] == seen:
                firsts[seen] = n * MAX_DEPTH + slot - starts[n]
                seen += 1
    return deepest, starts, members, firsts, distinct


def packed(lists: list[list[Any]]) -> bytes:
    try:
        return encode(lists)
    except OverflowError:  # an integer past 64 bits
        return encode(as_text(lists))
    except UnicodeEncodeError:
        raise RequestError("invalid_request", "an id is not valid Unicode", "lists") from None


def as_text(lists: list[list[Any]]) -> list[list[Any]]:
    return [list(map(str, ads)) for ads in lists]


def ids_at(lists: list[list[Any]], places: np.ndarray) -> list[str]:
    return [str(lists[place // MAX_DEPTH][place % MAX_DEPTH]) for place in places.tolist()]


def number_ads(lists: list[list[Any]]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct ids, each slot's row among them, and where each list's slots start."""
    deepest, starts, members, firsts, _ = walk(packed(lists), len(lists))
    return number_ads(as_text(lists)) if deepest == NOT_TEXT else (ids_at(lists, firsts), members, starts)
