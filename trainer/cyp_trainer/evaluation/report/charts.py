"""The report's charts, as SVG to put straight into the page."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.calibration import calibration_curve, yields_by

_BLUE = "#2266aa"
_ORANGE = "#e08a2e"
_MOST_LABELLED = 6  # positions whose figures fit into the heat map
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # The browser sets the text, in any script.
    "text.parse_math": False,  # A dollar sign in a label is a dollar sign.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def svg(draw: Callable[..., None], *data: Any) -> str:
    # The salt keeps the ids in one chart apart from those in the others, and the same from run to run.
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": draw.__name__}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        text = io.StringIO()
        draw(figure.subplots(), *data)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def yield_by_depth(axes: Axes, log: ClickLog, scores: Scores) -> None:
    depths, group = np.unique(log.lists.page_depth, return_inverse=True)
    predicted, observed = yields_by(group, log, scores)
    axes.bar(depths - 0.2, observed, 0.4, color=_BLUE, label="Observed")
    axes.bar(depths + 0.2, predicted, 0.4, color=_ORANGE, label="Predicted")
    axes.set(xlabel="Ads on the page", ylabel="Clicks per impression")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def calibration(axes: Axes, log: ClickLog, scores: Scores) -> None:
    predicted, observed = calibration_curve(log, scores)
    axes.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1)
    axes.plot(predicted, observed, "o-", color=_BLUE)
    axes.set(xlabel="Predicted click yield", ylabel="Observed click yield", xlim=(0, None), ylim=(0, None))


def learning(axes: Axes, curves: Mapping[str, Sequence[float]]) -> None:
    """Several losses have unlike units, so each is then drawn relative to its start."""
    several = len(curves) > 1
    for name, losses in curves.items():
        scale = (abs(losses[0]) or 1) if several else 1
        axes.plot(np.arange(len(losses)) + 1, np.array(losses) / scale, ".-", label=name)
    axes.set(xlabel="Pass over the data", ylabel="Loss, relative to the first pass" if several else "Loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend().set_in_layout(False)


def omega(axes: Axes, covariance: np.ndarray) -> None:
    positions = np.arange(len(covariance)) + 1
    reach = np.abs(covariance).max() or 1
    mesh = axes.pcolormesh(positions, positions, covariance, cmap="RdBu_r", vmin=-reach, vmax=reach)
    if len(positions) <= _MOST_LABELLED:
        for (row, column), value in np.ndenumerate(covariance):
            colour = "white" if abs(value) > 0.6 * reach else "black"
            axes.text(column + 1, row + 1, f"{value:.2f}", ha="center", va="center", color=colour)
    axes.set(xlabel="Position", ylabel="Position")
    axes.locator_params(integer=True)
    axes.invert_yaxis()
    axes.figure.colorbar(mesh)
