"""The kinds of column. A new kind is an entry in `KINDS`; a new encoding also needs its kernel."""

from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from cyp_model.schema.domains import host_of
from cyp_model.schema.text import normalise, single_spaced

LARGEST_NUMBER = 3e38  # in a log
# How tables spell a missing value. A request may pass one on as it is, so there it means the same.
MISSING_SPELLINGS = ("", "NULL", "null", "NaN", "nan", "NaT", "NA", "N/A", "<NA>", "#N/A", "\\N", "--")
_REMEMBERED = 4096  # Categories repeat, and looking one up is quicker than cleaning it.


class Encoding(IntEnum):
    """What a kernel makes of a value."""

    KEY = 0  # one feature, which is the value itself
    WORDS = 1  # the text features. An ad's first such column is its title, and the others are its body.
    NUMBER = 2  # a slope, and curves
    KEYS = 3  # a feature for each item of a list


class Kind(NamedTuple):
    clean: Callable[[str], str]  # Gives one line, the same for spellings that mean the same.
    encoding: Encoding = Encoding.KEY
    levels: tuple[str, ...] = ("request", "ad", "slot")


KINDS = {
    "category": Kind(lru_cache(_REMEMBERED)(normalise)),
    "id": Kind(lru_cache(_REMEMBERED)(single_spaced)),  # a category in which letter case matters
    "categories": Kind(lru_cache(_REMEMBERED)(normalise), Encoding.KEYS),  # It cleans each item.
    "domain": Kind(host_of),
    "number": Kind(single_spaced, Encoding.NUMBER),
    "boolean": Kind(single_spaced, Encoding.NUMBER),  # 0 or 1
    "text": Kind(normalise, Encoding.WORDS, levels=("ad",)),
}
