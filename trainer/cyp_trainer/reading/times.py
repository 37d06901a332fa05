# ruff: noqa: E501
"""SQL that reads the usual spellings of a time, as epoch microseconds."""

from cyp_model.errors import CypError
from cyp_trainer.reading import values
from cyp_trainer.reading.tables import Table
from cyp_trainer.reading.workspace import Workspace

MICROSECONDS = 1_000_000
EARLIEST, LATEST = 10**8, 2**32  # epoch seconds: 1973 and 2106
NUMERIC_DATE = r"^(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b"
DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d/%b/%Y")
NAMED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
ORDERED_DATES = {
    "dmy": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"),
    "mdy": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"),
    None: (),
}
# The date, the clock, AM or PM, and the offset from UTC.
PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* )?(.+?)"
    r"(?:(?: at |[ T:])(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?([AP]M)?)? ?(?:Z|UTC|GMT)?(?: ?([+-]\d\d(?::?\d\d)?))??$"
)


def parse(cell: str, kind: str, order: str | None = None) -> str:
    if kind.startswith(("TIMESTAMP", "DATE")):
        return _plausible(f"epoch_us({cell})")
    if values.is_integer(kind) or values.is_fraction(kind):
        return _plausible(_number(f"{cell}::DOUBLE"))
    cell = f"trim({cell}::VARCHAR)"
    return _plausible(rf"""CASE
        WHEN regexp_full_match({cell}, '\d{{4}}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?)?')
            THEN epoch_us(TRY_CAST({cell} AS TIMESTAMP))
        WHEN regexp_full_match({cell}, '\d+(\.\d+)?') THEN {_number(f"TRY_CAST({cell} AS DOUBLE)")}
        WHEN {cell} <> '' THEN {_spelled(cell, order)} END""")


def _plausible(microseconds: str) -> str:
    limits = f"{EARLIEST * MICROSECONDS} AND {LATEST * MICROSECONDS}"
    return f"CASE WHEN {microseconds} BETWEEN {limits} THEN {microseconds} END"


def _number(number: str) -> str:
    """20240131 and 20240131235959 are dates. Otherwise the size tells the unit since the epoch."""
    return f"""CASE WHEN {number} BETWEEN 19700101 AND 21000101 OR {number} BETWEEN 1.97e13 AND 2.1e13
            THEN epoch_us(try_strptime(rpad({number}::BIGINT::VARCHAR, 14, '0'), '%Y%m%d%H%M%S'))
        ELSE TRY_CAST({number} * CASE WHEN {number} < 1e11 THEN 1e6 WHEN {number} < 1e14 THEN 1e3
            WHEN {number} < 1e17 THEN 1 ELSE 1e-3 END AS BIGINT) END"""


def _spelled(cell: str, order: str | None) -> str:
    tidy = rf"regexp_replace(regexp_replace({cell}, '(:\d\d),(\d+)$', '\1.\2'), '[,\s\x{{a0}}\x{{202f}}]+', ' ', 'g')"
    tidy = rf"regexp_replace({tidy}, '^(\d{{4}})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)', '\1-\2-\3 \4:\5:\6')"
    formats = [*ORDERED_DATES[order], *DATES, *NAMED_DATES]
    return f"""list_transform([regexp_extract({tidy}, '{PARTS}', ['day', 'clock', 'half', 'zone'])], lambda part:
        epoch_us(TRY_CAST(strftime(try_strptime(part.day, {formats}), '%Y-%m-%d ')
            || TRY_CAST(coalesce(nullif(part.clock, ''), '0:00') AS TIME) || part.zone AS TIMESTAMP))
        + {12 * 3600 * MICROSECONDS} * CASE WHEN upper(part.half) = 'PM' AND NOT regexp_matches(part.clock, '^(1[2-9]|2\\d)') THEN 1
            WHEN upper(part.half) = 'AM' AND starts_with(part.clock, '12') THEN -1 ELSE 0 END)[1]"""


def date_order(work: Workspace, table: Table, column: str) -> str | None:
    """Whether 01/02/2024 has the day or the month first. A number past 12 anywhere in the column settles it."""
    if work.options.date_order or table.types[column] != "VARCHAR":
        return work.options.date_order
    first, second = (f"regexp_extract(trim({column}), '{NUMERIC_DATE}', {n})::INTEGER" for n in (1, 2))
    most_first, most_second, example = work.one(f"""
        SELECT max({first}), max({second}), min({column}) FILTER ({first} <> {second}) FROM ({table.sql})
        WHERE regexp_matches(trim({column}), '{NUMERIC_DATE}')
    """)
    if most_first is None:
        return None
    if example and (most_first > 12) == (most_second > 12):
        raise CypError(
            f"{table.name}: {column} {example!r} may have the day or the month first. Give --date-order dmy or mdy."
        )
    return "dmy" if most_first > 12 else "mdy"
