"""The columns of a list, as the state and the sums have them, and what follows from them.

Each list has its setting, `ads`, `clicks` and `impressions`. Only some logs have `positions`, `depth`,
features and conversions. A feature's name may be any text, so here it has a prefix.
"""

from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.workspace import Workspace, identifier, identifiers

FEATURE = "feature:"
COUNTS = ("clicks", "impressions")


def columns_of(work: Workspace, source: str) -> list[str]:
    """The names of the list's columns that a table has."""
    fixed = {*work.setting, "ads", *COUNTS, "positions", "depth", *CONVERSIONS}
    names = work.database.sql(f"FROM {source}").columns
    return [name for name in names if name in fixed or name.startswith(FEATURE)]


def values_by_ad(columns: list[str]) -> list[str]:
    """The features and conversions among them. Each is a list with an item for each ad."""
    return [name for name in columns if name in CONVERSIONS or name.startswith(FEATURE)]


def with_prefixes(work: Workspace, source: str, features: list[str]) -> str:
    """SQL for a table whose features have their users' names, with the names that they have here."""
    names = work.database.sql(f"FROM {source}").columns
    renamed = [
        f"{identifier(name)} AS {identifier(FEATURE + name if name in features else name)}" for name in names
    ]
    return f"(SELECT {', '.join(renamed)} FROM {source})"


def with_whole_setting(work: Workspace, source: str) -> str:
    """SQL for a table with a blank for each value of the setting that it lacks."""
    columns = columns_of(work, source)
    picked = [f"COLUMNS(lambda name: name NOT IN {list(work.setting)})"]
    for name in work.setting:
        picked.append(f"coalesce({name}, '') AS {name}" if name in columns else f"'' AS {name}")
    return f"(SELECT {', '.join(picked)} FROM {source})"


def places(columns: list[str]) -> str:
    """SQL for each ad's position on the page."""
    in_order = "range(1, len(ads) + 1)"
    return f"coalesce(positions, {in_order})" if "positions" in columns else in_order


def with_traits(work: Workspace, source: str, compared: list[str]) -> str:
    """SQL that adds what two lists are compared by. `details` has the values of the columns in `compared`."""
    columns = columns_of(work, source)
    depth = "depth" if "depth" in columns else "NULL"
    details = [f"list_transform(ads, lambda ad, n: {_spelled(name)})" for name in compared]
    conversions = "0"
    if "conversions" in compared:
        conversions = "coalesce(list_sum(conversions), 0)"
        details.append("[if(conversions IS NULL, NULL, 'read')]")  # To know that there were none is news too.
    return f"""(
        SELECT *, {places(columns)} AS places, flatten([{", ".join(details)}]::VARCHAR[][]) AS details,
            hash({identifiers(work.setting)}, ads, places, {depth}) AS shown,
            hash(shown, clicks, impressions) AS content, {conversions} AS converted,
            coalesce(list_sum(clicks), 0) = 0 AS is_unclicked,
            NOT is_unclicked AND list_sum(clicks) >= len(ads) * impressions AS is_all_clicked,
            request_id IS NOT NULL AND is_all_clicked AND places[-1] > len(ads) AS is_a_click
        FROM {source})
    """


def _spelled(name: str) -> str:
    """A column's item `n`, or NULL if it is missing. Two formats of one log may have 19.9 and '19.90'."""
    value = f"{identifier(name)}[n]"
    number = f"TRY_CAST({value} AS DOUBLE)::VARCHAR"
    return f"nullif(nullif(coalesce({number}, lower(trim({value}::VARCHAR))), ''), 'nan')"
