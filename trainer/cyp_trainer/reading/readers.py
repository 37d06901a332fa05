"""The four things that are read: a click log, its single impressions, lists to score, and ads."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.ads import Ad, ads_from
from cyp_model.errors import CypError
from cyp_model.lists import Lists
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading import arrays, bad_rows, files, impressions, mapping, rows
from cyp_trainer.reading.columns import DECISION, ads_layout, lists_layout
from cyp_trainer.reading.files import Paths
from cyp_trainer.reading.formats import open_cells
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing import parse_ads
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.values import MICROSECONDS
from cyp_trainer.reading.workspace import identifiers, open_workspace


@dataclass(frozen=True, eq=False)
class Events:
    log: ClickLog  # a row an impression, in order of time; `time` is exact to the second
    request_ids: list[str | None]
    click_time: np.ndarray  # float64 a slot: epoch seconds, NaN where there is none
    propensity: np.ndarray  # float64 a row: NaN where there is none
    fields: dict[str, list[str | None]]  # by name in DECISION, a row each; the nested ones as JSON text

    def __len__(self) -> int:
        return len(self.log)

    def decision(self, row: int) -> dict[str, Any]:
        """The fields that the row has, decoded, under the names that a request gives them."""
        texts = {name: column[row] for name, column in self.fields.items()}
        return {name: _decoded(name, text) for name, text in texts.items() if text is not None}


def _decoded(name: str, text: str) -> Any:
    if not text.startswith(("[", "{")):
        return text.split("|") if name == "candidates" else text
    value = json.loads(text)
    if isinstance(value, list):
        return value
    # Parquet stores objects with the keys of every row, and nulls for those that a row lacks.
    return {key: item for key, item in value.items() if item is not None}


def read_log(paths: Paths, options: ReadOptions | None = None) -> ClickLog:
    """Sums by period, context, query and list, the same whatever the rows' order, files, format or shape."""
    options = options or ReadOptions()
    _, log = _read_impressions(paths, options)
    log = arrays.sum_by_period(log)
    shown = log.lists.depth > 0
    if shown.any() and (log.clicks >= log.impressions)[shown].all() and not options.trust_log:
        raise CypError(rows.CLICKS_ONLY)
    return log


def read_events(paths: Paths, options: ReadOptions | None = None) -> Events:
    """Single impressions, for the temporal click model and off-policy evaluation."""
    table, log = _read_impressions(paths, options or ReadOptions(), ("click_time", "propensity", *DECISION))
    if log.impressions.max() != 1:
        raise CypError("The log holds counts, not single impressions. Give the log that they came from.")
    return Events(
        log,
        request_ids=table["request_id"].to_pylist(),
        click_time=pc.list_flatten(table["click_time"]).to_numpy() / MICROSECONDS,
        propensity=table["propensity"].to_numpy(),
        fields={name: table[name].to_pylist() for name in DECISION},
    )


def _read_impressions(
    paths: Paths, options: ReadOptions, extras: Collection[str] = ()
) -> tuple[pa.Table, ClickLog]:
    """The same rows in both forms. With `extras`, they are single impressions in order of time."""
    found = files.without_copies(files.in_window(files.find_files(paths), options), options)
    with open_workspace(options, found) as work:
        survey = rows.open_log(work, extras)
        rows.check(work, survey)
        rows.refuse_clicks_only(work, survey)
        grouping = Grouping(impressions.window(options), keeps_ids=bool(extras))
        bad_rows.report(work, impressions.gather(work, survey, grouping, extras))
        if extras:
            table = work.arrow("FROM impressions ORDER BY time, request_id, query, ads, clicks")
        else:
            table = work.arrow(f"SELECT {impressions.list_columns(work)} FROM impressions")
        source: dict[str, Any] = {"inputs": [files.fingerprint(file.path) for file in work.files.values()]}
        source |= rows.tally(work, survey)
    if not len(table):
        raise CypError(rows.NOTHING_LEFT)
    latest = pc.max(table["time"]).as_py()
    source |= {"latest_log_time": None if latest is None else latest // MICROSECONDS}
    return table, replace(arrays.to_log(table, options.schema), source=source)


def read_lists(paths: Paths, options: ReadOptions | None = None) -> Lists:
    """Lists to score, in the order of the input, with queries and contexts not yet normalised."""
    options = options or ReadOptions()
    with open_workspace(options, files.find_files(paths)) as work:
        tables = list(open_cells(work, lists_layout(options)))
        is_per_list = all("ads" in cells.types for cells in tables)
        survey = rows.open_rows(work, tables, read_once=is_per_list)
        if len(survey.shapes) != 1:
            problem = "have different shapes. Score each alone" if survey.shapes else "are empty. Name others"
            raise CypError(f"The files of lists {problem}.")
        mapping.report(work, lists_layout(options))
        picked = identifiers(["time", "ads", *(name for name in work.setting if name in survey.columns)])
        if is_per_list:
            # Rows that share a request_id are the candidates of one request, and each gets its score.
            in_order = "ORDER BY file, record" if len(tables) > 1 else ""
            table = work.arrow(f"SELECT {picked}, fault FROM per_list {in_order}")
            if table["fault"].null_count < len(table):
                bad_rows.report(work, rows.faulty(survey.shapes))
                table = table.filter(table["fault"].is_null())
        else:
            rows.survey_rows(work, survey)
            faulty = impressions.gather(work, survey, Grouping(keeps_ids=True), ["input_order"])
            bad_rows.report(work, faulty)
            table = work.arrow(f"SELECT {picked} FROM impressions ORDER BY input_order")
    return arrays.to_lists(table, options.schema)


def read_ads(paths: Paths | None, options: ReadOptions | None = None) -> dict[str, Ad]:
    """By id, in its order. A blank field is None. An ad may be listed again, but not differently."""
    if paths is None:
        return {}
    options = options or ReadOptions()
    with open_workspace(options, files.find_files(paths)) as work:
        tables = list(open_cells(work, ads_layout(options)))
        if not tables:
            raise CypError(f"{work.files[0].name}: the file is empty. Export it again, or leave --ads out.")
        mapping.report(work, ads_layout(options))
        work.run(f"CREATE TABLE ads AS {' UNION ALL '.join(parse_ads(work, cells) for cells in tables)}")
        present = identifiers(dict.fromkeys(name for cells in tables for name in cells.types))
        if work.one("SELECT count(*) > count(DISTINCT ad_id) FROM ads")[0]:
            differs = f"[{present}] IS DISTINCT FROM first([{present}]) OVER same_ad"
            fault = bad_rows.first_fault([(differs, "an earlier row describes this ad differently")])
            work.run(f"""
                CREATE OR REPLACE TABLE ads AS SELECT * REPLACE ({fault} AS fault) FROM ads
                WINDOW same_ad AS (PARTITION BY ad_id ORDER BY fault IS NOT NULL, file, record)
            """)
        bad_rows.report(work, "SELECT file, record, fault, ad_id AS content FROM ads WHERE fault IS NOT NULL")
        ads = work.arrow(f"SELECT {present} FROM ads WHERE fault IS NULL ORDER BY ad_id")
    columns = {name: column.to_pylist() for name, column in zip(ads.column_names, ads.columns, strict=True)}
    ids = columns.pop("ad_id")
    return dict(zip(ids, ads_from(columns, len(ids)), strict=True))
