"""SQL that turns a cell of any type into a value. Each gives NULL for what it cannot read.

DuckDB may take a cast that is written twice out of its CASE, so a cast of a float is a TRY_CAST even there.
"""

import re

from cyp_model.times import DAY, HOUR

ROUNDED_ID = r"\d([.,]\d+)?[Ee]\+\d\d"
ROUNDED = "was rounded to a float; export ids as text"
NBSP = "\N{NO-BREAK SPACE}"
MARK = r"[, \x27’\x{a0}\x{202f}]"  # between groups of digits
COUNT_SPELLINGS = {
    r"[1-9]\d{0,2}\.000": "NULL",  # one in London, a thousand in Berlin
    r"\+?\d{1,15}(\.0*|,00?)?": r"regexp_extract({0}, '\d+')::BIGINT",
    rf"[1-9]\d{{0,2}}({MARK}\d{{2,3}}){{0,3}}{MARK}\d{{3}}(\.0+|,00?)?": (
        r"regexp_replace({0}, '\.0+|,00?\s*$|\D', '', 'g')::BIGINT"
    ),
    r"[1-9]\d{0,2}((\.\d{3}){2,4}|(\.\d{3}){1,4},0+)": r"regexp_replace({0}, ',0+|\D', '', 'g')::BIGINT",
    r"\d(\.\d+)?[Ee]\+?0?\d": "CASE WHEN {0}::DOUBLE % 1 = 0 THEN {0}::DOUBLE::BIGINT END",
    "(?i)true|t|yes|y": "1",
    "(?i)false|f|no|n": "0",
}
NO_PART_OF_AMOUNT = r"[\p{Sc}\p{Zs}\x27’]"  # currency signs, and the marks between groups of digits
AMOUNT_SPELLINGS = {
    r"-?\d+(\.\d*([Ee][+-]?\d\d?)?|,\d\d?)?": "{0}",
    r"-?\d+(,\d{3})+\.\d+": "replace({0}, ',', '')",
    r"-?\d+(\.\d{3})+,\d+": "replace({0}, '.', '')",
}

MICROSECONDS = 1_000_000
HOUR_MICROS = HOUR * MICROSECONDS
DAY_MICROS = DAY * MICROSECONDS
EARLIEST = 10**8  # epoch seconds: 1973
LATEST = 2**32  # 2106
ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?"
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


def is_integer(kind: str) -> bool:
    return re.fullmatch(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(\d+,0\)", kind) is not None


def is_fraction(kind: str) -> bool:
    return not is_integer(kind) and re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", kind) is not None


def is_text(kind: str) -> bool:
    return kind in ("VARCHAR", "JSON")


def is_list(kind: str) -> bool:
    return kind.endswith("]")


def is_nested(kind: str) -> bool:
    return is_list(kind) or kind.startswith(("STRUCT", "MAP"))


def text(cell: str, kind: str, blank: str = "''") -> str:
    """Trimmed. A whole number is its digits, as in a request."""
    if is_integer(kind):
        return f"coalesce({cell}::VARCHAR, {blank})"
    if is_fraction(kind):
        # Past its precision a float has lost digits. The exponent marks it, as it does in a spreadsheet.
        exact = 2**24 if kind == "FLOAT" else 2**53
        return f"""CASE WHEN {cell} IS NULL OR isnan({cell}::DOUBLE) THEN {blank}
            WHEN abs({cell}) >= {exact} THEN printf('%E', {cell}::DOUBLE)
            WHEN {cell} = trunc({cell}) THEN TRY_CAST({cell} AS BIGINT)::VARCHAR ELSE {cell}::VARCHAR END"""
    cell = f"{cell}::VARCHAR"
    return f"""CASE WHEN {is_plain(cell)} THEN {cell}
        WHEN trim({cell}) <> '' THEN trim({cell}) ELSE {blank} END"""


def is_plain(cell: str) -> str:
    """trim() is slow, and these tests clear nearly every cell without it."""
    return f"{cell} >= '.' AND {cell} < '{NBSP}' AND NOT (suffix({cell}, ' ') OR suffix({cell}, '{NBSP}'))"


def is_filled(cell: str, kind: str) -> str:
    """For a number or a time, which is blank as `--` in any format."""
    may_be_blank = kind == "VARCHAR" or is_fraction(kind)
    return f"{text(cell, kind)} NOT IN ('', '--')" if may_be_blank else f"{cell} IS NOT NULL"


def is_longer(cell: str, limit: int) -> str:
    """Bytes are quicker to count than characters."""
    return f"CASE WHEN strlen({cell}) > {limit} THEN length({cell}) > {limit} END"


def is_rounded(identity: str) -> str:
    """An id that a spreadsheet or a float has turned into 1.23457E+18."""
    return f"CASE WHEN contains({identity}, '+') THEN regexp_full_match({identity}, '{ROUNDED_ID}') END"


def count(cell: str, kind: str) -> str:
    if kind == "BOOLEAN":
        return f"{cell}::BIGINT"
    if is_integer(kind) or is_fraction(kind):
        whole = f" AND {cell} = trunc({cell})" if is_fraction(kind) else ""
        return f"CASE WHEN {cell} >= 0 AND {cell} < 1e15::BIGINT{whole} THEN TRY_CAST({cell} AS BIGINT) END"
    cell = f"{cell}::VARCHAR"
    spelled = _by_spelling(f"trim({cell})", COUNT_SPELLINGS)
    return rf"CASE WHEN regexp_full_match({cell}, '\d{{1,15}}') THEN {cell}::BIGINT ELSE {spelled} END"


def _by_spelling(cell: str, spellings: dict[str, str]) -> str:
    """`spellings` has, by pattern, SQL for the value of a cell that matches it, with {0} for the cell."""
    cases = [
        f"WHEN regexp_full_match({cell}, '{key}') THEN {sql.format(cell)}" for key, sql in spellings.items()
    ]
    return f"CASE {' '.join(cases)} END"


def fraction(cell: str) -> str:
    return f"TRY_CAST(replace({cell}::VARCHAR, ',', '.') AS DOUBLE)"


def amount(cell: str, kind: str) -> str:
    """Money. 1,234 is not read, because its comma may mark decimals or thousands."""
    if is_integer(kind) or is_fraction(kind):
        return f"if(isfinite({cell}::DOUBLE), {cell}::DOUBLE, NULL)"
    cell = f"regexp_replace({cell}::VARCHAR, '{NO_PART_OF_AMOUNT}', '', 'g')"
    return fraction(_by_spelling(cell, AMOUNT_SPELLINGS))


def written(cell: str, kind: str) -> str:
    """As a text file would have it, with a list as JSON."""
    if kind.endswith("[]") and not is_nested(kind[:-2]):
        return f"to_json({cell}::VARCHAR[])::VARCHAR"  # JSON would add digits to a 32-bit float.
    return f"to_json({cell})::VARCHAR" if is_nested(kind) else f"{cell}::VARCHAR"


def items(cell: str, kind: str) -> tuple[str, str]:
    """The cell as a list, and the type of its items. Text may be a|b, JSON, or a list as Python prints it."""
    if is_list(kind):
        return f"coalesce({cell}, [])", kind[: kind.rindex("[")]
    if not is_text(kind):
        return f"CASE WHEN {cell} IS NULL THEN [] ELSE [{cell}] END", kind
    split = f"""CASE WHEN {cell} IS NULL OR ({cell} < '.' AND trim({cell}) IN ('', '--')) THEN []
        WHEN NOT starts_with({cell}, '[') THEN string_split({cell}, '|')
        WHEN json_valid({cell}) THEN json_extract_string({cell}, '$[*]')
        ELSE TRY_CAST({cell} AS VARCHAR[]) END"""
    return split, "VARCHAR"


def json_text(cell: str, kind: str) -> str:
    return f"to_json({cell})::VARCHAR" if is_nested(kind) else text(cell, kind, blank="NULL")


def time(cell: str, kind: str, order: str | None = None) -> str:
    """Epoch microseconds. `order` is "dmy" or "mdy", for dates such as 01/02/2024."""
    if kind.startswith(("TIMESTAMP", "DATE")):
        return f"epoch_us({cell})"
    if is_integer(kind) or is_fraction(kind):
        return _numeric_time(f"{cell}::DOUBLE")
    cell = f"{cell}::VARCHAR"
    # A cast to TIMESTAMP is the quicker one, but it throws an offset away.
    return rf"""CASE
        WHEN regexp_full_match({cell}, '{ISO}(Z|\+00:00)?') THEN epoch_us(TRY_CAST({cell} AS TIMESTAMP))
        WHEN regexp_full_match({cell}, '{ISO}[+-]\d\d:?\d\d') THEN epoch_us(TRY_CAST({cell} AS TIMESTAMPTZ))
        WHEN regexp_full_match({cell}, ' *\d+(\.\d+)? *') THEN {_numeric_time(f"TRY_CAST({cell} AS DOUBLE)")}
        WHEN {cell} <> '' THEN {_spelled_time(f"trim({cell})", order)} END"""


def is_plausible(moment: str) -> str:
    """A small number is a counter, and would be misread as 1970."""
    return f"coalesce({moment} BETWEEN {EARLIEST * MICROSECONDS} AND {LATEST * MICROSECONDS}, false)"


def is_unset_clock(cell: str) -> str:
    """An ISO date such as 1970-01-01 or 0001-01-01. The service logs whatever date a client sends."""
    is_iso = f"regexp_matches({cell}, '^{ISO}')"
    return f"CASE WHEN {cell} >= '1974' AND {cell} < '2106' THEN false ELSE coalesce({is_iso}, false) END"


def _numeric_time(number: str) -> str:
    """20240131, 202401312359, 20240131235959 and Excel's 45322.5 are dates. Else size tells the unit."""
    return f"""CASE WHEN {number} BETWEEN 36526 AND 73050
            THEN TRY_CAST(({number} - 25569) * {DAY} AS BIGINT) * {MICROSECONDS}
        WHEN {number} BETWEEN 19700101 AND 21000101 OR {number} BETWEEN 1.97e11 AND 2.1e11
                OR {number} BETWEEN 1.97e13 AND 2.1e13
            THEN epoch_us(try_strptime(rpad(TRY_CAST({number} AS BIGINT)::VARCHAR, 14, '0'), '%Y%m%d%H%M%S'))
        ELSE TRY_CAST({number} * CASE WHEN {number} < 1e11 THEN 1e6 WHEN {number} < 1e14 THEN 1e3
            WHEN {number} < 1e17 THEN 1 ELSE 1e-3 END AS BIGINT) END"""


def _spelled_time(cell: str, order: str | None) -> str:
    """dateutil is some 15 times slower, and makes up the parts that a cell lacks."""
    for pattern, replacement in TIDYING.items():
        cell = f"regexp_replace({cell}, '{pattern}', '{replacement}', 'g')"
    parts = f"regexp_extract({cell}, '{PARTS}', ['day', 'clock', 'half', 'zone'])"
    day = f"strftime(try_strptime(part.day, {[*ORDERED_DATES[order], *DATES, *NAMED_DATES]}), '%Y-%m-%d ')"
    clock = "TRY_CAST(coalesce(nullif(part.clock, ''), '0:00') AS TIME)"
    half_days = f"if(part.half = '', 0, (upper(part.half) = 'PM')::INTEGER - hour({clock}) // 12)"
    zone = "coalesce(nullif(part.zone, ''), '+00')"
    as_written = f"epoch_us(TRY_CAST({day} || {clock} || {zone} AS TIMESTAMPTZ))"
    moment = f"{as_written} + ({half_days}) * {DAY_MICROS // 2}"
    return f"list_transform([{parts}], lambda part: {moment})[1]"
