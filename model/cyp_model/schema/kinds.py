"""The kinds of column. To add one, add an entry to `KINDS`."""

from collections.abc import Callable
from typing import NamedTuple

from cyp_model.schema.domains import host_of
from cyp_model.schema.text import normalise, single_spaced


class Kind(NamedTuple):
    clean: Callable[[str], str]  # Gives one line. Spellings that mean the same must give the same line.
    levels: tuple[str, ...] = ("request", "ad")


KINDS = {
    "category": Kind(normalise),
    "id": Kind(single_spaced),  # a category in which letter case matters
    "domain": Kind(host_of),
    "text": Kind(normalise, levels=("ad",)),  # read word by word
}
