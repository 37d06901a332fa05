"""SQL that carries each ad's own values through the grouping of a request's rows.

Every row's value joins a list. A second list has a key for each row, whose order picks one row a position.
"""

from collections.abc import Mapping

from cyp_model.limits import MAX_POSITION
from cyp_trainer.reading.names import CONVERSIONS
from cyp_trainer.reading.values import MICROSECONDS

# A key has, from its highest bits down: the position, a flag, a time in seconds, and a hash to break ties.
POSITION_SHIFT = 53
FLAG_SHIFT = 52
TIME_SHIFT = 20
LAST_SECOND = 2**32 - 1
POSITIONS = f"list_transform(shown_picks, lambda row: shown_keys[row] >> {POSITION_SHIFT})"


def aggregates(values: Mapping[str, str]) -> dict[str, str]:
    """Over a request's slots, by name. `values` gives the log's name for each of the slots' columns."""
    lists = {name: f"list({name})" for name in values}
    # A click's row may hold values from after the click, so the first row without one comes first.
    features = [name for name, theirs in values.items() if theirs not in CONVERSIONS]
    lists["shown_keys"] = _keys("clicks > 0", "time", features)
    outcomes = [name for name in values if name not in features]
    if outcomes:
        count, _, moment = outcomes
        lists["converted_keys"] = _keys(f"coalesce({count}, 0) = 0", f"coalesce({moment}, time)", outcomes)
    return lists


def _keys(comes_last: str, moment: str, values: list[str]) -> str:
    position = f"least(page_position, {MAX_POSITION + 1})"
    second = f"greatest(least({moment} // {MICROSECONDS}, {LAST_SECOND}), 0)"
    tie = f"(hash({', '.join(['0', *values])}) % {2**TIME_SHIFT})::BIGINT"
    return f"""list(({position} << {POSITION_SHIFT}) + (coalesce({comes_last}, true)::BIGINT << {FLAG_SHIFT})
        + ({second} << {TIME_SHIFT}) + {tie})"""


def picks(values: Mapping[str, str]) -> list[str]:
    """Columns that say, for each of a request's positions, which item of its lists to take."""
    has_outcomes = CONVERSIONS[0] in values.values()
    return [_picks(name) for name in (["shown", "converted"] if has_outcomes else ["shown"])]


def _picks(name: str) -> str:
    keys = f"{name}_keys"
    places = f"list_transform(list_sort({keys}), lambda key: key >> {POSITION_SHIFT})"
    firsts = f"list_transform(list_sort(list_distinct({places})), lambda n: list_position({places}, n))"
    order = f"list_grade_up({keys})"
    once_each = f"if(rows = bit_count(shown), {order}, list_select({order}, {firsts}))"
    return f"{once_each}[:bit_count(shown)] AS {name}_picks"


def picked(values: Mapping[str, str]) -> dict[str, str]:
    """SQL for each column as a list with an item for each ad, by the log's name for it."""
    return {
        theirs: f"list_select({name}, {'converted' if theirs in CONVERSIONS else 'shown'}_picks)"
        for name, theirs in values.items()
    }
