# ruff: noqa: E501
"""SQL that turns a cell of any type into a value. Each gives NULL for what it cannot read."""

import re

EXACT_FLOAT = 2**53
GROUP_MARKS = r"[, ''’\x{a0}\x{202f}]"


def is_integer(kind: str) -> bool:
    return re.fullmatch(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(\d+,0\)", kind) is not None


def is_fraction(kind: str) -> bool:
    return not is_integer(kind) and re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", kind) is not None


def is_list(kind: str) -> bool:
    return kind.endswith("]")


def text(cell: str, kind: str) -> str:
    """Trimmed, and empty for a blank. A whole number is its digits, as in a request."""
    if is_integer(kind):
        return f"coalesce({cell}::VARCHAR, '')"
    if is_fraction(kind):
        # Past its precision a float has lost digits. The exponent marks it, as it does in a spreadsheet.
        return f"""CASE WHEN {cell} IS NULL OR isnan({cell}::DOUBLE) THEN ''
            WHEN abs({cell}) >= {2**24 if kind == "FLOAT" else EXACT_FLOAT} THEN printf('%E', {cell}::DOUBLE)
            WHEN {cell} = trunc({cell}) THEN {cell}::BIGINT::VARCHAR ELSE {cell}::VARCHAR END"""
    return f"coalesce(nullif(trim({cell}::VARCHAR), '--'), '')"


def is_rounded(identity: str) -> str:
    """An id that a spreadsheet or a float has turned into 1.23457E+18."""
    return rf"(contains({identity}, '+') AND regexp_full_match({identity}, '\d([.,]\d+)?[Ee]\+\d\d'))"


def count(cell: str, kind: str) -> str:
    if kind == "BOOLEAN":
        return f"{cell}::BIGINT"
    if is_integer(kind) or is_fraction(kind):
        whole = f" AND {cell} = trunc({cell})" if is_fraction(kind) else ""
        return f"CASE WHEN {cell} >= 0 AND {cell} < 1e15::BIGINT{whole} THEN {cell}::BIGINT END"
    cell = f"{cell}::VARCHAR"
    # 1.000 is left unread: it is one in London and a thousand in Berlin.
    return rf"""CASE WHEN regexp_full_match({cell}, '\d{{1,15}}') THEN {cell}::BIGINT
        WHEN regexp_full_match(trim({cell}), '[1-9]\d{{0,2}}({GROUP_MARKS}\d{{2,3}}){{0,3}}{GROUP_MARKS}\d{{3}}(\.0+)?')
            THEN regexp_replace({cell}, '\.0+|\D', '', 'g')::BIGINT
        WHEN regexp_full_match(trim({cell}), '[1-9]\d{{0,2}}((\.\d{{3}}){{2,4}}|(\.\d{{3}}){{1,4}},0+)')
            THEN regexp_replace({cell}, ',0+|\D', '', 'g')::BIGINT
        WHEN regexp_full_match(trim({cell}), '[1-9]\d{{0,2}}\.000') THEN NULL
        WHEN regexp_full_match(trim({cell}), '\+?\d{{1,15}}([.,]0*)?') THEN regexp_extract({cell}, '\d+')::BIGINT
        WHEN regexp_full_match(trim({cell}), '\d(\.\d+)?[Ee]\+?0?\d') AND TRY_CAST({cell} AS DOUBLE) % 1 = 0
            THEN {cell}::DOUBLE::BIGINT
        WHEN lower(trim({cell})) IN ('true', 't', 'yes', 'y') THEN 1
        WHEN lower(trim({cell})) IN ('false', 'f', 'no', 'n') THEN 0 END"""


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
    return f"to_json({cell})::VARCHAR" if nested else f"nullif({text(cell, kind)}, '')"
