"""Lets a kernel walk parts of a decoded request.

Visiting each id or number from Python costs more than scoring its slot. So msgspec copies them to
MessagePack in one call, where each item starts with its kind and its length.
"""

import numpy as np

from cyp_model.jit import leaf

NULL, INTEGER, FLOAT, TEXT, ARRAY, MAP, BYTES, EXTENSION, OTHER = range(9)

# By an item's first byte: its kind, the number that the byte holds, and how many more bytes that number has.
_HEADERS = np.zeros((256, 3), np.int8)
_HEADERS[:, 0] = OTHER
for _first, _kind, _numbers in [
    (0x00, INTEGER, range(128)),
    (0x80, MAP, range(16)),
    (0x90, ARRAY, range(16)),
    (0xA0, TEXT, range(32)),
    (0xC0, NULL, [0]),
    (0xC2, INTEGER, [False, True]),
    (0xE0, INTEGER, range(-32, 0)),
]:
    _HEADERS[_first : _first + len(_numbers)] = [(_kind, number, 0) for number in _numbers]
_HEADERS[0xC4:0xC7] = [(BYTES, 0, size) for size in (1, 2, 4)]
_HEADERS[0xC7:0xCA] = [(EXTENSION, 0, size) for size in (1, 2, 4)]
_HEADERS[0xCB] = (FLOAT, 0, 8)
_HEADERS[0xCC:0xCF] = [(INTEGER, 0, size) for size in (1, 2, 4)]
_HEADERS[0xCF] = (OTHER, 0, 8)  # an integer that may not fit in 63 bits
_HEADERS[0xD0:0xD4] = [(INTEGER, -1, size) for size in (1, 2, 4, 8)]  # msgspec has these for negative ones.
_HEADERS[0xD4:0xD9] = [(EXTENSION, size, 0) for size in (1, 2, 4, 8, 16)]  # such as a time
_HEADERS[0xD9:0xDC] = [(TEXT, 0, size) for size in (1, 2, 4)]
_HEADERS[0xDC:0xDE] = [(ARRAY, 0, size) for size in (2, 4)]
_HEADERS[0xDE:0xE0] = [(MAP, 0, size) for size in (2, 4)]


@leaf
def header(data: np.ndarray, at: int) -> tuple[int, int, int]:
    """Of the item at `at`: its kind; its length, value or float's bits; and where its content starts."""
    first = data[np.uint64(at)]
    number = np.int64(_HEADERS[first, 1])
    end = at + 1 + _HEADERS[first, 2]
    for n in range(at + 1, end):
        number = number << 8 | data[np.uint64(n)]
    return _HEADERS[first, 0], number, end  # type: ignore[return-value]


@leaf
def skip(data: np.ndarray, at: int) -> int:
    """Where the item at `at` ends, with all that it holds."""
    items = 1
    while items:
        kind, length, at = header(data, at)
        at += length if kind in (TEXT, BYTES) else length + 1 if kind == EXTENSION else 0
        items += (length if kind == ARRAY else 2 * length if kind == MAP else 0) - 1
    return at
