"""The kinds of column. A new kind is an entry in `KINDS`; a new encoding also needs its kernel."""

from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from cyp_model.limits import MAX_ID_LENGTH, MAX_TEXT_LENGTH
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
    """All that the readers, the models and the requests know of a kind. They do not go by its name."""

    # Gives one line, the same for spellings that mean the same. Cleaning that line again must not change it.
    clean: Callable[[str], str] = single_spaced
    encoding: Encoding = Encoding.KEY
    levels: tuple[str, ...] = ("request", "ad", "slot")
    max_length: int = MAX_ID_LENGTH  # of an added column's values, in characters
    is_id: bool = False  # Then a value is never cut, and only a blank is missing.
    number_type: type = float  # of a NUMBER: float or bool
    # For a NUMBER with a spelling of its own, such as 1h30m. It gets the text that is no plain number,
    # and raises ValueError for what it cannot read.
    parse: Callable[[str], float] | None = None

    @property
    def missing_spellings(self) -> tuple[str, ...]:
        return ("",) if self.is_id else MISSING_SPELLINGS


KINDS = {
    "category": Kind(lru_cache(_REMEMBERED)(normalise)),
    "id": Kind(lru_cache(_REMEMBERED)(single_spaced), is_id=True),  # a category in which letter case matters
    "categories": Kind(lru_cache(_REMEMBERED)(normalise), Encoding.KEYS),  # It cleans each item.
    "domain": Kind(host_of, max_length=MAX_TEXT_LENGTH),
    "number": Kind(encoding=Encoding.NUMBER),
    "boolean": Kind(encoding=Encoding.NUMBER, number_type=bool),  # 0 or 1
    "text": Kind(normalise, Encoding.WORDS, levels=("ad",), max_length=MAX_TEXT_LENGTH),
}
