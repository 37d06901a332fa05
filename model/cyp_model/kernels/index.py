"""A hash table from key to row number, in one array, so that loading a model builds nothing.

Each entry is three 32-bit words: the key's halves, and the row plus one. Zero marks an empty entry.
"""

import numpy as np

from cyp_model.jit import kernel, leaf
from cyp_model.kernels.intrinsics import prefetch

ABSENT = -1
_LOW = np.uint64(0xFFFFFFFF)
_ONE = np.uint64(1)
_HALF = np.uint64(32)


@leaf
def _home(index: np.ndarray, key: np.uint64) -> np.uint64:
    return ((key >> _HALF) * np.uint64(len(index))) >> _HALF


@leaf
def expect(index: np.ndarray, key: np.uint64) -> None:
    """Makes a `find` that comes a little later quick."""
    first = np.int64(_home(index, key)) * 3
    prefetch(index, first)
    prefetch(index, first + 10)


@leaf
def _entry(index: np.ndarray, key: np.uint64) -> np.uint64:
    """Where the key is, or the empty entry where it would go."""
    low, high = key & _LOW, key >> _HALF
    entry = _home(index, key)
    while index[entry, 2] != 0 and (index[entry, 0] != low or index[entry, 1] != high):
        entry = entry + _ONE if entry + _ONE < np.uint64(len(index)) else np.uint64(0)
    return entry


@leaf
def find(index: np.ndarray, key: np.uint64) -> int:
    return np.int64(index[_entry(index, key), 2]) - 1  # type: ignore[return-value]


@leaf
def _insert(index: np.ndarray, key: np.uint64, row: int) -> None:
    entry = _entry(index, key)
    index[entry, 0], index[entry, 1], index[entry, 2] = key & _LOW, key >> _HALF, row + 1


@kernel
def build_index(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    index = np.zeros((len(keys) * 8 // 5 + 1, 3), np.uint32)
    for n in range(len(keys)):
        _insert(index, keys[n], rows[n])
    return index


@kernel
def find_all(index: np.ndarray, keys: np.ndarray) -> np.ndarray:
    rows = np.empty(len(keys), np.int64)
    for n in range(len(keys)):
        rows[n] = find(index, keys[n])
    return rows


@kernel
def number_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's number among the distinct keys, and those keys in the order that they first come."""
    index = np.zeros((64, 3), np.uint32)
    numbers, distinct, count = np.empty(len(keys), np.int32), np.empty(len(keys), np.uint64), 0
    for n in range(len(keys)):
        if 2 * count >= len(index):  # Few keys may be distinct, and a small table stays in the CPU's cache.
            index = np.zeros((min(8 * len(index), 2 * len(keys)), 3), np.uint32)
            for row in range(count):
                _insert(index, distinct[row], row)
        numbers[n] = find(index, keys[n])
        if numbers[n] == ABSENT:
            _insert(index, keys[n], count)
            numbers[n], distinct[count] = count, keys[n]
            count += 1
    return numbers, distinct[:count].copy()
