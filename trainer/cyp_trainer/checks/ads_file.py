"""An ads file that is cut short, left out or has lost a column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cyp_model.ads import Ad, value_of
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.clicklog import ClickLog

SLIGHT_FALL = 0.95  # counts only if the file and its cover of the running ads both fall so far
STEEP_FALL = 0.5
FEW_ADS = 3  # A column that fewer ads lose is not lost, unless they are most of the ads.


def running_ads(log: ClickLog) -> list[str]:
    """The ads of the latest tenth of the lists. Those that ended earlier may rightly have left the file."""
    time = log.lists.time
    recent = time >= np.quantile(time, 0.9, method="lower")
    return [log.lists.ad_ids[ad] for ad in np.unique(log.lists.ad[recent[log.lists.list_of_slot]])]


def describe_ads(ads: Mapping[str, Ad], running: Sequence[str]) -> dict[str, Any]:
    """For each column that has values: how many ads have one, and what share of the running ads do."""
    names = {*DEFAULT_SCHEMA.names("ad"), *(name for ad in ads.values() for name in ad.features or ())}
    columns = {}
    for name in sorted(names):
        filled = {ad_id for ad_id, ad in ads.items() if value_of(ad, name) not in (None, "", [])}
        if filled:
            cover = len(filled.intersection(running)) / max(len(running), 1)
            columns[name] = {"ads": len(filled), "cover": round(cover, 4)}
    return {"ads": len(ads), "running_ads": len(running), "columns": columns}


def lost_ads(now: Mapping[str, Any], before: Mapping[str, Any]) -> str | None:
    """What the ads file has lost, if anything. Both arguments come from `describe_ads`."""
    lost = []
    for name, old in before["columns"].items():
        new = now["columns"].get(name, {"ads": 0, "cover": 0.0})
        fewer = old["ads"] - new["ads"]
        uncovered = (old["cover"] - new["cover"]) * now["running_ads"]
        telling = max(fewer, uncovered) >= FEW_ADS or fewer >= before["ads"] / 2
        slight = all(new[key] < SLIGHT_FALL * old[key] for key in old)
        steep = any(new[key] < STEEP_FALL * old[key] for key in old)
        if telling and (slight or steep):
            lost.append(
                f"{name} for {new['ads']:,} ads and {new['cover']:.0%} of the running ones, "
                f"against {old['ads']:,} and {old['cover']:.0%}"
            )
    if not lost:
        return None
    if not now["columns"]:
        return f"the active model has its ads' {', '.join(before['columns'])}, and --ads gives none of them"
    if len(lost) == len(before["columns"]):
        return f"the ads file looks cut short: it has {lost[0]}"
    return f"the ads file has lost a column: it has {'; '.join(lost)}"
