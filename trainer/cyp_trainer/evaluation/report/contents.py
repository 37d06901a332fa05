"""What goes into a report. It is apart from the page, whose libraries take a second to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cyp_model.ads import Ad
from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.result_table import Table


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    summary: Sequence[str]  # paragraphs, the verdict first
    tables: Sequence[Table]
    log: ClickLog
    ads: Mapping[str, Ad]
    scores: Scores  # on `log`, for the charts by depth and of calibration
    scored_by: str  # the name of their model
    manifest: Mapping[str, Any]  # for the topics and Omega
    manifest_of: str  # the name of its model
    learning_curves: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by model
