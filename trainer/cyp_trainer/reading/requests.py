"""The rows of a request become one impression, and equal impressions are counted.

Collecting each request's ads with `list(... ORDER BY position)` is slow, and takes much memory. Here each
string becomes a short code, and a request's codes are packed into a few integers that `bit_or` gathers.

Each code is a Berger code: a string's number, followed by a count of that number's zero bits. The OR of two
different codes is never a code, so rows that contradict each other show without an aggregate of their own.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from cyp_model.limits import MAX_DEPTH, MAX_POSITION
from cyp_model.lists import PERIOD_SECONDS
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.reading import reused_ids, slot_values
from cyp_trainer.reading.bad_rows import Checks, first_fault
from cyp_trainer.reading.rows import Survey
from cyp_trainer.reading.values import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, identifier

PERIOD = PERIOD_SECONDS * MICROSECONDS
WORD_BITS = 63
MAX_PLACES = WORD_BITS - 1  # A mask has a bit for each, and one for a position out of range.
FEW_PLACES = 8  # Up to here, comparing each pair of ads is the quick way to find one that is there twice.
STRAY_CLICK = "the request has only clicks, and lacks the rows above them"
MIN_LOW_SHARE = 0.01  # If this many lists begin below the top of the page, a clicked one may too.
IN_DOUBT = "'the id may name several requests'"  # a fault, until `reused_ids` has looked
# Conditions on a request. `shown` and `clicked` have a bit for each position.
HAS_GAP = "shown & (shown + 1) <> 0"
ALL_CLICKED = "(clicked = shown AND shown > 0)"
BY_SLOT = ("click_time", "input_rows")  # the extras that are lists
IS_SINGLE = "request_id IS NOT NULL AND impressions = 1"  # a list row that belongs to a request


@dataclass(frozen=True)
class Grouping:
    """The strings are SQL conditions on a request's request_id, time, last_time, shown and clicked."""

    wanted: str = "true"
    keeps_ids: bool = False  # Then no request is summed with its like.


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
    requests.settle_stray_clicks()
    return requests.decoded()


class Requests:
    """Builds the SQL. A request has a field for each column of its setting, and for each of its ads."""

    def __init__(self, work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str]) -> None:
        self.work = work
        self.survey = survey
        self.extras = extras
        # A feature's name may be any text, so the SQL here goes by numbers.
        self.values = {f"value_{n}": name for n, name in enumerate(survey.slot_values(work.options))}
        self.is_ranked = survey.last_position > MAX_DEPTH
        self.has_lists = bool(self.values) or self.is_ranked or "input_rows" in extras
        self.has_depth = "depth" in survey.columns and "per_list" in survey.shapes
        self.grouping = replace(grouping, keeps_ids=grouping.keeps_ids or self.has_lists or self.has_depth)
        context = [column for column in DEFAULT_SCHEMA.at("request") if column.name in survey.columns]
        setting = {f"setting_{n}": column for n, column in enumerate([Column("query", "request"), *context])}
        self.depth = self._place_slots(self._slots(setting))
        self.positions = range(1, self.depth + 1)
        listed = [
            n for n in range(1, MAX_POSITION + 1) if survey.counts[f"per_ad {n - 1 + survey.first_position}"]
        ]
        self.top = min(listed, default=1)
        self.setting = {name: self._codes(name, column) for name, column in setting.items()}
        self.ad_codes = self._codes("ad_id", Column("ad_id", "ad"))
        self.fields = self.setting | {f"ad_{n}": self.ad_codes for n in self.positions}
        self.words, self.unpacked = self._packing()
        self.carried = {name: f"min({name})" for name in extras if name not in BY_SLOT}
        if self.has_depth:
            self.carried["depth"] = "max(depth)"
        if self.is_ranked:
            self.carried["top"] = "min(page_position)"
        if "click_time" in extras:
            for n in self.positions:
                self.carried[f"click_time_{n}"] = f"min(if(position = {n}, click_time, NULL))"

    def _slots(self, setting: dict[str, Column]) -> str:
        """Either shape as a row for each shown ad. An empty list is one row with no position."""
        shared = {"request_id", "time", "file", "record", "fault", *self.extras} - {
            "input_rows",
            "input_order",
        }
        renamed = [f"{identifier(column.name)} AS {name}" for name, column in setting.items()]
        picked = ", ".join([*sorted(shared), *renamed, f"{slot_values.INPUT_ROW} AS input_order"])
        parts = []
        if "per_ad" in self.survey.shapes:
            values = "".join(f", {identifier(theirs)} AS {name}" for name, theirs in self.values.items())
            parts.append(f"""
                SELECT {picked}, position + {1 - self.survey.first_position} AS page_position, ad_id, clicks,
                    NULL::BIGINT AS total, NULL::UBIGINT AS list, NULL::BIGINT AS depth {values}
                FROM per_ad
            """)
        if "per_list" in self.survey.shapes:
            values = "".join(
                f", {identifier(theirs)}[position] AS {name}" for name, theirs in self.values.items()
            )
            parts.append(f"""
                SELECT {picked},
                    if(len(ads) > 0, coalesce(positions[position], position), NULL) AS page_position,
                    ads[position] AS ad_id, if(len(clicks) = len(ads), clicks[position], 0) AS clicks,
                    if(len(clicks) < len(ads), clicks[1], NULL) AS total,
                    hash(ads, nullif(positions[-1], len(ads))) AS list, depth {values}
                FROM (SELECT *, unnest(range(1, greatest(len(ads), 1) + 1)) AS position FROM per_list)
                WHERE {IS_SINGLE}
            """)
        return " UNION ALL ".join(parts)

    def _place_slots(self, slots: str) -> int:
        """Makes the view `slots`, in which `position` picks a request's field. Returns how many there are.

        It is the position on the page, or for long pages the rank among the positions that the id has.
        """
        work = self.work
        if not self.is_ranked:
            work.run(f"CREATE OR REPLACE VIEW slots AS SELECT *, page_position AS position FROM ({slots})")
            return self.survey.last_position
        rank = "dense_rank() OVER (PARTITION BY request_id ORDER BY nullif(page_position, 0))"
        work.run(f"""
            CREATE OR REPLACE TABLE ranked AS
            SELECT *, if(page_position > 0, {rank}, page_position) AS position FROM ({slots});
            CREATE OR REPLACE VIEW slots AS FROM ranked WHERE position IS NULL OR position <= {MAX_PLACES}
        """)
        deepest, past = work.one(
            f"SELECT max(position), count(*) FILTER (position > {MAX_PLACES}) FROM ranked"
        )
        work.counts["cut_slots"] += past
        return min(deepest or 1, MAX_PLACES)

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

    def gathered(self, coded_slots: str, keys: str, only_fields: bool = False) -> str:
        """A row for each value of `keys`, with its fields and all that it carries."""
        named = self.words if only_fields else self.words | self.carried
        if self.has_lists and not only_fields:
            named |= slot_values.aggregates(self.values, with_rows="input_rows" in self.extras)
        aggregates = ", ".join(f"{sql} AS {name}" for name, sql in named.items())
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
        if self.depth > FEW_PLACES:
            ads = ", ".join(f"nullif(ad_{n}, 0)" for n in self.positions)
            twice = f"list_unique([{ads}]) < bit_count(shown)"
        is_stray = f"{ALL_CLICKED} AND {self._begins_low()}"
        return [
            *self._clashes(),
            (f"shown >= {2**self.depth}", "the request has a position outside those of the other requests"),
            (twice or "false", "an ad is in the list twice"),
            (is_stray, STRAY_CLICK),
        ]

    def _begins_low(self) -> str:
        """Whether a request has no ad at the highest position of the log."""
        return f"top > {self.top}" if self.is_ranked else f"shown & {2**self.top - 1} = 0"

    def settle_stray_clicks(self) -> None:
        """A click whose impression was not logged looks like a list of its own, unless many begin low."""
        is_stray = f"fault = '{STRAY_CLICK}'"
        if not self.work.has_rows(f"FROM requests WHERE {is_stray}"):
            return
        (low_share,) = self.work.one(f"""
            SELECT sum(({self._begins_low()})::INTEGER * impressions) / sum(impressions) FROM requests
            WHERE fault IS NULL AND shown > clicked
        """)
        if low_share is None or low_share >= MIN_LOW_SHARE:
            self.work.run(f"""
                DELETE FROM requests WHERE {is_stray} AND NOT ({self.grouping.wanted});
                UPDATE requests SET fault = NULL WHERE {is_stray}
            """)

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
        showings = self.gathered("doubted", "request_id, showing", only_fields=True)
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
        joins = " ".join(
            f"LEFT JOIN {codes.table} AS {name}_text ON requests.{name} = {name}_text.code"
            for name, codes in self.fields.items()
        )
        has_gaps = self.work.has_rows(f"FROM requests WHERE {HAS_GAP}")
        places = f"list_filter({list(self.positions)}, lambda n: shown >> (n - 1) & 1 = 1)"

        def by_position(column: str) -> str:
            every = f"[{', '.join(map(column.format, self.positions))}]"
            return f"list_select({every}, {places})" if has_gaps else f"{every}[:bit_count(shown)]"

        columns = dict.fromkeys(self.work.setting, "''")
        for name, codes in self.setting.items():
            columns[codes.column.name] = f"coalesce({name}_text.text, '')"
        columns |= {name: name for name in self.extras}
        columns["ads"] = by_position("ad_{}_text.text")
        columns["clicks"] = f"if(list_total IS NULL, {by_position('clicks_{}')}, [list_total])"
        if "click_time" in self.extras:
            columns["click_time"] = by_position("click_time_{}")
        if self.has_depth:
            columns["depth"] = "depth"
        if has_gaps:
            columns["positions"] = f"if({HAS_GAP}, {places}, NULL)::BIGINT[]"
        if self.is_ranked:
            columns["positions"] = slot_values.POSITIONS
        columns |= slot_values.picked(self.values)
        picked = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
        return f"""
            SELECT kept_id::VARCHAR AS request_id, time, last_time, impressions, {picked}
            FROM ({self._with_clicks()}) AS requests {joins}
        """

    def _with_clicks(self) -> str:
        """The good requests, with the clicks of each field, and `list_total` if only that is known."""
        total = "if(total IS NULL, NULL, least(greatest(total, bit_count(clicked)), bit_count(shown)))"
        counts = {f"clicks_{n}": f"(clicked >> {n - 1} & 1)" for n in self.positions} | {"list_total": total}
        good = "FROM requests WHERE fault IS NULL"
        if self.grouping.keeps_ids:
            columns = [f"{count}::BIGINT AS {name}" for name, count in counts.items()]
            columns += slot_values.picks(self.values) if self.has_lists else []
            return f"SELECT *, {', '.join(columns)} {good}"
        sums = [f"sum({count} * impressions)::BIGINT AS {name}" for name, count in counts.items()]
        sums += [f"min({name}) AS {name}" for name in self.carried]
        keys = ", ".join(["kept_id", "shown", *self.fields])
        return f"""
            SELECT {keys}, max(time) AS time, max(last_time) AS last_time,
                sum(impressions)::BIGINT AS impressions, {", ".join(sums)}
            {good} GROUP BY {keys}, turn, time // {PERIOD}, total IS NULL
        """
