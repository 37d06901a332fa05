"""Reads a request's `ads` in one kernel call: their numbers, and what else is there for Python to read."""

from typing import NamedTuple

import numpy as np
from msgspec.msgpack import encode

from cyp_model.ads import Ad
from cyp_model.features.own_values import RowEncoder
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.kernels.hashing import key_of, keys_of
from cyp_model.kernels.index import new_key_table, place_among
from cyp_model.requests.messagepack import FLOAT, INTEGER, MAP, NULL, TEXT, header, skip

_FEATURES = ord("f")  # No other field of `Ad` starts with that letter.


class SentAds(NamedTuple):
    keys: np.ndarray  # uint64 (ads,)
    values: np.ndarray  # (ads + 1, width) of the model's own columns, or NaN. The last row is for other ads.
    with_text: np.ndarray | None  # a mask of the ads that have a field besides `features`
    # A mask of the columns that have a value which is no plain number. Its last item is for unknown names.
    unread: np.ndarray | None


def read_ads(ads: dict[str, Ad], encoder: RowEncoder) -> SentAds:
    """`encoder` is that of an ad's row. A mask that would pick nothing is None."""
    try:
        return SentAds(*_read(encode(ads), encoder.name_keys, encoder.number_starts, encoder.width))
    except (OverflowError, RecursionError, TypeError, UnicodeEncodeError):  # Python holds more than JSON.
        blanks = np.full((len(ads) + 1, encoder.width), np.nan)
        return SentAds(
            keys_of(list(ads)), blanks, np.ones(len(ads), bool), np.ones(len(encoder.names) + 1, bool)
        )


@kernel
def _read(packed: bytes, name_keys: np.ndarray, number_starts: np.ndarray, width: int) -> tuple:
    data = np.frombuffer(packed, np.uint8)
    _, count, at = header(data, ZERO)
    keys = np.empty(count, np.uint64)
    values = np.full((count + 1, width), np.nan)
    with_text = np.zeros(count, np.bool_)
    unread = np.zeros(len(name_keys) + 1, np.bool_)
    names = new_key_table(name_keys, 2 * len(name_keys))
    for ad in range(count):
        keys[ad], at = _read_key(data, at)
        kind, fields, at = header(data, at)
        if kind != MAP:
            raise TypeError
        for _ in range(fields):
            is_features = data[at + 1] == _FEATURES
            at = skip(data, at)
            if is_features:
                at = _read_numbers(data, at, names, name_keys, number_starts, values[ad], unread)
            else:
                with_text[ad] = True
                at = skip(data, at)
    return keys, values, with_text if with_text.any() else None, unread if unread.any() else None


@leaf
def _read_key(data: np.ndarray, start: int) -> tuple[np.uint64, int]:
    """The key of the name at `start`, or 0 if that is no text, and where it ends."""
    kind, length, at = header(data, start)
    if kind != TEXT:
        return np.uint64(0), skip(data, start)
    return key_of(data[at : at + length]), at + length


@leaf
def _read_numbers(
    data: np.ndarray,
    start: int,
    names: np.ndarray,
    name_keys: np.ndarray,
    number_starts: np.ndarray,
    row: np.ndarray,
    unread: np.ndarray,
) -> int:
    """From an ad's `features`, which are ignored unless they are an object. Returns where they end."""
    kind, count, at = header(data, start)
    if kind != MAP:
        return skip(data, start)
    for _ in range(count):
        key, at = _read_key(data, at)
        column = place_among(names, name_keys, key)
        kind, number, end = header(data, at)
        if column >= 0 and number_starts[column] >= 0 and kind in (FLOAT, INTEGER):
            row[number_starts[column]] = np.int64(number).view(np.float64) if kind == FLOAT else number
            at = end
            continue
        if column < 0:
            unread[-1] = True
        elif kind != NULL:
            unread[column] = True
        at = skip(data, at)
    return at
