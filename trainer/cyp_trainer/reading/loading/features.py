"""Settles each feature's kind and level from the log and the ads file, and reads its values."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_model.lists import FeatureColumn, Lists
from cyp_model.schema import Column, Level, Schema
from cyp_model.schema.kinds import KINDS
from cyp_trainer.reading.loading.feature_values import FeatureCells, kind_of
from cyp_trainer.reading.names import OwnColumn, their_names
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.slot_columns import value_as_sent

CellsByName = dict[str, FeatureCells]


def cells_by_slot(table: pa.Table, options: ReadOptions) -> CellsByName:
    """From a table with a row for each list."""
    names = [name for name in options.logged_features if name in table.column_names]
    return {name: FeatureCells(pc.list_flatten(table[name])) for name in names}


def cells_by_ad(table: pa.Table, options: ReadOptions) -> CellsByName:
    """From the ads file's table."""
    names = [column.name for column in options.own_columns if column.name in table.column_names]
    return {name: FeatureCells(table[name]) for name in names}


def require_named(options: ReadOptions, found: Collection[str], others: Collection[str], where: str) -> None:
    """Refuses a name from `--feature` that is not among `found`. `others` are the columns that could be."""
    for own in options.named_features:
        name = own.name
        if name not in found and own.is_text:
            raise CypError(f"The ads file has no column {name!r}, and text is read only from there. Add it.")
        if name not in found:
            choice = f"Choose from {', '.join(map(repr, sorted(others)))}" if others else "Leave it out"
            kinds = f" After a colon comes a kind: {', '.join(KINDS)}." if ":" in name else ""
            theirs = min(their_names(name, options.columns), default=name)
            raise CypError(f"The feature {theirs!r} is not a column of {where}. {choice}.{kinds}")


def with_features(
    lists: Lists,
    impressions: np.ndarray,
    logged: CellsByName,
    of_ads: CellsByName,
    survey: Survey,
    options: ReadOptions,
) -> Lists:
    """The lists with the values in `logged`, and with a schema that has every feature, the ads file's too."""
    known = {column.name: column for column in options.schema.added}
    schema = options.schema
    features = {}
    for own in options.own_columns:
        name = own.name
        sources = [cells[name] for cells in (logged, of_ads) if name in cells]
        column = known.get(name) or typed(own, *sources)
        if name in logged:
            values = logged[name].read(column, options.warn)
            if name not in known and own.level is None:
                level = _level(name, values, lists, impressions, survey, name in of_ads)
                column = replace(column, level=level)
            features[name] = _by_list(values, lists) if column.level == "request" else values
        elif name in options.trained_on:
            fallback = "" if column.level == "request" else " where no value is stored for the ad"
            options.warn(f"The file lacks the model's column {name!r}, which counts as missing{fallback}.")
        if name not in known:
            schema = schema.plus(column)
    return replace(lists, schema=schema, features=features)


def typed(own: OwnColumn, *sources: FeatureCells) -> Column:
    """The column with its kind. Until a log says otherwise, it is a property of the ad."""
    kind = own.kind or kind_of(*sources)
    return Column(own.name, own.level or "ad", kind, KINDS[kind].max_length)


def _level(
    name: str, column: FeatureColumn, lists: Lists, impressions: np.ndarray, survey: Survey, in_ads_file: bool
) -> Level:
    """A blank counts as a value here: a badge that one ad of a list has is not the request's."""
    values = column.values.view(np.int64) if column.labels is None else column.values  # So NaN equals NaN.
    is_filled = column.present
    of_ad = np.zeros(len(lists.ad_ids), values.dtype)
    of_ad[lists.ad] = values
    shown = np.bincount(lists.ad, is_filled * np.repeat(impressions, lists.depth))
    fits_ad = (shown > 1).any() and (of_ad[lists.ad] == values).all()
    is_later = lists.rank[1:] > 0
    is_shared = (is_later & is_filled[1:]).any() or name in survey.of_requests
    fits_request = is_shared and name not in survey.of_ads and (values[1:] == values[:-1])[is_later].all()
    if fits_request and not (fits_ad and in_ads_file):
        return "request"
    return "ad" if fits_ad else "slot"


def _by_list(column: FeatureColumn, lists: Lists) -> FeatureColumn:
    """Each list's first value that is not missing."""
    labels = column.labels
    values = column.values
    if labels is not None and labels[:1] != [""] and not lists.depth.all():
        labels = ["", *labels]  # A list with no ads has no value. Sorted labels begin with the blank.
        values = values + 1
    by_list = np.full(len(lists), np.nan if labels is None else 0, values.dtype)
    filled = np.flatnonzero(column.present)
    first = np.searchsorted(filled, lists.starts)
    has_one = np.diff(first) > 0
    by_list[has_one] = values[filled[first[:-1][has_one]]]
    return FeatureColumn(by_list, labels)


def values_by_ad(cells: CellsByName, schema: Schema, options: ReadOptions) -> dict[str, list[Any]]:
    """Each feature's value for each ad, as a request would spell it. None is missing."""
    values = {}
    for column in schema.added:
        if column.name in cells and column.level != "request":
            feature = cells[column.name].read(column, options.warn)
            values[column.name] = [value_as_sent(feature, ad, column) for ad in range(len(feature.values))]
    return values
