"""What is read: a click log, its single impressions, lists or slots to score, and ads."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.ads import Ad, ads_from
from cyp_model.errors import CypError
from cyp_model.lists import NO_TIME, Lists
from cyp_model.schema import Schema
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading import bad_rows, to_score
from cyp_trainer.reading.grouping.lists import group_lists, make_view
from cyp_trainer.reading.inputs import files
from cyp_trainer.reading.inputs.files import Paths
from cyp_trainer.reading.loading import features
from cyp_trainer.reading.loading.ad_history import AdHistory
from cyp_trainer.reading.loading.logs import LogDecoder, ignore, to_log
from cyp_trainer.reading.names import DECISION, SPLIT
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import overlaps, rows
from cyp_trainer.reading.parsing.ad_tables import read_ads_file
from cyp_trainer.reading.parsing.parser import ID_SEPARATOR
from cyp_trainer.reading.values import LATEST, MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, number_files, open_workspace

SEVERAL_CLICKS = 2  # for each impression of a list


@dataclass(frozen=True, eq=False)
class Events:
    log: ClickLog  # a row an impression, in order of time; `time` is exact to the second
    request_ids: list[str | None]
    click_time: np.ndarray  # float64 a slot: epoch seconds, NaN where there is none
    propensity: np.ndarray  # float64 a row: NaN where there is none
    fields: dict[str, list[str | None]]  # by name in DECISION, a row each; the nested ones as JSON text
    history: AdHistory | None = None  # of the ads, by the catalogue

    def __len__(self) -> int:
        return len(self.log)

    def decision(self, row: int) -> dict[str, Any]:
        """The fields that the row has, decoded, under the names that a request gives them."""
        values = {name: self.field(name, row) for name in self.fields if name not in SPLIT}
        return {name: value for name, value in values.items() if value is not None}

    def field(self, name: str, row: int) -> Any:
        """One of them, or None."""
        text = self.fields[name][row]
        return None if text is None else _decoded(name, text)


def _decoded(name: str, text: str) -> Any:
    if not text.startswith(("[", "{")):
        return text.split("|") if name == "candidates" else text
    try:
        value = json.loads(text)
    except ValueError:
        return text
    if isinstance(value, list):
        return value
    # Parquet stores objects with the keys of every row, and nulls for those that a row lacks.
    return {key: item for key, item in value.items() if item is not None}


def read_log(paths: Paths, options: ReadOptions | None = None) -> ClickLog:
    """Sums of the lists that are equal in a period, the same whatever the rows' order, files or format."""
    log, _ = read_log_and_ads(paths, None, options)
    return log


def read_log_and_ads(
    paths: Paths, ads: Paths | None, options: ReadOptions | None = None
) -> tuple[ClickLog, dict[str, Ad]]:
    """As `read_log` and `read_ads`, where `options.features` may name columns of either."""
    options = options or ReadOptions()
    with open_workspace(options) as work:
        survey = open_files(work, find_logs(work, paths))
        table, faulty = group_lists(work, survey)
        bad_rows.report(work, faulty)
        source = describe_files(work) | rows.tally(work, survey)
    log, described, _ = load_log_and_ads(table, survey, source, ads, options)
    return log, described


def find_logs(work: Workspace, paths: Paths) -> list[Path]:
    found = files.in_window(files.find_files(paths, work.scratch), work.options)
    return files.without_copies(found, work.options)


def open_files(work: Workspace, paths: list[Path], extras: Collection[str] = ()) -> rows.Survey:
    """Parses a click log's rows, and checks them as far as that can be done without grouping them."""
    work.files = number_files(paths)
    survey = rows.open_log(work, extras)
    rows.check(work, survey)
    rows.refuse_clicks_only(work, survey)
    overlaps.count_once(work, survey)
    return survey


def describe_files(work: Workspace) -> dict[str, Any]:
    return {"inputs": [files.fingerprint(file.path) for file in (*work.files.values(), *work.joined_files)]}


def load_log_and_ads(
    table: pa.Table, survey: rows.Survey, source: dict[str, Any], ads: Paths | None, options: ReadOptions
) -> tuple[ClickLog, dict[str, Ad], LogDecoder]:
    """From the table of a log's lists. `source` says what was read. The decoder is for more of the log."""
    source = source | _latest_time(table)
    ads_file = read_ads_file(ads, options)
    of_ads = features.cells_by_ad(ads_file.table, options)
    unused = {*source["ignored_columns"], *ads_file.ignored_columns}
    has_ads = ads is not None or options.catalogue is not None
    where = "the log or of the ads file" if has_ads else "the log"
    features.require_named(options, {*survey.columns, *of_ads}, unused, where)
    if options.catalogue is not None:
        source["snapshot_columns"] = ads_file.dated_features
    if has_ads:
        source["ignored_ad_columns"] = sorted(ads_file.ignored_columns)
    history = None if ads_file.changes is None else AdHistory(ads_file.changes)
    decode = LogDecoder(survey, of_ads, history, options)
    log = decode(table)
    if not options.trust_log and _looks_like_clicks_only(log):
        raise CypError(rows.CLICKS_ONLY)
    described = _to_ads(ads_file.table, of_ads, log.lists.schema, options)
    return replace(log, source=source | log.source), described, decode.like(log)


def _latest_time(table: pa.Table) -> dict[str, Any]:
    if not len(table):
        raise CypError(rows.NOTHING_LEFT)
    latest = pc.max(table["time"]).as_py()
    return {"latest_log_time": None if latest is None else latest // MICROSECONDS}


def _looks_like_clicks_only(log: ClickLog) -> bool:
    """Long lists that draw several clicks each may all have one."""
    clicks = log.clicks[log.lists.depth > 0]
    shown = log.impressions[log.lists.depth > 0]
    return bool((clicks >= shown).all() and clicks.sum() < SEVERAL_CLICKS * shown.sum())


def read_events(paths: Paths, options: ReadOptions | None = None) -> Events:
    """Single impressions, for the temporal click model and off-policy evaluation."""
    options = replace(options or ReadOptions(), trained_on=())  # The sums come first, with those notices.
    extras = ("click_time", "propensity", *DECISION)
    with open_workspace(options) as work:
        survey = open_files(work, find_logs(work, paths), extras)
        bad_rows.report(work, make_view(work, survey, keeps_ids=True, extras=extras))
        table = work.arrow("FROM impressions ORDER BY time, request_id, query, ads, clicks")
        source = describe_files(work) | rows.tally(work, survey) | _latest_time(table)
    features.require_named(options, survey.columns, source["ignored_columns"], "the log")
    log = to_log(table, survey, {}, options)
    log = replace(log, source=source | log.source)
    if log.impressions.max() != 1:
        raise CypError("The log holds counts, not single impressions. Give the log that they came from.")
    history = _history(options)
    if history:
        log = replace(log, lists=history.added_to(log.lists, log.lists.time))
    request_ids = table["request_id"]
    if "ads" not in survey.columns and "position" not in survey.columns:
        request_ids = pc.list_element(pc.split_pattern(request_ids, ID_SEPARATOR), 0)
    return Events(
        log,
        request_ids=request_ids.to_pylist(),
        click_time=pc.list_flatten(table["click_time"]).to_numpy() / MICROSECONDS,
        propensity=table["propensity"].to_numpy(),
        fields={name: table[name].to_pylist() for name in DECISION},
        history=history,
    )


def _history(options: ReadOptions) -> AdHistory | None:
    """Its notices are left to the reading of the ads."""
    changes = read_ads_file(None, replace(options, warn=ignore)).changes
    return None if changes is None else AdHistory(changes)


def read_lists(paths: Paths, options: ReadOptions | None = None) -> Lists:
    """Lists to score, in the order of the input, with queries and contexts not yet normalised."""
    with open_workspace(options or ReadOptions(), paths) as work:
        return _with_editions(to_score.lists_of(work, to_score.open_lists(work)), work.options)


def read_slots(paths: Paths, options: ReadOptions | None = None) -> to_score.InputSlots:
    """As `read_lists`, with the way from each shown ad of the input to its slot."""
    with open_workspace(options or ReadOptions(), paths) as work:
        slots = to_score.slots_of(work, to_score.open_lists(work))
    return slots._replace(lists=_with_editions(slots.lists, work.options))


def _with_editions(lists: Lists, options: ReadOptions) -> Lists:
    """A list to score that has no time is scored as of now."""
    history = _history(options)
    return history.added_to(lists, np.where(lists.time == NO_TIME, LATEST, lists.time)) if history else lists


def read_ads(paths: Paths | None, options: ReadOptions | None = None) -> dict[str, Ad]:
    """By id, in its order. A blank field is None. An ad may be listed again, but not differently."""
    options = options or ReadOptions()
    ads_file = read_ads_file(paths, options)
    # What a model scores has its own day's values. A later one must not fill a blank there.
    table = ads_file.table.drop_columns(
        [name for name in ads_file.dated_features if name in options.trained_on]
    )
    cells = features.cells_by_ad(table, options)
    named = [features.typed(own, cells[own.name]) for own in options.named_features if own.name in cells]
    return _to_ads(table, cells, options.schema.plus(*named), options)


def _to_ads(
    table: pa.Table, cells: features.CellsByName, schema: Schema, options: ReadOptions
) -> dict[str, Ad]:
    columns = {name: table[name].to_pylist() for name in table.column_names if name not in cells}
    columns |= features.values_by_ad(cells, schema, options)
    ids = columns.pop("ad_id")
    return dict(zip(ids, ads_from(columns, len(ids)), strict=True))
