"""Reads impressions back from their entries in the stream, a column at a time."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from cyp_model.requests.stream_form import details_in
from cyp_trainer.live.joining import Shown


class LoggedRows:
    """Some impressions. `rows[name]` has each one's value, or None, for a name of DETAIL_TYPES."""

    def __init__(self, shown: Sequence[Shown], columns: dict[str, list[Any]]) -> None:
        self.shown = shown
        self.columns = columns  # It lacks those that no impression has.

    def __getitem__(self, name: str) -> list[Any]:
        return self.columns.get(name) or [None] * len(self.shown)

    def take(self, places: Sequence[int]) -> "LoggedRows":
        columns = {name: [values[n] for n in places] for name, values in self.columns.items()}
        return LoggedRows([self.shown[n] for n in places], columns)


def rows_of(shown: Sequence[Shown]) -> LoggedRows:
    """Keep an entry's impressions together, so that it is unpacked once."""
    columns: dict[str, list[Any]] = {}
    first = 0
    for body, of_entry in groupby(shown, attrgetter("body")):
        places = [impression.index for impression in of_entry]
        for name, values in details_in(body).items():
            if name not in columns:
                columns[name] = [None] * len(shown)
            columns[name][first : first + len(places)] = [values[n] for n in places]
        first += len(places)
    return LoggedRows(shown, columns)
