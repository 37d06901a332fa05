"""A report's contents as a page."""

from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cyp_trainer import s3
from cyp_trainer.evaluation.report import charts
from cyp_trainer.evaluation.report.contents import Report
from cyp_trainer.evaluation.report.fewer_ads import shorter_wins


def write_report(report: Report, path: Path) -> None:
    curves = {name: losses for name, losses in report.learning_curves.items() if len(losses)}
    omega = report.manifest.get("omega")
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("report.html").render(
        report=report,
        wins=shorter_wins(report.log, report.scores, report.ads),
        topics=report.manifest.get("topics"),
        depth=charts.svg(charts.yield_by_depth, report.log, report.scores),
        calibration=charts.svg(charts.calibration, report.log, report.scores),
        learning=curves and charts.svg(charts.learning, curves),
        omega=omega is not None and charts.svg(charts.omega, np.array(omega)),
    )
    with s3.output_file(path) as local:
        local.parent.mkdir(parents=True, exist_ok=True)
        local.write_text(page, encoding="utf-8")
