"""One table's cells as values, with the first fault of each row."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from cyp_model.errors import CypError
from cyp_model.limits import MAX_ID_LENGTH, MAX_POSITION, MAX_QUERY_LENGTH
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_model.schema.kinds import MISSING_SPELLINGS
from cyp_trainer.reading import values
from cyp_trainer.reading.bad_rows import Checks, first_fault
from cyp_trainer.reading.cells.formats import Cells
from cyp_trainer.reading.columns import shape_of
from cyp_trainer.reading.names import DECISION, SNAPSHOT_DATE
from cyp_trainer.reading.workspace import Workspace, identifier, identifiers, literal

NOT_A_COUNT = "is not a whole number, or is ambiguous as 1.000 is"
NUMERIC_DATE = r"^ *(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b"
# Whether a cell of `ads` may be blank or an array, or hold an id that is padded, rounded or too long.
NEEDS_CARE = f"""coalesce(ads, '') = '' OR prefix(ads, '[') OR contains(ads, ' ') OR contains(ads, '+')
    OR strlen(ads) > least(length(ads), {MAX_ID_LENGTH})"""
JOINED_IDS = r"[^\s,;]+([,;] ?[^\s,;]+)+|\S*\d\S*( \S*\d\S*)+"
JOINED_CLICKS = r"^\d+[ ,;/:]+\d"
BLANK_AD_ID = "an ad id is blank"
AD_ID_CHECKS = [
    ("coalesce(ad_id, '') = ''", BLANK_AD_ID),
    (values.is_longer("ad_id", MAX_ID_LENGTH), f"an ad id is over {MAX_ID_LENGTH} characters"),
]
FEW_ADS = 8  # Up to here, looking for each ad is several times quicker than list_unique().
ID_SEPARATOR = "\x1f"  # between the request and the ad, in the id of a lone ad's impression
ROUNDED_AD_ID = (values.is_rounded("ad_id"), f"an ad id {values.ROUNDED}")
ROUNDED_REQUEST_ID = (values.is_rounded("request_id"), f"request_id {values.ROUNDED}")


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

    @property
    def shape(self) -> str:
        return shape_of(self.types)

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

    def feature(self, name: str) -> None:
        """As it is written, because only the whole log shows its kind. Floats are spared becoming text."""
        kind = self.types.get(name)
        cell = identifier(name)
        if kind is None:
            self.fields[name] = "NULL::VARCHAR"
        elif kind == "DOUBLE" and self.shape == "per_ad" and not self.cells.staged:
            self.fields[name] = cell
        else:
            self.fields[name] = values.written(cell, kind)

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
    for column in DEFAULT_SCHEMA.at("request"):
        parser.text(column.name, [_length_check(column.name, column.max_length)])
    for name in work.options.logged_features:
        parser.feature(name)
    _request_id(parser)
    parse_time(parser, "time")
    if "click_time" in extras:
        parse_time(parser, "click_time")
    _impressions(parser)
    if "propensity" in extras:
        _decision(parser)
    if parser.shape == "per_ad":
        _shown_ad(parser)
    else:
        _list(parser)
    if "conversions" in cells.types:
        _conversions(parser)
    return parser.sql()


def parse_ads(work: Workspace, cells: Cells) -> str:
    """SQL for the rows of an ads file, with file, record and fault. A blank or absent column is NULL."""
    parser = Parser(work, cells)
    parser.text("ad_id", [*AD_ID_CHECKS, ROUNDED_AD_ID])
    for column in DEFAULT_SCHEMA.at("ad"):
        parser.fields[column.name] = "NULL::VARCHAR"
        if column.name in cells.types:
            cell = identifier(column.name)
            parser.fields[column.name] = values.text(cell, cells.types[column.name], blank="NULL")
            parser.checks.append(_length_check(column.name, column.max_length))
            if column.is_label:
                parser.checks.append((values.is_rounded(cell), f"{column.name} {values.ROUNDED}"))
    for own in work.options.own_columns:
        parser.feature(own.name)
    if SNAPSHOT_DATE in cells.types:
        parse_time(parser, SNAPSHOT_DATE)
        parser.checks.append((f"{SNAPSHOT_DATE} IS NULL", f"{SNAPSHOT_DATE} is blank"))
    return parser.sql()


def _length_check(name: str, limit: int) -> tuple[str, str]:
    return values.is_longer(identifier(name), limit), f"{name} is over {limit} characters"


def _request_id(parser: Parser) -> None:
    kind = parser.types.get("request_id", "")
    checks = [("request_id IS NULL", "request_id is blank")] if parser.shape == "per_ad" else []
    if parser.cells.is_spreadsheet or values.is_fraction(kind):
        checks.append(ROUNDED_REQUEST_ID)
    if parser.shape == "lone_ad" and kind and "clicks" in parser.types:
        # With no positions the request's list is unknown, but a click's row still joins its ad's.
        request = values.text("request_id", kind, blank="NULL")
        ad = values.text("ad_id", parser.types["ad_id"])
        parser.fields["request_id"] = f"{request} || '{ID_SEPARATOR}' || {ad}"
    elif values.is_integer(kind):
        parser.fields["request_id"] = "request_id"  # Numbers are quicker to group by than their digits.
        parser.checks += checks
    else:
        parser.text("request_id", checks, blank="NULL")


def parse_time(parser: Parser, name: str) -> None:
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


def _shown_ad(parser: Parser) -> None:
    types = parser.types
    parser.text("ad_id", [*AD_ID_CHECKS, ROUNDED_AD_ID])
    parser.fields["position"] = values.count("position", types["position"])
    parser.fields["clicks"] = values.count("clicks", types["clicks"]) if "clicks" in types else "0::BIGINT"
    parser.checks += [
        ("position IS NULL", "position is not a whole number"),
        (f"position > {MAX_POSITION}", f"a position is over {MAX_POSITION:,}"),
        ("clicks IS NULL", "clicks is not a whole number, true or false"),
        ("impressions > 1", "a row per shown ad is one impression; for counts, leave request_id out"),
    ]


def _list(parser: Parser) -> None:
    """A lone ad is a list of one."""
    if parser.shape == "lone_ad":
        parser.fields["ads"] = f"[{values.text('ad_id', parser.types['ad_id'])}]"
        for condition, cause in [*AD_ID_CHECKS, ROUNDED_AD_ID]:
            parser.checks.append((condition.replace("ad_id", "ads[1]"), cause))
    else:
        _ads(parser)
    _positions(parser)
    _depth(parser)
    _clicks_by_list(parser)


def _for_each_ad(parser: Parser, name: str, read: Callable[[str, str], str]) -> str:
    """SQL for a cell as a list. `read` gives SQL for a value, from SQL for an item and the item's type."""
    if parser.shape == "lone_ad":
        return f"[{read(name, parser.types[name])}]"
    items, kind = values.items(name, parser.types[name])
    return f"list_transform({items}, lambda item: {read('item', kind)})"


def _positions(parser: Parser) -> None:
    """NULL stands for 1, 2, 3..."""
    name = "position" if parser.shape == "lone_ad" else "positions"
    if name not in parser.types:
        parser.fields["positions"] = "NULL::BIGINT[]"
        return
    stated = _for_each_ad(parser, name, values.count)
    parser.fields["positions"] = f"if(len({stated}) > 0, {stated}, NULL)"
    parser.checks.append(("list_count(positions) < len(positions)", "position is not a whole number"))
    parser.checks.append((f"positions[-1] > {MAX_POSITION}", f"a position is over {MAX_POSITION:,}"))
    if name == "positions":
        falls = "len(list_filter(positions, lambda place, n: n > 1 AND place <= positions[n - 1])) > 0"
        is_unread = f"{parser.filled(name)} AND positions IS NULL AND len(ads) > 0"
        unfit = f"{is_unread} OR len(positions) <> len(ads) OR {falls}"
        parser.checks.append((unfit, "positions is not a rising number for each ad"))


def _depth(parser: Parser) -> None:
    """Only a list of one may stand for a longer one."""
    parser.fields["depth"] = "NULL::BIGINT"
    if "depth" in parser.types:
        parser.fields["depth"] = values.count("depth", parser.types["depth"])
        unread = f"len(ads) = 1 AND {parser.filled('depth')} AND coalesce(depth, 0) = 0"
        parser.checks.append((unread, "depth is not a whole number above 0"))


def _ads(parser: Parser) -> None:
    kind = parser.types["ads"]
    if values.is_text(kind):
        _refuse_other_separators(parser)
    if kind == "VARCHAR" and not parser.work.has_rows(f"FROM ({parser.cells.sql}) WHERE {NEEDS_CARE}"):
        parser.fields["ads"] = "string_split(ads, '|')"
        parser.checks.append(("list_contains(ads, '')", BLANK_AD_ID))
    else:
        parse_ad_ids(parser, kind)
    twice = " ".join(
        f"WHEN len(ads) < {n} THEN false WHEN list_position(ads, ads[{n}]) < {n} THEN true"
        for n in range(2, FEW_ADS + 1)
    )
    parser.checks += [
        (f"len(ads) > {MAX_POSITION}", f"the list has over {MAX_POSITION:,} ads"),
        (f"CASE {twice} ELSE list_unique(ads) < len(ads) END", "an ad is in the list twice"),
    ]


def parse_ad_ids(parser: Parser, kind: str) -> None:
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
    parser.fields["clicks"] = _for_each_ad(parser, "clicks", values.count)
    if parser.shape == "per_list" and parser.types["clicks"] == "VARCHAR":
        has_other_mark = parser.flag("other separator", f"regexp_matches(clicks, '{JOINED_CLICKS}')")
        is_joined = f"list_count(clicks) < len(clicks) AND {has_other_mark}"
        parser.checks.append(
            (is_joined, "clicks is not a whole number; separate ads and their clicks with |")
        )
    uncounted = f"NOT {parser.filled('impressions')} AND request_id IS NULL"
    parser.checks += [
        ("clicks IS NULL OR list_count(clicks) < len(clicks)", f"clicks {NOT_A_COUNT}"),
        ("len(clicks) = 0 AND len(ads) > 0", "clicks is blank; write 0 for none"),
        ("len(clicks) NOT IN (1, len(ads))", "clicks is neither one total nor a count for each ad"),
        ("len(ads) = 0 AND clicks[1] > 0", "there are clicks but no ads"),
    ]
    is_undated = f"NOT {parser.filled('time')}"
    if parser.shape == "per_list":
        parser.checks.append(
            (f"{uncounted} AND {is_undated}", "the row has no impressions, request_id or time")
        )
    if "impressions" in parser.types:
        is_a_count = f"({is_undated} OR time % {values.DAY_MICROS} = 0 OR list_max(clicks) > len(ads))"
        parser.checks.append((f"{uncounted} AND {is_a_count}", "impressions is blank"))


def _conversions(parser: Parser) -> None:
    """A blank is no conversion, as a join with a table of orders leaves it."""
    order = _date_order(parser, "conversion_time") if "conversion_time" in parser.types else None

    def moment(cell: str, kind: str) -> str:
        return f"list_filter([{values.time(cell, kind, order)}], lambda us: {values.is_plausible('us')})[1]"

    _outcome(parser, "conversions", values.count, "BIGINT", "a whole number")
    _outcome(parser, "conversion_value", values.amount, "DOUBLE", "a number such as 19.90")
    _outcome(parser, "conversion_time", moment, "BIGINT", "a known spelling of a time")


def _outcome(parser: Parser, name: str, read: Callable[[str, str], str], result: str, expected: str) -> None:
    """A value for each ad, which is NULL for a blank."""
    blanks = [*MISSING_SPELLINGS, "0"] if name == "conversion_time" else list(MISSING_SPELLINGS)

    def is_given(cell: str, kind: str) -> str:
        return f"({values.text(cell, kind)} NOT IN ({', '.join(map(literal, blanks))}))"

    def value(cell: str, kind: str) -> str:
        return f"if({is_given(cell, kind)}, {read(cell, kind)}, NULL)::{result}"

    def is_unread(cell: str, kind: str) -> str:
        return f"({is_given(cell, kind)} AND {read(cell, kind)} IS NULL)"

    cause = f"{name} is not {expected}"
    if name not in parser.types:
        parser.fields[name] = f"NULL::{result}" if parser.shape == "per_ad" else f"[]::{result}[]"
    elif parser.shape == "per_ad":
        parser.fields[name] = value(name, parser.types[name])
        parser.checks.append((parser.flag(f"{name} is unread", is_unread(name, parser.types[name])), cause))
    else:
        parser.fields[name] = _for_each_ad(parser, name, value)
        unread = parser.flag(f"{name} is unread", f"list_bool_or({_for_each_ad(parser, name, is_unread)})")
        is_misfit = f"len({name}) <> len(ads) AND list_max({name}) > 0"
        parser.checks.append((f"{unread} OR {name} IS NULL", cause))
        parser.checks.append((is_misfit, f"{name} needs a value for each ad"))
