"""SQL that turns a cell of any type into a value. Each gives NULL for what it cannot read."""

import re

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


def is_integer(kind: str) -> bool:
    return re.fullmatch(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(\d+,0\)", kind) is not None


def is_fraction(kind: str) -> bool:
    return not is_integer(kind) and re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", kind) is not None


def is_list(kind: str) -> bool:
    return kind.endswith("]")


def text(cell: str, kind: str, blank: str = "''") -> str:
    """Trimmed. A whole number is its digits, as in a request."""
    if is_integer(kind):
        return f"coalesce({cell}::VARCHAR, {blank})"
    if is_fraction(kind):
        # Past its precision a float has lost digits. The exponent marks it, as it does in a spreadsheet.
        exact = 2**24 if kind == "FLOAT" else 2**53
        return f"""CASE WHEN {cell} IS NULL OR isnan({cell}::DOUBLE) THEN {blank}
            WHEN abs({cell}) >= {exact} THEN printf('%E', {cell}::DOUBLE)
            WHEN {cell} = trunc({cell}) THEN {cell}::BIGINT::VARCHAR ELSE {cell}::VARCHAR END"""
    cell = f"{cell}::VARCHAR"
    return f"""CASE WHEN {is_plain(cell)} THEN {cell}
        WHEN trim({cell}) NOT IN ('', '--') THEN trim({cell}) ELSE {blank} END"""


def is_plain(cell: str) -> str:
    """trim() is slow, and these tests clear nearly every cell without it."""
    return f"{cell} >= '.' AND {cell} < '{NBSP}' AND NOT (suffix({cell}, ' ') OR suffix({cell}, '{NBSP}'))"


def is_untidy(cell: str) -> str:
    return f"{cell} IS DISTINCT FROM {text(cell, 'VARCHAR')}"


def is_filled(cell: str, kind: str) -> str:
    return f"{text(cell, kind)} <> ''" if kind == "VARCHAR" or is_fraction(kind) else f"{cell} IS NOT NULL"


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
        return f"CASE WHEN {cell} >= 0 AND {cell} < 1e15::BIGINT{whole} THEN {cell}::BIGINT END"
    cell = f"{cell}::VARCHAR"
    spellings = " ".join(
        f"WHEN regexp_full_match(trim({cell}), '{pattern}') THEN {value.format(cell)}"
        for pattern, value in COUNT_SPELLINGS.items()
    )
    return rf"CASE WHEN regexp_full_match({cell}, '\d{{1,15}}') THEN {cell}::BIGINT {spellings} END"


def fraction(cell: str) -> str:
    return f"TRY_CAST(replace({cell}::VARCHAR, ',', '.') AS DOUBLE)"


def items(cell: str, kind: str) -> tuple[str, str]:
    """The cell as a list, and the type of its items. Text may be a|b, JSON, or a list as Python prints it."""
    if is_list(kind):
        return f"coalesce({cell}, [])", kind[: kind.rindex("[")]
    if kind not in ("VARCHAR", "JSON"):
        return f"CASE WHEN {cell} IS NULL THEN [] ELSE [{cell}] END", kind
    split = f"""CASE WHEN {cell} IS NULL OR ({cell} < '.' AND trim({cell}) IN ('', '--')) THEN []
        WHEN NOT starts_with({cell}, '[') THEN string_split({cell}, '|')
        WHEN json_valid({cell}) THEN json_extract_string({cell}, '$[*]')
        ELSE TRY_CAST({cell} AS VARCHAR[]) END"""
    return split, "VARCHAR"


def json_text(cell: str, kind: str) -> str:
    nested = is_list(kind) or kind.startswith(("STRUCT", "MAP"))
    return f"to_json({cell})::VARCHAR" if nested else text(cell, kind, blank="NULL")
