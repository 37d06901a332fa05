"""64-bit keys for strings. They are part of the file format, so they never change."""

import hashlib
from collections.abc import Sequence, Sized
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from cyp_model.jit import kernel, leaf

SEED = np.uint64(0xCBF29CE484222325)


class Strings(NamedTuple):
    """UTF-8 strings end to end: string n is `data[starts[n] : starts[n + 1]]`."""

    data: np.ndarray
    starts: np.ndarray


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def starts_of(parts: Sequence[Sized]) -> np.ndarray:
    """Where each part starts, and the last ends, when they are laid end to end."""
    return np.fromiter(accumulate(map(len, parts), initial=0), np.int64, len(parts) + 1)


def pack(strings: Sequence[bytes]) -> Strings:
    return Strings(np.frombuffer(b"".join(strings), np.uint8), starts_of(strings))


def pack_texts(texts: Sequence[str]) -> Strings:
    joined = "".join(texts)
    if not joined.isascii():
        return pack([utf8(text) for text in texts])
    return Strings(np.frombuffer(joined.encode(), np.uint8), starts_of(texts))


def salt_of(name: str) -> np.uint64:
    """A key that keeps one family's features, or one kind of statistic, apart from all others."""
    return np.uint64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"))


def mix_all(key: Any) -> Any:
    """The SplitMix64 finaliser: this for arrays, and `mix` for one key inside a kernel."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


mix = leaf(mix_all)


@leaf
def extend(key: np.uint64, text: np.ndarray) -> np.uint64:
    """FNV-1a, which can go on where it stopped: several words hash as if written without spaces."""
    for byte in text:
        key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
    return key


@leaf
def key_of(text: np.ndarray) -> np.uint64:
    return mix(extend(SEED, text))


@kernel
def _keys_of(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    keys = np.empty(len(starts) - 1, np.uint64)
    for n in range(len(keys)):
        keys[n] = key_of(data[starts[n] : starts[n + 1]])
    return keys


def keys_of(texts: Sequence[str]) -> np.ndarray:
    """uint64 (texts,)."""
    return _keys_of(*pack_texts(texts))
