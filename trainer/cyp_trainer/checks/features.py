"""A retrain that has lost one of the active model's features."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cyp_model.ads import Ad, value_of
from cyp_model.lists import FeatureColumn, Lists
from cyp_model.schema import Column, Schema
from cyp_trainer.clicklog import ClickLog

GONE_BLANK = 0.25  # of the share of rows that had a value
MANY_VALUES = 10  # A flag or a season may rightly have one value in a whole log, but no price or user does.


def logged_values(lists: Lists, ads: Mapping[str, Ad]) -> dict[str, FeatureColumn]:
    """Each own feature but text, as the model sees it: the ads file fills in for the log."""
    columns = {}
    for column in lists.schema.added:
        logged = lists.features.get(column.name)
        if column.kind == "text" or (logged is None and column.level == "request"):
            continue
        if logged is None or (column.level != "request" and not logged.present.any()):
            logged = _values_by_ad(column, lists.ad_ids, ads).take(lists.ad)
        columns[column.name] = logged
    return columns


def _values_by_ad(column: Column, ad_ids: list[str], ads: Mapping[str, Ad]) -> FeatureColumn:
    values = [value_of(ads[ad_id], column.name) if ad_id in ads else None for ad_id in ad_ids]
    if column.kind in ("number", "boolean"):
        return FeatureColumn(np.array(values, float))
    labels = ["\n".join(value) if isinstance(value, list) else str(value or "") for value in values]
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return FeatureColumn(np.array([codes[label] for label in labels], np.int32), list(codes))


def describe_features(log: ClickLog, ads: Mapping[str, Ad]) -> dict[str, dict[str, float]]:
    """For each own feature: the share of impressions that have it, and its number of distinct values."""
    of_request = log.lists.schema.names("request")
    by_slot = log.impressions[log.lists.list_of_slot]
    described = {}
    for name, column in logged_values(log.lists, ads).items():
        filled = column.present
        share = np.average(filled, weights=log.impressions if name in of_request else by_slot)
        described[name] = {"filled": round(float(share), 6), "values": len(np.unique(column.values[filled]))}
    return described


def lost_features(
    schema: Schema, now: Mapping[str, Any], old_schema: Schema, before: Mapping[str, Any]
) -> Iterator[str]:
    """What became of each feature of `old_schema` that is lost. Mappings come from `describe_features`."""
    columns = {column.name: column for column in schema.added}
    for old in old_schema.added:
        column = columns.get(old.name)
        new = now.get(old.name, {"filled": 0, "values": 0})
        had = before.get(old.name, {"filled": 0, "values": 0})
        if column is None:
            yield f"{old.name} is not among the features"
        elif new["filled"] < GONE_BLANK * had["filled"]:
            yield f"{old.name} has a value in {new['filled']:.1%} of the log, against {had['filled']:.1%}"
        elif new["values"] == 1 and had["values"] >= MANY_VALUES:
            yield f"{old.name} has one value throughout, against {had['values']:,}"
        elif not _is_sent_alike(column, old):
            yield f"{old.name} is now the {_spell(column)}, and was the {_spell(old)}"


def readable_by(schema: Schema, lists: Lists) -> Lists:
    """The lists without the columns that a model of `schema` would misread."""
    known = {column.name: column for column in schema.added}
    alike = {new.name for new in lists.schema.added if _is_sent_alike(new, known.get(new.name, new))}
    return replace(lists, features={name: column for name, column in lists.features.items() if name in alike})


def _is_sent_alike(one: Column, other: Column) -> bool:
    """Whether a request that suits the one column suits the other."""
    return one.encoding == other.encoding and (one.level == "request") == (other.level == "request")


def _spell(column: Column) -> str:
    return f"{'request' if column.level == 'request' else 'ad'}'s {column.kind}"
