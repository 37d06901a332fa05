"""What is known of an ad besides its clicks, and how a struct holds the columns of a schema."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Annotated, Any

from msgspec import Meta, defstruct

from cyp_model.limits import MAX_COLUMNS, MAX_ID_LENGTH, MAX_TEXT_LENGTH
from cyp_model.schema import DEFAULT_SCHEMA, Level

Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Label = Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | int
AdId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
FeatureValues = Annotated[
    Annotated[dict[str, Text | int | float | bool | None], Meta(max_length=MAX_COLUMNS)] | None,
    Meta(description="Values of the model's own columns, by name. Other names are ignored."),
]


def struct_fields(level: Level) -> list[tuple[str, Any, None]]:
    """For `defstruct`: a field for each default column, and `features` for all other columns."""
    fields: list[tuple[str, Any, None]] = []
    for column in DEFAULT_SCHEMA.at(level):
        text: Any = Annotated[str, Meta(max_length=column.max_length)]
        fields.append((column.name, text | int | None if column.is_label else text | None, None))
    return [*fields, ("features", FeatureValues, None)]


_AdColumns: Any = defstruct("AdColumns", struct_fields("ad"), frozen=True, omit_defaults=True, gc=False)
_DEFAULT_NAMES = frozenset(column.name for column in DEFAULT_SCHEMA.columns)


class Ad(_AdColumns):
    """A field that is absent or null keeps its stored value. Other fields are ignored."""


def fields_from(values: Mapping[str, Any]) -> dict[str, Any]:
    """Columns' values by name, spelt as the fields of an ad or a request."""
    fields = {name: value for name, value in values.items() if name in _DEFAULT_NAMES}
    own = {name: value for name, value in values.items() if name not in fields and value is not None}
    return fields | {"features": own or None}


def ad_from(values: Mapping[str, Any]) -> Ad:
    """The ad with these values, by column name. None is a missing value."""
    return Ad(**fields_from(values))


def value_of(holder: Any, name: str) -> Any:
    """An ad's or a request's value for a column, or None."""
    if name in _DEFAULT_NAMES:
        return getattr(holder, name)
    return holder.features.get(name) if holder.features else None


def values_reader(names: Sequence[str]) -> Callable[[Any], tuple[Any, ...]]:
    """A function that gives `value_of` for all the columns of one level, quickly for the default ones."""
    if _DEFAULT_NAMES.issuperset(names):
        return attrgetter(*names)
    return lambda holder: tuple(value_of(holder, name) for name in names)
