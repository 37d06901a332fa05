"""Gives each ad of a row per list its own position and feature values, however the row spells them."""

from collections.abc import Collection, Mapping

from cyp_trainer.reading import values
from cyp_trainer.reading.bad_rows import Checks, first_fault
from cyp_trainer.reading.cells.formats import Cells
from cyp_trainer.reading.cells.nested import pointer
from cyp_trainer.reading.columns import shape_of
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.workspace import Workspace, identifier

IS_LONE = identifier("lone ad?")  # a column: whether the row is of one ad, so that no cell is a list by ad
MOST = 0.9  # A request's list of categories is as long as its list of ads only by chance.


def first_position(zeros: int, ones: int) -> int:
    """A stray 0 among positions that count from 1 is a bad row, not a change of custom."""
    return 0 if zeros > ones / 2 else 1


def take_out_features(work: Workspace, cells: Cells) -> None:
    """Makes columns of what a response's log row has in `features` and `ad_features`, and notes which."""
    of_request = _nested_cells(work, cells, "features", is_array=False)
    of_ads = _nested_cells(work, cells, "ad_features", is_array=shape_of(cells.types) == "per_list")
    columns = of_request | of_ads
    for name in of_request.keys() & of_ads.keys():
        columns[name] = f"coalesce({of_ads[name]}, {of_request[name]})"
    if columns:
        added = ", ".join(f"{cell} AS {identifier(name)}" for name, cell in columns.items())
        cells.sql = f"SELECT *, {added} FROM ({cells.sql})"
        cells.types |= dict.fromkeys(columns, "VARCHAR")
    cells.levels |= dict.fromkeys(of_request, "request")
    cells.levels |= dict.fromkeys(of_ads, "slot")


def _nested_cells(work: Workspace, cells: Cells, nest: str, is_array: bool) -> dict[str, str]:
    """SQL for each feature in a column of objects, or of arrays of them. Other keys are noted as ignored."""
    kind = cells.types.pop(nest, None)
    if kind is None:
        return {}
    nested = f"to_json({nest})" if values.is_nested(kind) else f"try({nest}::JSON)"
    if values.is_text(kind):
        is_unread = f"{values.is_filled(nest, kind)} AND NOT json_valid({nest})"
        fault = first_fault([(is_unread, f"{nest} is not JSON")])
        cells.sql = f"SELECT * REPLACE ({fault} AS fault) FROM ({cells.sql})"
    objects = f"json_extract({nested}, '$[*]')" if is_array else f"[{nested}]"
    every_object = f"SELECT unnest({objects}) AS object FROM ({cells.sql})"
    keys = work.arrow(f"SELECT DISTINCT unnest(json_keys(object)) FROM ({every_object})")[0].to_pylist()
    work.ignored_columns |= set(keys) - set(work.options.logged_features)
    found = {}
    for name in work.options.logged_features:
        if name in keys and name not in cells.types:
            items = f"list_transform({objects}, lambda item: json_extract_string(item, {pointer(name)}))"
            found[name] = f"nullif(to_json({items})::VARCHAR, '[]')" if is_array else f"{items}[1]"
    return found


def spread(
    work: Workspace, rows: str, columns: Collection[str], levels: Mapping[str, str]
) -> tuple[str, set[str]]:
    """SQL for `rows` with positions from 1, and each feature as a list with an item for each ad.

    Also returns the features whose cells hold a value for each ad. `levels` are those known so far.
    """
    replaced = {}
    checks: Checks = []
    by_ad = set()
    for name, _, stated_level in work.options.own_columns:
        if name not in work.options.logged_features:
            continue
        cell = identifier(name)
        replaced[cell] = f"list_resize([{cell}], len(ads), {cell})"
        if name not in columns:
            continue
        items, _ = values.items(cell, "VARCHAR")
        level = stated_level or levels.get(name)
        if level == "request":  # Sums, and other lists made from a row per ad, repeat it for each ad.
            is_repeated = f"len({items}) = len(ads) AND list_unique({items}) <= 1"
            is_split = f"if(starts_with({cell}, '['), {is_repeated}, false)"
            replaced[cell] = f"if({is_split}, {items}, {replaced[cell]})"
        elif level or _is_by_ad(work, rows, cell):
            by_ad.add(name)
            is_split = f"NOT {IS_LONE} AND {_is_several(cell)}"
            # One ad's `a|b` can only be its own list of categories.
            is_own_list = f"len(ads) = 1 AND len({items}) <> 1"
            replaced[cell] = (
                f"if({is_split} AND NOT ({is_own_list}) AND len({items}) > 0, {items}, {replaced[cell]})"
            )
            checks.append((f"len({cell}) <> len(ads)", f"{name} needs one value, or a value for each ad"))
    if "conversions" in columns:
        replaced |= {name: f"list_resize({name}, len(ads))" for name in CONVERSIONS}
    if "positions" in columns or "position" in columns:
        counts = "count(*) FILTER (positions[1] = 0), count(*) FILTER (list_contains(positions, 1))"
        if first_position(*work.one(f"SELECT {counts} FROM ({rows})")) == 0:
            replaced["positions"] = "list_transform(positions, lambda place: place + 1)"
        checks.append(("positions[1] = 0", "position is 0, in a log that counts from 1"))
    replacements = ", ".join(f"{sql} AS {name}" for name, sql in replaced.items())
    replacing = f"REPLACE ({replacements})" if replaced else ""
    rows = f"SELECT * EXCLUDE ({IS_LONE}) {replacing} FROM ({rows})"
    return f"SELECT * REPLACE ({first_fault(checks)} AS fault) FROM ({rows})", by_ad


def _is_several(cell: str) -> str:
    return f"(starts_with({cell}, '[') OR contains({cell}, '|'))"


def _is_by_ad(work: Workspace, rows: str, cell: str) -> bool:
    """Whether the column's lists have an item for each ad, rather than being the request's categories."""
    items, _ = values.items(cell, "VARCHAR")
    fitting, several, single, of_numbers = work.one(f"""
        SELECT count(*) FILTER (several AND len(items) = depth), count(*) FILTER (several),
            count(*) FILTER (NOT several AND depth > 1),
            count(*) FILTER (several AND TRY_CAST(items[1] AS DOUBLE) IS NOT NULL)
        FROM (
            SELECT {_is_several(cell)} AS several, {items} AS items, len(ads) AS depth FROM ({rows})
            WHERE NOT {IS_LONE} AND len(ads) > 0)
        WHERE len(items) > 0
    """)
    # Among numbers, a list of another length is a bad row.
    share = 0.5 if of_numbers > several / 2 else MOST
    return bool(fitting > share * several and fitting > (1 - MOST) * single)
