"""Reads impressions back from their entries in the stream."""

import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw, Struct, inspect

from cyp_model.requests.messages import LogRow

NULL = Raw(b"null")
_SCALARS: dict[Any, pa.DataType] = {
    inspect.StrType: pa.string(),
    inspect.LiteralType: pa.string(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.DateTimeType: pa.float64(),
}


def _arrow_type(kind: Any) -> pa.DataType | None:
    """Of a scalar or a list of scalars, and None for anything more deeply nested."""
    if isinstance(kind, inspect.Metadata):
        return _arrow_type(kind.type)
    if isinstance(kind, inspect.UnionType):
        return _arrow_type(kind.types[0])  # The other is None.
    if isinstance(kind, inspect.ListType) and type(kind.item_type) in _SCALARS:
        return pa.list_(_SCALARS[type(kind.item_type)])
    return _SCALARS.get(type(kind))


_LOG_ROW: Any = inspect.type_info(LogRow)
ARROW_TYPES = {field.name: _arrow_type(field.type) for field in _LOG_ROW.fields}

# The fields of a log row. The time is in epoch seconds, and a nested field is left as JSON.
LoggedRow: Any = msgspec.defstruct(
    "LoggedRow",
    [(name, Raw, NULL) if arrow is None else (name, Any, None) for name, arrow in ARROW_TYPES.items()],
    gc=False,
)


class _Impressions(Struct, gc=False):
    impressions: list[Raw]


_split = msgspec.json.Decoder(_Impressions).decode
_decode_row = msgspec.json.Decoder(LoggedRow).decode


def rows_at(places: Iterable[tuple[bytes, int]]) -> list[Any]:
    """A LoggedRow for each entry's body and index among its impressions. Keep an entry's places together."""
    return [_decode_row(_impressions_of(body)[index]) for body, index in places]


@lru_cache(8)
def _impressions_of(body: bytes) -> list[Raw]:
    return _split(zlib.decompress(body)).impressions
