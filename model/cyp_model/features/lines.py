"""Kernels read a search or an ad as clean UTF-8 text, with a line for each column of the schema."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

from cyp_model.ads import Ad, ad_from, value_of
from cyp_model.kernels.hashing import utf8
from cyp_model.schema import Column, Schema
from cyp_model.schema.domains import brand_of, registrable_domain
from cyp_model.schema.kinds import Encoding
from cyp_model.schema.text import normalise


class Lines:
    """Writes and reads those texts for one schema."""

    def __init__(self, schema: Schema) -> None:
        self._request_columns = schema.at("request")
        self._ad_columns = schema.at("ad")
        self._ad_names = schema.names("ad")
        self._is_words = [column.encoding == Encoding.WORDS for column in self._ad_columns]
        self._domain = self._ad_names.index("domain")

    def of_context(self, values: Iterable[Any]) -> str:
        """From a value, or None, for each request column."""
        return "\n".join(map(Column.clean, self._request_columns, values))

    def of_search(self, query: str, context: str) -> bytes:
        """The query, and then what `of_context` gave."""
        return utf8(f"{normalise(query)}\n{context}")

    def of_request(self, request: Any) -> bytes:
        values = [value_of(request, column.name) for column in self._request_columns]
        return self.of_search(request.query, self.of_context(values))

    def of_ad(self, ad: Ad, stored: bytes = b"") -> bytes:
        """The ad's columns, then its registrable domain and its brand. `stored` supplies what it lacks."""
        lines = _split(stored)[: len(self._ad_columns)] if stored else [""] * len(self._ad_columns)
        for n, column in enumerate(self._ad_columns):
            value = value_of(ad, column.name)
            if value is not None:
                lines[n] = column.clean(value)
        host = lines[self._domain]
        return utf8("\n".join([*lines, registrable_domain(host), brand_of(host)]))

    def words_of(self, text: bytes) -> bytes:
        """The part of an ad's text that is read word by word."""
        return b" ".join(compress(text.split(b"\n"), self._is_words))

    def to_ad(self, text: bytes) -> Ad:
        """The ad as features see it."""
        return ad_from({name: line or None for name, line in zip(self._ad_names, _split(text), strict=False)})


def _split(text: bytes) -> list[str]:
    return text.decode("utf-8", "surrogatepass").split("\n")
