"""From a file's columns to ours, as --column says, with each cell fit to be parsed."""

import difflib
import re
from dataclasses import dataclass, field

import duckdb

from cyp_model.errors import CypError
from cyp_model.limits import MAX_QUERY_LENGTH, MAX_TEXT_LENGTH
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_model.schema.kinds import Encoding
from cyp_trainer.reading import values
from cyp_trainer.reading.cells.nested import TEXT, Field, has_value, reach
from cyp_trainer.reading.columns import Layout, splits
from cyp_trainer.reading.names import name_key
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.workspace import Workspace, identifier, literal

IDS = ("request_id", "ad_id", "ads")
PLAIN = (*IDS, "query", "clicks", *(column.name for column in DEFAULT_SCHEMA.columns))  # never objects
OF_EVENTS = ("click_time", "conversion_time", "conversion_value")
SINGLE = ("request_id", "ad_id", "query")  # never lists
OBJECT = r"""^(\[\s*\{|\{\s*["'])"""  # as JSON, Python, DuckDB and Spark print objects and lists of them
NAMES_ONE_AD = re.compile(r".*(group|campaign|name|keyword|title|headline)")


@dataclass
class FileColumns:
    """One or more files as they are, whatever their format."""

    name: str
    rows: str  # what SQL selects from
    header: list[tuple[str, Field]]
    used: set[int] = field(default_factory=set)  # places in the header


def pick(work: Workspace, layout: Layout, table: FileColumns) -> tuple[dict[str, Field], list[str]]:
    """Our columns by name, and SQL for each fault that a row may have. Other columns are noted as ignored."""
    picked: dict[str, Field] = {}
    faults: list[str] = []
    for ours in layout.known:
        parts = _parts(work, layout, table, ours)
        if parts:
            for name, part in parts.items():
                faults += _faults(work, table, ours, name, part)
            picked[ours] = _combined(list(parts.values()), ours in _texts(work.options))
    work.ignored_columns |= {
        name.strip()
        for place, (name, _) in enumerate(table.header)
        if place not in table.used and name.strip()
    }
    missing = layout.missing(picked)
    if missing:
        names = ", ".join(repr(name[:40]) for name, _ in table.header[:20])
        raise CypError(
            f"{table.name}: no column for {', '.join(missing)} among {names}. "
            f"Add it, or name it with --column {missing[0]}=THEIRS."
        )
    if "ads" in picked and _has_one_ad_a_row(work, layout, table, picked):
        ad = values.text(picked["ads"].sql, "VARCHAR", blank="NULL")
        picked["ads"] = Field(f"list_filter([{ad}], lambda ad: ad IS NOT NULL)", duckdb.list_type(TEXT))
    if "ads" in picked and layout.theirs("position") and "positions" not in picked and "position" in picked:
        position = picked["position"]
        if position.is_list or position.is_optional:  # It is a field of each item, like the ads.
            picked["positions"] = picked.pop("position")
    work.counts.update(f"column {ours}" for ours in picked)
    return picked, faults


def _texts(options: ReadOptions) -> list[str]:
    default = [column.name for column in DEFAULT_SCHEMA.columns if column.encoding == Encoding.WORDS]
    return [*default, *(column.name for column in options.own_columns if column.is_text)]


def _parts(work: Workspace, layout: Layout, table: FileColumns, ours: str) -> dict[str, Field]:
    """The file's columns for one of ours, by name. A file with none of those mapped may use our own name."""
    parts = {}
    for name in layout.theirs(ours):
        part = _find(work, table, name, ours)
        if part:
            parts[name] = part
            work.counts[f"column {ours}={name}"] += 1
    if parts or layout.is_taken(ours):
        return parts
    part = _find(work, table, ours, ours)
    return {ours: part} if part else {}


def _find(work: Workspace, table: FileColumns, name: str, ours: str) -> Field | None:
    for column, path in splits(name):
        places = [place for place, (title, _) in enumerate(table.header) if name_key(title) == column]
        if len(places) > 1:
            names = " and ".join(repr(table.header[place][0]) for place in places)
            raise CypError(f"{table.name}: the columns {names} both mean {ours}. Remove or rename one.")
        if not places:
            continue
        part = reach(table.header[places[0]][1], path)
        if part and part.is_optional and not work.has_rows(f"FROM {table.rows} WHERE {has_value(part)}"):
            continue
        if part:
            table.used.add(places[0])
            return part
    return None


def _faults(work: Workspace, table: FileColumns, ours: str, name: str, part: Field) -> list[str]:
    """An object or a list would otherwise be read as its text, and an ad named so would never be served."""
    if ours not in PLAIN:
        return []
    remedy = f"pass --column ads={name}" if ours == "ad_id" else f"name another with --column {ours}=THEIRS"
    a_list = f"{name} holds lists; {remedy}"
    an_object = f"{name} holds objects; name one of their fields with --column {ours}={name}.FIELD"
    if part.is_list and ours in SINGLE:
        raise CypError(f"{table.name}: {a_list}.")
    if part.item_type.id in ("struct", "map"):
        raise CypError(f"{table.name}: {an_object}. Each is a {part.item_type}.")
    # Outside JSON, a search or a title that looks like an object is only text.
    if part.type.id != "varchar" or not (part.json or ours in IDS):
        return []
    is_bracketed = f"prefix({part.sql}, '{{') OR prefix({part.sql}, '[')"
    # Parquet is read several times, so one look at the column is cheaper than a check in each pass.
    if not part.json and not work.has_rows(f"FROM {table.rows} WHERE {is_bracketed}"):
        return []
    spelt = f"{part.json or part.sql}::VARCHAR"
    cases = f"WHEN regexp_matches({spelt}, {literal(OBJECT)}) THEN {literal(an_object)}"
    if part.json and ours in SINGLE:
        cases += f" WHEN prefix({spelt}, '[') THEN {literal(a_list)}"
    return [f"CASE WHEN {is_bracketed} THEN CASE {cases} END END"]


def _combined(parts: list[Field], is_text: bool) -> Field:
    """Text is joined, as an ad's headlines are. Anything else comes from the first part that is not blank."""
    if is_text:
        return Field(f"concat_ws(' ', {', '.join(map(_words, parts))})")
    first = parts[0]
    if len(parts) == 1:
        return first
    if first.is_list and all(part.type == first.type for part in parts):
        cases = " ".join(f"WHEN len({part.sql}) > 0 THEN {part.sql}" for part in parts)
        return Field(f"CASE {cases} END", first.type)
    texts = [values.text(part.sql, str(part.type), blank="NULL") for part in parts]
    return Field(f"coalesce({', '.join(texts)})")


def _words(part: Field) -> str:
    if part.is_list:
        return f"array_to_string({part.sql}, ' ')"
    text = values.text(part.sql, str(part.type), blank="NULL")
    if not part.json:
        return text
    items = f"array_to_string(json_extract_string({part.json}, '$[*]'), ' ')"
    return f"if(prefix({part.sql}, '[') AND json_type({part.json}) = 'ARRAY', {items}, {text})"


def _has_one_ad_a_row(work: Workspace, layout: Layout, table: FileColumns, picked: dict[str, Field]) -> bool:
    """A report's `Ad group` is one name, though it may hold a |, unless the clicks come in lists too."""
    ads = picked["ads"]
    names = layout.theirs("ads")
    if not names or ads.type != TEXT or ads.json:
        return False
    clicks = picked["clicks"].sql if "clicks" in picked else "''"
    if work.has_rows(rf"FROM {table.rows} WHERE regexp_matches({clicks}::VARCHAR, '[|\[]')"):
        return False
    if any(NAMES_ONE_AD.fullmatch(name_key(name)) for name in names):
        return True
    is_like_a_name = f"contains({ads.sql}, '|') AND contains(trim({ads.sql}), ' ')"
    (example,) = work.one(f"SELECT min({ads.sql}) FROM {table.rows} WHERE {is_like_a_name}")
    if example and "clicks" in picked and not work.options.trust_log:
        raise CypError(
            f"{table.name}: {example[:80]!r} may be one ad's name, or a list. "
            f"If it is a name, pass --column ad_id={names[0]!r} in place of ads; else --trust-log."
        )
    return False


def with_text_cut(work: Workspace, rows: str, types: dict[str, str]) -> str:
    """The same rows, with no text longer than the service takes. An id is never cut: it would be another."""
    limits = {"query": MAX_QUERY_LENGTH} | dict.fromkeys(_texts(work.options), MAX_TEXT_LENGTH)
    limits |= {column.name: column.max_length for column in DEFAULT_SCHEMA.columns if not column.traits.is_id}
    limits = {identifier(name): limit for name, limit in limits.items() if types.get(name) == "VARCHAR"}
    if not limits:
        return rows
    counts = ", ".join(f"count_if({values.is_longer(cell, limit)})" for cell, limit in limits.items())
    too_long = sum(count or 0 for count in work.one(f"SELECT {counts} FROM ({rows})"))
    if not too_long:
        return rows
    work.counts["cut_texts"] += too_long
    cut = ", ".join(f"left(trim({cell}), {limit}) AS {cell}" for cell, limit in limits.items())
    return f"SELECT * REPLACE ({cut}) FROM ({rows})"


def report(work: Workspace, layout: Layout) -> None:
    """Once all the files are open: refuses a mapping that matched in none, and says what was cut."""
    options = work.options
    if work.counts["cut_texts"]:
        options.warn(f"Texts cut to the length that the service takes: {work.counts['cut_texts']:,}")
    pairs = [(ours, name) for ours in layout.known for name in layout.theirs(ours)]
    matched = {ours for ours, name in pairs if work.counts[f"column {ours}={name}"]}
    options.matched_columns.update(matched)
    # The log and the ads file are read apart, and these may be in either.
    in_either = {"ad_id", *(column.name for column in options.own_columns)}
    # A log that matches none of them has our names, as those that `cyp aggregate` writes have.
    has_our_names = "query" in layout.known and not matched
    if has_our_names and any(ours in options.standing_columns for ours, _ in pairs):
        options.warn("No mapping of the configuration file matches these files, which go by their own names.")
    for ours, name in pairs:
        is_unjoined = ours in OF_EVENTS and not options.has_raw_tables
        may_lack = has_our_names or is_unjoined or work.counts[f"column {ours}"]
        is_standing = ours in options.standing_columns and may_lack
        is_summed = ours == "conversions" and has_our_names
        is_excused = ours not in matched and (ours in in_either or is_standing or is_summed)
        if not (is_excused or work.counts[f"column {ours}={name}"]):
            alike = difflib.get_close_matches(name, work.ignored_columns, n=1)
            remedy = f"Did you mean {alike[0]!r}?" if alike else "Mend the name, or leave it out."
            raise CypError(f"No file has the column {name!r}, which was given for {ours}. {remedy}")
