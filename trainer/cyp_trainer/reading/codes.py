"""Strings as short codes, packed into a few integers that `bit_or` gathers from a request's rows.

Each code is a Berger code: a string's number, followed by a count of that number's zero bits. The OR of two
different codes is never a code, so rows that contradict each other show without an aggregate of their own.
"""

from dataclasses import dataclass

import pyarrow as pa

from cyp_model.schema.text import normalise
from cyp_trainer.reading.workspace import Workspace

WORD_BITS = 63


@dataclass(frozen=True)
class Codes:
    table: str  # has text, code, and is_main for the one spelling that a code is read back as
    number_bits: int

    @property
    def bits(self) -> int:
        return self.number_bits + self.number_bits.bit_length()

    def of(self, number: str) -> str:
        return f"({number}) | (({self.number_bits} - bit_count({number}))::BIGINT << {self.number_bits})"

    def is_clash(self, code: str) -> str:
        """0, which stands for no string, is not a code either, but is no clash."""
        zeros = f"{self.number_bits} - bit_count({code} & {2**self.number_bits - 1})"
        return f"{code} > 0 AND {code} >> {self.number_bits} <> {zeros}"


def make_codes(work: Workspace, column: str, merge_spellings: bool = False) -> Codes:
    """A blank has no code, so a click event need not repeat the query or the context."""
    source = work.distinct.pop(column, "slots")
    work.run(f"CREATE OR REPLACE TABLE texts AS SELECT DISTINCT {column} AS text FROM {source}")
    numbered = "SELECT text, rowid AS number, true AS is_main FROM texts WHERE text <> ''"
    if merge_spellings:
        texts = work.arrow("FROM texts WHERE text <> ''")
        normal = pa.array(map(normalise, texts["text"].to_pylist()), pa.string())
        work.run("DROP TABLE texts")
        work.database.from_arrow(texts.append_column("normal", normal)).create("texts")
        numbered = """
            SELECT text, min(rowid) OVER same AS number, text = min(text) OVER same AS is_main FROM texts
            WINDOW same AS (PARTITION BY normal)
        """
    codes = Codes(f"{column}_codes", max(work.one("SELECT count(*) FROM texts")[0].bit_length(), 1))
    coded = f"SELECT text, {codes.of('number')} AS code, is_main FROM ({numbered})"
    work.run(f"CREATE OR REPLACE TABLE {codes.table} AS {coded}")
    return codes


@dataclass(frozen=True)
class Field:
    name: str
    value: str  # SQL on one row: 0 where the row has nothing to say
    bits: int


class Packing:
    """`words` are the aggregates that gather the fields, and `unpacked` takes them out again."""

    def __init__(self, fields: list[Field]) -> None:
        words: list[list[str]] = []
        room: list[int] = []
        unpacked = []
        for field in sorted(fields, key=lambda field: -field.bits):
            if max(room, default=0) < field.bits:
                words.append([])
                room.append(WORD_BITS)
            word = next(word for word, free in enumerate(room) if free >= field.bits)
            shift = WORD_BITS - room[word]
            room[word] -= field.bits
            words[word].append(f"({field.value}) * {2**shift}::BIGINT")
            unpacked.append(f"(word_{word} >> {shift}) & {2**field.bits - 1} AS {field.name}")
        self.words = {f"word_{word}": f"bit_or({' + '.join(parts)})" for word, parts in enumerate(words)}
        self.unpacked = ", ".join(unpacked)
