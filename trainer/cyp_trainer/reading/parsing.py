"""One table's cells as values, with the first fault of each row."""

from collections.abc import Collection
from dataclasses import dataclass, field

from cyp_model.limits import MAX_DEPTH, MAX_ID_LENGTH, MAX_QUERY_LENGTH
from cyp_trainer.reading import times, values
from cyp_trainer.reading.columns import DECISION, SETTING, has_row_per_ad
from cyp_trainer.reading.faults import Checks, first_fault
from cyp_trainer.reading.sources import Table
from cyp_trainer.reading.workspace import Workspace

NOT_A_COUNT = "is not a whole number, or is ambiguous as 1.000 is"
TOO_DEEP = f"the list has over {MAX_DEPTH} ads"


@dataclass
class Parser:
    """`fields` and `flags` are SQL on the cells. `checks` are SQL on the fields and flags."""

    work: Workspace
    table: Table
    fields: dict[str, str] = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)
    checks: Checks = field(default_factory=list)

    @property
    def types(self) -> dict[str, str]:
        return self.table.types

    def text(self, name: str, checks: Checks, blank: str = "''") -> None:
        if name not in self.types:
            self.fields[name] = f"{blank}::VARCHAR"
        elif not self.table.staged and self.types[name] == "VARCHAR" and self._is_clean(name, checks):
            self.fields[name] = name
        else:
            self.fields[name] = values.text(name, self.types[name], blank)
            self.checks += checks

    def _is_clean(self, name: str, checks: Checks) -> bool:
        """Parquet is read several times. One look at a column spares tidying and checking it each time."""
        cells = f"({self.table.sql})"
        if name == "request_id":
            return is_clean(self.work, cells, f"{name} IS NULL OR NOT ({values.is_plain(name)})", checks)
        distinct = self.work.new_name("distinct")
        self.work.run(f"CREATE TABLE {distinct} AS SELECT DISTINCT {name} FROM {cells}")
        if is_clean(self.work, distinct, values.is_untidy(name), checks):
            self.table.distinct[name] = distinct
        return name in self.table.distinct

    def flag(self, name: str) -> str:
        """Whether the row has anything in the column."""
        filled = values.is_filled(name, self.types[name]) if name in self.types else "false"
        self.flags[f"has_{name}"] = filled
        return f"has_{name}"


def parse(work: Workspace, table: Table, extras: Collection[str]) -> str:
    """A column that the file lacks is blank. `extras` are read only for those who ask."""
    parser = Parser(work, table)
    _setting(parser)
    for name in ("time", "click_time") if "click_time" in extras else ("time",):
        _time(parser, name, times.date_order(work, table, name) if name in table.types else None)
    _impressions(parser)
    if "propensity" in extras:
        _decision(parser)
    (_per_ad if has_row_per_ad(table.types) else _per_list)(parser)
    computed = ", ".join(f"{sql} AS {name}" for name, sql in (parser.fields | parser.flags).items())
    return f"""
        SELECT {", ".join(parser.fields)}, file, record, {first_fault(parser.checks)} AS fault
        FROM (SELECT {computed}, file, record, fault FROM ({table.sql}))
    """


def _setting(parser: Parser) -> None:
    for name in SETTING:
        parser.text(name, text_checks(name))
    needed = [("request_id IS NULL", "request_id is blank")] if has_row_per_ad(parser.types) else []
    if values.is_integer(parser.types.get("request_id", "")):
        parser.fields["request_id"] = "request_id"  # Numbers are quicker to group by than their digits.
        parser.checks += needed
    else:
        rounded = (values.is_rounded("request_id"), f"request_id {values.ROUNDED}")
        parser.text("request_id", [*needed, rounded], blank="NULL")


def _time(parser: Parser, name: str, order: str | None) -> None:
    kind = parser.types.get(name)
    parser.fields[name] = times.parse(name, kind, order) if kind else "NULL::BIGINT"
    unread = f"{parser.flag(name)} AND NOT {times.is_plausible(name)}"
    parser.checks.append((unread, f"{name} is not a known spelling of a time, such as 2024-01-31T18:00:00Z"))


def _impressions(parser: Parser) -> None:
    parser.fields["impressions"] = "1::BIGINT"
    if kind := parser.types.get("impressions"):
        filled, count = values.is_filled("impressions", kind), values.count("impressions", kind)
        parser.fields["impressions"] = f"CASE WHEN {filled} THEN {count} ELSE 1 END"
        parser.checks.append(("impressions IS NULL", f"impressions {NOT_A_COUNT}"))


def _decision(parser: Parser) -> None:
    types = parser.types
    parser.fields["propensity"] = values.fraction("propensity") if "propensity" in types else "NULL::DOUBLE"
    unread = f"{parser.flag('propensity')} AND NOT coalesce(propensity > 0 AND propensity < 1 + 1e-6, false)"
    parser.checks.append((unread, "propensity is not a number above 0 and at most 1"))
    for name in DECISION:
        parser.fields[name] = values.json_text(name, types[name]) if name in types else "NULL::VARCHAR"


def _per_ad(parser: Parser) -> None:
    types = parser.types
    parser.text("ad_id", text_checks("ad_id"))
    parser.fields |= {
        "position": values.count("position", types["position"]),
        "clicks": values.count("clicks", types["clicks"]) if "clicks" in types else "0::BIGINT",
    }
    parser.checks += [
        ("position IS NULL", "position is not a whole number"),
        (f"position > {MAX_DEPTH}", TOO_DEEP),
        ("clicks IS NULL", "clicks is not a whole number, true or false"),
        ("impressions > 1", "a row per shown ad is one impression; for counts, write a row per list"),
    ]


def _per_list(parser: Parser) -> None:
    ads, kind = values.items("ads", parser.types["ads"])
    parser.fields["ads"] = f"list_transform({ads}, lambda ad: {values.text('ad', kind)})"
    parser.checks += [
        ("ads IS NULL", "ads is neither a1|a2 nor an array"),
        (f"len(ads) > {MAX_DEPTH}", TOO_DEEP),
        *((f"len(list_filter(ads, lambda ad_id: {test})) > 0", why) for test, why in text_checks("ad_id")),
        ("list_unique(ads) < len(ads)", "an ad is in the list twice"),
    ]
    if "clicks" not in parser.types:
        parser.fields["clicks"] = "[0::BIGINT]"
        return
    clicks, kind = values.items("clicks", parser.types["clicks"])
    parser.fields["clicks"] = f"list_transform({clicks}, lambda click: {values.count('click', kind)})"
    uncounted = f"NOT {parser.flag('impressions')} AND request_id IS NULL"
    parser.checks += [
        ("clicks IS NULL OR list_count(clicks) < len(clicks)", f"clicks {NOT_A_COUNT}"),
        ("len(clicks) = 0 AND len(ads) > 0", "clicks is blank; write 0 for none"),
        ("len(clicks) NOT IN (1, len(ads))", "clicks is neither one total nor a count for each ad"),
        ("len(ads) = 0 AND clicks[1] > 0", "there are clicks but no ads"),
        (f"{uncounted} AND time IS NULL", "the row has no impressions, request_id or time"),
    ]
    if "impressions" in parser.types:
        is_a_days_count = f"(time % {times.DAY} = 0 OR list_max(clicks) > len(ads))"
        parser.checks.append((f"{uncounted} AND {is_a_days_count}", "impressions is blank"))


def text_checks(name: str) -> Checks:
    limit = MAX_QUERY_LENGTH if name == "query" else MAX_ID_LENGTH
    if name != "ad_id":
        return [(values.is_longer(name, limit), f"{name} is over {limit} characters")]
    return [
        ("ad_id = ''", "an ad id is blank"),
        (values.is_longer(name, limit), f"an ad id is over {limit} characters"),
        (values.is_rounded(name), f"an ad id {values.ROUNDED}"),
    ]


def is_clean(work: Workspace, cells: str, untidy: str, checks: Checks) -> bool:
    flaws = " OR ".join([untidy, *(condition for condition, _ in checks)])
    return not work.run(f"SELECT 1 FROM {cells} WHERE {flaws} LIMIT 1").fetchall()
