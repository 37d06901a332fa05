"""Any column of the schema as an array, whether the log or the ads file holds it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cyp_model.ads import Ad, value_of
from cyp_model.lists import FeatureColumn, Lists, coded
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_model.schema.kinds import Encoding


def column_values(lists: Lists, ads: Mapping[str, Ad], column: Column) -> FeatureColumn:
    """A value for each list if the column is the request's, and else for each slot.

    As in serving, the log's value wins over the ads file's. A value that neither has is missing.
    """
    is_number = column.encoding == Encoding.NUMBER
    logged = lists.features.get(column.name)
    if column in DEFAULT_SCHEMA.at("request"):
        return _of_labels(lists.context_values(column.name)).take(lists.context)
    if column.level == "request":
        missing = FeatureColumn(np.full(1, np.nan)) if is_number else _of_labels([""])
        return logged or missing.take(np.zeros(len(lists), int))

    listed = [value_of(ads[ad_id], column.name) if ad_id in ads else None for ad_id in lists.ad_ids]
    if logged and all(value is None for value in listed):
        return logged
    if is_number:
        values = np.array(column.parsed(listed), float)[lists.ad]
        return FeatureColumn(np.where(np.isnan(logged.values), values, logged.values) if logged else values)
    logged_labels = logged.labels or [] if logged else []
    both = _of_labels([*(_label(column, value) for value in listed), *logged_labels])
    if not logged:
        return both.take(lists.ad)
    is_given = np.array([label != "" for label in logged_labels])[logged.values]
    return both.take(np.where(is_given, len(listed) + logged.values, lists.ad))


def value_as_sent(feature: FeatureColumn, place: int, column: Column) -> Any:
    """One of the column's values as a request spells it, or None if it is missing."""
    value = feature.values[place].item()
    if feature.labels is None:
        return None if math.isnan(value) else column.traits.number_type(value)
    label = feature.labels[value]
    return label.split("\n") if label and column.encoding == Encoding.KEYS else label or None


def values_as_sent(lists: Lists, columns: Iterable[Column], place: int) -> dict[str, Any]:
    """Those of one list or slot, by name, without the missing ones."""
    values = {column.name: value_as_sent(lists.features[column.name], place, column) for column in columns}
    return {name: value for name, value in values.items() if value is not None}


def _label(column: Column, value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return "\n".join(column.clean(item) for item in items if item is not None)


def _of_labels(labels: list[str]) -> FeatureColumn:
    distinct, codes = coded(labels)
    return FeatureColumn(codes, distinct)
