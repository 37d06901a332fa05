"""A table of results, which the terminal and the report both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cyp_trainer.evaluation.bootstrap import Estimate


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Estimate]]
    note: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)  # what its words mean; only the report has room

    def __str__(self) -> str:
        """Markdown, padded so that it also reads well as it is."""
        cells = [list(self.columns), *([str(cell) for cell in row] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        return "\n\n".join(filter(None, (self.title, "\n".join(lines) if self.rows else "", self.note)))
