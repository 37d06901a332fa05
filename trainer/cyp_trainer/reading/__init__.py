"""Files in and out. `docs/logs.md` describes what is read, and how."""

from cyp_trainer.reading.ads import read_ads
from cyp_trainer.reading.events import Events, read_events
from cyp_trainer.reading.lists import read_lists
from cyp_trainer.reading.log import read_log
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.writing import write_scores

__all__ = ["Events", "ReadOptions", "read_ads", "read_events", "read_lists", "read_log", "write_scores"]
