"""The tables and the chart of docs/speed.md."""

import re
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from benchmarks.speed.footprint import AIMS
from benchmarks.speed.results import Comparison, Part, figure, spread
from cyp_trainer.evaluation import Table

_BEGIN = "<!-- results: written by make bench -->"
_END = "<!-- end of results -->"
_MET = "#2b6cb0"
_MISSED = "#dd6b20"


def publish(parts: dict[str, Part], folder: Path) -> str:
    """Draws the chart, rewrites what is between the markers in the folder's page, and returns that."""
    rows = [row for part in parts.values() for row in part.comparisons]
    measured = [row for row in rows if row.ours]
    sections = [f"Measured on {'; '.join(dict.fromkeys(part.circumstances for part in parts.values()))}."]
    if measured:
        _draw(measured, folder / "speed.svg")
        sections.append("![Each row's speed as a multiple of its peer's, beside its target](speed.svg)")
    if rows:
        columns = ["Work", "Peer", "Unit", "Ours", "Peer's", "Times as good", "Target", "Met"]
        sections.append(str(Table("", columns, [_summary(row) for row in rows])))
    if "footprint" in parts:
        sections += ["### Footprint", _footprint(parts["footprint"])]
    text = "\n\n".join(sections)
    page = folder / "speed.md"
    if page.exists():
        marked = f"{_BEGIN}\n\n{text}\n\n{_END}"
        page.write_text(re.sub(f"{_BEGIN}.*{_END}", lambda _: marked, page.read_text(), flags=re.DOTALL))
    return text


def _summary(row: Comparison) -> list[str]:
    named = [row.work, row.peer, row.unit]
    if not row.ours:
        return [*named, "", "", "", "", f"not run: {row.note}"]
    verdict = [figure(row.target), "**no**" if row.is_missed else "yes"] if row.target else ["", ""]
    return [*named, spread(row.ours), spread(row.theirs), spread(row.ratios, row.ratio), *verdict]


def _footprint(part: Part) -> str:
    rows = []
    for name, values in part.footprint.items():
        aim = AIMS.get(name)
        verdict = f"{aim:g}, {'met' if median(values) <= aim else '**missed**'}" if aim else ""
        rows.append([name, spread(values), verdict])
    return str(Table("", ["", "At the paper's size", "Aim"], rows))


def _draw(rows: list[Comparison], path: Path) -> None:
    chart = Figure(figsize=(10, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = chart.subplots()
    axes.axvline(1, color="0.5", linewidth=1)
    for y, row in enumerate(rows):
        colour = _MISSED if row.is_missed else _MET
        axes.plot([min(row.ratios), max(row.ratios)], [y, y], color=colour)
        axes.plot(row.ratio, y, "o", color=colour)
        if row.target:
            axes.plot(row.target, y, "|", color="black", markersize=13)
        label = f"{figure(row.ratio)}×"
        axes.text(1.01, y, label, color=colour, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(rows)), [f"{row.work.replace('`', '')} vs {row.peer}" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Times as good as the peer\nDot: median. Line: range. Black tick: target.")
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})
