"""Packs a request's strings into a few integers.

Collecting each request's ads with `list(... ORDER BY position)` is slow, and takes much memory. Here each
string becomes a short code, and a request's codes are packed into a few integers that `bit_or` gathers.

Each code is a Berger code: a string's number, followed by a count of that number's zero bits. The OR of two
different codes is never a code, so rows that contradict each other show without an aggregate of their own.
"""

from typing import NamedTuple

import pyarrow as pa

from cyp_model.schema import Column
from cyp_trainer.reading.bad_rows import Checks
from cyp_trainer.reading.grouping.slots import SlotView
from cyp_trainer.reading.workspace import identifier

WORD_BITS = 63
FEW_PLACES = 8  # Up to here, comparing each pair of ads is the quick way to find one that is there twice.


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


class Packing:
    """Builds the SQL. A request has a field for each column of its setting, and for each of its ads.

    It also has the masks `shown` and `clicked`, with a bit for each position.
    """

    def __init__(self, slots: SlotView) -> None:
        self.work = slots.work
        self.depth = slots.depth
        self.positions = range(1, slots.depth + 1)
        self.setting = {name: self._codes(name, column) for name, column in slots.setting.items()}
        self.ad_codes = self._codes("ad_id", Column("ad_id", "ad"))
        self.fields = self.setting | {f"ad_{n}": self.ad_codes for n in self.positions}
        self.words, self.unpacked = self._words()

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

    def _words(self) -> tuple[dict[str, str], str]:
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

    def clashes(self) -> Checks:
        """The ways in which a request's rows may contradict each other."""
        of_setting = [
            (codes.is_clash(name), f"the request's rows differ in {codes.column.name}")
            for name, codes in self.setting.items()
        ]
        of_ads = " OR ".join(self.ad_codes.is_clash(f"ad_{n}") for n in self.positions)
        # Rows can contradict each other on an ad only if a position has several.
        has_two = f"if(rows > bit_count(shown), {of_ads}, false)"
        return [*of_setting, (has_two, "the request has two ads at one position")]

    def has_an_ad_twice(self) -> str:
        if self.depth > FEW_PLACES:
            ads = ", ".join(f"nullif(ad_{n}, 0)" for n in self.positions)
            return f"list_unique([{ads}]) < bit_count(shown)"
        pairs = [f"ad_{m} = ad_{n} AND ad_{n} > 0" for n in self.positions for m in range(1, n)]
        return " OR ".join(pairs) or "false"
