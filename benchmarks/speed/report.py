"""The tables and the chart of docs/speed.md."""

import re
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from benchmarks.speed.footprint import AIMS
from benchmarks.speed.results import Comparison, Part, figure, spread
from cyp_trainer.evaluation import Table

_BEGIN, _END = "<!-- results: written by make bench -->", "<!-- end of results -->"
_MET, _MISSED = "#2b6cb0", "#dd6b20"


def publish(parts: dict[str, Part], folder: Path) -> str:
    """Draws the chart, rewrites what is between the markers in the folder's page, and returns that.

    Each part's details follow in the returned text alone.
    """
    rows = [row for part in parts.values() for row in part.comparisons]
    sections = [f"Measured on {'; '.join(dict.fromkeys(part.circumstances for part in parts.values()))}."]
    if measured := [row for row in rows if row.ours]:
        _draw(measured, folder / "speed.svg")
        sections.append("![Each row's speed as a multiple of its peer's, beside its target](speed.svg)")
    if rows:
        columns = ["Work", "Peer", "Unit", "Ours", "Peer's", "Times as fast", "Target", "Met"]
        sections.append(str(Table("", columns, [_summary(row) for row in rows])))
    if sizes := [part for part in parts.values() if part.footprint]:
        sections += ["### Footprint", _footprint(sizes)]
    text, page = "\n\n".join(sections), folder / "speed.md"
    if page.exists():
        marked = f"{_BEGIN}\n\n{text}\n\n{_END}"
        page.write_text(re.sub(f"{_BEGIN}.*{_END}", lambda _: marked, page.read_text(), flags=re.DOTALL))
    details = [f"### {part.title}\n\n{part.details}" for part in parts.values() if part.details]
    return "\n\n".join([text, *details])


def _summary(row: Comparison) -> list[str]:
    if not row.ours:
        return [row.work, row.peer, row.unit, "", "", "", figure(row.target), f"not run: {row.note}"]
    figures = [spread(row.ours), spread(row.theirs), spread(row.ratios, row.ratio), figure(row.target)]
    return [row.work, row.peer, row.unit, *figures, "yes" if row.ratio >= row.target else "**no**"]


def _footprint(sizes: list[Part]) -> str:
    rows = []
    for name, usual in sizes[0].footprint.items():
        aim = (
            f"{AIMS[name]:g}, {'met' if median(usual) <= AIMS[name] else '**missed**'}"
            if name in AIMS
            else ""
        )
        rows.append([name, *(spread(size.footprint[name]) for size in sizes), aim])
    return str(Table("", ["", *(size.title for size in sizes), f"Aim, {sizes[0].title.lower()}"], rows))


def _draw(rows: list[Comparison], path: Path) -> None:
    chart = Figure(figsize=(10, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = chart.subplots()
    axes.axvline(1, color="0.5", linewidth=1)
    for y, row in enumerate(rows):
        colour = _MET if row.ratio >= row.target else _MISSED
        axes.plot([min(row.ratios), max(row.ratios)], [y, y], color=colour)
        axes.plot(row.ratio, y, "o", color=colour)
        axes.plot(row.target, y, "|", color="black", markersize=13)
        label = f"{figure(row.ratio)}×"
        axes.text(1.01, y, label, color=colour, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(rows)), [f"{row.work.replace('`', '')} vs {row.peer}" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Times as fast as the peer\nDot: median. Line: range. Black tick: target.")
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})
