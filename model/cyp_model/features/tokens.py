"""Splits normalised UTF-8 text into words. In scripts without spaces, each character is a word."""

from typing import NamedTuple

import numpy as np

from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.kernels.hashing import key_of, pack_texts
from cyp_model.schema.text import normalise

MAX_TOKENS = 128  # Words past these are not read.
_GAP = 0
_LETTER = 1
_WORD = 2


class Tokens(NamedTuple):
    keys: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


@kernel
def new_tokens(size: int) -> Tokens:
    return Tokens(np.empty(size, np.uint64), np.empty(size, np.int64), np.empty(size, np.int64))


@leaf
def _kind(point: int) -> int:
    if point < 0xC0:
        return _LETTER if 97 <= point <= 122 or 48 <= point <= 57 else _GAP
    punctuation = point == 0xD7 or point == 0x60C or point == 0x61F or point == 0x964 or point == 0x30FB
    if punctuation or 0x2000 <= point < 0x3040 or 0xFE00 <= point < 0xFE70 or 0x1F000 <= point < 0x20000:
        return _GAP
    southeast_asian = 0xE00 <= point < 0xF00 or 0x1000 <= point < 0x10A0 or 0x1780 <= point < 0x1800
    return _WORD if southeast_asian or 0x3040 <= point < 0xA000 or point >= 0x20000 else _LETTER


@leaf
def next_character(text: np.ndarray, at: int) -> int:
    at += 1
    while at < len(text) and text[at] & 0xC0 == 0x80:
        at += 1
    return at


@leaf
def tokenise(text: np.ndarray, start: int, end: int, tokens: Tokens, count: int) -> int:
    """Appends the words of `text[start:end]` to the `count` that are there, and returns the new count."""
    first = count
    in_word = False
    at = start
    while at < end:
        after = next_character(text, at)
        point = int(text[at])
        if after > at + 1:
            point &= 0xFF >> (after - at + 1)
            for byte in text[at + 1 : after]:
                point = point << 6 | byte & 0x3F
        kind = _kind(point)
        if kind != _GAP:
            if not (in_word and kind == _LETTER):
                if count == MAX_TOKENS:
                    break
                tokens.starts[count] = at
                count += 1
            tokens.ends[count - 1] = after
        in_word = kind == _LETTER
        at = after
    for n in range(first, count):
        tokens.keys[n] = key_of(text[tokens.starts[n] : tokens.ends[n]])
    return count


@leaf
def line_end(text: np.ndarray, start: int) -> int:
    """Where the line that begins at `start` ends."""
    end = min(start, len(text))
    while end < len(text) and text[end] != 10:
        end += 1
    return end


@kernel
def tokenise_all(data: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, Tokens]:
    """The number of words in each packed string, and all the words end to end."""
    counts = np.empty(len(starts) - 1, np.int64)
    one = new_tokens(MAX_TOKENS + ZERO)
    every = new_tokens(len(data))
    total = 0
    for n in range(len(counts)):
        counts[n] = tokenise(data[: starts[n + 1]], starts[n], starts[n + 1], one, ZERO)
        for k in range(counts[n]):
            every.keys[total] = one.keys[k]
            every.starts[total] = one.starts[k]
            every.ends[total] = one.ends[k]
            total += 1
    return counts, Tokens(every.keys[:total], every.starts[:total], every.ends[:total])


def words(text: str) -> list[str]:
    """The words as features see them. For many texts, `tokenise_all` is quicker."""
    data, starts = pack_texts([normalise(text)])
    _, tokens = tokenise_all(data, starts)
    spans = zip(tokens.starts, tokens.ends, strict=True)
    return [data[start:end].tobytes().decode(errors="replace") for start, end in spans]
