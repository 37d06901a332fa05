"""A retrain that has lost one of the active model's features."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.lists import FeatureColumn, Lists
from cyp_model.schema import Column, Schema
from cyp_model.schema.kinds import Encoding
from cyp_model.scoring.editions import EDITION
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.slot_columns import column_values

GONE_BLANK = 0.25  # of the share of rows that had a value
MANY_VALUES = 10  # A flag or a season may rightly have one value in a whole log, but no price or user does.


def logged_values(lists: Lists, ads: Mapping[str, Ad]) -> dict[str, FeatureColumn]:
    """Each own feature but text, as the model sees it: the ads file fills in for the log."""
    columns = [column for column in lists.schema.added if column.encoding != Encoding.WORDS]
    return {column.name: column_values(lists, ads, column) for column in columns}


def describe_features(log: ClickLog, ads: Mapping[str, Ad]) -> dict[str, dict[str, float]]:
    """For each own feature: the share of impressions that have it, and its number of distinct values."""
    of_request = log.lists.schema.names("request")
    by_slot = log.slot_impressions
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
    alike.add(EDITION)
    return replace(lists, features={name: column for name, column in lists.features.items() if name in alike})


def _is_sent_alike(one: Column, other: Column) -> bool:
    """Whether a request that suits the one column suits the other."""
    return one.encoding == other.encoding and (one.level == "request") == (other.level == "request")


def _spell(column: Column) -> str:
    return f"{'request' if column.level == 'request' else 'ad'}'s {column.kind}"
