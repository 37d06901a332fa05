"""Clicks and conversions that come as tables of their own, joined to the log by request and ad."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from cyp_model.errors import CypError
from cyp_trainer.reading import bad_rows, values
from cyp_trainer.reading.cells.formats import Cells, open_cells
from cyp_trainer.reading.columns import Layout, log_layout
from cyp_trainer.reading.parsing.joining import EVENT_COUNTS, add_cells, beside, open_table, shown_ads, stack
from cyp_trainer.reading.parsing.parser import ROUNDED_AD_ID, ROUNDED_REQUEST_ID, Parser, parse_time
from cyp_trainer.reading.workspace import Workspace, window

KEYS = ("request_id", "ad_id")
CLOCK_SKEW = 60 * values.MICROSECONDS  # Another server's clock may date an event before its impression.


class EventKind(NamedTuple):
    name: str  # also that of the column that counts them
    time: str  # the column for when one happened
    value: str | None  # the column for what one was worth
    same: str  # the columns that are equal in a repeat

    @property
    def option(self) -> str:
        return "--clicks" if self.name == "clicks" else "--conversion-events"


CLICKS = EventKind("clicks", "click_time", None, "file, record, ad_rank")
CONVERSIONS = EventKind(
    "conversions", "conversion_time", "conversion_value", "file, record, ad_rank, time, value"
)
TALLIED = tuple(f"{count}_{kind.name}" for kind in (CLICKS, CONVERSIONS) for count in EVENT_COUNTS)


def open_log_cells(work: Workspace) -> Iterable[Cells]:
    """The log's files, with the columns that they would have if the user had joined the tables."""
    layout = log_layout(work.options)
    given = {CLICKS: work.options.clicks, CONVERSIONS: work.options.conversion_events}
    tables = {kind: paths for kind, paths in given.items() if paths is not None}
    if not tables:
        return open_cells(work, layout)
    supplied = {kind.name for kind in tables}

    def needs(found: Collection[str]) -> list[str]:
        key = [] if supplied <= set(found) else ["request_id"]
        return [*key, *(name for name in layout.needs([*found, *key]) if name not in supplied)]

    log = list(open_cells(work, replace(layout, needs=needs)))
    for kind, paths in tables.items():
        # Sums, such as those of `cyp aggregate`, have no ids. They have been joined already.
        targets = [cells for cells in log if "request_id" in cells.types]
        if targets:
            _match(work, targets, kind, _stage(beside(work, paths), kind, layout))
        for cells in targets:
            _add(work, cells, kind)
    return log


def _stage(work: Workspace, kind: EventKind, of_log: Layout) -> str:
    """Returns SQL for the good rows: event (a number), request_id, ad_id, time, count and value."""
    known = (*KEYS, "time", kind.time, kind.name, *filter(None, [kind.value]))
    tables = open_table(work, Layout(known, lambda found: KEYS, of_log.renames), kind.option)
    staged = stack(work, (_parsed(work, cells, kind) for cells in tables))
    content = "concat_ws(',', request_id, ad_id) AS content"
    bad_rows.report(work, f"SELECT file, record, fault, {content} FROM {staged} WHERE fault IS NOT NULL")
    return (
        f"(SELECT rowid AS event, * EXCLUDE (file, record) FROM {staged} WHERE fault IS NULL AND count > 0)"
    )


def _parsed(work: Workspace, cells: Cells, kind: EventKind) -> str:
    types = cells.types
    parser = Parser(work, cells)
    parser.fields["request_id"] = values.text("request_id", types["request_id"], blank="NULL")
    parser.checks.append(ROUNDED_REQUEST_ID)
    parser.fields["ad_id"] = values.text("ad_id", types["ad_id"], blank="NULL")
    parser.checks.append(ROUNDED_AD_ID)
    time = kind.time if kind.time in types else "time"
    parse_time(parser, time)
    parser.fields["count"] = values.count(kind.name, types[kind.name]) if kind.name in types else "1::BIGINT"
    parser.checks.append(("count IS NULL", f"{kind.name} is not a whole number, true or false"))
    parser.fields["value"] = "NULL::DOUBLE"
    if kind.value and kind.value in types:
        parser.fields["value"] = values.amount(kind.value, types[kind.value])
        is_unread = f"{parser.filled(kind.value)} AND value IS NULL"
        parser.checks.append((is_unread, f"{kind.value} is not a number such as 19.90"))
    return (
        f"SELECT request_id, ad_id, {time} AS time, count, value, file, record, fault FROM ({parser.sql()})"
    )


def _match(work: Workspace, log: list[Cells], kind: EventKind, events: str) -> None:
    """Makes the table `KIND_by_slot`, and counts what happened to the events that the window holds."""
    pair = "SELECT event, events.time, count, value, file, record, ad_rank, shown.time AS shown_at"
    join = f"AS shown JOIN {events} AS events USING (request_id, ad_id)"
    pairs = stack(work, (f"{pair} FROM ({shown_ads(work, cells)}) {join}" for cells in log))
    # An id may come back, so an event belongs to its ad's nearest showing, if possible an earlier one.
    nearest = f"shown_at > time + {CLOCK_SKEW}, abs(time - shown_at), shown_at, file, record"
    work.run(f"""
        CREATE OR REPLACE TABLE matched AS
        FROM {pairs} QUALIFY row_number() OVER (PARTITION BY event ORDER BY {nearest}) = 1;

        CREATE OR REPLACE TABLE distinct_events AS
        SELECT {kind.same}, min(time) AS first_time, max(count) AS most, max(value) AS worth,
            any_value(shown_at) AS shown_at, count(*) AS rows
        FROM matched GROUP BY {kind.same};

        CREATE TABLE {kind.name}_by_slot AS
        SELECT file, record, ad_rank, {"1" if kind == CLICKS else "sum(most)"} AS {kind.name},
            make_timestamp(min(first_time)) AS {kind.time}, sum(worth) AS {kind.value or "value"}
        FROM distinct_events GROUP BY file, record, ad_rank
    """)
    is_late = f"first_time // {values.DAY_MICROS} > shown_at // {values.DAY_MICROS}"
    joined, repeats, late = work.one(f"""
        SELECT count(*), coalesce(sum(rows - 1), 0), count(*) FILTER ({is_late})
        FROM distinct_events WHERE {window(work.options, "shown_at")} IS NOT false
    """)
    orphans, example = work.one(f"""
        SELECT count(*), min(concat_ws(', ', request_id, ad_id))
        FROM {events} ANTI JOIN matched USING (event) WHERE {window(work.options)} IS NOT false
    """)
    if orphans and not work.has_rows("FROM matched") and not work.options.trust_log:
        raise CypError(
            f"No row of {kind.option} has the request_id and ad_id of a row of the log: one has {example!r}. "
            "Check that both cover the same days, and spell ids alike."
        )
    if orphans:
        work.options.warn(
            f"Rows of {kind.option} with no impression, left out: {orphans:,} (such as {example!r})"
        )
    for count, figure in zip(EVENT_COUNTS, (joined, late, repeats, orphans), strict=True):
        work.counts[f"{count}_{kind.name}"] += figure


def _add(work: Workspace, cells: Cells, kind: EventKind) -> None:
    """Where a log has outcomes of its own, the table adds to them."""
    added = {kind.name: ("BIGINT", "0")}
    is_list = "ads" in cells.types
    has_room = kind == CONVERSIONS or not is_list  # A list has no click time for each ad.
    if has_room and work.has_rows(f"FROM {kind.name}_by_slot WHERE {kind.time} IS NOT NULL"):
        added[kind.time] = ("TIMESTAMP", "NULL")
    if kind.value:
        added[kind.value] = ("DOUBLE", "NULL")
    own = {name: cells.types[name] for name in added if name in cells.types}
    if own:
        renamed = ", ".join(f"{name} AS own_{name}" for name in own)
        cells.sql = f"SELECT * RENAME ({renamed}) FROM ({cells.sql})"
    add_cells(cells, f"FROM {kind.name}_by_slot", added)
    if own:
        merged = ", ".join(f"{_merged(name, own[name], kind, is_list)} AS {name}" for name in own)
        cells.sql = f"SELECT * REPLACE ({merged}) FROM ({cells.sql})"
        cells.types |= dict.fromkeys(own, "VARCHAR[]" if is_list else "VARCHAR")


def _merged(name: str, own_type: str, kind: EventKind, is_list: bool) -> str:
    """The table's value where it has an event or the log a blank, and else the log's own."""
    if not is_list:
        is_own = f"{kind.name} = 0 AND {values.is_filled(f'own_{name}', own_type)}"
        return f"if({is_own}, own_{name}::VARCHAR, {name}::VARCHAR)"
    items, _ = values.items(f"own_{name}", own_type)
    own = f"({items})::VARCHAR[]"
    by_ad = f"list_transform({name}, lambda new, n: if({kind.name}[n] = 0, ({own})[n], new::VARCHAR))"
    # A total cannot be laid out by ad, so it stays unless the table accounts for all of it.
    is_covered = (
        f"len({own}) = 0 OR len({own}) = 1 AND TRY_CAST(({own})[1] AS DOUBLE) <= list_sum({kind.name})"
    )
    return f"""CASE WHEN len({own}) = len({name}) THEN {by_ad}
        WHEN {is_covered} THEN {name}::VARCHAR[] ELSE {own} END"""
