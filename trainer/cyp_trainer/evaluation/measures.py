"""What each measure is called and what it means, for the tables that show it."""

from collections.abc import Iterable
from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    better: str  # which way
    meaning: str

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.better} is better)"


OF_PREDICTIONS = {
    "log_loss": Measure("Log loss", "lower", "The error of the predicted click rates, in nats per shown ad."),
    "auc": Measure(
        "AUC", "higher", "How often a clicked ad was rated above an unclicked one. Chance gives 0.5."
    ),
    "calibration": Measure(
        "Predicted / observed clicks", "nearer 1", "Above 1, too many clicks were predicted in all."
    ),
    "pr_auc": Measure(
        "Per-ad PR AUC",
        "higher",
        "The click rate among the ads rated at least as high as a clicked one, on average.",
    ),
    "rmse": Measure("RMSE", "lower", "The typical error in a list's clicks per impression."),
}
OF_CHOICES = {
    "click_gain": Measure(
        "Gain in clicks",
        "higher",
        "The change in the log's clicks if each query had always had the top-rated of its logged lists.",
    ),
    "precision@1": Measure(
        "Precision@1", "higher", "How often a query's top-rated list was the one with the best click yield."
    ),
    "precision@5": Measure(
        "Precision@5", "higher", "How often the best list was in the top five, where a query has more."
    ),
    "map": Measure("MAP", "higher", "Mean average precision: 1 if the best list is first, 0.5 if second."),
    "rgcy@1": Measure(
        "RGCY@1",
        "higher",
        "Relative gain of click yield: 0 earns what the log did, and 1 always picks a query's best list.",
    ),
    "rgcy@5": Measure(
        "RGCY@5", "higher", "As RGCY@1, for the top five lists beside the best five, where a query has more."
    ),
    "regret": Measure(
        "Regret", "lower", "The clicks per impression lost by not picking a query's best list."
    ),
}
MEASURES = OF_PREDICTIONS | OF_CHOICES


def explained(names: Iterable[str]) -> dict[str, str]:
    """A table's `terms` for the measures of these names."""
    picked = [MEASURES[name] for name in names]
    return {
        measure.label: f"{measure.meaning} {measure.better.capitalize()} is better." for measure in picked
    }
