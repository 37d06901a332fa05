"""The rows of a request become one impression, and equal impressions are counted.

Collecting each request's ads with `list(... ORDER BY position)` is slow, and takes much memory. Here each
string becomes a short code, and a request's codes are packed into a few integers that `bit_or` gathers.

Each code is a Berger code: a string's number, followed by a count of that number's zero bits. The OR of two
different codes is never a code, so rows that contradict each other show without an aggregate of their own.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_model.lists import PERIOD_SECONDS
from cyp_model.schema import Column
from cyp_trainer.reading import reused_ids
from cyp_trainer.reading.bad_rows import Checks, first_fault
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.values import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, identifier

PERIOD = PERIOD_SECONDS * MICROSECONDS
WORD_BITS = 63
IN_DOUBT = "'the id may name several requests'"  # a fault, until `reused_ids` has looked
# Conditions on a request. `shown` and `clicked` have a bit for each position.
HAS_GAP = "shown & (shown + 1) <> 0"
ALL_CLICKED = "(clicked = shown AND shown > 0)"
IS_SINGLE = "request_id IS NOT NULL AND impressions = 1"  # a list row that belongs to a request


@dataclass(frozen=True)
class Grouping:
    """The strings are SQL conditions on a request's request_id, time, last_time, shown and clicked."""

    wanted: str = "true"
    keeps_ids: bool = False  # Then no request is summed with its like.
    may_have_gap: str = "false"  # the rest of these may be in another day's files


class Codes(NamedTuple):
    """The codes of one column's strings. A blank has the code 0, so a click need not repeat the query."""

    column: Column
    table: str  # has text and code
    number_bits: int

    @property
    def bits(self) -> int:
        return self.number_bits + self.number_bits.bit_length()

    def is_clash(self, code: str) -> str:
        zeros = f"{self.number_bits} - bit_count({code} & {2**self.number_bits - 1})"
        return f"{code} > 0 AND {code} >> {self.number_bits} <> {zeros}"


def group_requests(work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str] = ()) -> str:
    """Makes the table `requests`, and returns SQL that reads it as lists. A bad request has a `fault`.

    An id that names several requests has a `turn` for each, and the table `turns` has a bad one's rows.
    Each of `extras` is a column of the rows, of which a request keeps the least value.
    """
    requests = Requests(work, survey, grouping, extras)
    by_id = f"(SELECT *, 0::BIGINT AS turn FROM ({requests.gathered(requests.coded('slots'), 'request_id')}))"
    work.run(f"CREATE OR REPLACE TABLE requests AS {requests.counted(by_id, requests.is_in_doubt())}")
    work.run("CREATE OR REPLACE TABLE turns (file INTEGER, record BIGINT, turn BIGINT)")
    if work.has_rows(f"FROM requests WHERE fault = {IN_DOUBT}"):
        requests.settle_doubts()
    return requests.decoded()


class Requests:
    """Builds the SQL. A request has a field for each column of its setting, and for each of its ads."""

    def __init__(self, work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str]) -> None:
        self.work = work
        self.survey = survey
        self.grouping = grouping
        self.extras = extras
        self.depth = min(survey.depth, work.options.max_depth)
        self.positions = range(1, self.depth + 1)
        columns = (Column("query", "request"), *work.options.schema.at("request"))
        # A schema's names may be any text, so the SQL here goes by numbers.
        setting = {
            f"setting_{n}": column for n, column in enumerate(columns) if column.name in survey.columns
        }
        work.run(f"CREATE OR REPLACE VIEW slots AS {self._slots(setting)}")
        self.setting = {name: self._codes(name, column) for name, column in setting.items()}
        self.ad_codes = self._codes("ad_id", Column("ad_id", "ad"))
        self.fields = self.setting | {f"ad_{n}": self.ad_codes for n in self.positions}
        self.words, self.unpacked = self._packing()
        self.carried = {name: f"min({name})" for name in extras if name != "click_time"}
        if "click_time" in extras:
            for n in self.positions:
                self.carried[f"click_time_{n}"] = f"min(if(position = {n}, click_time, NULL))"

    def _slots(self, setting: dict[str, Column]) -> str:
        """Either shape as a row for each shown ad. An empty list is one row with no position."""
        shared = {"request_id", "time", "file", "record", "fault", *self.extras} - {"input_order"}
        renamed = [f"{identifier(column.name)} AS {name}" for name, column in setting.items()]
        picked = ", ".join([*sorted(shared), *renamed, "[file, record] AS input_order"])
        parts = []
        if "per_ad" in self.survey.shapes:
            parts.append(f"""
                SELECT {picked}, position + {1 - self.survey.first_position} AS position, ad_id, clicks,
                    NULL::BIGINT AS total, NULL::UBIGINT AS list
                FROM per_ad
            """)
        if "per_list" in self.survey.shapes:
            parts.append(f"""
                SELECT {picked}, if(len(ads) > 0, position, NULL) AS position,
                    ads[position] AS ad_id, if(len(clicks) = len(ads), clicks[position], 0) AS clicks,
                    if(len(clicks) < len(ads), clicks[1], NULL) AS total, hash(ads) AS list
                FROM (SELECT *, unnest(range(1, greatest(len(ads), 1) + 1)) AS position FROM per_list)
                WHERE {IS_SINGLE}
            """)
        return " UNION ALL ".join(parts)

    def _codes(self, name: str, column: Column) -> Codes:
        known = self.work.distinct.pop(column.name, None)
        texts = f"SELECT DISTINCT {name} AS text FROM slots"
        if known:
            texts = f"SELECT {identifier(column.name)} AS text FROM {known}"
        self.work.run(f"CREATE OR REPLACE TABLE texts AS {texts}")
        (count,) = self.work.one("SELECT count(*) FROM texts")
        bits = max(count.bit_length(), 1)
        self.work.run(f"""
            CREATE OR REPLACE TABLE {name}_codes AS
            SELECT text, rowid | (({bits} - bit_count(rowid))::BIGINT << {bits}) AS code
            FROM texts WHERE text <> ''
        """)
        return Codes(column, f"{name}_codes", bits)

    def _packing(self) -> tuple[dict[str, str], str]:
        """The aggregates that gather the fields into words, by name, and SQL that takes them out again."""
        mask_bits = self.depth + 1  # The extra bit is for a position out of range.
        if mask_bits > WORD_BITS:
            raise CypError(f"A request with over {WORD_BITS - 1} ads cannot be read. Cut the lists shorter.")
        values = {name: f"{name}_code" for name in self.setting}
        values |= {f"ad_{n}": f"if(position = {n}, ad_id_code, 0)" for n in self.positions}
        values |= {"shown": "place", "clicked": "if(clicks > 0, place, 0)"}
        bits = {name: self.fields[name].bits if name in self.fields else mask_bits for name in values}
        words: list[list[str]] = []
        used: list[int] = []
        unpacked = []
        for name in sorted(values, key=lambda name: -bits[name]):
            word = next((n for n, taken in enumerate(used) if taken + bits[name] <= WORD_BITS), len(used))
            if word == len(used):
                words.append([])
                used.append(0)
            words[word].append(f"({values[name]}) * {2 ** used[word]}::BIGINT")
            unpacked.append(f"(word_{word} >> {used[word]}) & {2 ** bits[name] - 1} AS {name}")
            used[word] += bits[name]
        aggregates = {f"word_{word}": f"bit_or({' + '.join(parts)})" for word, parts in enumerate(words)}
        return aggregates, ", ".join(unpacked)

    def coded(self, slots: str, merge_spellings: bool = False) -> str:
        """The slots with a code for each string, and with `place`: the bit of their position."""
        tables = {"ad_id": self.ad_codes.table}
        for name, codes in self.setting.items():
            tables[name] = self._merged_spellings(slots, name) if merge_spellings else codes.table
        coded = ", ".join(f"coalesce({table}.code, 0) AS {name}_code" for name, table in tables.items())
        joins = " ".join(f"LEFT JOIN {table} ON {name} = {table}.text" for name, table in tables.items())
        places = " ".join(f"WHEN {n} THEN {2 ** (n - 1)}" for n in self.positions)
        place = f"if(position IS NULL, 0, CASE position {places} ELSE {2**self.depth} END)"
        return f"(SELECT {slots}.*, {coded}, {place} AS place FROM {slots} {joins})"

    def _merged_spellings(self, slots: str, name: str) -> str:
        """A table that gives `Red  Shoes` and `red shoes` one code. Python is called for each string."""
        codes = self.setting[name]
        texts = self.work.arrow(f"FROM {codes.table} SEMI JOIN {slots} ON text = {name}")
        cleaned = pa.array(map(codes.column.clean, texts["text"].to_pylist()), pa.string())
        merged = self.work.database.from_arrow(texts.append_column("cleaned", cleaned))
        table = self.work.new_name("merged")
        merged.select("text, arg_min(code, text) OVER (PARTITION BY cleaned) AS code").create(table)
        return table

    def gathered(self, coded_slots: str, keys: str) -> str:
        """A row for each value of `keys`, with its fields."""
        aggregates = ", ".join(f"{sql} AS {name}" for name, sql in (self.words | self.carried).items())
        # Every aggregate costs time and memory, so those that cannot matter are left out.
        total = "max(total)" if "per_list" in self.survey.shapes else "NULL::BIGINT"
        has_bad_row = "bool_or(fault IS NOT NULL)" if self.survey.counts["bad_rows"] else "false"
        return f"""
            SELECT *, {self.unpacked} FROM (
                SELECT {keys}, min(time) AS time, max(time) AS last_time, count(*) AS rows, {total} AS total,
                    {aggregates}, if({has_bad_row}, 'another row of the request is bad', NULL) AS fault
                FROM {coded_slots} GROUP BY {keys})
        """

    def counted(self, gathered: str, is_in_doubt: str = "false") -> str:
        """The wanted requests, checked. Equal good ones of a period come as one row, unless they keep ids."""
        grouping = self.grouping
        fault = f"if({is_in_doubt}, {IN_DOUBT}, {first_fault(self._checks())})"
        checked = f"FROM (SELECT * REPLACE ({fault} AS fault) FROM {gathered})"
        checked += f" WHERE {grouping.wanted} OR fault IS NOT NULL"
        if grouping.keeps_ids:
            return f"SELECT * RENAME (request_id AS kept_id), 1::BIGINT AS impressions {checked}"
        words = ", ".join(self.words)
        carried = "".join(f", min({name}) AS {name}" for name in self.carried)
        return f"""
            SELECT *, {self.unpacked} FROM (
                SELECT if(fault IS NULL, NULL, request_id) AS kept_id, if(fault IS NULL, 0, turn) AS turn,
                    fault, {words}, total, rows, max(time) AS time, max(last_time) AS last_time,
                    count(*) AS impressions {carried}
                {checked} GROUP BY 1, 2, fault, time // {PERIOD}, {words}, total, rows)
        """

    def _clashes(self) -> Checks:
        of_setting = [
            (codes.is_clash(name), f"the request's rows differ in {codes.column.name}")
            for name, codes in self.setting.items()
        ]
        of_ads = " OR ".join(self.ad_codes.is_clash(f"ad_{n}") for n in self.positions)
        # Rows can contradict each other on an ad only if a position has several.
        has_two = f"if(rows > bit_count(shown), {of_ads}, false)"
        return [*of_setting, (has_two, "the request has two ads at one position")]

    def _checks(self) -> Checks:
        twice = " OR ".join(f"ad_{m} = ad_{n} AND ad_{n} > 0" for n in self.positions for m in range(1, n))
        lacks_a_row = f"if({HAS_GAP}, NOT ({self.grouping.may_have_gap}), false)"
        return [
            *self._clashes(),
            (f"shown >= {2**self.depth}", "the request has a position outside those of the other requests"),
            (twice or "false", "an ad is in the list twice"),
            (lacks_a_row, "the request lacks a row for a position"),
        ]

    def is_in_doubt(self) -> str:
        """Whether an id's rows are far apart, contradict each other, or outnumber a list and its clicks."""
        signs = [f"last_time - time > {reused_ids.NEAR}", *(clash for clash, _ in self._clashes())]
        clicks = "0" if "per_list" in self.survey.shapes else "bit_count(clicked)"
        signs.append(f"rows > greatest(bit_count(shown), 1) + {clicks}")
        return " OR ".join(signs)

    def settle_doubts(self) -> None:
        """Gathers the ids in doubt again, by turn. They are few in most logs, and this takes sorting."""
        work = self.work
        in_doubt = f"requests WHERE fault = {IN_DOUBT}"
        (ids,) = work.one("SELECT sum(impressions) FROM requests")
        work.run(f"""
            CREATE OR REPLACE TABLE doubted AS FROM slots SEMI JOIN (FROM {in_doubt}) ON request_id = kept_id;
            DELETE FROM {in_doubt}
        """)
        coded = self.coded("doubted", merge_spellings=True)
        setting_codes = [f"{name}_code" for name in self.setting]
        work.run(f"CREATE OR REPLACE TABLE doubted AS {reused_ids.with_showings(coded, setting_codes)}")
        showings = self.gathered("doubted", "request_id, showing")
        turns = reused_ids.with_turns(showings, list(self.fields), ids)
        work.run(f"CREATE OR REPLACE TABLE showings AS {turns}")
        slots = "(SELECT doubted.*, turn FROM doubted JOIN showings USING (request_id, showing))"
        by_turn = self.gathered(slots, "request_id, turn")
        work.run(f"INSERT INTO requests BY NAME {self.counted(f'({by_turn})')}")
        is_bad = "request_id IN (SELECT kept_id FROM requests WHERE fault IS NOT NULL)"
        work.run(f"INSERT INTO turns SELECT DISTINCT file, record, turn FROM {slots} WHERE {is_bad}")
        reused_ids.count(work)
        work.run("DROP TABLE doubted; DROP TABLE showings")

    def decoded(self) -> str:
        """The good requests as lists of strings again, summed unless they keep their ids."""
        fields = ", ".join(self.fields)
        joins = " ".join(
            f"LEFT JOIN {codes.table} AS {name}_text ON requests.{name} = {name}_text.code"
            for name, codes in self.fields.items()
        )
        depth = " ".join(f"WHEN requests.ad_{n} > 0 THEN {n}" for n in reversed(self.positions))

        def by_position(column: str) -> str:
            return f"[{', '.join(map(column.format, self.positions))}][:CASE {depth} ELSE 0 END]"

        texts = dict.fromkeys(self.work.setting, "''")
        texts |= {
            codes.column.name: f"coalesce({name}_text.text, '')" for name, codes in self.setting.items()
        }
        texts |= {
            name: by_position("click_time_{}") if name == "click_time" else name for name in self.extras
        }
        picked = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in texts.items())
        total = "least(greatest(total, bit_count(clicked)), bit_count(shown))"
        sums = [f"sum((clicked >> {n - 1} & 1) * impressions)::BIGINT AS clicks_{n}" for n in self.positions]
        sums += [f"min({name}) AS {name}" for name in self.carried]
        return f"""
            SELECT kept_id::VARCHAR AS request_id, time, last_time, {picked}, impressions,
                {by_position("ad_{}_text.text")} AS ads,
                if(only_total, [requests.total], {by_position("clicks_{}")}) AS clicks
            FROM (
                SELECT kept_id, {fields}, total IS NOT NULL AS only_total, max(time) AS time,
                    max(last_time) AS last_time, sum(impressions)::BIGINT AS impressions, {", ".join(sums)},
                    sum({total} * impressions)::BIGINT AS total
                FROM requests WHERE fault IS NULL
                GROUP BY kept_id, turn, time // {PERIOD}, {fields}, total IS NOT NULL
            ) AS requests {joins}
        """
