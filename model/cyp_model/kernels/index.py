"""Hash tables over 64-bit keys, each in one array, so that loading a model builds nothing.

An index has shape (entries, 2). An entry holds a key's 32-bit fingerprint and its row plus one, or zero if it
is empty. Every stored key finds its own row. About one absent key in a billion finds another's.

A key table is exact, for keys that are at hand in an array. Its entries are their places there, plus one.
"""

import numpy as np

from cyp_model.jit import kernel, leaf
from cyp_model.kernels.intrinsics import PROBED_AT_ONCE, entries_to_skip, prefetch

ABSENT = -1
_LOAD = 0.7  # the share of entries in use
_SIZES_TRIED = 8
_AHEAD = 32  # keys that are prefetched
_ONE = np.uint64(1)
_WINDOW = np.uint64(PROBED_AT_ONCE)
_HALF = np.uint64(32)


@leaf
def _home(table: np.ndarray, key: np.uint64) -> np.uint64:
    return ((key >> _HALF) * np.uint64(len(table))) >> _HALF


@leaf
def _next(table: np.ndarray, entry: np.uint64) -> np.uint64:
    return entry + _ONE if entry + _ONE < np.uint64(len(table)) else np.uint64(0)


@leaf
def _fingerprint(index: np.ndarray, key: np.uint64) -> np.uint32:
    """It changes with the index's size, so two keys that collide are apart at another size."""
    return np.uint32(key ^ (key >> _HALF) * np.uint64(len(index)))


@leaf
def _entry(index: np.ndarray, key: np.uint64) -> np.uint64:
    """Where the key is, or the empty entry where it would go."""
    fingerprint = _fingerprint(index, key)
    entry = _home(index, key)
    # Most keys are absent, and those pass six entries on average, with a branch that cannot be predicted.
    skipped = _WINDOW
    while skipped == _WINDOW and entry + _WINDOW < np.uint64(len(index)):
        skipped = entries_to_skip(index, entry, fingerprint)
        entry += skipped
    while (index[entry, 1] != 0) & (index[entry, 0] != fingerprint):
        entry = _next(index, entry)
    return entry


@leaf
def prefetch_key(index: np.ndarray, key: np.uint64) -> None:
    """Makes a `find` that comes a little later quick."""
    first = np.int64(_home(index, key)) * 2
    prefetch(index, first)
    prefetch(index, first + 16)
    prefetch(index, first + 30)


@leaf
def find(index: np.ndarray, key: np.uint64) -> int:
    """The key's row, or ABSENT."""
    return np.int64(index[_entry(index, key), 1]) - 1  # type: ignore[return-value]


@kernel
def find_all(index: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's row, or ABSENT."""
    rows = np.empty(len(keys), np.int64)
    for n in range(min(_AHEAD, len(keys))):
        prefetch_key(index, keys[n])
    for n in range(len(keys)):
        prefetch_key(index, keys[min(n + _AHEAD, len(keys) - 1)])
        rows[n] = find(index, keys[n])
    return rows


@kernel
def _fill(index: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> bool:
    """Returns whether every key got an entry of its own."""
    apart = True
    for n in range(len(keys)):
        entry = _entry(index, keys[n])
        apart &= index[entry, 1] == 0
        index[entry, 0] = _fingerprint(index, keys[n])
        index[entry, 1] = rows[n] + 1
    return apart


def build_index(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The index from each of `keys` to its entry in `rows`. Of a repeated key, the last counts."""
    smallest = int(len(keys) / _LOAD) + 1
    for size in range(smallest, smallest + _SIZES_TRIED):
        index = np.zeros((size, 2), np.uint32)
        if _fill(index, keys, rows):
            break
    return index


@leaf
def _key_entry(table: np.ndarray, keys: np.ndarray, key: np.uint64) -> np.uint64:
    entry = _home(table, key)
    while table[entry] != 0 and keys[table[entry] - 1] != key:
        entry = _next(table, entry)
    return entry


@kernel
def new_key_table(keys: np.ndarray, room: int) -> np.ndarray:
    """A key table of distinct keys, which is half full with `room` of them."""
    table = np.zeros(2 * room + 1, np.int32)
    for place in range(len(keys)):
        table[_key_entry(table, keys, keys[place])] = place + 1
    return table


@leaf
def place_among(table: np.ndarray, keys: np.ndarray, key: np.uint64) -> int:
    """The key's place in the keys of a key table, or ABSENT."""
    return table[_key_entry(table, keys, key)] - 1


@kernel
def number_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's number among the distinct keys, and those keys in the order that they first come."""
    numbers = np.empty(len(keys), np.int32)
    distinct = np.empty(len(keys), np.uint64)
    count = 0
    room = min(32, len(keys))  # Few keys may be distinct, and a small table stays in the CPU's cache.
    table = new_key_table(distinct[:0], room)
    for n in range(len(keys)):
        if count == room:
            room = min(8 * room, len(keys))
            table = new_key_table(distinct[:count], room)
        entry = _key_entry(table, distinct, keys[n])
        if table[entry] == 0:
            distinct[count] = keys[n]
            count += 1
            table[entry] = count
        numbers[n] = table[entry] - 1
    return numbers, distinct[:count].copy()
