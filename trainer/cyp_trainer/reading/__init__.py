"""Files in and out. `docs/logs.md` describes what is read, and how.

`readers`, or `to_score` for `cyp score`, leads a log through the folders in this order: `inputs`, `cells`,
`parsing`, `grouping` and `loading`. The middle three build SQL for one DuckDB database, the `workspace`.
`splitting` takes a log that is too large for memory through them in shares. The other files serve every step.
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
from cyp_trainer.reading.splitting.opening import open_log_and_ads
from cyp_trainer.reading.writing import write_scores, write_slot_scores

__all__ = [
    "Events",
    "ReadOptions",
    "open_log_and_ads",
    "read_ads",
    "read_events",
    "read_lists",
    "read_log",
    "read_log_and_ads",
    "read_slots",
    "write_scores",
    "write_slot_scores",
]
