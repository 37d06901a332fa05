"""One self-contained HTML page of results."""

from cyp_trainer.report.page import Report, write_report

__all__ = ["Report", "write_report"]
