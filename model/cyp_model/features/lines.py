"""Kernels read a search or an ad as clean UTF-8 text, with a line for each column."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

from cyp_model.ads import Ad, ad_from, description_reader
from cyp_model.kernels.hashing import utf8
from cyp_model.schema import DEFAULT_SCHEMA, Schema
from cyp_model.schema.domains import brand_of, registrable_domain
from cyp_model.schema.kinds import KINDS, Encoding
from cyp_model.schema.text import normalise

_CONTEXT_CLEANERS = [KINDS[column.kind].clean for column in DEFAULT_SCHEMA.at("request")]
_REMEMBERED = 4096
_NO_WORDS = "?"  # stands for text that was given and is blank, which is not the same as text that is unknown

context_of = attrgetter(*DEFAULT_SCHEMA.names("request"))


def search_text(query: str, context: Iterable[Any]) -> bytes:
    """From the query and a value, or None, for the placement, the device and the location."""
    return utf8(normalise(query) + _context_lines(*context))


@lru_cache(_REMEMBERED, typed=True)
def _context_lines(*context: Any) -> str:
    return "\n".join(["", *_cleaned(_CONTEXT_CLEANERS, context, repeat(""))])


class Lines:
    """Writes and reads ads' texts for one schema."""

    def __init__(self, schema: Schema) -> None:
        columns = schema.ad_description
        self._cleaners = [KINDS[column.kind].clean for column in columns]
        self._names = [column.name for column in columns]
        self._is_words = [column.encoding == Encoding.WORDS for column in columns]
        self._title = self._names.index("title")
        self._domain = self._names.index("domain")
        self.values_of_ad = description_reader(schema)

    def of_ad(self, ad: Ad, stored: bytes = b"") -> bytes:
        """The ad's columns, then its registrable domain and its brand. `stored` supplies what it lacks."""
        lines = _cleaned(self._cleaners, self.values_of_ad(ad), _split(stored) if stored else repeat(""))
        if ad.title is not None and not lines[self._title] and not any(compress(lines, self._is_words)):
            lines[self._title] = _NO_WORDS
        host = lines[self._domain]
        return utf8("\n".join([*lines, registrable_domain(host), brand_of(host)]))

    def words_of(self, text: bytes) -> bytes:
        """The part of an ad's text that is read word by word."""
        return b" ".join(compress(text.split(b"\n"), self._is_words))

    def to_ad(self, text: bytes) -> Ad:
        """The ad as features see it."""
        return ad_from({name: line or None for name, line in zip(self._names, _split(text), strict=False)})


def _cleaned(
    cleaners: list[Callable[[str], str]], values: Iterable[Any], defaults: Iterable[str]
) -> list[str]:
    """The values are strings or integers that decoding or a log's reader has checked."""
    triples = zip(cleaners, values, defaults, strict=False)
    return [default if value is None else clean(str(value)) for clean, value, default in triples]


def _split(text: bytes) -> list[str]:
    return text.decode("utf-8", "surrogatepass").split("\n")
