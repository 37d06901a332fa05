"""SQL that reaches into a nested cell by a dotted name: through structs, lists, maps and JSON text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import duckdb

from cyp_trainer.reading.names import name_key
from cyp_trainer.reading.workspace import literal

TEXT = duckdb.sqltypes.VARCHAR
LISTS = ("list", "array")


class Field(NamedTuple):
    """A column of a file, or a part of one."""

    sql: str
    type: Any = TEXT  # DuckDB's
    json: str | None = None  # SQL for the same value as JSON, if it is part of a JSON document
    is_optional: bool = False  # In JSON and in a map, only the rows show whether a part exists.

    @property
    def is_list(self) -> bool:
        return self.type.id in LISTS

    @property
    def item_type(self) -> Any:
        """The type of a list's items, or else the field's own."""
        return self.type.children[0][1] if self.is_list else self.type


def pointer(key: str) -> str:
    """SQL for the JSON pointer to a key."""
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def reach(field: Field, path: Sequence[str]) -> Field | None:
    """The part at `path`, or None if the type has none. Through a list, it is a list of each item's part."""
    if not path:
        return field
    if field.is_list:
        item = f"item_{len(path)}"
        part = reach(field._replace(sql=item, type=field.item_type), path)
        if part is None:
            return None
        parts = f"list_transform({field.sql}, lambda {item}: {part.sql})"
        return Field(parts, duckdb.list_type(part.type), is_optional=part.is_optional)
    if field.type.id == "struct":
        for name, child in field.type.children:
            if name_key(name) == name_key(path[0]):
                return reach(
                    field._replace(sql=f"struct_extract({field.sql}, {literal(name)})", type=child), path[1:]
                )
    if field.type.id == "map" and field.type.children[0][1] == TEXT:
        value = Field(f"({field.sql})[{literal(path[0])}]", field.type.children[1][1], is_optional=True)
        return reach(value, path[1:])
    if field.type.id == "varchar":
        return _reach_in_json(f"try({field.sql}::JSON)", path)
    return None


def _reach_in_json(document: str, path: Sequence[str]) -> Field:
    """A path with [*] would drop the items that lack the key, and put the others beside the wrong ads."""
    for key in path:
        of_items = f"to_json(list_transform(node::JSON[], lambda item: json_extract(item, {pointer(key)})))"
        part = f"if(prefix(ltrim(node::VARCHAR), '['), {of_items}, json_extract(node, {pointer(key)}))"
        document = f"list_transform([{document}], lambda node: {part})[1]"
    return Field(f"json_extract_string({document}, '$')", json=document, is_optional=True)


def has_value(field: Field) -> str:
    """SQL for whether a row has the part."""
    if field.json:
        return rf"NOT regexp_full_match({field.json}::VARCHAR, '\[(null,?)*\]')"
    return f"list_count({field.sql}) > 0" if field.is_list else f"{field.sql} IS NOT NULL"
