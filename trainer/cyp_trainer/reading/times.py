"""SQL that reads the usual spellings of a time, as epoch microseconds."""

from cyp_model.errors import CypError
from cyp_trainer.reading import values
from cyp_trainer.reading.sources import Table
from cyp_trainer.reading.workspace import Workspace

MICROSECONDS = 1_000_000
HOUR = 3600 * MICROSECONDS
DAY = 24 * HOUR
EARLIEST, LATEST = 10**8, 2**32  # epoch seconds: 1973 and 2106
ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?"
NUMERIC_DATE = r"^ *(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b"
DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d/%b/%Y")
NAMED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
ORDERED_DATES = {
    "dmy": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"),
    "mdy": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"),
    None: (),
}
PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* )?(.+?)"  # the date
    r"(?:(?: at |[ T:])(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?([AP]M)?"  # the clock
    r" ?(?:Z|UTC|GMT)? ?([+-]\d\d(?::?\d\d)?)?)?$"  # the offset from UTC
)
TIDYING = {
    r"(:\d\d),(\d+)": r"\1.\2",
    r"[,\s\x{a0}\x{202f}]+": " ",
    r"(\d)(st|nd|rd|th) ": r"\1 ",
    r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(.* \d\d?) (\d\d:\d\d:\d\d(?: UTC| GMT| [+-]\d{4})?) (\d{4})$": r"\1 \3 \2",  # as `date` prints it
}


def parse(cell: str, kind: str, order: str | None = None) -> str:
    if kind.startswith(("TIMESTAMP", "DATE")):
        return f"epoch_us({cell})"
    if values.is_integer(kind) or values.is_fraction(kind):
        return _number(f"{cell}::DOUBLE")
    cell = f"{cell}::VARCHAR"
    # A cast to TIMESTAMP is the quicker one, but it throws an offset away.
    return rf"""CASE
        WHEN regexp_full_match({cell}, '{ISO}(Z|\+00:00)?') THEN epoch_us(TRY_CAST({cell} AS TIMESTAMP))
        WHEN regexp_full_match({cell}, '{ISO}[+-]\d\d:?\d\d') THEN epoch_us(TRY_CAST({cell} AS TIMESTAMPTZ))
        WHEN regexp_full_match({cell}, ' *\d+(\.\d+)? *') THEN {_number(f"TRY_CAST({cell} AS DOUBLE)")}
        WHEN {cell} <> '' THEN {_spelled(f"trim({cell})", order)} END"""


def is_plausible(time: str) -> str:
    """A small number is a counter, and would be misread as 1970."""
    return f"coalesce({time} BETWEEN {EARLIEST * MICROSECONDS} AND {LATEST * MICROSECONDS}, false)"


def _number(number: str) -> str:
    """20240131, 20240131235959 and a spreadsheet's 45322.5 are dates. Otherwise size tells the unit."""
    return f"""CASE WHEN {number} BETWEEN 36526 AND 73050
            THEN round(({number} - 25569) * 86400)::BIGINT * {MICROSECONDS}
        WHEN {number} BETWEEN 19700101 AND 21000101 OR {number} BETWEEN 1.97e13 AND 2.1e13
            THEN epoch_us(try_strptime(rpad({number}::BIGINT::VARCHAR, 14, '0'), '%Y%m%d%H%M%S'))
        ELSE TRY_CAST({number} * CASE WHEN {number} < 1e11 THEN 1e6 WHEN {number} < 1e14 THEN 1e3
            WHEN {number} < 1e17 THEN 1 ELSE 1e-3 END AS BIGINT) END"""


def _spelled(cell: str, order: str | None) -> str:
    for pattern, replacement in TIDYING.items():
        cell = f"regexp_replace({cell}, '{pattern}', '{replacement}', 'g')"
    parts = f"regexp_extract({cell}, '{PARTS}', ['day', 'clock', 'half', 'zone'])"
    day = f"strftime(try_strptime(part.day, {[*ORDERED_DATES[order], *DATES, *NAMED_DATES]}), '%Y-%m-%d ')"
    clock = "TRY_CAST(coalesce(nullif(part.clock, ''), '0:00') AS TIME)"
    half_days = f"if(part.half = '', 0, (upper(part.half) = 'PM')::INTEGER - hour({clock}) // 12)"
    zone = "coalesce(nullif(part.zone, ''), '+00')"
    moment = f"epoch_us(TRY_CAST({day} || {clock} || {zone} AS TIMESTAMPTZ)) + ({half_days}) * {DAY // 2}"
    return f"list_transform([{parts}], lambda part: {moment})[1]"


def date_order(work: Workspace, table: Table, column: str) -> str | None:
    """Whether 01/02/2024 has the day or the month first. A number past 12 in the column settles it."""
    if work.options.date_order or table.types[column] != "VARCHAR":
        return work.options.date_order
    first, second = (f"regexp_extract({column}, '{NUMERIC_DATE}', {n})::INTEGER" for n in (1, 2))
    most_first, most_second, example = work.one(f"""
        SELECT max({first}), max({second}), min({column}) FILTER ({first} <> {second}) FROM ({table.sql})
        WHERE regexp_matches({column}, '{NUMERIC_DATE}')
    """)
    if most_first is None:
        return None
    if example and (most_first > 12) == (most_second > 12):
        raise CypError(
            f"{table.name}: {column} {example!r} may have the day or the month first. "
            "Give --date-order dmy or --date-order mdy."
        )
    return "dmy" if most_first > 12 else "mdy"
