"""The ads file, and the catalogue: the same columns as dated snapshots."""

import json
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_model.limits import MAX_TEXT_LENGTH
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.cells import mapping
from cyp_trainer.reading.cells.formats import Cells
from cyp_trainer.reading.columns import Layout, ads_layout
from cyp_trainer.reading.inputs.files import Paths
from cyp_trainer.reading.names import SNAPSHOT_DATE
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing.joining import add_cells, beside, open_table, shown_ads, stack
from cyp_trainer.reading.parsing.parser import parse_ads
from cyp_trainer.reading.values import LATEST, MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, identifier, identifiers, literal, open_workspace, window


class AdsFile(NamedTuple):
    table: pa.Table  # a row an ad, in order of id, with the columns that the files have
    ignored_columns: set[str]
    dated_features: list[str]  # those that the catalogue gives each shown ad
    changes: pa.Table | None = None  # in the catalogue's other columns, as `AdHistory` takes them


class Staged(NamedTuple):
    rows: str  # SQL for the good ones
    columns: list[str]  # those of ours that the files have


def read_ads_file(paths: Paths | None, options: ReadOptions) -> AdsFile:
    """The ads file, and over it each ad's last snapshot before `options.until`."""
    if paths is None and options.catalogue is None:
        return AdsFile(pa.table({"ad_id": []}), set(), [])
    with open_workspace(options) as work:
        layout = ads_layout(options)
        parts = []
        dated = []
        changes = None
        if paths is not None:
            parts.append(_stage(work, paths, layout, "--ads"))
        if options.catalogue is not None:
            layout = _catalogue_layout(options)
            snapshots = _stage(work, options.catalogue, layout, "--catalogue")
            parts.append(_latest(snapshots, options))
            changes = _changes(work, snapshots)
            dated = [name for name in options.logged_features if name in parts[-1].columns]
        mapping.report(work, layout)
        return AdsFile(work.arrow(_overlaid(parts)), work.ignored_columns, dated, changes)


def _overlaid(parts: list[Staged]) -> str:
    """SQL for a row for each ad. Each cell comes from the last part that has a value for it."""
    selects = [
        f"SELECT {identifiers(part.columns)}, {n} AS file FROM {part.rows}" for n, part in enumerate(parts)
    ]
    names = dict.fromkeys(name for part in parts for name in part.columns if name != "ad_id")
    cells = "".join(f", arg_max({cell}, file) AS {cell}" for cell in map(identifier, names))
    return f"SELECT ad_id {cells} FROM ({' UNION ALL BY NAME '.join(selects)}) GROUP BY ad_id ORDER BY ad_id"


def _catalogue_layout(options: ReadOptions) -> Layout:
    layout = ads_layout(options)
    return replace(layout, known=(*layout.known, SNAPSHOT_DATE), needs=lambda found: ["ad_id", SNAPSHOT_DATE])


def _stage(work: Workspace, paths: Paths, layout: Layout, option: str) -> Staged:
    """An ad may be listed again, but not differently, unless on another date."""
    side = beside(work, paths)
    tables = open_table(side, layout, option)
    staged = stack(work, (parse_ads(side, cells) for cells in tables))
    columns = list(dict.fromkeys(name for cells in tables for name in cells.types))
    key = f"ad_id, {SNAPSHOT_DATE}" if SNAPSHOT_DATE in columns else "ad_id"
    if work.has_rows(f"SELECT 1 FROM {staged} GROUP BY {key} HAVING count(*) > 1"):
        row = f"row({identifiers(columns)})"
        differs = f"{row} IS DISTINCT FROM first({row}) OVER same_ad"
        hint = "" if SNAPSHOT_DATE in columns else "; dated snapshots go in --catalogue"
        fault = bad_rows.first_fault([(differs, f"an earlier row describes this ad differently{hint}")])
        work.run(f"""
            CREATE OR REPLACE TABLE {staged} AS SELECT * REPLACE ({fault} AS fault) FROM {staged}
            WINDOW same_ad AS (PARTITION BY {key} ORDER BY fault IS NOT NULL, file, record)
        """)
    if option not in work.options.reported_tables:
        faulty = f"SELECT file, record, fault, ad_id AS content FROM {staged} WHERE fault IS NOT NULL"
        bad_rows.report(side, faulty)
    if SNAPSHOT_DATE in columns:  # The catalogue is read for the log, and again for the ads.
        work.options.reported_tables.add(option)
    return Staged(f"(FROM {staged} WHERE fault IS NULL)", columns)


def _latest(snapshots: Staged, options: ReadOptions) -> Staged:
    rows = f"""(
        FROM {snapshots.rows} WHERE {_is_in_time(options)}
        QUALIFY row_number() OVER (PARTITION BY ad_id ORDER BY {SNAPSHOT_DATE} DESC) = 1)
    """
    return Staged(rows, [name for name in snapshots.columns if name != SNAPSHOT_DATE])


def _is_in_time(options: ReadOptions) -> str:
    return f"{SNAPSHOT_DATE} < {(options.until or LATEST) * MICROSECONDS}"


def _changes(work: Workspace, snapshots: Staged) -> pa.Table | None:
    """The snapshots at which an ad's text, advertiser or category changed, if they have such columns."""
    others = {"ad_id", SNAPSHOT_DATE, *work.options.logged_features}
    names = [name for name in snapshots.columns if name not in others]
    if not names:
        return None
    cells = [f"{literal(name)}: left({identifier(name)}::VARCHAR, {MAX_TEXT_LENGTH})" for name in names]
    blank = literal(json.dumps(dict.fromkeys(names)))
    return work.arrow(f"""
        SELECT ad_id, ceil({SNAPSHOT_DATE} / {MICROSECONDS})::BIGINT AS since,
            to_json(cells)::VARCHAR AS fields
        FROM (SELECT *, {{{", ".join(cells)}}} AS cells FROM {snapshots.rows})
        WHERE {_is_in_time(work.options)}
        QUALIFY cells IS DISTINCT FROM lag(cells) OVER (PARTITION BY ad_id ORDER BY {SNAPSHOT_DATE})
        UNION ALL SELECT DISTINCT ad_id, -1, {blank} FROM {snapshots.rows}
        ORDER BY ALL
    """)


def open_snapshots(work: Workspace) -> Staged | None:
    """The catalogue's features, or None. `_changes` dates its other columns."""
    options = work.options
    if options.catalogue is None or not options.logged_features:
        return None
    # `read_ads_file` answers for the mappings and the notices of this table.
    apart = replace(work, counts=Counter(), ignored_columns=set())
    snapshots = _stage(apart, options.catalogue, _catalogue_layout(options), "--catalogue")
    names = [name for name in options.logged_features if name in snapshots.columns]
    return Staged(snapshots.rows, names) if names else None


def add_snapshots(work: Workspace, cells: Cells, snapshots: Staged) -> set[str]:
    """Adds the features that the file lacks, from each shown ad's last snapshot. Returns their names."""
    names = [name for name in snapshots.columns if name not in cells.types]
    if not names:
        return set()
    is_log = "clicks" in cells.types
    if is_log and "time" not in cells.types:
        raise CypError(f"{cells.name}: --catalogue needs a time column. Name it with --column time=THEIRS.")
    time = "time" if is_log else f"coalesce(time, {LATEST * MICROSECONDS})"  # as of now
    by_slot = work.new_name("dated")
    work.run(f"""
        CREATE TABLE {by_slot} AS
        SELECT shown.file, shown.record, shown.ad_rank, shown.time, {SNAPSHOT_DATE},
            {", ".join(f"snapshots.{cell}" for cell in map(identifier, names))}
        FROM (SELECT * REPLACE ({time} AS time) FROM ({shown_ads(work, cells)})) AS shown
        ASOF LEFT JOIN {snapshots.rows} AS snapshots
            ON shown.ad_id = snapshots.ad_id AND shown.time >= {SNAPSHOT_DATE}
    """)
    lacking = f"{SNAPSHOT_DATE} IS NULL AND {window(work.options)} IS NOT false"
    work.counts["slots_without_snapshot"] += work.one(f"SELECT count(*) FROM {by_slot} WHERE {lacking}")[0]
    add_cells(cells, f"FROM {by_slot}", dict.fromkeys(names, ("VARCHAR", "NULL")))
    # The join is too slow to repeat on each pass over the rows. Scores come in the order of the input.
    joined = work.new_name("cells")
    in_order = "" if is_log else "ORDER BY file, record"
    work.run(f"CREATE TABLE {joined} AS FROM ({cells.sql}) {in_order}; DROP TABLE {by_slot}")
    if cells.staged:
        work.run(f"DROP TABLE {cells.staged}")
        cells.staged = joined
    cells.sql = f"FROM {joined}"
    return set(names)
