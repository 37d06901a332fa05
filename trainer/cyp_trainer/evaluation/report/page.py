"""What goes into a report, and the page made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cyp_model.ads import Ad
from cyp_model.lists import Scores
from cyp_trainer import s3
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.report import charts
from cyp_trainer.evaluation.report.fewer_ads import shorter_wins
from cyp_trainer.evaluation.result_table import Table


@dataclass(frozen=True, eq=False)
class Report:
    """`scores` are one model's, on `log`. They give the charts by depth and of calibration."""

    title: str
    summary: Sequence[str]  # paragraphs
    tables: Sequence[Table]
    log: ClickLog
    scores: Scores
    ads: Mapping[str, Ad] = field(default_factory=dict)
    learning_curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    omega: np.ndarray | Sequence[Sequence[float]] | None = None
    topics: Sequence[Sequence[str]] = ()


def write_report(report: Report, path: Path) -> None:
    curves = {name: losses for name, losses in report.learning_curves.items() if len(losses)}
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("report.html").render(
        report=report,
        wins=shorter_wins(report.log, report.scores, report.ads),
        depth=charts.svg(charts.yield_by_depth, report.log, report.scores),
        calibration=charts.svg(charts.calibration, report.log, report.scores),
        learning=curves and charts.svg(charts.learning, curves),
        omega=report.omega is not None and charts.svg(charts.omega, np.array(report.omega)),
    )
    with s3.output_file(path) as local:
        local.parent.mkdir(parents=True, exist_ok=True)
        local.write_text(page, encoding="utf-8")
