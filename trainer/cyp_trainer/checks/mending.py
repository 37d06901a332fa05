"""What is put right in every log before it is fitted, whatever model is active."""

from typing import Any, NamedTuple

from cyp_trainer.checks.clocks import undate_future_rows
from cyp_trainer.checks.outages import Outage, find_outages, leave_out
from cyp_trainer.clicklog import ClickLog


class MendedLog(NamedTuple):
    log: ClickLog
    changes: dict[str, Any]  # for the summary and the manifest
    left_out: list[Outage]
    ongoing: list[Outage]  # These may be how things now are, so they stay in, and the gate objects.


def mend(log: ClickLog) -> MendedLog:
    """Takes the time off misdated lists, and leaves out the periods of outages that have ended."""
    log, misdated = undate_future_rows(log)
    outages = find_outages(log)
    past = [outage for outage in outages if not outage.ongoing]
    kept = leave_out(log, past)
    changes = {
        "misdated_impressions": round(misdated / log.sample_share),
        "left_out_impressions": round((log.impressions.sum() - kept.impressions.sum()) / log.sample_share),
        "outages": [str(outage) for outage in past],
    }
    return MendedLog(kept, changes, past, [outage for outage in outages if outage.ongoing])
