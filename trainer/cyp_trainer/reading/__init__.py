"""Files in and out. `docs/logs.md` describes what is read, and how.

A log passes through `files`, `formats`, `parsing`, `rows`, `slots`, `requests` and `impressions`, in that
order. Each step builds SQL for one DuckDB database. `readers` turns the result into `arrays`, and only then
do `features` get their kinds and levels. `event_tables` and `ad_tables` join raw tables before `parsing`.
"""

from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.readers import (
    Events,
    read_ads,
    read_events,
    read_lists,
    read_log,
    read_log_and_ads,
    read_slots,
)
from cyp_trainer.reading.writing import write_scores, write_slot_scores

__all__ = [
    "Events",
    "ReadOptions",
    "read_ads",
    "read_events",
    "read_lists",
    "read_log",
    "read_log_and_ads",
    "read_slots",
    "write_scores",
    "write_slot_scores",
]
