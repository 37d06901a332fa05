"""One table's cells as values, with the first fault of each row."""

from collections.abc import Collection
from dataclasses import dataclass, field

from cyp_model.errors import CypError
from cyp_model.limits import MAX_ID_LENGTH, MAX_QUERY_LENGTH
from cyp_model.schema import Column
from cyp_model.schema.kinds import LARGEST_NUMBER, Encoding
from cyp_trainer.reading import values
from cyp_trainer.reading.bad_rows import Checks, first_fault
from cyp_trainer.reading.columns import DECISION, has_row_per_ad
from cyp_trainer.reading.formats import Cells
from cyp_trainer.reading.workspace import Workspace, identifier, identifiers

NOT_A_COUNT = "is not a whole number, or is ambiguous as 1.000 is"
NUMERIC_DATE = r"^ *(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b"
# Whether a cell of `ads` may be blank or an array, or hold an id that is padded, rounded or too long.
NEEDS_CARE = f"""coalesce(ads, '') = '' OR prefix(ads, '[') OR contains(ads, ' ') OR contains(ads, '+')
    OR strlen(ads) > least(length(ads), {MAX_ID_LENGTH})"""
JOINED_IDS = r"[^\s,;]+([,;] ?[^\s,;]+)+|\S*\d\S*( \S*\d\S*)+"
BLANK_AD_ID = "an ad id is blank"
AD_ID_CHECKS = [
    ("coalesce(ad_id, '') = ''", BLANK_AD_ID),
    (values.is_longer("ad_id", MAX_ID_LENGTH), f"an ad id is over {MAX_ID_LENGTH} characters"),
]
ROUNDED_AD_ID = (values.is_rounded("ad_id"), f"an ad id {values.ROUNDED}")


@dataclass
class Parser:
    """Gathers SQL. Flags read the cells, fields also the flags, and checks flags and fields."""

    work: Workspace
    cells: Cells
    flags: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    checks: Checks = field(default_factory=list)

    @property
    def types(self) -> dict[str, str]:
        return self.cells.types

    def flag(self, name: str, condition: str) -> str:
        """Returns the flag's name in SQL. The question mark keeps it apart from a schema's columns."""
        quoted = identifier(f"{name}?")
        self.flags[quoted] = condition
        return quoted

    def filled(self, name: str) -> str:
        """A flag for whether the row has anything in the column."""
        return self.flag(name, values.is_filled(name, self.types[name]) if name in self.types else "false")

    def text(self, name: str, checks: Checks, blank: str = "''") -> None:
        cell = identifier(name)
        if name not in self.types:
            self.fields[name] = f"{blank}::VARCHAR"
        elif not self.cells.staged and self.types[name] == "VARCHAR" and self._is_clean(name, checks):
            self.fields[name] = cell
        else:
            self.fields[name] = values.text(cell, self.types[name], blank)
            self.checks += checks

    def _is_clean(self, name: str, checks: Checks) -> bool:
        """Parquet is read several times. One look at a column spares tidying and checking it each time."""
        cell = identifier(name)
        source = f"({self.cells.sql})"
        is_untidy = f"{cell} IS NULL OR NOT ({values.is_plain(cell)})"
        if name != "request_id":  # The other columns repeat their values.
            source = self.work.new_name("distinct")
            self.work.run(f"CREATE TABLE {source} AS SELECT DISTINCT {cell} FROM ({self.cells.sql})")
            is_untidy = f"{cell} IS DISTINCT FROM {values.text(cell, 'VARCHAR')}"
        flaws = " OR ".join([is_untidy, *(condition for condition, _ in checks)])
        if self.work.has_rows(f"FROM {source} WHERE {flaws}"):
            return False
        self.cells.distinct[name] = source
        return True

    def sql(self) -> str:
        flags = [f"{condition} AS {name}" for name, condition in self.flags.items()]
        fields = [f"{value} AS {identifier(name)}" for name, value in self.fields.items()]
        return f"""
            SELECT {identifiers(self.fields)}, file, record, {first_fault(self.checks)} AS fault FROM (
                SELECT {", ".join([*fields, *self.flags])}, file, record, fault
                FROM (SELECT {", ".join(["*", *flags])} FROM ({self.cells.sql})))
        """


def parse_log(work: Workspace, cells: Cells, extras: Collection[str] = ()) -> str:
    """SQL for the rows of a log or of lists to score, with file, record and fault.

    A column that the file lacks is blank. `extras` are read only for those who ask.
    """
    parser = Parser(work, cells)
    parser.text("query", [_length_check("query", MAX_QUERY_LENGTH)])
    for column in work.options.schema.at("request"):
        parser.text(column.name, _column_checks(column))
    _request_id(parser)
    _time(parser, "time")
    if "click_time" in extras:
        _time(parser, "click_time")
    _impressions(parser)
    if "propensity" in extras:
        _decision(parser)
    if has_row_per_ad(cells.types):
        _shown_ad(parser)
    else:
        _ads(parser)
        _clicks_by_list(parser)
    return parser.sql()


def parse_ads(work: Workspace, cells: Cells) -> str:
    """SQL for the rows of an ads file, with file, record and fault. A blank or absent column is NULL."""
    parser = Parser(work, cells)
    parser.text("ad_id", [*AD_ID_CHECKS, ROUNDED_AD_ID])
    for column in work.options.schema.at("ad"):
        parser.fields[column.name] = "NULL::VARCHAR"
        if column.name in cells.types:
            cell = identifier(column.name)
            parser.fields[column.name] = values.text(cell, cells.types[column.name], blank="NULL")
            parser.checks += _column_checks(column)
            if column.is_label and column.encoding != Encoding.NUMBER:
                parser.checks.append((values.is_rounded(cell), f"{column.name} {values.ROUNDED}"))
    return parser.sql()


def _column_checks(column: Column) -> Checks:
    checks = [_length_check(column.name, column.max_length)]
    if column.encoding == Encoding.NUMBER:
        cell = identifier(column.name)
        number = f"TRY_CAST({cell} AS DOUBLE)"
        is_number = f"coalesce(isnan({number}) OR abs({number}) <= {LARGEST_NUMBER}, false)"
        checks.append((f"{cell} <> '' AND NOT {is_number}", f"{column.name} is not a number"))
    return checks


def _length_check(name: str, limit: int) -> tuple[str, str]:
    return values.is_longer(identifier(name), limit), f"{name} is over {limit} characters"


def _request_id(parser: Parser) -> None:
    kind = parser.types.get("request_id", "")
    checks = [("request_id IS NULL", "request_id is blank")] if has_row_per_ad(parser.types) else []
    if parser.cells.is_spreadsheet or values.is_fraction(kind):
        checks.append((values.is_rounded("request_id"), f"request_id {values.ROUNDED}"))
    if values.is_integer(kind):
        parser.fields["request_id"] = "request_id"  # Numbers are quicker to group by than their digits.
        parser.checks += checks
    else:
        parser.text("request_id", checks, blank="NULL")


def _time(parser: Parser, name: str) -> None:
    kind = parser.types.get(name)
    if kind is None:
        parser.fields[name] = "NULL::BIGINT"
        return
    is_unset = parser.flag(f"{name} is unset", values.is_unset_clock(name) if kind == "VARCHAR" else "false")
    parser.fields[name] = f"if({is_unset}, NULL, {values.time(name, kind, _date_order(parser, name))})"
    unread = f"{parser.filled(name)} AND NOT {is_unset} AND NOT {values.is_plausible(name)}"
    parser.checks.append((unread, f"{name} is not a known spelling of a time, such as 2024-01-31T18:00:00Z"))


def _date_order(parser: Parser, name: str) -> str | None:
    """Whether 01/02/2024 has the day or the month first. A number past 12 in the column settles it."""
    if parser.work.options.date_order or parser.types[name] != "VARCHAR":
        return parser.work.options.date_order
    first = f"regexp_extract({name}, '{NUMERIC_DATE}', 1)::INTEGER"
    second = f"regexp_extract({name}, '{NUMERIC_DATE}', 2)::INTEGER"
    most_first, most_second, example = parser.work.one(f"""
        SELECT max({first}), max({second}), min({name}) FILTER ({first} <> {second}) FROM ({parser.cells.sql})
        WHERE regexp_matches({name}, '{NUMERIC_DATE}')
    """)
    if most_first is None:
        return None
    if example and (most_first > 12) == (most_second > 12):
        raise CypError(
            f"{parser.cells.name}: {name} {example!r} may have the day or the month first. "
            "Give --date-order dmy or --date-order mdy."
        )
    return "dmy" if most_first > 12 else "mdy"


def _impressions(parser: Parser) -> None:
    parser.fields["impressions"] = "1::BIGINT"
    if "impressions" in parser.types:
        count = values.count("impressions", parser.types["impressions"])
        parser.fields["impressions"] = f"if({parser.filled('impressions')}, {count}, 1)"
        parser.checks.append(("impressions IS NULL", f"impressions {NOT_A_COUNT}"))


def _decision(parser: Parser) -> None:
    types = parser.types
    parser.fields["propensity"] = values.fraction("propensity") if "propensity" in types else "NULL::DOUBLE"
    is_chance = "coalesce(propensity > 0 AND propensity < 1 + 1e-6, false)"
    unread = f"{parser.filled('propensity')} AND NOT {is_chance}"
    parser.checks.append((unread, "propensity is not a number above 0 and at most 1"))
    for name in DECISION:
        parser.fields[name] = values.json_text(name, types[name]) if name in types else "NULL::VARCHAR"


def _depth_check(parser: Parser, depth: str) -> tuple[str, str]:
    limit = parser.work.options.max_depth
    return f"{depth} > {limit}", f"the list has over {limit} ads"


def _shown_ad(parser: Parser) -> None:
    types = parser.types
    parser.text("ad_id", [*AD_ID_CHECKS, ROUNDED_AD_ID])
    parser.fields["position"] = values.count("position", types["position"])
    parser.fields["clicks"] = values.count("clicks", types["clicks"]) if "clicks" in types else "0::BIGINT"
    parser.checks += [
        ("position IS NULL", "position is not a whole number"),
        _depth_check(parser, "position"),
        ("clicks IS NULL", "clicks is not a whole number, true or false"),
        ("impressions > 1", "a row per shown ad is one impression; for counts, write a row per list"),
    ]


def _ads(parser: Parser) -> None:
    kind = parser.types["ads"]
    if values.is_text(kind):
        _refuse_other_separators(parser)
    if kind == "VARCHAR" and not parser.work.has_rows(f"FROM ({parser.cells.sql}) WHERE {NEEDS_CARE}"):
        parser.fields["ads"] = "string_split(ads, '|')"
        parser.checks.append(("list_contains(ads, '')", BLANK_AD_ID))
    else:
        _ads_one_by_one(parser, kind)
    # This is several times quicker than list_unique().
    twice = " ".join(
        f"WHEN len(ads) < {n} THEN false WHEN list_position(ads, ads[{n}]) < {n} THEN true"
        for n in range(1, parser.work.options.max_depth + 1)
    )
    parser.checks += [_depth_check(parser, "len(ads)"), (f"CASE {twice} END", "an ad is in the list twice")]


def _ads_one_by_one(parser: Parser, kind: str) -> None:
    """The strings of an array are taken exactly as they are, which is how the service takes and logs them."""
    items, item_kind = values.items("ads", kind)
    is_array = "starts_with(ads, '[')" if values.is_text(kind) else str(item_kind == "VARCHAR")
    is_exact = parser.flag("exact ids", is_array)
    tidied = f"list_transform({items}, lambda ad: {values.text('ad', item_kind)})"
    parser.fields["ads"] = f"if({is_exact}, {items}::VARCHAR[], {tidied})"
    parser.checks.append(("ads IS NULL", "ads is neither a1|a2 nor an array"))
    is_rounded, cause = ROUNDED_AD_ID
    for condition, why in [*AD_ID_CHECKS, (f"NOT {is_exact} AND {is_rounded}", cause)]:
        parser.checks.append((f"len(list_filter(ads, lambda ad_id: {condition})) > 0", why))


def _refuse_other_separators(parser: Parser) -> None:
    """Each list would otherwise be learned as one ad with an odd id."""
    work = parser.work
    lists = f"(SELECT ads FROM ({parser.cells.sql}))"
    if work.options.trust_log or "clicks" not in parser.types:
        return
    if work.has_rows(f"FROM {lists} WHERE contains(ads, '|') OR starts_with(ads, '[')"):
        return
    is_joined = f"regexp_full_match(ads, '{JOINED_IDS}')"
    ids, joined, example = work.one(f"""
        SELECT count(*), count_if({is_joined}), min(ads) FILTER ({is_joined})
        FROM (SELECT DISTINCT ads FROM {lists})
    """)
    if example and joined > max(ids / 4, 1):
        raise CypError(
            f"{parser.cells.name}: no list has two ads, but ids such as {example!r} look like lists. "
            "Separate ads and their clicks with |. If these are single ids, pass --trust-log."
        )


def _clicks_by_list(parser: Parser) -> None:
    if "clicks" not in parser.types:
        parser.fields["clicks"] = "[0::BIGINT]"
        return
    clicks, kind = values.items("clicks", parser.types["clicks"])
    parser.fields["clicks"] = f"list_transform({clicks}, lambda click: {values.count('click', kind)})"
    uncounted = f"NOT {parser.filled('impressions')} AND request_id IS NULL"
    parser.checks += [
        ("clicks IS NULL OR list_count(clicks) < len(clicks)", f"clicks {NOT_A_COUNT}"),
        ("len(clicks) = 0 AND len(ads) > 0", "clicks is blank; write 0 for none"),
        ("len(clicks) NOT IN (1, len(ads))", "clicks is neither one total nor a count for each ad"),
        ("len(ads) = 0 AND clicks[1] > 0", "there are clicks but no ads"),
        (f"{uncounted} AND NOT {parser.filled('time')}", "the row has no impressions, request_id or time"),
    ]
    if "impressions" in parser.types:
        is_a_days_count = f"(time % {values.DAY} = 0 OR list_max(clicks) > len(ads))"
        parser.checks.append((f"{uncounted} AND {is_a_days_count}", "impressions is blank"))
