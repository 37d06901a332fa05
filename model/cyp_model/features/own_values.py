"""Turns the values of a user's own columns into rows of float64, for requests and for logs alike.

A number is itself, a category is a 48-bit hash of its clean text, and a missing value is NaN. A list of
categories takes MAX_ITEMS places. The request's columns make one row, and each ad's make another.
"""

import struct
from collections.abc import Callable, Container, Iterable, Sequence
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import accumulate, repeat
from math import nan
from typing import Annotated, Any

import msgspec
import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import RequestError
from cyp_model.kernels.hashing import keys_of, utf8
from cyp_model.limits import MAX_ITEMS
from cyp_model.lists import Lists
from cyp_model.schema import Column, Schema
from cyp_model.schema.kinds import Encoding

_REMEMBERED = 4096
_NAN = struct.pack("d", nan)
_WANTED = {
    Encoding.NUMBER: "a number",
    Encoding.KEY: "a string of at most {} characters, or a whole number",
    Encoding.KEYS: "a list of strings of at most {} characters",
}


def width_of(column: Column) -> int:
    return MAX_ITEMS if column.encoding == Encoding.KEYS else 1


def value_starts(columns: Sequence[Column]) -> list[int]:
    """Where each column starts in its row. The request's columns must come first."""
    starts: list[int] = []
    for of_request in (True, False):
        widths = [width_of(column) for column in columns if (column.level == "request") == of_request]
        starts += [*accumulate(widths, initial=0)][:-1]
    return starts


def category_key(column: Column, value: Any) -> float:
    text = column.label(value)
    return float(int.from_bytes(blake2b(utf8(text), digest_size=6).digest())) if text else nan


def _item_keys(key_of: Callable[[Any], float], items: Any) -> list[float]:
    """The first MAX_ITEMS distinct keys. They are sorted, so that the items' order changes no sum."""
    keys = dict.fromkeys(map(key_of, items if isinstance(items, list) else [items]))
    kept = sorted([key for key in keys if key is not nan][:MAX_ITEMS])
    return kept + [nan] * (MAX_ITEMS - len(kept))


def _json_type(column: Column) -> Any:
    if column.encoding == Encoding.NUMBER:
        return float | bool | None
    whole = Annotated[float, msgspec.Meta(multiple_of=1)]  # A table with blanks turns 2 into 2.0.
    label: Any = Annotated[str, msgspec.Meta(max_length=column.max_length)] | int | whole | bool | None
    return label if column.encoding == Encoding.KEY else list[label] | label


def _refusal(column: Column, values: Iterable[Any]) -> RequestError:
    """For the first of the values that is of the wrong kind."""
    for value in values:
        try:
            msgspec.convert(value, _json_type(column))
        except msgspec.ValidationError:
            break
    wanted = _WANTED[column.encoding].format(column.max_length)
    message = f"{column.name} cannot be {repr(value)[:40]}; send {wanted}"
    return RequestError("invalid_request", message, f"features.{column.name}")


def _float64(numbers: Sequence[float]) -> bytes:
    """Several times as quick as NumPy is with a list, and it takes no string for a number."""
    return struct.pack(f"{len(numbers)}d", *numbers)


class RowEncoder:
    """For the columns of one row: the request's, or an ad's."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.names = [column.name for column in columns]
        self.starts = value_starts(columns)
        self.width = sum(map(width_of, columns))
        self.name_set = frozenset(self.names)
        self.name_keys = keys_of(self.names)
        is_number = [column.encoding == Encoding.NUMBER for column in columns]
        self.number_starts = np.where(is_number, self.starts, -1).astype(np.int64)  # -1 for the others
        self._key_functions = [
            lru_cache(_REMEMBERED, typed=True)(partial(category_key, column)) for column in columns
        ]
        # msgspec keeps what it has made of a struct's types, but not of a bare type.
        self._checks = [
            msgspec.defstruct("Values", [("values", list[_json_type(column)])])  # type: ignore[misc]
            for column in columns
        ]
        self._layout = [(column.name, column.encoding, _NAN * width_of(column)) for column in columns]
        self._absent = [nan if number else None for number in is_number]

    def of_objects(self, objects: list[dict[str, Any]]) -> np.ndarray:
        """(objects, width), from values by name. Raises RequestError for one of the wrong kind."""
        packed = bytearray(self.packed(objects, set().union(*objects)))
        return np.frombuffer(packed).reshape(self.width, len(objects)).T

    def packed(self, objects: list[dict[str, Any]], named: Container[str]) -> bytes:
        """The same numbers, column by column. `named` has every name that the objects have."""
        parts = []
        for n, (name, _, blank) in enumerate(self._layout):
            if name in named:
                parts.append(
                    self._column(n, list(map(dict.get, objects, repeat(name), repeat(self._absent[n]))))
                )
            else:
                parts.append(blank * len(objects))
        return b"".join(parts)

    def put_column(self, n: int, values: list[Any], rows: np.ndarray) -> None:
        """Writes a value of column `n` to each of `rows`."""
        numbers = np.frombuffer(self._column(n, values)).reshape(-1, len(values))
        rows[:, self.starts[n] : self.starts[n] + len(numbers)] = numbers.T

    def _column(self, n: int, values: list[Any]) -> bytes:
        if self._layout[n][1] == Encoding.NUMBER:
            return self._numbers(n, values)
        return self._keys(n, self._checked(n, values))

    def _keys(self, n: int, values: list[Any]) -> bytes:
        key_of = self._key_functions[n]
        if self._layout[n][1] == Encoding.KEY:
            return _float64(list(map(key_of, values)))
        return b"".join(map(_float64, zip(*(_item_keys(key_of, items) for items in values), strict=True)))

    def _numbers(self, n: int, values: list[Any]) -> bytes:
        try:
            return _float64(values)
        except struct.error:
            values = self._checked(n, self.columns[n].parsed(values))
            return _float64([nan if value is None else value for value in values])

    def _checked(self, n: int, values: list[Any]) -> list[Any]:
        try:
            return msgspec.convert({"values": values}, self._checks[n]).values  # type: ignore[attr-defined]
        except msgspec.ValidationError:
            raise _refusal(self.columns[n], values) from None

    def of_labels(self, column: Column, labels: list[str]) -> np.ndarray:
        """(labels, the column's width), from the labels of a `FeatureColumn`."""
        key_of = self._key_functions[self.columns.index(column)]
        if column.encoding == Encoding.KEY:
            return np.array([key_of(label) for label in labels]).reshape(-1, 1)
        return np.array([_item_keys(key_of, label.split("\n")) for label in labels]).reshape(-1, MAX_ITEMS)


class ValueEncoder:
    """For all the columns of a schema."""

    def __init__(self, schema: Schema) -> None:
        self.request = RowEncoder([column for column in schema.features if column.level == "request"])
        self.ad = RowEncoder([column for column in schema.features if column.level != "request"])

    def of_ads(self, ads: Sequence[Ad | None]) -> np.ndarray:
        """(ads, width)."""
        if not self.ad.width:
            return np.empty((len(ads), 0))
        return self.ad.of_objects([ad.features if ad and isinstance(ad.features, dict) else {} for ad in ads])

    def of_lists(self, lists: Lists) -> "LoggedValues":
        return LoggedValues(self, lists)


class LoggedValues:
    """A log's own columns, with each label hashed once. Rows are made when they are asked for."""

    def __init__(self, encoder: ValueEncoder, lists: Lists) -> None:
        self._encoder = encoder
        self._lists = lists
        self._keys = {}
        for row in (encoder.request, encoder.ad):
            for column in row.columns:
                labels = lists.features[column.name].labels if column.name in lists.features else None
                if labels is not None:
                    self._keys[column.name] = row.of_labels(column, labels)

    def of_requests(self) -> np.ndarray:
        """(lists, width)."""
        row = self._encoder.request
        return self._filled(row, slice(None), np.full((len(self._lists), row.width), nan))

    def of_slots(self, slots: np.ndarray | slice, defaults: np.ndarray) -> np.ndarray:
        """(slots, width): `defaults`, with the log's values over them."""
        return self._filled(self._encoder.ad, slots, np.ascontiguousarray(defaults))

    def _filled(self, row: RowEncoder, picked: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
        for column, start in zip(row.columns, row.starts, strict=True):
            if column.name in self._lists.features:
                values = self._lists.features[column.name].values[picked]
                values = self._keys[column.name][values] if column.name in self._keys else values[:, None]
                np.copyto(rows[:, start : start + width_of(column)], values, where=~np.isnan(values[:, :1]))
        return rows
