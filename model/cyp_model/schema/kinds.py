"""The kinds of column. To add one, add an entry to `KINDS`."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from cyp_model.schema.domains import host_of
from cyp_model.schema.text import normalise, single_spaced


class Encoding(IntEnum):
    """What a kernel makes of a value's clean text."""

    KEY = 0  # one feature, which is the value itself
    WORDS = 1  # the text features. An ad's first such column is its title, and the others are its body.


class Kind(NamedTuple):
    clean: Callable[[str], str]  # Gives one line. Spellings that mean the same must give the same line.
    encoding: Encoding = Encoding.KEY
    levels: tuple[str, ...] = ("request", "ad")


KINDS = {
    "category": Kind(normalise),
    "id": Kind(single_spaced),  # a category in which letter case matters
    "domain": Kind(host_of),
    "text": Kind(normalise, Encoding.WORDS, levels=("ad",)),
}
