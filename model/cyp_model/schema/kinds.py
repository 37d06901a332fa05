"""The kinds of column. A new kind is an entry in `KINDS`; a new encoding also needs its kernel."""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from cyp_model.schema.domains import host_of
from cyp_model.schema.text import normalise, single_spaced

LARGEST_NUMBER = 3e38  # Bins are 32-bit.
_REMEMBERED = 4096  # Categories repeat, and looking one up is quicker than cleaning it.


class Encoding(IntEnum):
    """What a kernel makes of a value's clean text."""

    KEY = 0  # one feature, which is the value itself
    WORDS = 1  # the text features. An ad's first such column is its title, and the others are its body.
    NUMBER = 2  # a slope, and curves
    KEYS = 3  # a feature for each item of a list


class Kind(NamedTuple):
    clean: Callable[[str], str]  # Gives one line, the same for spellings that mean the same; or ValueError.
    encoding: Encoding = Encoding.KEY
    levels: tuple[str, ...] = ("request", "ad", "slot")


def _scientific(text: str) -> str:
    """As +1.99000000e+01, whose digits a kernel finds by their places. NaN is a missing value."""
    number = float(text.strip() or "nan")
    if abs(number) > LARGEST_NUMBER:
        raise ValueError("it is too large")
    return "" if math.isnan(number) else f"{number + 0.0:+.8e}"  # Adding zero turns -0 into 0.


KINDS = {
    "category": Kind(lru_cache(_REMEMBERED)(normalise)),
    "id": Kind(lru_cache(_REMEMBERED)(single_spaced)),  # a category in which letter case matters
    "domain": Kind(host_of),
    "number": Kind(_scientific, Encoding.NUMBER),
    "boolean": Kind(_scientific, Encoding.NUMBER),  # 0 or 1
    "categories": Kind(lru_cache(_REMEMBERED)(normalise), Encoding.KEYS),  # It cleans each item.
    "text": Kind(normalise, Encoding.WORDS, levels=("ad",)),
}
