"""What joining a raw table to a log needs: the table's rows, the log's shown ads, and new cells for those."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from cyp_model.errors import CypError
from cyp_trainer.reading import values
from cyp_trainer.reading.cells.formats import Cells, open_cells
from cyp_trainer.reading.columns import Layout
from cyp_trainer.reading.inputs.files import Paths, find_files
from cyp_trainer.reading.parsing.parser import Parser, parse_ad_ids, parse_time
from cyp_trainer.reading.workspace import Workspace, identifier, number_files

EVENT_COUNTS = ("joined", "late", "repeated", "orphan")


def beside(work: Workspace, paths: Paths) -> Workspace:
    """A workspace for other files, in the same database and with the same tallies."""
    files = number_files(find_files(paths, work.scratch))
    work.joined_files += files.values()
    return replace(work, files=files)


def open_table(side: Workspace, layout: Layout, option: str) -> list[Cells]:
    """The files of a workspace from `beside`, which `option` named. Raises CypError if all are empty."""
    tables = list(open_cells(side, layout))
    if not tables:
        raise CypError(f"{side.files[0].name}: the file is empty. Export it again, or leave {option} out.")
    return tables


def stack(work: Workspace, parts: Iterable[str]) -> str:
    """Makes a table of the rows of one or more selects, and returns its name.

    As one UNION, a part for each of a thousand text files would take gigabytes to plan.
    """
    table = work.new_name("stacked")
    for number, sql in enumerate(parts):
        work.run(f"INSERT INTO {table} {sql}" if number else f"CREATE TABLE {table} AS {sql}")
    return table


def shown_ads(work: Workspace, cells: Cells) -> str:
    """SQL for a row for each shown ad: file, record, ad_rank from 1, request_id, ad_id and time."""
    parser = Parser(work, cells)
    parse_time(parser, "time")
    for name in ("request_id", "ad_id"):
        kind = cells.types.get(name)
        parser.fields[name] = values.text(name, kind, blank="NULL") if kind else "NULL::VARCHAR"
    ad = "1 AS ad_rank, ad_id"
    if "ads" in cells.types:
        parse_ad_ids(parser, cells.types["ads"])
        ad = "generate_subscripts(ads, 1) AS ad_rank, unnest(ads) AS ad_id"
    parser.checks.clear()  # The log's own parsing reports its bad rows.
    return f"SELECT file, record, request_id, time, {ad} FROM ({parser.sql()})"


def add_cells(cells: Cells, by_slot: str, added: Mapping[str, tuple[str, str]]) -> None:
    """Gives the rows of `cells` more columns, which in a row per list are lists with an item for each ad.

    `by_slot` selects file, record and ad_rank for some shown ads, and a value for each name in `added`.
    `added` has each column's SQL type, and SQL for the value of an ad that `by_slot` lacks.
    """
    columns = []
    for name, (kind, blank) in added.items():
        cell = f"joined.{identifier(name)}"
        if "ads" in cells.types:
            ads, _ = values.items("log.ads", cells.types["ads"])
            item = f"coalesce({cell}[list_position(joined.ad_ranks, ad_rank)], {blank})"
            cell = f"list_transform({ads}, lambda ad, ad_rank: {item})"
            kind += "[]"
        else:
            cell = f"coalesce({cell}, {blank})"
        columns.append(f"{cell}::{kind} AS {identifier(name)}")
        cells.types[name] = kind
    if "ads" in cells.types:
        lists = ", ".join(f"list({name}) AS {name}" for name in map(identifier, added))
        by_slot = f"SELECT file, record, list(ad_rank) AS ad_ranks, {lists} FROM ({by_slot}) GROUP BY ALL"
    cells.sql = f"""
        SELECT log.*, {", ".join(columns)}
        FROM ({cells.sql}) AS log LEFT JOIN ({by_slot}) AS joined USING (file, record)
    """


def join_lines(counts: Mapping[str, Any]) -> Iterator[str]:
    """What a summary says of the raw tables, given a read's tally."""
    for kind in ("clicks", "conversions"):
        if f"joined_{kind}" in counts:
            joined, late, repeated, orphans = (counts[f"{count}_{kind}"] for count in EVENT_COUNTS)
            yield f"{joined:,} {kind} ({late:,} late); left out {repeated:,} repeats and {orphans:,} orphans"
    if "slots_without_snapshot" in counts:
        yield f"the catalogue; {counts['slots_without_snapshot']:,} shown ads had no snapshot yet"
