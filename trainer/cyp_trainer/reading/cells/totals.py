"""The rows of a report that are no data: totals, subtotals and a copyright line."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cyp_trainer.reading import values
from cyp_trainer.reading.cells.nested import Field
from cyp_trainer.reading.workspace import Workspace, literal

WORDS = (
    "totals?|totales?|totaal|totalt|gesamt|gesamtsumme|summe|razem|toplam|celkem|"
    "итого|всего|合計|総計|總計|总计|合计|합계"
)
LABEL = literal(
    rf"(?i)((grand|report|account|campaign|ad group) |sub-? ?)?({WORDS})"
    r"([ \x{a0}]?[:：(].*| [-–] .*| (for|général|general|geral)\b.*)?|©.*"
)
NO_NAME = re.compile(r"(?i)(grand |sub-? ?)totals?|\w+\s?[:：].*")  # a label that no ad would have
FIGURE = re.compile(r"[-+$€£\d\s.,'%|]*")


class Suspect(NamedTuple):
    """A row with a label such as `Total`, and no ad or no query beside it."""

    rowid: int
    ad: str
    clicks: int | None
    label: str
    cells: list[str | None]


def total_rows(work: Workspace, staged: str, cells: list[str], picked: Mapping[str, Field]) -> list[int]:
    """The rowids of the totals in the table `staged`, whose columns are `cells`."""
    ad = _text(picked.get("ads") or picked.get("ad_id"))
    query = _text(picked.get("query"))
    if not work.has_rows(f"FROM {staged} WHERE {ad} = '' OR {query} = ''"):
        return []  # The SQL below takes longer to plan than a small file takes to read.
    request = _text(picked.get("request_id"))
    clicks = values.count(_text(picked.get("clicks")), "VARCHAR")
    row = f"[{', '.join(f'trim({cell})' for cell in cells)}]"
    label = f"list_filter({row}, lambda cell: regexp_full_match(cell, {LABEL}))[1]"
    has_no_ad = (
        f"CASE WHEN {ad} = '' THEN true WHEN {query} = '' THEN regexp_full_match(trim({ad}), {LABEL}) END"
    )
    has_label = f"{label} IS NOT NULL AND trim({request}) IN ('', {label})"
    is_suspect = f"coalesce(CASE WHEN {has_no_ad} THEN {has_label} END, false)"
    found = work.run(
        f"SELECT rowid, {ad}, {clicks}, {label}, {row} FROM {staged} WHERE {is_suspect}"
    ).fetchall()
    totals = []
    if found:
        is_data = f"NOT {is_suspect} AND trim(concat({', '.join(cells)})) <> ''"
        last_data, data_clicks = work.one(f"""
            SELECT coalesce(max(rowid), -1), coalesce(sum({clicks}), 0) FROM {staged} WHERE {is_data}
        """)
        suspects = list(map(Suspect._make, found))
        last = [one for one in suspects if one.rowid > last_data]
        if all(one.ad and one.clicks is not None and one.clicks < data_clicks for one in last):
            last = []  # With so few clicks, `Total - Oil` is the last ad.
        totals = [
            one.rowid
            for one in suspects
            if _is_total(one, bool(last) and one.rowid > last_data, "ads" in picked)
        ]
    if "clicks" not in picked or "impressions" not in picked:
        return totals
    # A total may also have no label, or stand first. Its clicks are then the sum of all the others'.
    rest = f"FROM {staged} WHERE rowid NOT IN (SELECT unnest({totals}::BIGINT[]))"
    unnamed = f"CASE WHEN {query} = '' AND {has_no_ad} THEN {clicks} > 0 END"
    largest = work.run(f"SELECT {clicks}, rowid {rest} AND {unnamed} ORDER BY 1 DESC LIMIT 1").fetchone()
    if largest and work.one(f"SELECT sum({clicks}) {rest}")[0] == 2 * largest[0]:
        totals.append(largest[1])
    return totals


def _text(cell: Field | None) -> str:
    if cell is None:
        return "''"
    return f"coalesce({cell.sql}{'[1]' if cell.is_list else ''}, '')"


def _is_total(row: Suspect, is_last: bool, has_lists: bool) -> bool:
    """An ad may be called Total, and a search for "total" may show no ads. Those rows are data."""
    others = [cell for cell in row.cells if cell and cell != row.label]
    if row.ad:
        is_in_report = row.clicks is not None or all(map(FIGURE.fullmatch, others))
        return is_in_report and (is_last or bool(NO_NAME.fullmatch(row.label)))
    if row.clicks or not has_lists:
        return True
    is_spelt_as_label = not row.label.islower()
    return is_spelt_as_label and (is_last or (row.clicks == 0 and bool(NO_NAME.fullmatch(row.label))))
