"""What is known of an ad besides its clicks, and how a struct holds the columns of a schema."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Annotated, Any

from msgspec import Meta, defstruct

from cyp_model.errors import RequestError
from cyp_model.limits import MAX_ID_LENGTH
from cyp_model.schema import DEFAULT_SCHEMA, Column, Level, Schema

Label = Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | int
AdId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int


def struct_fields(level: Level) -> list[tuple[str, Any, None]]:
    """For `defstruct`: a field for each default column."""
    fields: list[tuple[str, Any, None]] = []
    for column in DEFAULT_SCHEMA.at(level):
        text: Any = Annotated[str, Meta(max_length=column.max_length)]
        fields.append((column.name, text | int | None if column.is_label else text | None, None))
    return fields


_AdColumns: Any = defstruct("AdColumns", struct_fields("ad"), frozen=True, omit_defaults=True, gc=False)
_DEFAULT_NAMES = frozenset(column.name for column in DEFAULT_SCHEMA.columns)


class Ad(_AdColumns):
    """A field that is absent or null keeps its stored value. Other fields are ignored."""

    features: Annotated[
        Any, Meta(description="An object of values for the model's own columns, by name.")
    ] = None


def fields_from(values: Mapping[str, Any]) -> dict[str, Any]:
    """Columns' values by name, spelt as the fields of an ad or a request."""
    fields = {name: value for name, value in values.items() if name in _DEFAULT_NAMES}
    own = {name: value for name, value in values.items() if name not in fields and value is not None}
    return fields | {"features": own or None}


def ad_from(values: Mapping[str, Any]) -> Ad:
    """The ad with these values, by column name. None is a missing value."""
    return Ad(**fields_from(values))


def ads_from(columns: Mapping[str, Sequence[Any]], count: int) -> Iterator[Ad]:
    """The same for `count` ads at once, from a sequence of values for each column."""
    if not _DEFAULT_NAMES.issuperset(columns):
        return (ad_from({name: values[n] for name, values in columns.items()}) for n in range(count))
    return map(Ad, *(columns.get(name, [None] * count) for name in DEFAULT_SCHEMA.names("ad")))


def value_of(holder: Any, name: str) -> Any:
    """An ad's or a request's value for a column, or None."""
    if name in _DEFAULT_NAMES:
        return getattr(holder, name)
    return holder.features.get(name) if isinstance(holder.features, dict) else None


def description_reader(schema: Schema) -> Callable[[Ad], tuple[Any, ...]]:
    """A function from an ad to a hashable value, or None, for each column of `schema.ad_description`."""
    read_defaults = attrgetter(*DEFAULT_SCHEMA.names("ad"))
    added = [column for column in schema.ad_description if column in schema.added]
    if not added:
        return read_defaults
    return lambda ad: (*read_defaults(ad), *(_checked_text(ad, column) for column in added))


def _checked_text(ad: Ad, column: Column) -> str | None:
    """Only a model knows its own columns, so decoding cannot check these."""
    value = value_of(ad, column.name)
    if isinstance(value, str) and len(value) > column.max_length:
        message = f"{column.name} is over {column.max_length} characters"
        raise RequestError("invalid_request", message, f"features.{column.name}")
    return None if value is None else column.clean(value)
