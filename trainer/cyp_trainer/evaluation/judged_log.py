"""Reads a log to judge a model on: the model's columns, and those that tell of what runs today."""

from dataclasses import replace
from typing import NamedTuple

from cyp_model.schema import Column
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.ab_test import PRICE_COLUMNS
from cyp_trainer.reading import Events, ReadOptions, read_events, read_log
from cyp_trainer.reading.inputs.files import Paths
from cyp_trainer.reading.names import name_key


class JudgedLog(NamedTuple):
    log: ClickLog
    baseline: str | None  # the column's name in the log's lists
    events: Events | None  # only if the log has arms or propensities, and holds single impressions


def read_judged_log(paths: Paths, options: ReadOptions, baseline: str | None) -> JudgedLog:
    """`options` have the model's schema."""
    if baseline:
        spellings = {name_key(column.name): column.name for column in options.schema.added}
        baseline = spellings.get(name_key(baseline), baseline)
        options = _with_columns(options, Column(baseline, "slot", "number"))
    log = read_log(paths, options)
    columns = log.source["columns"]
    if not {"arm", "propensity"}.intersection(columns) or log.impressions.sum() > log.source["rows"]:
        return JudgedLog(log, baseline, None)
    if "arm" in columns:
        options = _with_columns(options, *PRICE_COLUMNS)
        if "conversions" in map(name_key, log.source["ignored_columns"]):
            options = replace(options, conversions=options.conversions or "conversions")
    return JudgedLog(log, baseline, read_events(paths, options.again()))


def _with_columns(options: ReadOptions, *columns: Column) -> ReadOptions:
    """They are read as features are, and the model ignores them. One that it has already stays as it is."""
    known = {name_key(column.name) for column in options.schema.columns}
    new = [column for column in columns if name_key(column.name) not in known]
    return replace(options, schema=options.schema.plus(*new))
