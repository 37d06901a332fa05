# ruff: noqa: E501
"""Rows of either shape, parsed and checked, in one form."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from cyp_model.limits import MAX_DEPTH, MAX_ID_LENGTH, MAX_QUERY_LENGTH
from cyp_trainer.reading import times, values
from cyp_trainer.reading.columns import CONTEXT, DECISION, has_row_per_ad
from cyp_trainer.reading.faults import first_fault
from cyp_trainer.reading.tables import Table
from cyp_trainer.reading.workspace import Workspace

ROUNDED = "was rounded to a float; export ids as text"


@dataclass
class Rows:
    """Views named `per_ad` and `per_list`, where the files have such rows."""

    views: dict[str, str]  # by shape
    columns: set[str]  # those that any file has


def parse_tables(work: Workspace, tables: Iterable[Table], extras: Collection[str] = ()) -> Rows:
    parts: dict[str, list[str]] = {}
    columns: set[str] = set()
    for table in tables:
        shape = "per_ad" if has_row_per_ad(table.types) else "per_list"
        columns |= set(table.types)
        sql = parsed(work, table, extras)
        sources = parts.setdefault(shape, [])
        if table.staged is None:
            sources.append(sql)
            continue
        # Text is parsed once and kept. Parquet is quicker to read again.
        kept = f"FROM {shape}_text"
        work.run(
            f"INSERT INTO {shape}_text {sql}" if kept in sources else f"CREATE TABLE {shape}_text AS {sql}"
        )
        work.run(f"DROP TABLE {table.staged}")
        if kept not in sources:
            sources.append(kept)
    return Rows(
        {shape: " UNION ALL ".join(f"({sql})" for sql in sources) for shape, sources in parts.items()},
        columns,
    )


def parsed(work: Workspace, table: Table, extras: Collection[str]) -> str:
    """A column that the file lacks is blank. In the checks, `cell.x` is the cell and `x` its value."""
    types = table.types
    fields = {name: values.text(name, types[name]) if name in types else "''" for name in ("query", *CONTEXT)}
    checks = [
        (
            f"strlen(query) > {MAX_QUERY_LENGTH} AND length(query) > {MAX_QUERY_LENGTH}",
            f"query is over {MAX_QUERY_LENGTH} characters",
        )
    ]
    filled = {}

    fields["request_id"] = "NULL::VARCHAR"
    if kind := types.get("request_id"):
        whole = values.is_integer(kind)
        fields["request_id"] = "request_id" if whole else f"nullif({values.text('request_id', kind)}, '')"
        if not whole:
            checks.append((values.is_rounded("request_id"), f"request_id {ROUNDED}"))
    for name in ("time", *(["click_time"] if "click_time" in extras else [])):
        fields[name] = "NULL::BIGINT"
        if name in types:
            fields[name] = times.parse(name, types[name], times.date_order(work, table, name))
            filled[name] = _is_filled(name, types[name])
            checks.append((f"{name} IS NULL AND has_{name}", f"{name} is not a known spelling of a time"))
    fields["impressions"] = "1::BIGINT"
    if "impressions" in types:
        filled["impressions"] = _is_filled("impressions", types["impressions"])
        fields["impressions"] = (
            f"CASE WHEN {filled['impressions']} THEN {values.count('impressions', types['impressions'])} ELSE 1 END"
        )
        checks.append(
            ("impressions IS NULL", "impressions is not a whole number, or is ambiguous like 1.000")
        )
    if "propensity" in extras:
        fields["propensity"] = "NULL::DOUBLE"
        if "propensity" in types:
            fields["propensity"] = values.fraction("propensity")
            filled["propensity"] = _is_filled("propensity", types["propensity"])
            checks.append(
                (
                    "has_propensity AND NOT coalesce(propensity > 0 AND propensity <= 1 + 1e-9, false)",
                    "propensity is not above 0 and at most 1",
                )
            )
    for name in DECISION:
        if name in extras:
            fields[name] = values.json_text(name, types[name]) if name in types else "NULL::VARCHAR"

    shape_fields, shape_checks = _per_ad(types) if has_row_per_ad(types) else _per_list(types)
    fields |= shape_fields
    selected = [f"{sql} AS {name}" for name, sql in fields.items()] + [
        f"{sql} AS has_{name}" for name, sql in filled.items()
    ]
    return f"""
        SELECT {", ".join(fields)}, file, record, {first_fault(checks + shape_checks)} AS fault
        FROM (SELECT {", ".join(selected)}, file, record, fault FROM ({table.sql}))
    """


def _is_filled(cell: str, kind: str) -> str:
    return (
        f"{values.text(cell, kind)} <> ''"
        if kind == "VARCHAR" or values.is_fraction(kind)
        else f"{cell} IS NOT NULL"
    )


def _per_ad(types: dict[str, str]) -> tuple[dict[str, str], list[tuple[str, str]]]:
    fields = {
        "position": values.count("position", types["position"]),
        "ad_id": values.text("ad_id", types["ad_id"]),
        "clicks": values.count("clicks", types["clicks"]) if "clicks" in types else "0::BIGINT",
    }
    checks = [
        ("request_id IS NULL", "request_id is blank"),
        ("position IS NULL", "position is not a whole number"),
        (f"position > {MAX_DEPTH}", f"the list has over {MAX_DEPTH} ads"),
        ("ad_id = ''", "ad_id is blank"),
        (f"length(ad_id) > {MAX_ID_LENGTH}", f"an ad id is over {MAX_ID_LENGTH} characters"),
        (values.is_rounded("ad_id"), f"an ad id {ROUNDED}"),
        ("clicks IS NULL", "clicks is not a whole number, true or false"),
        ("impressions > 1", "a row per shown ad is one impression; for counts use a row per list"),
    ]
    return fields, checks


def _per_list(types: dict[str, str]) -> tuple[dict[str, str], list[tuple[str, str]]]:
    ads, kind = values.items("ads", types["ads"])
    fields = {"ads": f"list_transform({ads}, lambda ad: {values.text('ad', kind)})", "clicks": "[0::BIGINT]"}
    checks = [
        ("ads IS NULL", "ads is neither a|b nor an array"),
        (f"len(ads) > {MAX_DEPTH}", f"the list has over {MAX_DEPTH} ads"),
        ("list_contains(ads, '')", "an ad id is blank"),
        ("list_unique(ads) < len(ads)", "an ad is in the list twice"),
        (
            f"len(list_filter(ads, lambda ad: length(ad) > {MAX_ID_LENGTH})) > 0",
            f"an ad id is over {MAX_ID_LENGTH} characters",
        ),
        (f"len(list_filter(ads, lambda ad: {values.is_rounded('ad')})) > 0", f"an ad id {ROUNDED}"),
    ]
    if "clicks" in types:
        clicks, kind = values.items("clicks", types["clicks"])
        fields["clicks"] = f"list_transform({clicks}, lambda click: {values.count('click', kind)})"
        blank = "NOT has_impressions" if "impressions" in types else "true"
        checks += [
            (
                "clicks IS NULL OR list_count(clicks) < len(clicks)",
                "clicks is not a whole number, true or false",
            ),
            ("len(clicks) = 0 AND len(ads) > 0", "clicks is blank; write 0 for none"),
            ("len(clicks) NOT IN (1, len(ads))", "clicks has neither one total nor a count for each ad"),
            ("len(ads) = 0 AND clicks[1] > 0", "there are clicks but no ads"),
            (
                f"{blank} AND request_id IS NULL AND time IS NULL",
                "the row has no impressions, request_id or time",
            ),
        ]
    return fields, checks
