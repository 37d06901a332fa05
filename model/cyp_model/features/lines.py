"""Kernels read a search or an ad as clean UTF-8 text, with a line for each column of the schema."""

from collections.abc import Callable, Iterable
from itertools import compress, repeat
from typing import Any

from cyp_model.ads import Ad, ad_from, values_reader
from cyp_model.kernels.hashing import utf8
from cyp_model.schema import Schema
from cyp_model.schema.domains import brand_of, registrable_domain
from cyp_model.schema.kinds import KINDS, Encoding
from cyp_model.schema.text import normalise


class Lines:
    """Writes and reads those texts for one schema."""

    def __init__(self, schema: Schema) -> None:
        self._request_cleaners = [KINDS[column.kind].clean for column in schema.at("request")]
        self._request_values = values_reader(schema, "request")
        self._ad_cleaners = [KINDS[column.kind].clean for column in schema.at("ad")]
        self._ad_names = schema.names("ad")
        self.values_of_ad = values_reader(schema, "ad")
        self._is_words = [column.encoding == Encoding.WORDS for column in schema.at("ad")]
        self._domain = self._ad_names.index("domain")

    def of_context(self, values: Iterable[Any]) -> str:
        """From a value, or None, for each request column."""
        return "\n".join(_cleaned(self._request_cleaners, values, repeat("")))

    def of_search(self, query: str, context: str) -> bytes:
        """The query, and then what `of_context` gave."""
        return utf8(f"{normalise(query)}\n{context}")

    def of_request(self, request: Any) -> bytes:
        return self.of_search(request.query, self.of_context(self._request_values(request)))

    def of_ad(self, ad: Ad, stored: bytes = b"") -> bytes:
        """The ad's columns, then its registrable domain and its brand. `stored` supplies what it lacks."""
        lines = _cleaned(self._ad_cleaners, self.values_of_ad(ad), _split(stored) if stored else repeat(""))
        host = lines[self._domain]
        return utf8("\n".join([*lines, registrable_domain(host), brand_of(host)]))

    def words_of(self, text: bytes) -> bytes:
        """The part of an ad's text that is read word by word."""
        return b" ".join(compress(text.split(b"\n"), self._is_words))

    def to_ad(self, text: bytes) -> Ad:
        """The ad as features see it."""
        return ad_from({name: line or None for name, line in zip(self._ad_names, _split(text), strict=False)})


def _cleaned(
    cleaners: list[Callable[[str], str]], values: Iterable[Any], defaults: Iterable[str]
) -> list[str]:
    """The values are strings or integers that decoding, `values_reader` or a log's reader has checked."""
    triples = zip(cleaners, values, defaults, strict=False)
    return [default if value is None else clean(str(value)) for clean, value, default in triples]


def _split(text: bytes) -> list[str]:
    return text.decode("utf-8", "surrogatepass").split("\n")
