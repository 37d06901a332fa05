"""Which of a file's columns is which of ours."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from cyp_model.ads import AD_FIELDS
from cyp_model.errors import CypError
from cyp_model.lists import Context

CONTEXT = Context._fields
SETTING = ("query", *CONTEXT)  # what a list is shown for
DECISION = ("model_version", "lists", "candidates", "bids", "objective", "constraints")
SHOWN = ("request_id", "time", *SETTING, "ads", "position", "ad_id")
LOG_COLUMNS = (*SHOWN, "clicks", "impressions", "click_time", "propensity", *DECISION)
AD_COLUMNS = ("ad_id", *AD_FIELDS)


@dataclass(frozen=True)
class Layout:
    """A kind of file: the columns that mean something in it, and those that it needs."""

    known: tuple[str, ...]
    needs: Callable[[Collection[str]], Sequence[str]]  # given the columns that it has

    def missing(self, found: Collection[str]) -> list[str]:
        return [name for name in self.needs(found) if name not in found]


def has_row_per_ad(found: Collection[str]) -> bool:
    return "ads" not in found and ("ad_id" in found or "position" in found)


def _lists_need(found: Collection[str]) -> list[str]:
    return ["request_id", "query", "position", "ad_id"] if has_row_per_ad(found) else ["query", "ads"]


def _log_needs(found: Collection[str]) -> list[str]:
    single = has_row_per_ad(found) or "request_id" in found or "time" in found
    return [*_lists_need(found), "clicks", *([] if single else ["impressions"])]


LOG = Layout(LOG_COLUMNS, _log_needs)
LISTS = Layout(SHOWN, _lists_need)
ADS = Layout(AD_COLUMNS, lambda found: ["ad_id"])


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def match(header: Sequence[str], layout: Layout, renames: Mapping[str, str]) -> dict[str, list[int]]:
    """Where each of our columns is. A renamed column goes by our own name in a file without theirs."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        places.setdefault(_key(name), []).append(place)
    renamed = {ours: places.get(_key(renames[ours])) for ours in layout.known if ours in renames}
    for ours in renamed:
        places.pop(_key(renames[ours]), None)
    found = {ours: renamed.get(ours) or places.get(_key(ours)) for ours in layout.known}
    return {ours: place for ours, place in found.items() if place}


def resolve(file: str, header: Sequence[str], layout: Layout, renames: Mapping[str, str]) -> dict[str, int]:
    """As `match`, for a header that must be complete and unambiguous."""
    found = match(header, layout, renames)
    if missing := layout.missing(found):
        names = ", ".join(repr(name[:40]) for name in header[:20])
        raise CypError(
            f"{file}: no column for {', '.join(missing)} among {names}. "
            f"Add it, or name it with --column {missing[0]}=THEIRS."
        )
    for ours, places in found.items():
        if len(places) > 1:
            names = " and ".join(repr(header[place]) for place in places)
            raise CypError(f"{file}: the columns {names} both mean {ours}. Remove or rename one.")
    return {ours: places[0] for ours, places in found.items()}
